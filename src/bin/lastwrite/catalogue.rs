//! `list` and `new`: the built-in scenarios.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use lastwrite_report::{json, run_command};
use lastwrite_scenario::{Builtin, Overrides, Source};
use serde_json::json;

use crate::failure::{Failure, shown};
use crate::output;

pub(crate) fn as_text() -> Result<String, Failure> {
    let all = Builtin::all();
    let width = all.iter().map(|builtin| builtin.name.len()).max().unwrap_or(0);
    let mut sections = Vec::new();
    for topic in all.chunk_by(|a, b| a.topic == b.topic) {
        let mut section = format!("{}\n", topic[0].topic);
        for builtin in topic {
            section += &format!("  {:width$}  {}\n", builtin.name, about(builtin)?);
        }
        sections.push(section);
    }
    Ok(sections.join("\n"))
}

pub(crate) fn as_json() -> Result<String, Failure> {
    let mut scenarios = Vec::new();
    for builtin in Builtin::all() {
        let about = about(&builtin)?;
        scenarios.push(json!({ "name": builtin.name, "topic": builtin.topic, "about": about }));
    }
    Ok(json::pretty(&json!({ "scenarios": scenarios })))
}

fn about(builtin: &Builtin) -> Result<String, Failure> {
    Ok(Source::text(builtin.name, builtin.text).load(&Overrides::default())?.about)
}

pub(crate) fn copy(name: &str, path: &Path) -> Result<(), Failure> {
    let source = Source::builtin(name)?;
    let text = format!(
        "# A copy of the built-in scenario {name}. `lastwrite schema` describes every key.\n#\n{}",
        source.toml()
    );
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Failure::Exists(path.to_owned()),
        _ => Failure::Write(path.to_owned(), cause),
    })?;
    output::print(&format!("Wrote {}. Edit it, then: {}\n", shown(path), run_command(path)))
}
