//! What `compare` prints: text, a Markdown table, or JSON.

use std::iter;

use anstyle::Style;
use lastwrite_scenario::printable;
use lastwrite_search::compare::{Comparison, Obstacle, Prediction, Range, SLIP, Trial, Verdict};
use serde::Serialize;

use crate::json;
use crate::table::indented;
use crate::terminal::{BAD, GOOD, QUIET, TITLE, WARNING, count, paint};

const FORMAT: u32 = 1;

/// How much was run of each scenario.
#[derive(Clone, Copy, Serialize)]
pub struct Method {
    pub seeds: u64,
    pub runs: u64,
}

/// One scenario: a line for each figure that is expected or not zero, and a column for each server.
/// Servers of which the simulator says different things get a table each.
pub fn text(comparison: &Comparison) -> String {
    let ran: Vec<_> = comparison.servers.iter().filter(|trial| trial.reason.is_none()).collect();
    let mut lines = vec![paint(TITLE, &comparison.scenario)];
    lines.extend(ran.chunk_by(|a, b| a.simulator == b.simulator).map(table));
    for trial in &comparison.servers {
        lines.push(format!(
            "  {}",
            paint(style(trial.verdict), &format!("{} {}", trial.server, finding(trial)))
        ));
        let emulated =
            trial.emulated.iter().map(|it| format!("emulated: {} ({})", it.what, it.how));
        let notes = emulated.chain(trial.failed_steps.iter().cloned()).chain(disturbance(trial));
        lines.extend(notes.map(|note| format!("    {}", paint(QUIET, &note))));
    }
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// For servers that have the same predictions.
fn table(trials: &[&Trial]) -> String {
    let matters = |prediction: &&Prediction| {
        let measured = trials.iter().flat_map(|trial| trial.figures[&prediction.figure].ranges());
        let mut ranges = measured.chain([prediction.range]);
        prediction.is_expected || ranges.any(|range| range.unknown || range.max != Some(0))
    };
    let servers = trials.iter().map(|trial| trial.server.as_str());
    let titles = ["", "simulator", "tolerated"].into_iter().chain(servers);
    let mut rows = vec![titles.map(|title| (QUIET, title.to_owned())).collect::<Vec<_>>()];
    for Prediction { figure, range, tolerated, .. } in trials[0].simulator.iter().filter(matters) {
        let measured = trials.iter().map(|trial| &trial.figures[figure]).map(|measured| {
            let runs: Vec<_> = measured.ranges().map(|range| range.to_string()).collect();
            (style(measured.verdict), runs.join(" "))
        });
        let plain = Style::new();
        let predicted =
            [(plain, figure.clone()), (plain, range.to_string()), (QUIET, tolerated.to_string())];
        rows.push(predicted.into_iter().chain(measured).collect());
    }
    indented(&rows)
}

/// A line for each server, which names the scenarios that it does not agree on.
pub fn total(comparisons: &[Comparison]) -> String {
    let line = |index| {
        let (verdict, sentence) = summary(comparisons, index);
        paint(style(verdict), &sentence) + "\n"
    };
    (0..servers(comparisons).count()).map(line).collect()
}

/// A row for each scenario, with the figures that it has expectations about, and any that differ.
pub fn markdown(comparisons: &[Comparison], Method { seeds, runs }: Method) -> String {
    let titles = ["Scenario", "Figures", "Simulator"].into_iter().chain(servers(comparisons));
    let titles: Vec<_> = titles.map(str::to_owned).collect();
    let mut notes = Vec::new();
    let mut text = format!("{}{}|\n", row(&titles), "|---".repeat(titles.len()));
    for comparison in comparisons {
        text += &row(&cells(comparison, &mut notes));
    }
    text += &format!(
        "\nRanges are over {} and {}. A fault was emulated in the runs marked †.\n\n",
        count(seeds, "seed"),
        count(runs, "real run")
    );
    text.extend(
        notes.iter().zip(1..).map(|(note, number)| format!("{number}. {}.\n", printable(note))),
    );
    text.extend(
        (0..titles.len() - 3)
            .map(|index| format!("\n{}.\n", printable(&summary(comparisons, index).1))),
    );
    text
}

pub fn document(comparisons: &[Comparison], method: Method) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        format: u32,
        #[serde(flatten)]
        method: Method,
        slip_ms: u128,
        verdict: Verdict,
        scenarios: &'a [Comparison],
    }
    let (slip_ms, verdict) = (SLIP.as_millis(), worst(comparisons));
    json::pretty(&Document { format: FORMAT, method, slip_ms, verdict, scenarios: comparisons })
}

pub fn worst(comparisons: &[Comparison]) -> Verdict {
    let trials = comparisons.iter().flat_map(|comparison| &comparison.servers);
    trials.map(|trial| trial.verdict).max().unwrap_or(Verdict::Unsupported)
}

