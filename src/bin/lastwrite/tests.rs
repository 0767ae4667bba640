//! The examples in the help texts and in the manual must be commands that exist.

use std::fs;
use std::path::Path;

use clap::{CommandFactory, Parser};

use super::Arguments;

#[track_caller]
fn assert_parses(line: &str) {
    let words = line.split_whitespace().take_while(|word| !["#", ">", "|", "&"].contains(word));
    if let Err(error) = Arguments::try_parse_from(words) {
        assert!(!error.use_stderr(), "{line}\n{error}");
    }
}

fn check_examples(command: &clap::Command) {
    for command in command.get_subcommands().filter(|command| !command.is_hide_set()) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let example = help.lines().find_map(|line| line.strip_prefix("Example: "));
        let example = example.unwrap_or_else(|| panic!("{} has no example", command.get_name()));
        assert!(example.contains(command.get_name()), "{example}");
        assert_parses(example);
        check_examples(command);
    }
}

#[test]
fn every_command_has_an_example_that_parses() {
    check_examples(&Arguments::command());
}

#[test]
fn every_command_line_in_the_manual_parses() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let mut checked = 0;
    for page in pages.chain([root.join("README.md")]) {
        let text = fs::read_to_string(page).unwrap().replace("\\\n", " ");
        for block in text.split("```").skip(1).step_by(2) {
            let prompt = match block.lines().next() {
                Some("sh") => "",
                Some("console") => "$ ",
                _ => continue,
            };
            let lines = block.lines().filter_map(|line| line.strip_prefix(prompt));
            checked += lines.filter(|it| it.starts_with("lastwrite ")).map(assert_parses).count();
        }
    }
    assert!(checked > 20, "only {checked} were found");
}
