//! Does `INCR` hand out unique ids? A workload and a checker of our own, run against a power cut.
//!
//! `cargo run --example unique_ids`

use std::collections::BTreeSet;

use lastwrite::{Error, Evidence, Exchange, Outcome, Reply, Scenario, Workload};

const POWER_CUT: &str = r#"
format = 1
duration = "5s"
steps = [{ at = "2s..3s", power-off = "a" }, { after = "500ms", start = "a" }]
config.appendonly = true
nodes.a = {}
"#;

struct IdGenerator;

impl Workload for IdGenerator {
    fn next_command(&mut self, _: &[Exchange]) -> Option<Vec<String>> {
        Some(vec!["INCR".into(), "next-id".into()])
    }

    fn final_reads(&mut self, _: &[Exchange]) -> Vec<Vec<String>> {
        vec![vec!["INCR".into(), "next-id".into()]]
    }
}

fn no_id_comes_twice(evidence: &Evidence) -> Result<(), String> {
    let replies = evidence.exchanges("ids").iter().filter_map(|exchange| exchange.reply.as_ref());
    let mut seen = BTreeSet::new();
    let repeated = replies
        .chain(evidence.final_replies("ids"))
        .filter(|reply| matches!(reply, Reply::Integer(id) if !seen.insert(*id)));
    match repeated.count() {
        0 => Ok(()),
        count => Err(format!("{count} ids were handed out twice")),
    }
}

fn try_policy(appendfsync: &str) -> Result<Outcome, Error> {
    Scenario::from_toml("power-cut", POWER_CUT)?
        .with_setting("config.appendfsync", appendfsync)?
        .experiment()
        .workload("ids", 100, IdGenerator)
        .checker("unique", no_id_comes_twice)
        .run()
}

fn main() -> Result<(), Error> {
    for policy in ["everysec", "always"] {
        let outcome = try_policy(policy)?;
        println!(
            "{policy}: {}",
            outcome.failed_expectations().next().unwrap_or("all ids are unique")
        );
    }
    Ok(())
}

#[test]
fn only_always_keeps_ids_unique() {
    let everysec = try_policy("everysec").unwrap();
    let complaints: Vec<_> = everysec.failed_expectations().collect();
    assert!(matches!(complaints[..], [only] if only.ends_with("ids were handed out twice")));
    assert_eq!(everysec.to_json(), try_policy("everysec").unwrap().to_json());
    assert!(try_policy("always").unwrap().passed());
}
