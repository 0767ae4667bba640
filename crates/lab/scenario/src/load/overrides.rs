//! `--seed`, `--set` and `--server-bin`: changes laid over a scenario's text before it is checked.

use std::fmt;
use std::ops::Range;

use lastwrite_config::{REDACTED, may_hold_password};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Problem, quoted};
use crate::Binaries;

/// No key of the format lies deeper than `steps.0.config.save.0`.
const MAX_DEPTH: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub seed: Option<u64>,
    pub settings: Vec<Setting>,
    pub binaries: Binaries,
    /// Real processes will run it, and their server is checked when it is known.
    pub is_for_processes: bool,
}

#[derive(Clone, Debug)]
pub struct Setting {
    /// A dotted path, in which a number picks an item of an array.
    pub key: String,
    /// A TOML value, or a string without its quotes.
    pub value: String,
}

/// It shows no password, since this ends up in logs and reports.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_secret = may_hold_password(&self.key) || may_hold_password(&self.value);
        write!(f, "{}={}", self.key, if is_secret { REDACTED } else { &self.value })
    }
}

impl Overrides {
    /// Gives each setting a span of its own past the end of `text`, by which errors find it again.
    pub(super) fn apply<'a>(&'a self, root: &mut DeValue<'a>, text: &str) -> Result<(), Problem> {
        for (setting, place) in self.settings.iter().zip(text.len() + 1..) {
            setting.apply(root, place..place)?;
        }
        Ok(())
    }

    pub(super) fn setting_at(&self, place: usize, text: &str) -> Option<&Setting> {
        self.settings.get(place.checked_sub(text.len() + 1)?)
    }
}

impl Setting {
    fn apply<'a>(&'a self, root: &mut DeValue<'a>, span: Range<usize>) -> Result<(), Problem> {
        let path: Vec<_> = self.key.split('.').map(str::trim).collect();
        if path.contains(&"") || path.len() > MAX_DEPTH {
            let problem = Problem::new(span, format!("{} is not a key", quoted(&self.key)));
            return Err(problem.help("write a dotted path, such as config.appendfsync"));
        }
        check_member(root, &path, &span)?;
        let mut slot = child(root, path[0], &span)?;
        for key in &path[1..] {
            slot = child(slot.get_mut(), key, &span)?;
        }
        *slot = relocate(self.parsed_value(), &span);
        Ok(())
    }

    /// Text that TOML would respell (`1e3`, `0x10`, a date) stays as it was typed.
    fn parsed_value(&self) -> DeValue<'_> {
        match DeValue::parse(&self.value).map(Spanned::into_inner) {
            Ok(DeValue::Integer(number)) if number.radix() == 10 => DeValue::Integer(number),
            Ok(DeValue::Integer(_) | DeValue::Float(_) | DeValue::Datetime(_)) | Err(_) => {
                DeValue::String(self.value.as_str().into())
            }
            Ok(value) => value,
        }
    }
}

/// A misspelt name must not add a node or a client. Setting its whole table does that.
fn check_member(root: &DeValue<'_>, path: &[&str], span: &Range<usize>) -> Result<(), Problem> {
    let [group @ ("nodes" | "clients"), name, _, ..] = *path else { return Ok(()) };
    let members = root.get(group).and_then(|members| members.get_ref().as_table());
    let names = || members.into_iter().flat_map(|table| table.keys()).map(|key| &**key.get_ref());
    if names().any(|known| known == name) {
        return Ok(());
    }
    Err(Problem::unknown(span.clone(), group.trim_end_matches('s'), name, names()))
}

/// The entry under `key`, which in a table is made if it is missing.
fn child<'v, 'a>(
    parent: &'v mut DeValue<'a>,
    key: &'a str,
    span: &Range<usize>,
) -> Result<&'v mut Spanned<DeValue<'a>>, Problem> {
    let cause = match parent {
        DeValue::Table(table) => {
            let empty = Spanned::new(span.clone(), DeValue::Table(DeTable::new()));
            return Ok(table.entry(Spanned::new(span.clone(), key.into())).or_insert(empty));
        }
        DeValue::Array(items) => match key.parse::<usize>() {
            Ok(index) if index < items.len() => return Ok(&mut items.as_mut()[index]),
            _ => format!("no item {} in an array of {}, counted from 0", quoted(key), items.len()),
        },
        value => format!("{} is looked up in a {}, not a table", quoted(key), value.type_str()),
    };
    Err(Problem::new(span.clone(), cause))
}

fn relocate<'a>(value: DeValue<'a>, span: &Range<usize>) -> Spanned<DeValue<'a>> {
    let value = match value {
        DeValue::Array(items) => DeValue::Array(
            items.into_iter().map(|item| relocate(item.into_inner(), span)).collect(),
        ),
        DeValue::Table(table) => {
            let entries = table.into_iter().map(|(key, value)| {
                (Spanned::new(span.clone(), key.into_inner()), relocate(value.into_inner(), span))
            });
            DeValue::Table(entries.collect())
        }
        scalar => scalar,
    };
    Spanned::new(span.clone(), value)
}
