//! Writes the manual's list of commands from the table, and checks that the file is up to date.

use std::{env, fs};

use lastwrite_commands::{Command, all};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/commands.md");

const INTRODUCTION: &str = "\
# Commands

These are all the commands of the node. They reply as in Redis 7.2.11, or as in 8.8.0 if 7.2 lacks them, except where
[departures.md](departures.md) says otherwise. [modules.md](modules.md) covers the filters and time series.

In a usage line, `WORD` is typed as it stands and `word` is a value. `[a]` is optional, `<a b>` is a
group, `a|b` is a choice, and `a...` may be repeated.

This page is generated from the command table. To rewrite it, run
`UPDATE_DOCS=1 cargo test -p lastwrite-commands manual`.
";

/// The table's groups, each with its heading.
const SECTIONS: &[(&str, &str)] = &[
    ("generic", "Keys"),
    ("string", "Strings"),
    ("list", "Lists"),
    ("hash", "Hashes"),
    ("set", "Sets"),
    ("sorted-set", "Sorted sets"),
    ("stream", "Streams"),
    ("bitmap", "Bitmaps"),
    ("hyperloglog", "HyperLogLog"),
    ("geo", "Geospatial"),
    ("bf", "Bloom filters"),
    ("cbf", "Counting Bloom filters"),
    ("cf", "Cuckoo filters"),
    ("timeseries", "Time series"),
    ("pubsub", "Publish and subscribe"),
    ("scripting", "Scripts and functions"),
    ("transactions", "Transactions"),
    ("connection", "Connections"),
    ("server", "Server"),
];

/// All but the commands that are nothing without a subcommand.
fn listed() -> impl Iterator<Item = &'static Command> {
    let has_subcommands =
        |name| all().iter().any(|it| it.name.split_once('|').is_some_and(|it| it.0 == name));
    all().iter().filter(move |command| !has_subcommands(command.name) || command.accepts(1))
}

fn row(command: &Command) -> String {
    let name = command.name.replace('|', " ").to_uppercase();
    let usage = match command.about.usage {
        "" => String::new(),
        usage => format!("`{}`", usage.replace('|', "\\|")),
    };
    format!("| `{name}` | {usage} | {} |\n", command.about.summary)
}

fn page() -> String {
    let link =
        |(_, title): &(_, &str)| format!("[{title}](#{})", title.to_lowercase().replace(' ', "-"));
    let contents: Vec<_> = SECTIONS.iter().map(link).collect();
    let mut page = format!("{INTRODUCTION}\n{}\n", contents.join(" ·\n"));
    for &(group, title) in SECTIONS {
        let mut commands: Vec<_> = listed().filter(|each| each.about.group == group).collect();
        commands.sort_by_key(|command| command.name);
        page += &format!("\n## {title}\n\n| Command | Arguments | What it does |\n|---|---|---|\n");
        page.extend(commands.into_iter().map(row));
    }
    page
}

#[test]
fn every_command_has_a_section_and_a_summary() {
    for Command { name, about, .. } in all() {
        assert!(SECTIONS.iter().any(|(group, _)| *group == about.group), "{name} has no section");
        assert!(about.summary.ends_with('.'), "{name} has no summary");
    }
}

#[test]
fn the_manual_lists_the_table_as_it_is() {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PATH, page()).unwrap();
    }
    let is_current = fs::read_to_string(PATH).unwrap().lines().eq(page().lines());
    assert!(is_current, "docs/commands.md is stale: run this test with UPDATE_DOCS=1");
}
