//! The words of advice, which the terminal, the page and the JUnit file share.

use lastwrite_advise::{
    Advice, Change, Deployment, Failure, Finding, Loss, Outage, Size, Sizing, Verdict,
};
use lastwrite_scenario::printable;

use crate::terminal::{bytes, count};

pub(crate) const NOT_KNOWN: &str = "not known";

pub(crate) fn setting(advice: &Advice) -> String {
    let Deployment { replicas, sentinels, shards, rate, .. } = advice.deployment;
    let replicas = count(replicas as u64, "replica");
    let nodes = match shards {
        Some(shards) => format!("{shards} shards, each with {replicas} and"),
        None => format!("{replicas} and {}, at", count(sentinels as u64, "Sentinel")),
    };
    format!("on {} with {nodes} {} a second", advice.server, count(rate, "write"))
}

/// The few lines that come first, each with its label.
pub(crate) fn answer(advice: &Advice) -> Vec<(&'static str, String)> {
    let (verdict, mut lines) = (&advice.verdict, Vec::new());
    if let Some(budget) = verdict.budget_seconds {
        lines.push(match &verdict.over_budget[..] {
            [] => ("Within budget", format!("No failure loses more than {budget} s of writes.")),
            over => {
                ("Over budget", format!("More than {budget} s can be lost in {}.", names(over)))
            }
        });
    }
    let unknown = advice.failures.iter().find_map(|it| it.figures.as_ref().err());
    let why = |why: &String| format!("{}: {}.", names(&verdict.not_known), printable(why));
    lines.extend(unknown.map(|it| ("Not known", why(it))));
    lines.extend(worst_losses(&advice.failures).map(|it| ("Worst loss", it)));
    lines.extend(verdict.longest_outage.map(|it| {
        ("Longest outage", format!("{}, if {}.", outage(it.figure), it.failure.clause()))
    }));
    match &advice.recommended {
        Some(change) => {
            let caution = caution(change).map(|it| format!(" {it}")).unwrap_or_default();
            lines.push(("Change", format!("{}.{caution}", change.directives.join(", "))));
            lines.push(("Cost", cost(change)));
        }
        None if verdict.worst_loss.is_some() => {
            lines.push(("Change", "Nothing in the file: none that was tried is worth it.".into()));
        }
        None => {}
    }
    let practices = advice.changes.iter().filter(|it| it.directives.is_empty());
    let practices = Vec::from_iter(practices.map(|it| {
        let helped = it.failures.iter().filter(|new| {
            let both = new.counterpart(&advice.failures).zip(new.figures.as_ref().ok());
            both.is_some_and(|(old, new)| old.worst.is_something() && !new.worst.is_something())
        });
        let helped = Vec::from_iter(helped.map(|it| it.failure));
        let gain = if helped.is_empty() {
            "less".into()
        } else {
            format!("nothing in {}", names(&helped))
        };
        let price = if it.longer_outages.is_empty() { "" } else { ", with a longer outage" };
        format!("{} loses {gain}{price}", instructions(it).join(", "))
    }));
    lines.extend((!practices.is_empty()).then(|| ("Besides", practices.join("; ") + ".")));
    lines
}

/// Most deployments can lose everything somehow, so the worst of the rest is told too.
fn worst_losses(findings: &[Finding]) -> Option<String> {
    let worst = |findings: &[Finding]| Verdict::of(findings, None).worst_loss;
    let first = worst(findings)?;
    if !first.figure.is_something() {
        return Some("No acknowledged write, in the failures that are known.".to_owned());
    }
    let is_less = |it: &&Finding| it.figures.as_ref().is_ok_and(|it| !it.worst.everything);
    let next = worst(&Vec::from_iter(findings.iter().filter(is_less).cloned()));
    let next = next.filter(|it| first.figure.everything && it.figure.is_something());
    let tell = |loss: Loss, failure: Failure| match loss.everything {
        true => format!("All data, if {}.", failure.clause()),
        false => format!(
            "{} of writes ({}), if {}.",
            span(loss.seconds, loss.at_least),
            loss.writes,
            failure.clause()
        ),
    };
    let next = next.map(|it| format!(" Then {}", tell(it.figure, it.failure)));
    Some(tell(first.figure, first.failure) + &next.unwrap_or_default())
}

