//! Tests a state machine with text files of inputs, each followed by its expected output.
//!
//! ```text
//! # A line that starts like this one is a comment.
//! > add 2
//! total 2
//! ```
//!
//! An input's expected output runs up to the next input or comment. Blank lines after it and
//! spaces at the ends of its lines do not count. A line of output that would read as an input or a
//! comment is stored with a space before it.
//!
//! With `REWRITE_SCRIPTS=1`, a run replaces each expected output with the actual one. Read the diff
//! before you commit it: from then on, it is the test.

use std::path::Path;
use std::{env, fs};

/// Runs each `*.txt` file in `folder` on a machine of its own. `apply` gives the machine one input,
/// and returns its output.
///
/// # Panics
///
/// If an output differs from the expected one, or if the folder holds no script.
pub fn run_scripts<M>(folder: &Path, new: impl Fn() -> M, apply: impl Fn(&mut M, &str) -> String) {
    let rewrites = env::var_os("REWRITE_SCRIPTS").is_some_and(|value| value == "1");
    let entries = fs::read_dir(folder).unwrap_or_else(|why| panic!("{}: {why}", folder.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    assert!(!paths.is_empty(), "{} holds no *.txt script", folder.display());
    for path in paths {
        let (script, mut machine) = (fs::read_to_string(&path).unwrap(), new());
        let actual = run_script(&path, &script, rewrites, |input| apply(&mut machine, input));
        if rewrites && actual != script {
            fs::write(&path, actual).unwrap();
        }
    }
}

/// Returns the script with the actual outputs. A mismatch panics, unless this `rewrites`.
fn run_script(
    path: &Path,
    script: &str,
    rewrites: bool,
    mut apply: impl FnMut(&str) -> String,
) -> String {
    let (mut lines, mut rewritten) = ((1..).zip(script.lines()).peekable(), String::new());
    let mut has_input = false;
    while let Some((number, line)) = lines.next() {
        let place = format!("{}:{number}", path.display());
        rewritten.extend([line, "\n"]);
        let Some(input) = line.strip_prefix("> ") else {
            assert!(is_comment(line) || line.trim().is_empty(), "{place}: output without an input");
            continue;
        };
        has_input = true;
        let mut stored = String::new();
        while let Some((_, line)) = lines.next_if(|(_, line)| is_output(line)) {
            stored.extend([line.trim_end(), "\n"]);
        }
        let (expected, actual) = (as_stored(&stored), as_stored(&apply(input)));
        assert!(
            rewrites || expected == actual,
            "{place}: {line}\n--- expected\n{expected}--- actual\n{actual}\
             --- If the actual output is right, run the test again with REWRITE_SCRIPTS=1."
        );
        rewritten.extend([&actual, &stored[expected.len()..]]);
    }
    assert!(has_input, "{} has no input", path.display());
    rewritten
}

fn as_stored(output: &str) -> String {
    let lines = output.trim_end().lines().map(str::trim_end);
    lines.flat_map(|line| [if is_output(line) { "" } else { " " }, line, "\n"]).collect()
}

fn is_output(line: &str) -> bool {
    !line.starts_with("> ") && !is_comment(line)
}

fn is_comment(line: &str) -> bool {
    line.starts_with("# ") || line == "#"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn echo(script: &str, rewrites: bool) -> String {
        run_script("echo.txt".as_ref(), script, rewrites, |input| input.replace('|', "\r\n"))
    }

    #[test]
    fn a_rewrite_replaces_the_outputs_and_keeps_the_rest() {
        let rewritten = echo("# One.\n\n> a|# b\nstale\n\n# Two.\n> |\n\n> c\n", true);
        assert_eq!(rewritten, "# One.\n\n> a|# b\na\n # b\n\n# Two.\n> |\n\n> c\nc\n");
        assert_eq!(echo(&rewritten, false), rewritten);
    }

    #[test]
    #[should_panic(expected = "echo.txt:3: > b\n--- expected\nc\n--- actual\nb\n")]
    fn a_mismatch_names_its_line_and_both_texts() {
        echo("> a\na\n> b\nc\n", false);
    }

    #[test]
    #[should_panic(expected = "holds no *.txt script")]
    fn an_empty_folder_fails() {
        run_scripts(tempfile::tempdir().unwrap().path(), || (), |(), _| String::new());
    }
}