/// Each reason and each departure is added to `notes` once, and referred to by its number.
fn cells(comparison: &Comparison, notes: &mut Vec<String>) -> Vec<String> {
    let differs = |figure| {
        let mut measured = comparison.servers.iter().filter_map(|trial| trial.figures.get(figure));
        measured.any(|measured| measured.verdict != Verdict::Agrees)
    };
    let shown: Vec<_> =
        comparison.simulator.iter().filter(|it| it.is_expected || differs(&it.figure)).collect();
    let each = |cell: &mut dyn FnMut(&Prediction) -> String| {
        shown.iter().map(|prediction| cell(prediction)).collect::<Vec<_>>().join(" / ")
    };
    let mut refer = |note: &str| {
        let known = notes.iter().position(|known| known == note);
        notes.extend(known.is_none().then(|| note.to_owned()));
        known.map_or(notes.len(), |index| index + 1)
    };
    let mut cells = vec![
        comparison.scenario.clone(),
        each(&mut |it| it.figure.rsplit('.').next().unwrap_or_default().to_owned()),
        each(&mut |it| it.range.to_string()),
    ];
    for trial in &comparison.servers {
        cells.push(match &trial.reason {
            Some(Obstacle::Unsupported { reason, .. }) => format!("not run ({})", refer(reason)),
            Some(Obstacle::Failed(reason)) => format!("**error** ({})", refer(reason)),
            None => {
                let figures = each(&mut |prediction| {
                    let Some(measured) = trial.figures.get(&prediction.figure) else {
                        return "-".to_owned();
                    };
                    let range = Range::of(measured.ranges().flat_map(|run| [run.min, run.max]));
                    let own = trial.simulator.iter().find(|it| it.figure == prediction.figure);
                    let own = own.filter(|own| own.range != prediction.range);
                    let own = own.map(|own| format!(" (simulator: {})", own.range));
                    let cell = match (measured.verdict, measured.departure) {
                        (Verdict::Agrees, _) => range.to_string(),
                        (_, Some(it)) => {
                            format!("*{range}* ({})", refer(&format!("a listed departure: {it}")))
                        }
                        (Verdict::Inconclusive, _) => format!("*{range}*"),
                        (_, None) => format!("**{range}**"),
                    };
                    cell + &own.unwrap_or_default()
                });
                let disturbed = disturbance(trial)
                    .map(|_| format!(" ({})", refer("the machine was too busy to keep time")));
                let emulated = if trial.emulated.is_empty() { "" } else { " †" };
                format!("{figures}{emulated}{}", disturbed.unwrap_or_default())
            }
        });
    }
    cells
}

fn row(cells: &[String]) -> String {
    let cells = cells.iter().map(|cell| format!("| {} ", printable(cell).replace('|', "\\|")));
    cells.chain(iter::once("|\n".to_owned())).collect()
}

fn finding(trial: &Trial) -> String {
    let figures = trial.figures.iter().filter(|(_, measured)| measured.verdict == trial.verdict);
    let figures = figures.map(|(name, measured)| match measured.departure {
        Some(departure) => format!("{name} ({departure})"),
        None => name.clone(),
    });
    let figures = figures.collect::<Vec<_>>().join(", ");
    let reason = trial.reason.as_ref().map(Obstacle::to_string).unwrap_or_default();
    match trial.verdict {
        Verdict::Agrees => "agrees".to_owned(),
        Verdict::Departs => format!("differs by a listed departure on {figures}"),
        Verdict::Inconclusive => format!("is inconclusive on {figures}: it could not keep time"),
        Verdict::Disagrees => format!("DISAGREES on {figures}"),
        Verdict::Unsupported => format!("cannot carry out {reason}"),
        Verdict::Error => format!("could not be run: {reason}"),
    }
}

fn disturbance(Trial { late_ms, .. }: &Trial) -> Option<String> {
    let sentence = format!("a run fell {late_ms} ms behind its schedule; try fewer --jobs");
    (u128::from(*late_ms) > SLIP.as_millis()).then_some(sentence)
}

fn servers(comparisons: &[Comparison]) -> impl Iterator<Item = &str> {
    comparisons.iter().take(1).flat_map(|first| &first.servers).map(|trial| trial.server.as_str())
}

fn summary(comparisons: &[Comparison], server: usize) -> (Verdict, String) {
    let names = |verdict| {
        let alike = comparisons.iter().filter(|it| it.servers[server].verdict == verdict);
        alike.map(|comparison| comparison.scenario.as_str()).collect::<Vec<_>>()
    };
    let (name, unsupported) =
        (&comparisons[0].servers[server].server, names(Verdict::Unsupported).len());
    let possible = count((comparisons.len() - unsupported) as u64, "scenario");
    let mut sentence = format!("{name} agrees on {} of {possible}", names(Verdict::Agrees).len());
    let mut worst = Verdict::Agrees;
    for (verdict, label) in [
        (Verdict::Departs, "differs by a listed departure on"),
        (Verdict::Inconclusive, "is inconclusive on"),
        (Verdict::Disagrees, "disagrees on"),
        (Verdict::Error, "failed to run"),
    ] {
        let names = names(verdict);
        if !names.is_empty() {
            sentence += &format!("; {label} {} ({})", names.len(), names.join(", "));
            worst = verdict;
        }
    }
    if unsupported > 0 {
        sentence += &format!("; cannot carry out {unsupported} more");
    }
    (worst, sentence)
}

fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Unsupported => QUIET,
        Verdict::Agrees => GOOD,
        Verdict::Departs | Verdict::Inconclusive => WARNING,
        Verdict::Disagrees | Verdict::Error => BAD,
    }
}
