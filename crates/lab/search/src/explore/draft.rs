//! A scenario as a TOML tree, which can be edited and written out. A run always loads its text, so
//! the file that a search leaves is the very scenario that it ran.

use std::fmt::Write;
use std::time::Duration;

use lastwrite_base::Bugs;
use lastwrite_scenario::{LoadError, Overrides, Scenario, Source, printable};
use lastwrite_verdict::Violation;
use toml::{Table, Value};

/// The order of a file's keys, and of a step's. Any others follow by name.
const FIRST_KEYS: [&str; 17] = [
    "format", "about", "server", "bugs", "seed", "duration", "tick", "settle", "config", "nodes",
    "at", "when", "after", "on", "clock", "corrupt", "cut",
];
const LAST_KEYS: [&str; 2] = ["for", "expect"];

/// Builds a TOML table from keys and anything that makes a value.
macro_rules! table {
    ($($key:expr => $value:expr),* $(,)?) => {
        toml::Table::from_iter([$((String::from($key), toml::Value::from($value))),*])
    };
}

pub(super) use table;

#[derive(Clone, PartialEq)]
pub(super) struct Draft(pub(super) Table);

/// A time as a scenario spells it.
pub(super) fn time(span: Duration) -> String {
    match span.as_millis() {
        ms @ ..1000 => format!("{ms}ms"),
        ms => format!("{}s", ms as f64 / 1000.0),
    }
}

impl Draft {
    pub(super) fn steps(&self) -> &[Value] {
        self.0.get("steps").and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub(super) fn with(&self, key: &str, value: impl Into<Value>) -> Self {
        let mut draft = self.clone();
        draft.0.insert(key.to_owned(), value.into());
        draft
    }

    pub(super) fn planting(&self, bugs: Bugs) -> Self {
        match bugs.is_empty() {
            true => self.clone(),
            false => self.with("bugs", bugs.iter().map(|bug| bug.name()).collect::<Vec<_>>()),
        }
    }

    pub(super) fn load(&self) -> Result<Scenario, LoadError> {
        Source::text("explore", &self.toml()).load(&Overrides::default())
    }

    pub(super) fn toml(&self) -> String {
        self.render(&[])
    }

    /// The file, with comments on what it shows and on each step.
    pub(super) fn explained(&self, Violation { kind, detail }: &Violation, seed: u64) -> String {
        let steps = self.load().map_or(Vec::new(), |scenario| {
            scenario.steps.iter().map(|step| step.action.describe(&scenario)).collect()
        });
        let body = self.with("about", format!("A violation of the kind `{kind}`.")).render(&steps);
        let detail = printable(&detail.replace('\n', " "));
        format!(
            "# Shrunk from the run of `lastwrite explore` with seed {seed}. The audit says:\n# {detail}\n{body}"
        )
    }

    fn render(&self, comments: &[String]) -> String {
        let mut text = String::new();
        let is_plain = |(key, value): &(&String, &Value)| !value.is_table() && *key != "steps";
        for (key, value) in ordered(&self.0).filter(is_plain) {
            _ = writeln!(text, "{key} = {value}");
        }
        if !self.steps().is_empty() {
            text += "\nsteps = [\n";
            for (index, step) in self.steps().iter().filter_map(Value::as_table).enumerate() {
                let keys: Vec<_> = ordered(step).map(|(key, it)| format!("{key} = {it}")).collect();
                let comment = comments.get(index).map(|it| format!("  # {it}")).unwrap_or_default();
                _ = writeln!(text, "  {{ {} }},{comment}", keys.join(", "));
            }
            text += "]\n";
        }
        for (name, table) in ordered(&self.0).filter_map(|(key, it)| Some((key, it.as_table()?))) {
            if ["nodes", "clients", "apps"].contains(&name.as_str()) {
                let members = table.iter().filter_map(|(key, it)| Some((key, it.as_table()?)));
                members.for_each(|(key, it)| section(&mut text, &format!("{name}.{key}"), it));
            } else if !table.is_empty() || name == "sentinel" {
                section(&mut text, name, table);
            }
        }
        text
    }
}

fn section(text: &mut String, name: &str, table: &Table) {
    _ = writeln!(text, "\n[{name}]");
    table.iter().for_each(|(key, value)| _ = writeln!(text, "{key} = {value}"));
}

fn ordered(table: &Table) -> impl Iterator<Item = (&String, &Value)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| {
        let first = FIRST_KEYS.iter().position(|first| first == key);
        (first.unwrap_or(FIRST_KEYS.len()), LAST_KEYS.contains(&key.as_str()))
    });
    entries.into_iter()
}
