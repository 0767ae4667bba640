//! The figures, and the table that sets ours against the better peer's.

pub(crate) struct Figure {
    label: &'static str,
    value: f64,
    more_is_better: bool,
    target: Target,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    None,
    /// This many times better than the better peer.
    Times(f64),
    AtMost(f64),
}

impl Figure {
    /// Less is better.
    pub(crate) fn cost(label: &'static str, value: f64, target: Target) -> Self {
        Self { label, value, more_is_better: false, target }
    }

    pub(crate) fn rate(label: &'static str, value: f64, target: Target) -> Self {
        Self { label, value, more_is_better: true, target }
    }
}

/// One server's figures, from every round.
pub(crate) struct Column {
    name: String,
    pub(crate) figures: Vec<Figure>,
}

impl Column {
    pub(crate) fn new(name: String) -> Self {
        Self { name, figures: Vec::new() }
    }

    fn median(&self, label: &str) -> Option<f64> {
        let rounds = self.figures.iter().filter(|figure| figure.label == label);
        let mut values: Vec<_> = rounds.map(|figure| figure.value).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    }
}

/// Prints Markdown.
pub(crate) fn print(ours: &Column, peers: &[Column]) {
    let columns = || [ours].into_iter().chain(peers);
    let names: String = columns().map(|column| format!(" {} |", column.name)).collect();
    println!("| Figure |{names} Times better | Target |");
    println!("|---|{}--:|---|", "--:|".repeat(1 + peers.len()));
    for (index, figure) in ours.figures.iter().enumerate() {
        let label = figure.label;
        if ours.figures[..index].iter().any(|earlier| earlier.label == label) {
            continue;
        }
        let value = ours.median(label).expect("it has this figure");
        let against = |peer| if figure.more_is_better { value / peer } else { peer / value };
        let ratio =
            peers.iter().filter_map(|peer| peer.median(label)).map(against).reduce(f64::min);
        let verdict = |met| if met { "met" } else { "**missed**" };
        let target = match (figure.target, ratio) {
            (Target::Times(least), Some(ratio)) => format!("{least}×, {}", verdict(ratio >= least)),
            (Target::AtMost(most), _) => format!("{most} at most, {}", verdict(value <= most)),
            _ => String::new(),
        };
        let cells: String = columns().map(|column| cell(column.median(label))).collect();
        println!("| {label} |{cells}{} {target} |", cell(ratio));
    }
}

/// About three digits that matter.
fn cell(value: Option<f64>) -> String {
    match value {
        None => " |".to_owned(),
        Some(value @ 100.0..) => format!(" {value:.0} |"),
        Some(value @ 10.0..) => format!(" {value:.1} |"),
        Some(value) => format!(" {value:.2} |"),
    }
}
