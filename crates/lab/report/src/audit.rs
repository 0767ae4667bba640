//! A cluster's audit, for people.

use std::time::Duration;

use anstyle::Style;
use lastwrite_recording::{Audit, Loss};
use lastwrite_verdict::TimelineEntry;
use lastwrite_verdict::words::span;

use crate::table::{heading, indented, plain};
use crate::terminal::{self, BAD, GOOD, QUIET, TITLE, WARNING, paint};

const MOST_ROWS: usize = 10;
const MOST_SHOWN_WRITES: usize = 5;
const LONGEST_LINE: usize = 100;

pub fn text(audit: &Audit) -> String {
    let mut lines = vec![format!("{}  {}", paint(TITLE, "audit"), about(audit))];
    lines.extend(terminal::timeline(&timeline(audit), "--report"));
    let style = if audit.passed { Style::new() } else { WARNING };
    lines.extend(audit.sentences().iter().map(|text| format!("  {}", paint(style, text))));
    let fates = [
        ("Lost", &audit.losses),
        ("Undecided", &audit.undecided),
        ("Applied twice", &audit.duplicates),
    ];
    for (title, groups) in fates.into_iter().filter(|(_, groups)| !groups.is_empty()) {
        lines.push(format!("\n{}\n{}{}", paint(TITLE, title), connections(groups), writes(groups)));
    }
    let counts = &audit.writes;
    let tallies = [
        (counts.confirmed_lost.unwrap_or_default(), "lost though confirmed"),
        (counts.rejected, "rejected"),
        (counts.unknown, "unanswered"),
    ];
    let tallies = tallies
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"));
    let verdict = if audit.passed { paint(GOOD, "PASS") } else { paint(BAD, "FAIL") };
    lines.push(format!("  {verdict}  {}", Vec::from_iter(tallies).join(", ")));
    lines.iter().flat_map(|line| [line.trim_end_matches(' '), "\n"]).collect()
}

pub(crate) fn about(audit: &Audit) -> String {
    let masters = Vec::from_iter(audit.master.iter().chain(&audit.masters).map(String::as_str));
    match masters[..] {
        [] => format!("{}, with no master", audit.server),
        [master] => format!("{}, whose master is {master}", audit.server),
        _ => format!("{}, whose masters are {}", audit.server, masters.join(", ")),
    }
}

pub(crate) fn timeline(audit: &Audit) -> Vec<TimelineEntry> {
    let since = Duration::from_millis(audit.since_ms);
    let told = audit.timeline.iter().filter(|it| !it.text.is_empty() && since <= it.at);
    told.map(|it| TimelineEntry { at: it.at, text: it.text.clone() }).collect()
}

fn connections(groups: &[Loss]) -> String {
    let mut largest = Vec::from_iter(groups);
    largest.sort_by_key(|group| std::cmp::Reverse(group.count));
    let mut rows = vec![heading(["WRITES", "CONNECTION", "TO", "ACKNOWLEDGED", "CAUSE"])];
    rows.extend(largest.iter().take(MOST_ROWS).map(|it| {
        let when = span(Duration::from_millis(it.from_ms), Duration::from_millis(it.to_ms));
        let cause = it.cause.map(|cause| cause.to_string()).unwrap_or_default();
        vec![plain(it.count), plain(&it.client), plain(&it.node), plain(when), plain(cause)]
    }));
    let more = groups.len().saturating_sub(MOST_ROWS);
    rows.extend((more > 0).then(|| vec![plain(""), (QUIET, format!("and {more} more"))]));
    indented(&rows)
}

fn writes(groups: &[Loss]) -> String {
    let first = groups.iter().flat_map(|group| &group.writes).take(MOST_SHOWN_WRITES);
    let lines = first.map(|write| {
        let mut line =
            Vec::from_iter(write.commands.iter().map(|words| words.join(" "))).join("; ");
        if let Some((end, _)) = line.char_indices().nth(LONGEST_LINE) {
            line.replace_range(end.., "...");
        }
        format!("    {}\n", paint(Style::new(), &line))
    });
    let more = groups
        .iter()
        .map(|group| group.count)
        .sum::<u64>()
        .saturating_sub(MOST_SHOWN_WRITES as u64);
    let more = (more > 0)
        .then(|| format!("    {}\n", paint(QUIET, &format!("{more} more; --json lists them"))));
    lines.chain(more).collect()
}
