//! The page of a sweep: a heat map of the grid, and each cell's distribution.

use lastwrite_search::sweep::{Cell, Summary};
use minijinja::{Value, context};

use super::scale::Scale;
use crate::sweep::{
    breakdowns, doubts, extent, figure, outages, percentiles, remarks, replay, troubles,
};

const BINS: u64 = 40;
const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 34.0;
/// The shades that the style sheet has, beyond that of no loss.
const SHADES: u64 = 5;

pub(super) fn context(summary: &Summary) -> Value {
    let highest = summary
        .cells
        .iter()
        .filter_map(|cell| cell.lost_where_known)
        .map(|it| it.max)
        .max()
        .unwrap_or(0);
    let cells = summary.cells.iter().map(|cell| {
        context! {
            label => label(&cell.settings.0),
            runs => cell.runs,
            lost => percentiles(cell).map(figure),
            not_known => cell.not_known,
            outages => outages(cell),
            bars => bars(cell, highest),
            remarks => remarks(cell),
            replay => cell.worst_seed.map(|seed| replay(summary, &cell.settings, seed)),
        }
    });
    let doubts = doubts(summary);
    let troubles = troubles(summary, &doubts).into_iter().flat_map(|(label, troubles)| {
        (troubles.iter()).map(move |it| {
            (format!("{label}: {}", it.what), replay(summary, &it.settings, it.seed))
        })
    });
    context! {
        title => summary.scenario,
        extent => extent(summary),
        heat => heat_map(&summary.cells, highest),
        highest,
        breakdowns => breakdowns(summary),
        cells => cells.collect::<Vec<_>>(),
        troubles => troubles.collect::<Vec<_>>(),
    }
}

fn label(settings: &[(String, String)]) -> String {
    settings.iter().map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ")
}

/// The last axis runs across, and the others down.
fn heat_map(cells: &[Cell], highest: u64) -> Value {
    let place = |cell: &Cell| match cell.settings.0.split_last() {
        Some((across, down)) => (label(down), label(std::slice::from_ref(across))),
        None => (String::new(), "as written".to_owned()),
    };
    let places: Vec<_> = cells.iter().map(place).collect();
    let (mut rows, mut columns) = (Vec::new(), Vec::new());
    for (row, column) in &places {
        for (labels, label) in [(&mut rows, row), (&mut columns, column)] {
            if !labels.contains(&label) {
                labels.push(label);
            }
        }
    }
    let square = |row: &String, column: &String| {
        let index = places.iter().position(|place| (&place.0, &place.1) == (row, column))?;
        let [_, p50, _, max] = percentiles(&cells[index]);
        Some(context! {
            p50 => figure(p50),
            max => figure(max),
            not_known => cells[index].not_known,
            number => index + 1,
            shade => p50.map_or(SHADES, |lost| (lost * SHADES).div_ceil(highest.max(1))),
        })
    };
    let line = |row: &&String| {
        (row.to_string(), columns.iter().map(|it| square(row, it)).collect::<Vec<_>>())
    };
    context! { rows => rows.iter().map(line).collect::<Vec<_>>(), columns }
}

/// A histogram from no loss to the worst of the whole sweep.
fn bars(cell: &Cell, highest: u64) -> Vec<Value> {
    let size = (highest + 1).div_ceil(BINS);
    let mut counts = vec![0u64; (highest / size + 1) as usize];
    cell.losses.iter().for_each(|lost| counts[(lost / size) as usize] += 1);
    let x = Scale { max: counts.len() as f64, from: 0.0, to: WIDTH };
    let y = Scale { max: counts.iter().max().map_or(0.0, |it| *it as f64), from: 1.0, to: HEIGHT };
    let bins = counts.iter().zip(0..).filter(|(runs, _)| **runs > 0);
    let bar = |(&runs, bin): (&u64, u64)| {
        context! {
            x => x.place(bin as f64),
            width => x.place(0.9),
            height => y.place(runs as f64),
            from => bin * size,
            to => (bin + 1) * size - 1,
            runs,
        }
    };
    bins.map(bar).collect()
}
