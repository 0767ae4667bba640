//! A sweep, as text.

use lastwrite_scenario::Setting;
use lastwrite_search::Shard;
use lastwrite_search::sweep::{Cell, Settings, Summary, Trouble};

use crate::set_flags;
use crate::table::{Row, columns, heading, plain};
use crate::terminal::{BAD, LOSS, QUIET, TITLE, count, paint};

/// The JSON and the CSV have them all.
const TROUBLES_SHOWN: usize = 10;

pub fn text(summary: &Summary) -> String {
    let mut text = format!("{}  {}\n", paint(TITLE, &summary.scenario), extent(summary));
    let Some(first) = summary.cells.first() else { return text };
    let keys = first.settings.0.iter().map(|(key, _)| key.as_str());
    let titles =
        keys.chain(["runs", "lost: min", "p50", "p99", "max", "worst seed", "rejected: p50"]);
    let rows: Vec<_> = [heading(titles)].into_iter().chain(summary.cells.iter().map(row)).collect();
    text += &columns(&rows);

    let checked =
        summary.cells.iter().filter_map(|cell| Some((cell.lost?.max, cell.worst_seed?, cell)));
    if let Some((1.., seed, cell)) = checked.rev().max_by_key(|(max, ..)| *max) {
        text += &format!(
            "  {}\n",
            paint(QUIET, &format!("worst: {}", replay(summary, &cell.settings, seed)))
        );
    }
    for (troubles, label) in
        [(&summary.violations, "violation"), (&summary.errors, "not carried out")]
    {
        for Trouble { settings, seed, what } in troubles.iter().take(TROUBLES_SHOWN) {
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
    let remarks = [(cell.unchecked, "not checked"), (cell.with_failed_steps, "with a failed step")];
    let remarks =
        remarks.iter().filter(|(runs, _)| *runs > 0).map(|(runs, what)| format!("{runs} {what}"));
    remarks.collect::<Vec<_>>().join(", ")
}

fn row(cell: &Cell) -> Row {
    let figure = |count: Option<u64>| count.map_or(plain("-"), plain);
    let lost = cell.lost.map_or([None; 4], |it| [it.min, it.p50, it.p99, it.max].map(Some));
    let lost =
        lost.map(|count| if count > Some(0) { (LOSS, figure(count).1) } else { figure(count) });
    let values = cell.settings.0.iter().map(|(_, value)| plain(value));
    let rest =
        [figure(cell.worst_seed), figure(cell.rejected.map(|it| it.p50)), plain(remarks(cell))];
    values.chain([plain(cell.runs)]).chain(lost).chain(rest).collect()
}
