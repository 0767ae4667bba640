//! Checks keys, types and ranges against the JSON Schema, so that the two cannot disagree, and
//! so that a message can speak of the file instead of Rust types.

use std::sync::LazyLock;

use serde_json::Value as Schema;
use toml::Spanned;
use toml::de::{DeInteger, DeTable, DeValue};

use super::error::{Problem, quoted};
use super::raw::json_schema;

static SCHEMA: LazyLock<Schema> = LazyLock::new(json_schema);

type Value<'a> = Spanned<DeValue<'a>>;

pub(super) fn check(document: &Value<'_>) -> Result<(), Problem> {
    check_format(document.get_ref())?;
    check_value("the scenario", document, &SCHEMA)
}

/// A file meant for another version deserves to hear so, not to be told of an unknown key.
fn check_format(document: &DeValue<'_>) -> Result<(), Problem> {
    match document.get("format") {
        Some(format) if format.get_ref().as_integer().is_some_and(|it| it.as_str() != "1") => {
            Err(Problem::new(format.span(), "this version of Lastwrite reads only format 1"))
        }
        _ => Ok(()),
    }
}

/// `what` names the value in messages.
fn check_value(what: &str, value: &Value<'_>, schema: &Schema) -> Result<(), Problem> {
    let mistake = |cause: String| {
        let problem = Problem::new(value.span(), format!("{what} {cause}"));
        match schema["description"].as_str() {
            Some(description) => problem.help(description),
            None => problem,
        }
    };
    check_type(value.get_ref(), schema).map_err(mistake)?;
    match value.get_ref() {
        DeValue::Table(table) => check_table(what, value, table, schema),
        DeValue::Array(items) => {
            check_length(items.len(), schema).map_err(mistake)?;
            let what = format!("an item of {what}");
            items.iter().try_for_each(|item| check_value(&what, item, &schema["items"]))
        }
        DeValue::Integer(number) => check_range(number, schema).map_err(mistake),
        DeValue::String(word) => {
            let valid = words(&schema["enum"]);
            if valid.is_empty() || valid.contains(&&**word) {
                return Ok(());
            }
            let kind = schema["title"].as_str().unwrap_or("word");
            Err(Problem::unknown(value.span(), kind, word, valid))
        }
        _ => Ok(()),
    }
}

fn check_type(value: &DeValue<'_>, schema: &Schema) -> Result<(), String> {
    let actual = if value.is_table() { "object" } else { value.type_str() };
    let allowed = words(&schema["type"]);
    if allowed.is_empty() || allowed.contains(&actual) {
        return Ok(());
    }
    let allowed: Vec<_> = allowed.into_iter().map(in_toml_terms).collect();
    Err(format!("must be {}, not {}", allowed.join(" or "), in_toml_terms(actual)))
}

fn in_toml_terms(type_name: &str) -> &'static str {
    match type_name {
        "object" => "a table",
        "array" => "an array",
        "string" => "a string",
        "integer" => "a whole number",
        "boolean" => "a boolean",
        "float" => "a fraction",
        _ => "a date",
    }
}

fn check_table(
    what: &str,
    value: &Value<'_>,
    table: &DeTable<'_>,
    schema: &Schema,
) -> Result<(), Problem> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    for (key, entry) in entries {
        let name: &str = key.get_ref();
        let entry_schema = schema["properties"].get(name).or(schema.get("additionalProperties"));
        match entry_schema {
            Some(Schema::Bool(false)) => return Err(unknown_key(key.span(), name, schema)),
            Some(entry_schema) => check_value(&quoted(name), entry, entry_schema)?,
            None => {}
        }
    }
    match words(&schema["required"]).into_iter().find(|key| !table.contains_key(*key)) {
        Some(key) => Err(Problem::new(value.span(), format!("{what} lacks the key `{key}`"))
            .help(schema["properties"][key]["description"].as_str().unwrap_or_default())),
        None => Ok(()),
    }
}

fn unknown_key(span: std::ops::Range<usize>, name: &str, schema: &Schema) -> Problem {
    let valid = schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys());
    let problem = Problem::unknown(span, "key", name, valid.map(String::as_str));
    if SCHEMA["properties"].get(name).is_some() {
        return problem.help(format!("`{name}` belongs at the top, before the first [table]"));
    }
    problem
}

fn check_length(length: usize, schema: &Schema) -> Result<(), String> {
    let (min, max) = (schema["minItems"].as_u64(), schema["maxItems"].as_u64());
    match (min, max, length as u64) {
        (Some(min), Some(max), length) if min == max && length != min => {
            Err(format!("must have {min} items, not {length}"))
        }
        (Some(_), _, 0) => Err("must not be empty".to_owned()),
        (_, Some(max), length) if length > max => {
            Err(format!("has {length} items, over the limit of {max}"))
        }
        _ => Ok(()),
    }
}

fn check_range(number: &DeInteger<'_>, schema: &Schema) -> Result<(), String> {
    let min = schema["minimum"].as_i64().unwrap_or(i64::MIN);
    let widest = if min < 0 { i64::MAX.unsigned_abs() } else { u64::MAX };
    let max = schema["maximum"].as_u64().unwrap_or(widest);
    match i128::from_str_radix(number.as_str(), number.radix()) {
        Ok(number) if number < min.into() => Err(format!("must be at least {min}")),
        Ok(number) if number <= max.into() => Ok(()),
        _ => Err(format!("is over the limit of {max}")),
    }
}

/// A keyword's strings, whether it holds one, several or none.
fn words(keyword: &Schema) -> Vec<&str> {
    match keyword {
        Schema::Array(words) => words.iter().filter_map(Schema::as_str).collect(),
        word => word.as_str().into_iter().collect(),
    }
}
