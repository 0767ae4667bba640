//! A sweep, as text.

use std::time::Duration;

use lastwrite_scenario::Setting;
use lastwrite_search::Shard;
use lastwrite_search::sweep::{Cell, FlaggedRun, Settings, Summary};
use lastwrite_verdict::words::seconds;

use crate::set_flags;
use crate::table::{Row, heading, indented, plain};
use crate::terminal::{BAD, QUIET, TITLE, WARNING, count, paint};

/// The JSON and the CSV have them all.
const TROUBLES_SHOWN: usize = 10;

pub fn text(summary: &Summary) -> String {
    let mut text = format!("{}  {}\n", paint(TITLE, &summary.scenario), extent(summary));
    let Some(first) = summary.cells.first() else { return text };
    let keys = first.settings.0.iter().map(|(key, _)| key.as_str());
    let titles = keys.chain([
        "runs",
        "lost: min",
        "p50",
        "p99",
        "max",
        "not known",
        "worst seed",
        "rejected: p50",
        "outage: p50",
        "max",
    ]);
    let rows: Vec<_> = [heading(titles)].into_iter().chain(summary.cells.iter().map(row)).collect();
    text += &indented(&rows);
    let warning = summary.cells.iter().find_map(|cell| cell.replayed.as_ref()?.warning());
    text.extend(warning.map(|it| format!("  {}\n", paint(WARNING, &it))));
    for (titles, rows) in breakdowns(summary) {
        let rows = rows.into_iter().map(|row| row.into_iter().map(plain).collect());
        text +=
            &format!("\n{}", indented(&Vec::from_iter([heading(titles)].into_iter().chain(rows))));
    }

    let known =
        summary.cells.iter().filter_map(|cell| Some((cell.lost?.max?, cell.worst_seed?, cell)));
    let worst = known.rev().max_by_key(|(max, ..)| *max);
    let doubts = doubts(summary);
    if let Some((1.., seed, cell)) = worst.filter(|_| doubts.is_empty()) {
        text += &format!(
            "  {}\n",
            paint(QUIET, &format!("worst: {}", replay(summary, &cell.settings, seed)))
        );
    }
    for (label, troubles) in troubles(summary, &doubts) {
        for FlaggedRun { settings, seed, what } in troubles.iter().take(TROUBLES_SHOWN) {
            let complaint = paint(BAD, &format!("! {label}: {what}"));
            text +=
                &format!("  {complaint}  {}\n", paint(QUIET, &replay(summary, settings, *seed)));
        }
        if let Some(more @ 1..) = troubles.len().checked_sub(TROUBLES_SHOWN) {
            text += &format!("  {}\n", paint(BAD, &format!("! and {more} more")));
        }
    }
    text
}

/// Gives the titles and the rows of a table for the commands of a replay, and of one for its prefixes.
pub(crate) fn breakdowns(summary: &Summary) -> Vec<(Vec<String>, Vec<Vec<String>>)> {
    let table = |index: usize| {
        let (mut titles, mut rows) = (Vec::new(), Vec::new());
        for cell in &summary.cells {
            let Some((title, shares)) = cell.replayed.as_ref().map(|it| it.tables()[index]) else {
                continue;
            };
            let (keys, values): (Vec<_>, Vec<_>) = cell.settings.0.iter().cloned().unzip();
            titles = [
                keys,
                [title, "acknowledged", "lost", "share", "runs with a loss", "most in a run"]
                    .map(String::from)
                    .into(),
            ]
            .concat();
            let mut shares = Vec::from_iter(shares);
            shares.sort_by_key(|(_, it)| std::cmp::Reverse(it.lost));
            rows.extend(shares.into_iter().map(|(name, it)| {
                let share =
                    format!("{:.2}%", it.lost as f64 * 100.0 / it.acknowledged.max(1) as f64);
                let [acknowledged, lost, runs, most] =
                    [it.acknowledged, it.lost, it.runs_with_loss, it.most_lost]
                        .map(|it| it.to_string());
                [values.clone(), vec![name.clone(), acknowledged, lost, share, runs, most]].concat()
            }));
        }
        (!rows.is_empty()).then_some((titles, rows))
    };
    (0..2).filter_map(table).collect()
}

