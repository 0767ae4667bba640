//! What `advise` has to say: in words that the page shares, and as text.

use lastwrite_advise::{
    Advice, Caveat, Change, Deployment, Failure, Finding, Loss, SEEDS, Safeguard, Size, Sizing,
};

use crate::table::{Row, heading, indented, plain};
use crate::terminal::{GOOD, QUIET, TITLE, WARNING, bytes, count, paint};

pub fn text(file: &str, advice: &Advice) -> String {
    let mut text = format!("{}  {}\n", paint(TITLE, file), setting(advice));
    if let Some(sentence) = passed_over(advice) {
        text += &format!("  {}\n", paint(QUIET, &sentence));
    }
    if !advice.not_simulated.is_empty() {
        text += &format!("\n{}\n", paint(TITLE, "Not in the figures below"));
    }
    for Caveat { directive, why } in &advice.not_simulated {
        text += &format!("  {}: {why}.\n", paint(WARNING, directive));
    }
    text += &format!("\n{}\n{}", paint(TITLE, "Acknowledged writes lost"), table(&advice.failures));
    text += &format!("\n{}\n", paint(TITLE, "What would help"));
    if advice.changes.is_empty() {
        text += "  None of the changes that were tried.\n";
    }
    text.extend(advice.changes.iter().map(|change| trial(change, advice)));
    if !advice.safeguards.is_empty() {
        text += &format!("\n{}\n", paint(TITLE, "Only in Lastwrite's server, not in Redis"));
    }
    for safeguard @ Safeguard { line, why, scenarios, .. } in &advice.safeguards {
        let see = paint(QUIET, &format!("See: lastwrite run {}", scenarios.join(" ")));
        text += &format!("  {}\n    {why}\n    {see}\n", paint(GOOD, line));
        text.extend(safeguard.trial.iter().map(|change| trial(change, advice)));
    }
    if let Some(sizing) = &advice.sizing {
        text += &format!("\n{}\n", paint(TITLE, "Buffers"));
        text.extend(buffers(sizing).iter().map(|sentence| format!("  {sentence}\n")));
    }
    text + &format!("\n{}\n", paint(QUIET, &method()))
}

fn trial(change: &Change, advice: &Advice) -> String {
    let lines: String =
        instructions(change).iter().map(|it| format!("  {}\n", paint(GOOD, it))).collect();
    format!("\n{lines}  {}\n{}  {}\n", change.why, table(&change.failures), cost(change, advice))
}

fn table(findings: &[Finding]) -> String {
    let styled = |it: Loss| if it.writes > 0 { (WARNING, loss(it)) } else { plain(loss(it)) };
    let row = |it: &Finding| -> Row {
        vec![
            plain(it.failure.title()),
            styled(it.typical),
            styled(it.worst),
            plain(it.rejected),
            plain(remark(it)),
        ]
    };
    let titles = heading(["", "typical", "worst", "turned away"]);
    indented(&[titles].into_iter().chain(findings.iter().map(row)).collect::<Vec<_>>())
}

pub(crate) fn setting(advice: &Advice) -> String {
    let Deployment { replicas, sentinels, rate, dataset_bytes, .. } = advice.deployment;
    let (replicas, sentinels) =
        (count(replicas as u64, "replica"), count(sentinels as u64, "Sentinel"));
    let (server, dataset, writes) = (&advice.server, bytes(dataset_bytes), count(rate, "write"));
    format!(
        "on {server} with {replicas} and {sentinels}, at {writes} a second and {dataset} of data"
    )
}

pub(crate) fn passed_over(advice: &Advice) -> Option<String> {
    (!advice.passed_over.is_empty()).then(|| format!("Left out: {}", advice.passed_over.join(", ")))
}

pub(crate) fn method() -> String {
    format!(
        "Each figure is the median or the worst of {SEEDS} or more simulated runs. A worse case may exist."
    )
}

pub(crate) fn loss(loss: Loss) -> String {
    match loss {
        Loss { everything: true, .. } => "everything".to_owned(),
        Loss { writes: 0, .. } => "0".to_owned(),
        Loss { at_least: true, writes, seconds, .. } => format!("over {writes} ({seconds:.0} s)"),
        Loss { writes, seconds, .. } => format!("{writes} ({seconds:.2} s)"),
    }
}

pub(crate) fn remark(finding: &Finding) -> &'static str {
    match (finding.failure, finding.full_syncs) {
        (Failure::ReplicaAway, 0) => "it resumes",
        (Failure::ReplicaAway, _) => "it needs a full resync",
        (Failure::MemoryFull, _) if finding.worst.writes > 0 => "keys are evicted",
        (Failure::MemoryFull, _) => "writes are refused",
        _ if finding.is_worst_in_rewrite() => "the worst is during a rewrite or a save",
        _ => "",
    }
}

pub(crate) fn instructions(change: &Change) -> Vec<String> {
    let confirm = change.confirm.iter().map(|command| format!("{command}, after each write"));
    change.directives.iter().cloned().chain(confirm).collect()
}

pub(crate) fn cost(change: &Change, advice: &Advice) -> String {
    let extra = change.failures.iter().filter_map(|new| {
        Some(new.rejected.saturating_sub(new.counterpart(&advice.failures)?.rejected))
    });
    // The client's retries alone move that figure by a fraction of a second.
    let turned_away = extra.max().filter(|writes| *writes > advice.deployment.rate / 2);
    let costs = [
        (change.extra_latency_ms > 0.0)
            .then(|| format!("{} ms more for each write", change.extra_latency_ms)),
        turned_away.map(|writes| format!("up to {writes} more writes turned away in a failure")),
    ];
    match costs.into_iter().flatten().collect::<Vec<_>>() {
        costs if costs.is_empty() => "Cost: none in latency or in writes turned away.".to_owned(),
        costs => format!("Cost: {}.", costs.join(", and ")),
    }
}

pub(crate) fn buffers(sizing: &Sizing) -> [String; 3] {
    let sentence = |what: &str, purpose: &str, size: &Size| {
        let has = (size.configured_bytes)
            .map_or("has no limit".to_owned(), |it| format!("holds {}", bytes(it)));
        let verdict = match &size.recommended {
            Some(line) => format!("Set: {line}"),
            None if size.is_enough() => "That is enough.".to_owned(),
            None => {
                "It counts against maxmemory, which has no room for that beside the data.".into()
            }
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