fn names(failures: &[Failure]) -> String {
    Vec::from_iter(failures.iter().map(|it| it.name())).join(", ")
}

fn span(seconds: f64, at_least: bool) -> String {
    let decimals = if seconds < 10.0 { 2 } else { usize::from(seconds < 100.0) };
    format!("{}{seconds:.decimals$} s", if at_least { "over " } else { "" })
}

pub(crate) fn loss(loss: Loss) -> String {
    match loss {
        Loss { everything: true, .. } => "all data".to_owned(),
        Loss { writes: 0, .. } => "0".to_owned(),
        Loss { seconds, at_least, .. } => span(seconds, at_least),
    }
}

fn outage(Outage { seconds, at_least }: Outage) -> String {
    if seconds == 0.0 { "0".to_owned() } else { span(seconds, at_least) }
}

pub(crate) fn loss_and_outage(finding: &Finding) -> [String; 2] {
    match &finding.figures {
        Ok(figures) => [loss(figures.worst), outage(figures.outage)],
        Err(_) => [NOT_KNOWN; 2].map(str::to_owned),
    }
}

pub(crate) fn passed_over(advice: &Advice) -> Option<String> {
    (!advice.passed_over.is_empty()).then(|| advice.passed_over.join(", "))
}

pub(crate) fn instructions(change: &Change) -> Vec<String> {
    let confirm = change.confirm.iter().map(|command| format!("{command} after each write"));
    let restart = change.restart_seconds.map(|it| format!("a restart only after {it} s"));
    let all = Vec::from_iter(change.directives.iter().cloned().chain(confirm).chain(restart));
    if all.is_empty() { vec!["SENTINEL FAILOVER NAME COORDINATED".to_owned()] } else { all }
}

pub(crate) fn caution(change: &Change) -> Option<&'static str> {
    let caution = "Turn the AOF on with CONFIG SET first: a server that boots with it on, and has none, starts empty.";
    change.turns_the_aof_on().then_some(caution)
}

pub(crate) fn cost(change: &Change) -> String {
    let Change { extra_latency_ms: ms, extra_memory_bytes: memory, .. } = *change;
    let listed = |what, all: &[Failure]| match all.len() {
        0 => None,
        1..=3 => Some(format!("{what} in {}", names(all))),
        many => Some(format!("{what} in {many} failures")),
    };
    let costs = [
        (ms > 0.0).then(|| format!("{ms} ms more for each write")),
        (memory > 0).then(|| format!("{} more memory", bytes(memory))),
        listed("a longer outage", &change.longer_outages),
        listed("a loss that is GREATER, or not known,", &change.greater_losses),
    ];
    match Vec::from_iter(costs.into_iter().flatten()).join("; ") {
        costs if costs.is_empty() => "None in latency, memory or outage.".to_owned(),
        costs => costs + ".",
    }
}

pub(crate) fn buffers(sizing: &Sizing) -> [String; 3] {
    let sentence = |what: &str, purpose: &str, size: &Size| {
        let has = (size.configured_bytes)
            .map_or("has no limit".to_owned(), |it| format!("holds {}", bytes(it)));
        let verdict = match &size.recommended {
            Some(line) => format!("Set: {line}"),
            None if size.is_enough() => "That is enough.".to_owned(),
            None => "That is more than the data, or than maxmemory has room for.".into(),
        };
        let (seconds, needed) = (size.seconds, bytes(size.needed_bytes));
        format!("{what} {has}, and {seconds} s {purpose} take {needed}. {verdict}")
    };
    let Sizing { backlog, replica_buffer, stream_bytes_per_second } = sizing;
    [
        format!("The replication stream carries {} a second.", bytes(*stream_bytes_per_second)),
        sentence("The backlog", "of absence", backlog),
        sentence("A replica's buffer", "of full sync", replica_buffer),
    ]
}
