//! A scenario from someone else, and a terminal of any kind.

use lastwrite_testkit::servers::files_in;

use super::*;

#[test]
fn a_simulated_run_writes_only_the_outputs_asked_for() {
    let desk = Desk::with(&[]);
    let here = desk.0.path().display();
    let scenario = format!(
        r#"format = 1
        duration = "2s"
        steps = [
          {{ at = "0.5s", on = "a", send = "SAVE" }},
          {{ at = "0.6s", on = "a", send = "CONFIG SET dir {here} dbfilename planted" }},
          {{ at = "0.7s", on = "a", send = "SAVE" }},
          {{ at = "0.8s", on = "a", send = "CONFIG SET appendonly yes" }},
          {{ at = "0.9s", on = "a", send = "CONFIG REWRITE" }},
        ]
        [nodes.a.config]
        enable-protected-configs = "yes"
        pidfile = "{here}/pid"
        logfile = "{here}/log"
        "#
    );
    fs::write(desk.0.path().join("f.toml"), &scenario).unwrap();
    desk.lastwrite(&["run", "f.toml", "--report=r.html"]).exits(0);
    let mut files = files_in(desk.0.path());
    files.sort();
    assert_eq!(files, ["f.toml", "r.html"].map(|name| desk.0.path().join(name)));
    assert_eq!(desk.read("f.toml"), scenario);
}

#[test]
fn no_password_reaches_any_output() {
    let scenario = r#"format = 1
        duration = "2s"
        steps = [
          { at = "0.5s", on = "a", send = "AUTH hunter-2", reply = "OK" },
          { at = "0.6s", on = "a", send = "CONFIG SET masterauth hunter-3" },
          { at = "0.7s", on = "a", send = "CONFIG GET requirepass", reply = "other" },
          { at = "0.8s", on = "a", send = "HELLO 2 AUTH default hunter-4" },
          { at = "1.0s", kill = "b" },
          { at = "1.1s", start = "b", config = { masterauth = "hunter-5" } },
        ]
        config = { requirepass = "hunter-1", masterauth = "hunter-1" }
        nodes = { a = {}, b = { replicaof = "a" } }
        clients.writer.rate = 10
        "#;
    let desk = Desk::with(&[("f.toml", scenario)]);
    let line =
        "run f.toml --set=nodes.a.config.masterauth=hunter-6 --log --report=r --trace=t --junit=j";
    let mut arguments: Vec<_> = line.split(' ').collect();
    let text = desk.lastwrite(&arguments).exits(1);
    arguments.push("--json");
    let json = desk.lastwrite(&arguments).exits(1).stdout;
    let trace = String::from_utf8_lossy(&fs::read(desk.0.path().join("t")).unwrap()).into_owned();
    for output in [text.stdout, text.stderr, json, trace, desk.read("r"), desk.read("j")] {
        let leaks: Vec<_> = output.lines().filter(|line| line.contains("hunter")).collect();
        assert!(!output.is_empty() && leaks.is_empty(), "{leaks:#?}");
    }
}

#[test]
fn no_color_wins_over_a_request_for_colour() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    for arguments in [&["run", "f.toml"][..], &["run", "absent"], &["--help"]] {
        let has_colour = |no_color| {
            let mut command = desk.command(arguments);
            let output = command.env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output();
            output.map(|it| it.stdout.contains(&0x1b) || it.stderr.contains(&0x1b)).unwrap()
        };
        assert!(has_colour("") && !has_colour("1"), "{arguments:?}");
    }
}

#[test]
fn both_programs_give_their_version_and_are_quiet_on_a_closed_pipe() {
    for (program, lines) in [
        (env!("CARGO_BIN_EXE_lastwrite"), &["--help", "list", "schema", "completions zsh"][..]),
        (env!("CARGO_BIN_EXE_lastwrite-server"), &["--help", "--version"]),
    ] {
        let version = Finished::from(Command::new(program).arg("--version").output().unwrap());
        assert_contains(&version.exits(0).stdout, &[env!("CARGO_PKG_VERSION")]);
        for line in lines {
            let (_, closed) = std::io::pipe().unwrap();
            let output = Command::new(program).args(line.split(' ')).stdout(closed).output();
            assert_eq!(Finished::from(output.unwrap()).exits(0).stderr, "");
        }
    }
}

#[test]
fn bash_completes_a_command() {
    let desk = Desk::with(&[]);
    let script = desk.lastwrite(&["completions", "bash"]).exits(0).stdout
        + "COMP_WORDS=(lastwrite ins) COMP_CWORD=1; _lastwrite lastwrite ins lastwrite\n\
           echo \"${COMPREPLY[@]}\"";
    let output = Command::new("bash").args(["-c", &script]).output().unwrap();
    assert_eq!(Finished::from(output).stdout, "inspect\n");
}
