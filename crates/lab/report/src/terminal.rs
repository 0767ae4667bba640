//! Text for people. It carries ANSI styles, which the stream strips unless it is a terminal.

use anstyle::{AnsiColor, Style};
use lastwrite_scenario::printable;
use lastwrite_verdict::{Breakdown, Local, Outcome, TimelineEntry};

use crate::{RunReport, Verdict};

pub(crate) const TITLE: Style = Style::new().bold();
pub(crate) const QUIET: Style = Style::new().dimmed();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// A longer timeline loses its middle.
const TIMELINE_LINES: usize = 16;

/// What happened in one run, what it lost and why, and how to see it again.
pub fn story(run: &RunReport) -> String {
    let (name, about) = (&run.scenario.name, &run.scenario.about);
    let mut lines = vec![format!("{}  {}", paint(TITLE, name), one_line(about))];
    if let Ok(outcome) = &run.result {
        lines.extend(timeline(&outcome.timeline, "--log"));
        lines.extend(findings(outcome));
        if let unchecked @ [_, ..] = &outcome.unchecked_promises[..] {
            let (server, unchecked) = (&outcome.server, unchecked.join(", "));
            let line = format!("ran {server}; not checked from outside: {unchecked}");
            lines.push(format!("  {}", paint(QUIET, &line)));
        }
        lines.extend(outcome.local.iter().flat_map(caveats));
    }
    let verdict = match run.verdict() {
        Verdict::Passed => paint(GOOD, "PASS"),
        Verdict::Failed => paint(BAD, "FAIL"),
        Verdict::NotCarriedOut => paint(BAD, "ERROR"),
    };
    lines.extend(
        run.complaints().iter().map(|why| format!("  {}", paint(BAD, &format!("! {why}")))),
    );
    lines.push(format!("  {verdict}  {}", paint(QUIET, &format!("replay: {}", run.replay))));
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// One line for all the runs, which names those that did not pass.
pub fn total(runs: &[RunReport]) -> String {
    let names = |verdict| {
        let runs = runs.iter().filter(|run| run.verdict() == verdict);
        runs.map(|run| run.scenario.name.as_str()).collect::<Vec<_>>()
    };
    let passed = names(Verdict::Passed).len();
    let mut text = format!("{passed} of {} passed", count(runs.len() as u64, "scenario"));
    for (verdict, label) in [(Verdict::Failed, "failed"), (Verdict::NotCarriedOut, "could not run")]
    {
        let names = names(verdict);
        if !names.is_empty() {
            text += &format!("; {} {label} ({})", names.len(), names.join(", "));
        }
    }
    paint(if passed == runs.len() { GOOD } else { BAD }, &text) + "\n"
}

/// `option` is the one that shows all entries.
pub(crate) fn timeline(entries: &[TimelineEntry], option: &str) -> Vec<String> {
    let line = |entry: &TimelineEntry| {
        let time = format!("{:>7.2} s", entry.at.as_secs_f64());
        format!("{}  {}", paint(QUIET, &time), printable(&entry.text))
    };
    let mut lines: Vec<_> = entries.iter().map(line).collect();
    if lines.len() > TIMELINE_LINES {
        let middle = TIMELINE_LINES / 2..lines.len() - TIMELINE_LINES / 2 + 1;
        let gap = format!("{:>9}  {} more; {option} shows everything", "...", middle.len());
        lines.splice(middle, [paint(QUIET, &gap)]);
    }
    lines
}

fn findings(outcome: &Outcome) -> Vec<String> {
    let style = if outcome.writes.exactly_lost() == Some(0) { Style::new() } else { WARNING };
    let mut lines: Vec<_> =
        outcome.sentences().iter().map(|text| format!("  {}", paint(style, text))).collect();

    for (title, shares) in outcome.replayed.iter().flat_map(Breakdown::tables) {
        let losing = shares.iter().filter(|(_, share)| share.lost > 0);
        let losing = Vec::from_iter(
            losing.map(|(name, it)| format!("{name} {} of {}", it.lost, it.acknowledged)),
        );
        lines.extend(
            (!losing.is_empty())
                .then(|| printable(&format!("  Lost by {title}: {}", losing.join(", ")))),
        );
    }
    let causes = outcome.causes.iter().map(|(cause, lost)| format!("{lost} {cause}"));
    let tallies = [
        (outcome.writes.confirmed_lost.unwrap_or_default(), "lost though confirmed"),
        (outcome.writes.rejected, "rejected"),
        (outcome.writes.unknown, "unanswered"),
        (outcome.writes.unsent, "unsent"),
        (outcome.writes.retried, "retried"),
        (outcome.writes.duplicated.unwrap_or_default(), "duplicated"),
    ];
    let tallies =
        tallies.into_iter().filter(|&(n, _)| n > 0).map(|(n, what)| format!("{n} {what}"));
    let syncs = [(outcome.syncs.full, "full resync"), (outcome.syncs.partial, "partial resync")];
    let syncs = syncs.into_iter().filter(|&(n, _)| n > 0).map(|(n, what)| count(n, what));
    let figures: Vec<_> = causes.chain(tallies).chain(syncs).collect();
    if !figures.is_empty() {
        lines.push(format!("  {}", figures.join(", ")));
    }
    lines
}

/// How far a run on real processes can be taken at its word.
fn caveats(local: &Local) -> Vec<String> {
    let emulated = local.emulated.iter().map(|it| format!("emulated: {} ({})", it.what, it.how));
    let Local { server, late_ms, unchecked_expectations: unchecked, .. } = local;
    let rest = [
        format!("not checked on real processes: {}", unchecked.join(", ")),
        format!("ran on {server}, at most {late_ms} ms behind its schedule"),
    ];
    emulated.chain(rest).map(|line| format!("  {}", paint(QUIET, &line))).collect()
}

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn bytes(count: u64) -> String {
    match count as f64 / 1024.0 {
        ..1.0 => format!("{count} B"),
        kilobytes @ ..1024.0 => format!("{kilobytes:.1} kB"),
        kilobytes => format!("{:.1} MB", kilobytes / 1024.0),
    }
}

fn one_line(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub(crate) fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}
