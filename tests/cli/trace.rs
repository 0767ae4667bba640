//! `run --trace` and `trace`.

use super::*;

fn lines(desk: &Desk, filters: &[&str]) -> Vec<Value> {
    let text = desk.lastwrite(&[&["trace", "t"], filters].concat()).exits(0).stdout;
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_trace_tells_the_whole_run_in_order_and_does_not_change_it() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let outcome =
        desk.lastwrite(&["run", "f.toml", "--json", "--trace=t", "--report=r.html"]).exits(0);
    assert_eq!(outcome.stdout, desk.lastwrite(&["run", "f.toml", "--json"]).stdout);

    let all = lines(&desk, &[]);
    assert!(all.is_sorted_by_key(|line| line["time_ms"].as_i64()));
    assert_eq!((&all[0]["kind"], &all[all.len() - 1]["lost"]), (&"start".into(), &10.into()));
    let applied = lines(&desk, &["--node=a", "--kind=applied", "--from=250ms", "--to=0.55s"]);
    let keys: Vec<_> = applied.iter().map(|line| &line["keys"][0]["name"]).collect();
    assert_eq!(keys, ["writer:4", "writer:5", "writer:6"]);
    assert_eq!(lines(&desk, &["--kind=request", "--kind=reply"]).len(), 20);
}

#[test]
fn a_damaged_trace_gives_its_whole_entries_and_then_the_cause() {
    let desk = Desk::with(&[("f.toml", FORGETFUL), ("empty", "")]);
    desk.lastwrite(&["run", "f.toml", "--trace=t"]).exits(0);
    let (whole, path) = (lines(&desk, &[]).len(), desk.0.path().join("t"));
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    let cut = desk.lastwrite(&["trace", "t"]).exits(2);
    assert_eq!(cut.stdout.lines().count(), whole - 1);
    assert_contains(&cut.stderr, &[&format!("entry {whole} is damaged or cut short")]);

    for file in ["f.toml", "empty"] {
        assert_contains(&desk.lastwrite(&["trace", file]).exits(2).stderr, &["it is not a trace"]);
    }
    assert_contains(
        &desk.lastwrite(&["trace", "t", "--kind=aplied"]).exits(2).stderr,
        &["applied"],
    );
}

#[test]
fn no_field_of_a_kind_hides_one_that_every_line_has() {
    let protos = [
        include_str!("../../proto/lastwrite/v1/trace.proto"),
        include_str!("../../proto/lastwrite/v1/control.proto"),
    ];
    let declared = |name| protos.concat().matches(&format!(" {name} = ")).count();
    assert_eq!(["time_ms", "source", "kind"].map(declared), [1, 1, 0]);
}
