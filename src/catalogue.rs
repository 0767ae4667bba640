//! What ships inside Lastwrite: scenarios, planted bugs, server profiles and the scenario schema.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use lastwrite_base::{Bug, Profile};
use lastwrite_report::table::{columns, plain};
use lastwrite_report::{json, run_command};
use lastwrite_scenario::{Builtin, Source};
use serde_json::json;

use crate::error::{Kind, shown};
use crate::{Error, Report, Status};

/// Lists the built-in scenarios by topic, like `lastwrite list`.
pub fn scenarios() -> Result<Report, Error> {
    let all = Builtin::all();
    let width = all.iter().map(|builtin| builtin.name.len()).max().unwrap_or(0);
    let (mut sections, mut entries) = (Vec::new(), Vec::new());
    for alike in all.chunk_by(|a, b| a.topic == b.topic) {
        let mut section = format!("{}\n", alike[0].topic);
        for builtin @ Builtin { topic, name, .. } in alike {
            let about = builtin.about();
            section += &format!("  {name:width$}  {about}\n");
            entries.push(json!({ "name": name, "topic": topic, "about": about }));
        }
        sections.push(section);
    }
    Ok(Report::new(
        Status::Passed,
        sections.join("\n"),
        json::pretty(&json!({ "scenarios": entries })),
    ))
}

/// Writes a commented copy of a built-in scenario to a new file, like `lastwrite new`. It gives a
/// line that says what to do next.
pub fn copy(name: &str, path: &Path) -> Result<String, Error> {
    let source = Source::builtin(name)?;
    let text = format!(
        "# A copy of the built-in scenario {name}. `lastwrite schema` describes every key.\n#\n{}",
        source.toml()
    );
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => Kind::Exists(path.to_owned()),
        _ => Kind::Write(path.to_owned(), cause),
    })?;
    Ok(format!("Wrote {}. Edit it, then: {}\n", shown(path), run_command(path)))
}

/// The JSON Schema of a scenario file.
pub fn schema() -> String {
    json::pretty(&lastwrite_scenario::json_schema())
}

/// Describes the bugs that can be planted, like `lastwrite bugs`.
pub fn bugs() -> Report {
    let row =
        |bug: &Bug| vec![plain(bug.name()), plain(format!("{} ({})", bug.mistake(), bug.source()))];
    let entry =
        |bug: &Bug| json!({ "name": bug.name(), "source": bug.source(), "mistake": bug.mistake() });
    let document = json!({ "bugs": Vec::from_iter(Bug::ALL.iter().map(entry)) });
    Report::new(
        Status::Passed,
        columns(&Vec::from_iter(Bug::ALL.iter().map(row))),
        json::pretty(&document),
    )
}

/// The names of the bugs that can be planted.
pub fn bug_names() -> impl Iterator<Item = &'static str> {
    Bug::ALL.iter().map(|bug| bug.name())
}

/// The names of the servers that a simulated node can behave as.
pub fn server_names() -> impl Iterator<Item = &'static str> {
    Profile::ALL.iter().map(|server| server.name())
}
