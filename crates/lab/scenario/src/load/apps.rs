//! The `[apps]` table, and what `[expect]` says about it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, de};

use super::clients::{confirm, target};
use super::error::Problem;
use super::quantity::{count_range, moment, time, time_or};
use super::raw::{Amount, Entries, Located, Text};
use crate::apps::{AppSpec, Apps, Table};
use crate::{CountRange, NodeSpec, limits};

pub(super) fn resolve(
    raw: &Table,
    nodes: &[NodeSpec],
    duration: Duration,
) -> Result<Apps, Problem> {
    Ok(Apps {
        target: target(&raw.to, nodes)?,
        until: raw.until.as_ref().map_or(Ok(duration), |until| moment(until, duration))?,
        timeout: time_or(&raw.timeout, Duration::from_secs(1), limits::SPAN)?,
        confirm: raw.confirm.as_ref().map(confirm).transpose()?,
        chosen: raw.chosen(),
    })
}

pub(super) fn expectations(
    raw: &Option<Entries<Entries<Located<Amount>>>>,
    apps: &Apps,
) -> Result<BTreeMap<(&'static str, String), CountRange>, Problem> {
    let mut ranges = BTreeMap::new();
    for (name, figures) in raw.iter().flat_map(|raw| &raw.0) {
        let app = apps.chosen.iter().find(|app| app.name() == **name).ok_or_else(|| {
            Problem::unknown(
                name.span(),
                "application",
                name,
                apps.chosen.iter().map(AppSpec::name),
            )
        })?;
        let valid = app.figure_names();
        for (figure, amount) in &figures.0 {
            if !valid.contains(&figure.as_str()) {
                return Err(Problem::unknown(
                    figure.span(),
                    "figure",
                    figure,
                    valid.iter().copied(),
                ));
            }
            ranges.insert((app.name(), figure.to_string()), count_range(amount)?);
        }
    }
    Ok(ranges)
}

/// A length of time in an application's settings, such as "500ms".
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

impl Span {
    pub(crate) fn ms(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let span = time(&Text::deserialize(deserializer)?, limits::SPAN);
        span.map(Self).map_err(|problem| de::Error::custom(problem.in_words()))
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