/// Each kind of trouble, under its label.
pub(crate) fn troubles<'a>(
    summary: &'a Summary,
    doubts: &'a [FlaggedRun],
) -> [(&'static str, &'a [FlaggedRun]); 4] {
    [
        ("loss not known", doubts),
        ("violation", summary.violations.as_slice()),
        ("failed", summary.failed.as_deref().unwrap_or_default()),
        ("not carried out", summary.errors.as_slice()),
    ]
}

/// For each cell that has runs whose loss is not known: how many, and the first of them.
pub(crate) fn doubts(summary: &Summary) -> Vec<FlaggedRun> {
    let doubt = |cell: &Cell| {
        let (seed, why) = cell.worst_seed.zip(cell.why_not_known.as_ref())?;
        let what =
            format!("{} of {}; in the first, {why}", cell.not_known, count(cell.runs, "run"));
        Some(FlaggedRun { settings: cell.settings.clone(), seed, what })
    };
    summary.cells.iter().filter_map(doubt).collect()
}

/// Why the sweep is no answer, if a cell of it is none.
pub fn inconclusive(summary: &Summary) -> Option<String> {
    let first = summary.inconclusive.first()?;
    let cells = match summary.cells.len() {
        1 => String::new(),
        all => format!(" in {} of {all} cells", summary.inconclusive.len()),
    };
    Some(format!("no run's loss is known{cells}: {}", first.what))
}

/// The command line for one run.
pub(crate) fn replay(summary: &Summary, Settings(varied): &Settings, seed: u64) -> String {
    let varied: Vec<_> =
        varied.iter().cloned().map(|(key, value)| Setting { key, value }).collect();
    format!("{}{} --seed {seed}", summary.command, set_flags(&varied))
}

pub(crate) fn extent(summary: &Summary) -> String {
    let mut text = count(summary.runs, "run");
    if summary.shard != Shard::WHOLE {
        text += &format!(" of shard {}", summary.shard);
    }
    if summary.missing > 0 {
        text += &format!(", with {} yet to do", summary.missing);
    }
    text
}

pub(crate) fn remarks(cell: &Cell) -> String {
    let counts = [
        (cell.unchecked, "not checked"),
        (cell.with_unfired_steps, "with a step that never fired"),
        (cell.with_failed_steps.saturating_sub(cell.with_unfired_steps), "with a failed step"),
    ];
    let counts =
        counts.iter().filter(|(runs, _)| *runs > 0).map(|(runs, what)| format!("{runs} {what}"));
    let others = cell.lost_where_known.filter(|_| cell.not_known > 0);
    let others = others.map(|lost| format!("the others lost {} to {}", lost.min, lost.max));
    counts.chain(others).collect::<Vec<_>>().join(", ")
}

/// The least, p50, p99 and the most.
pub(crate) fn percentiles(cell: &Cell) -> [Option<u64>; 4] {
    cell.lost.map_or([None; 4], |it| [Some(it.min), it.p50, it.p99, it.max])
}

/// The p50 and the most, of each run's longest outage.
pub(crate) fn outages(cell: &Cell) -> [String; 2] {
    let both = cell.outage_ms.map_or([None; 2], |it| [it.p50, it.max]);
    both.map(|ms| ms.map_or(figure(None), |ms| seconds(Duration::from_millis(ms))))
}

pub(crate) fn figure(count: Option<u64>) -> String {
    count.map_or("?".to_owned(), |count| count.to_string())
}

fn row(cell: &Cell) -> Row {
    let lost = percentiles(cell).map(|count| match count {
        None => (BAD, figure(count)),
        Some(0) => plain(0),
        Some(_) => (WARNING, figure(count)),
    });
    let not_known = if cell.not_known > 0 { (BAD, cell.not_known.to_string()) } else { plain(0) };
    let values = cell.settings.0.iter().map(|(_, value)| plain(value));
    let ([typical, worst], rejected) = (outages(cell), cell.rejected.map(|it| it.p50));
    let rest = [figure(cell.worst_seed), figure(rejected), typical, worst, remarks(cell)];
    values.chain([plain(cell.runs)]).chain(lost).chain([not_known]).chain(rest.map(plain)).collect()
}
