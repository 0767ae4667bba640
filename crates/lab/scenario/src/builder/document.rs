//! A scenario as a TOML tree, which can be edited key by key and written out.

use std::fmt::Write;

use lastwrite_base::Bugs;
use toml::{Table, Value};

use crate::{Binaries, LoadError, Overrides, Scenario, Source};

/// The order of a file's keys, and of a step's. Any others follow by name.
const FIRST_KEYS: [&str; 17] = [
    "format", "about", "server", "bugs", "seed", "duration", "tick", "settle", "config", "nodes",
    "at", "when", "after", "on", "clock", "corrupt", "cut",
];
const LAST_KEYS: [&str; 3] = ["for", "expect", "commands"];

#[derive(Clone, PartialEq)]
pub struct Document(pub Table);

impl Document {
    pub fn steps(&self) -> &[Value] {
        self.0.get("steps").and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn with(&self, key: &str, value: impl Into<Value>) -> Self {
        let mut document = self.clone();
        document.0.insert(key.to_owned(), value.into());
        document
    }

    pub fn with_bugs(&self, bugs: Bugs) -> Self {
        match bugs.is_empty() {
            true => self.clone(),
            false => self.with("bugs", bugs.iter().map(|bug| bug.name()).collect::<Vec<_>>()),
        }
    }

    pub fn load(&self) -> Result<Scenario, LoadError> {
        self.load_with(&Binaries::default())
    }

    pub fn load_with(&self, binaries: &Binaries) -> Result<Scenario, LoadError> {
        let overrides = Overrides { binaries: binaries.clone(), ..Overrides::default() };
        Source::text("generated", &self.toml()).load(&overrides)
    }

    pub fn toml(&self) -> String {
        self.render(&[])
    }

    /// The text, with a comment on each step that says what it does.
    pub fn commented(&self, binaries: &Binaries) -> String {
        let describe = |it: Scenario| it.steps.iter().map(|step| step.describe(&it)).collect();
        self.render(&self.load_with(binaries).map_or(Vec::new(), describe))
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
                let comment = comments.get(index).map(|it| format!("  # {it}")).unwrap_or_default();
                _ = writeln!(text, "  {},{comment}", inline(step));
            }
            text += "]\n";
        }
        for (name, table) in ordered(&self.0).filter_map(|(key, it)| Some((key, it.as_table()?))) {
            if ["nodes", "clients", "apps"].contains(&name.as_str()) {
                let mut members: Vec<_> = table.iter().collect();
                // The loader numbers nodes in file order, in which n2 should come before n10.
                members.sort_by_key(|(key, _)| key.len());
                for (key, member) in
                    members.iter().filter_map(|(key, it)| Some((key, it.as_table()?)))
                {
                    section(&mut text, &format!("{name}.{key}"), member);
                }
            } else if !table.is_empty() || name == "sentinel" {
                section(&mut text, name, table);
            }
        }
        text
    }
}

pub(super) fn inline(step: &Table) -> String {
    let keys: Vec<_> = ordered(step).map(|(key, value)| format!("{key} = {value}")).collect();
    format!("{{ {} }}", keys.join(", "))
}

fn section(text: &mut String, name: &str, table: &Table) {
    _ = writeln!(text, "\n[{name}]");
    for (key, value) in ordered(table) {
        match value.as_array().filter(|_| key == "commands") {
            Some(commands) => {
                _ = writeln!(text, "{key} = [");
                commands.iter().for_each(|command| _ = writeln!(text, "  {command},"));
                *text += "]\n";
            }
            None => _ = writeln!(text, "{key} = {value}"),
        }
    }
}

fn ordered(table: &Table) -> impl Iterator<Item = (&String, &Value)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| {
        let first = FIRST_KEYS.iter().position(|first| first == key);
        (first.unwrap_or(FIRST_KEYS.len()), LAST_KEYS.contains(&key.as_str()))
    });
    entries.into_iter()
}
