//! What `--server-bin` refuses before anything runs. The tests that run a binary are in `interop`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{Desk, FORGETFUL, assert_contains};

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_program_that_cannot_be_simulated_is_refused_with_the_cause() {
    let script = "#!/bin/sh\necho 'Redis server v=7.2.11'";
    let desk = Desk::with(&[("f.toml", FORGETFUL), ("wrapper", script)]);
    fs::set_permissions(desk.0.path().join("wrapper"), Permissions::from_mode(0o755)).unwrap();
    for (program, cause) in [
        ("./wrapper", "if it is a script, name the program that it starts"),
        ("no-such-server", "cannot run no-such-server"),
        (env!("CARGO_BIN_EXE_lastwrite"), "is not Lastwrite, Redis or Valkey"),
        (env!("CARGO_BIN_EXE_lastwrite-server"), "our own node is built into the simulator"),
    ] {
        for command in ["run", "sweep", "crashpoints"] {
            let run = desk.lastwrite(&[command, "f.toml", "--server-bin", program]);
            assert_contains(&run.exits(2).stderr, &[cause]);
        }
    }
}

#[test]
fn a_scenario_cannot_name_a_program() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    for key in ["server", "nodes.a.server", "steps.1.server"] {
        let run = desk.lastwrite(&["run", "f.toml", "--set", &format!("{key}=/bin/sh")]);
        assert_contains(&run.exits(2).stderr, &["unknown server", "--server-bin NAME=PATH"]);
    }
}

#[test]
fn a_comparison_in_the_simulator_needs_a_binary() {
    let desk = Desk::with(&[("f.toml", FORGETFUL)]);
    for arguments in [&["compare", "f.toml", "--target", "sim"][..], &["explore", "--differences"]]
    {
        assert_contains(&desk.lastwrite(arguments).exits(2).stderr, &["add --server-bin"]);
    }
}
