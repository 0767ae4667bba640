//! The `lastwrite` binary, as people and scripts use it.

mod advise;
mod binaries;
mod config_files;
mod explore;
mod inspect;
mod local;
mod memory;
mod strangers;
mod sweep;
mod trace;

use std::fs;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Ten writes, then a restart with no snapshot to boot from.
const FORGETFUL: &str = r#"format = 1
duration = "2s"
steps = [{ at = "1.2s", kill = "a" }, { at = "1.5s", start = "a" }]
[nodes.a]
[clients.writer]
rate = 10
until = "1s"
[expect]
lost = 10
"#;

/// A working directory of its own.
pub(crate) struct Desk(pub(crate) TempDir);

pub(crate) struct Finished {
    status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Desk {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(folder)
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lastwrite"));
        command.args(arguments).current_dir(self.0.path()).env_remove("CLICOLOR_FORCE");
        command
    }

    pub(crate) fn lastwrite(&self, arguments: &[&str]) -> Finished {
        self.command(arguments).output().unwrap().into()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().expect("no signal ends it");
        Self { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[test]
fn a_run_tells_its_story_without_colour_in_a_pipe() {
    let run = Desk::with(&[("f.toml", FORGETFUL)]).lastwrite(&["run", "f.toml"]).exits(0);
    let story = [
        "1.20 s  a is killed",
        "10 of 10 acknowledged writes lost",
        "10 not-saved",
        "PASS  replay: lastwrite run f.toml --seed 1\n",
        "1 of 1 scenario passed\n",
    ];
    assert_contains(&run.stdout, &story);
    assert!(!run.stdout.contains('\x1b') && run.stderr.is_empty());
}

#[test]
fn a_failed_expectation_exits_1() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let arguments = ["run", "f.toml", "--set", "config.appendonly=yes"];
    assert_contains(&desk.lastwrite(&arguments).exits(1).stdout, &["FAIL", "1 failed (f)"]);

    let outcome = desk.lastwrite(&[&arguments[..], &["--json"]].concat()).exits(1).json();
    assert_eq!((&outcome["passed"], &outcome["writes"]["lost"]), (&false.into(), &0.into()));
    assert_eq!(outcome["failed_expectations"].as_array().unwrap().len(), 1);
}

#[test]
fn a_run_that_cannot_be_carried_out_exits_2_and_the_others_go_on() {
    let broken = FORGETFUL.replace("[nodes.a]", "[nodes.a]\nrdb = \"dump.rdb\"");
    let files = [("d/a.toml", &*broken), ("d/dump.rdb", "not an RDB"), ("d/b.toml", FORGETFUL)];
    let desk = Desk::with(&files);
    let outcomes = desk.lastwrite(&["run", "d", "--json", "--junit", "j"]).exits(2).json();
    assert_contains(outcomes[0]["error"].as_str().unwrap(), &["refused to boot"]);
    assert_eq!((&outcomes[0]["passed"], &outcomes[1]["passed"]), (&false.into(), &true.into()));
    assert_contains(&desk.read("j"), &[r#"errors="1""#]);
}

#[test]
fn one_seed_gives_the_same_bytes_with_one_thread_or_many() {
    let desk = Desk::with(&[]);
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");
    let run = |seed, threads| {
        let mut command = desk.command(&["run", folder, "--json", "--seed", seed]);
        Finished::from(command.env("RAYON_NUM_THREADS", threads).output().unwrap()).exits(0)
    };
    assert_eq!(run("5", "1").stdout, run("5", "7").stdout);
}

#[test]
fn different_seeds_give_different_runs() {
    let desk = Desk::with(&[]);
    let hash = |seed| {
        let run = desk.lastwrite(&["run", "replica-behind", "--json", "--seed", seed]);
        run.exits(0).json()["trace_hash"].clone()
    };
    assert_ne!(hash("1"), hash("2"));
}

#[test]
fn the_library_gives_the_same_json() {
    let run = Desk::with(&[]).lastwrite(&["run", "replica-behind", "--json", "--seed", "3"]);
    let scenario = lastwrite::Scenario::builtin("replica-behind").unwrap().with_seed(3);
    assert_eq!(scenario.run().unwrap().to_json(), run.stdout);
}

#[test]
fn arguments_keep_their_order_and_folders_are_sorted() {
    let files = ["d/z.toml", "d/sub/m.toml", "d/a.toml", "d/.hidden.toml", "d/notes.txt"];
    let desk = Desk::with(&files.map(|name| (name, FORGETFUL)));
    let outcomes = desk.lastwrite(&["run", "kill-always", "d", "--json"]).exits(0).json();
    let names: Vec<_> = outcomes.as_array().unwrap().iter().map(|o| &o["scenario"]).collect();
    assert_eq!(names, ["kill-always", "a", "m", "z"]);
}

#[test]
fn a_shell_can_run_the_replay_command() {
    let desk = Desk::with(&[("it's $odd.toml", FORGETFUL)]);
    let first = desk.lastwrite(&["run", "it's $odd.toml", "--set", "config.save=60 1"]).exits(0);
    let (_, rest) = first.stdout.split_once("replay: lastwrite").unwrap();
    let script = format!("\"$0\" {}", rest.lines().next().unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_lastwrite")]).current_dir(desk.0.path());
    assert_eq!(Finished::from(shell.output().unwrap()).exits(0).stdout, first.stdout);
}

#[test]
fn a_file_saved_on_windows_gives_the_same_outcome() {
    let saved = format!("\u{feff}{}", FORGETFUL.trim_end().replace('\n', "\r\n"));
    let desk = Desk::with(&[("unix/f.toml", FORGETFUL), ("windows/f.toml", &saved)]);
    let outcomes = desk.lastwrite(&["run", "unix", "windows", "--json"]).exits(0).json();
    assert_eq!(outcomes[0], outcomes[1]);
}

#[test]
fn bad_input_exits_2_before_anything_runs() {
    let typo = FORGETFUL.replace("rate", "rat");
    let desk = Desk::with(&[("f.toml", FORGETFUL), ("typo.toml", &typo), ("d/notes.txt", "")]);
    let cases: [(&[&str], &[&str]); 8] = [
        (&["typo.toml"], &["typo.toml:6: unknown key `rat`", "rat = 10", "did you mean `rate`?"]),
        (&["replica-behnd"], &["no scenario is named", "did you mean `replica-behind`?"]),
        (&["absent.toml"], &["absent.toml: No such file"]),
        (&["d"], &["d holds no .toml file"]),
        (&["--set", "config.appendfsync=often"], &["--set config.appendfsync=often", "everysec"]),
        (&["--set", "seed"], &["KEY=VALUE"]),
        (&["--seed", "x"], &["--seed"]),
        (&["--junit", "absent/out.xml"], &["cannot write absent/out.xml"]),
    ];
    for (arguments, message) in cases {
        let run = desk.lastwrite(&[&["run", "f.toml"], arguments].concat()).exits(2);
        assert_contains(&run.stderr, message);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn control_characters_from_a_scenario_never_reach_the_terminal() {
    let text = format!("about = \"\\u001b[2Jgone\"\n{FORGETFUL}");
    let desk = Desk::with(&[("f.toml", &text)]);
    let output = desk.command(&["run", "f.toml"]).env("CLICOLOR_FORCE", "1").output().unwrap();
    let run = Finished::from(output).exits(0);
    assert_contains(&run.stdout, &[r"\u{1b}[2Jgone", "\x1b[32mPASS"]);
    assert!(!run.stdout.contains("\x1b[2J"));
}

#[test]
fn a_directive_without_effect_draws_a_warning() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let run = desk.lastwrite(&["run", "f.toml", "--set", "config.activedefrag=no"]).exits(0);
    assert_eq!(run.stderr, "warning: f.toml: these directives have no effect: activedefrag\n");
}

#[test]
fn the_log_goes_to_standard_error() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let run = desk.lastwrite(&["run", "f.toml", "--log", "--json"]).exits(0);
    assert_contains(&run.stderr, &["a is killed", "Ready to accept connections"]);
    assert_eq!(run.stdout, desk.lastwrite(&["run", "f.toml", "--json"]).stdout);
}

#[test]
fn a_closed_pipe_changes_neither_the_status_nor_the_junit_file() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = desk.command(&["run", "f.toml", "--set", "expect.lost=0", "--junit", "j"]);
    let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!(Finished::from(output).exits(1).stderr, "");
    assert_contains(&desk.read("j"), &["<failure"]);
}

#[test]
fn junit_has_a_case_for_each_scenario() {
    let failing = FORGETFUL.replace("lost = 10", "lost = 0");
    let desk = Desk::with(&[("d/good.toml", FORGETFUL), ("d/<bad>.toml", &failing)]);
    desk.lastwrite(&["run", "d", "--junit", "out.xml"]).exits(1);
    let parts =
        [r#"tests="2""#, r#"failures="1""#, r#"name="good""#, r#"name="&lt;bad&gt;""#, "Replay:"];
    assert_contains(&desk.read("out.xml"), &parts);
}

#[test]
fn new_writes_a_scenario_that_runs() {
    let desk = Desk::with(&[]);
    desk.lastwrite(&["new", "mine.toml"]).exits(0);
    desk.lastwrite(&["new", "other.toml", "--from", "link-reset-full"]).exits(0);
    let outcomes = desk.lastwrite(&["run", "mine.toml", "other.toml", "--json"]).exits(0).json();
    assert!(outcomes[0]["causes"]["not-replicated"].is_u64());
    assert_eq!(outcomes[1]["syncs"]["full"], 1);
}

#[test]
fn new_never_overwrites() {
    let desk = Desk::with(&[("mine.toml", "precious")]);
    assert_contains(&desk.lastwrite(&["new", "mine.toml"]).exits(2).stderr, &["already exists"]);
    assert_eq!(desk.read("mine.toml"), "precious");

    desk.lastwrite(&["new", "other.toml", "--from", "nothing"]).exits(2);
    assert!(!desk.0.path().join("other.toml").exists());
}

#[test]
fn list_shows_each_builtin_with_what_it_is_about() {
    let desk = Desk::with(&[]);
    let text = desk.lastwrite(&["list"]).exits(0).stdout;
    let list = desk.lastwrite(&["list", "--json"]).exits(0).json();
    let scenarios = list["scenarios"].as_array().unwrap();
    assert!(scenarios.iter().any(|scenario| scenario["name"] == "replica-behind"));
    for scenario in scenarios {
        let field = |name: &str| scenario[name].as_str().unwrap();
        assert_contains(&text, &["topic", "name", "about"].map(field));
    }
}

#[test]
fn schema_describes_the_format() {
    let schema = Desk::with(&[]).lastwrite(&["schema"]).exits(0).json();
    assert_eq!(schema["required"], serde_json::json!(["format", "duration"]));
    assert_eq!(schema["properties"]["steps"]["items"]["properties"]["kill"]["type"], "string");
}

#[test]
fn the_buffer_limit_that_the_log_advises_ends_a_resync_loop() {
    let desk = Desk::with(&[]);
    let log = desk.lastwrite(&["run", "resync-loop", "--log"]).exits(0).stderr;
    let advice = log.lines().find_map(|line| line.split_once("loop: client-output-buffer-limit "));
    let setting = format!("config.client-output-buffer-limit={}", advice.unwrap().1);
    let outcome = desk.lastwrite(&["run", "resync-loop", "--json", "--set", &setting]).json();
    assert_eq!(outcome["syncs"]["full"], 1);
}

#[test]
fn the_json_says_when_the_writes_could_not_be_checked() {
    let desk = Desk::with(&[]);
    let outcome = |name| desk.lastwrite(&["run", name, "--json"]).exits(0).json();
    assert_eq!(outcome("aof-garbage")["unchecked"], "a refused to boot");
    assert_eq!(outcome("replica-behind").get("unchecked"), None);
}

#[test]
fn a_cluster_is_looked_for_in_the_folder_of_the_first_release() {
    let refusal = Desk::with(&[]).lastwrite(&["cluster", "status"]).exits(2).stderr;
    assert_contains(&refusal, &["lastwrite-cluster"]);
}
