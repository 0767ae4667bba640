//! Runs that do not fit, under a limit on address space.

use super::*;

const TOO_BIG: &str = include_str!("../cases/verdicts/too-big.toml");

fn within_one_gib(scenario: &str, arguments: &str) -> Finished {
    let desk = Desk::with(&[("f.toml", scenario)]);
    let script = format!("ulimit -v 1048576; exec \"$0\" {arguments}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_lastwrite")]).current_dir(desk.0.path());
    shell.env("RAYON_NUM_THREADS", "8").output().unwrap().into()
}

/// Each line is a step.
fn sending(commands: &str) -> String {
    let step = |command| format!("{{ at = '0s', on = 'a', send = '''{command}''' }},");
    let steps: String = commands.lines().map(step).collect();
    format!(
        "format = 1\nduration = '1s'\nconfig.enable-debug-command = 'yes'\nnodes.a = {{}}\n\
         steps = [{steps}]"
    )
}

#[test]
fn a_scenario_that_cannot_fit_is_refused_with_what_it_needs() {
    let big_key = "format = 1\nduration = '1s'\napps.big-key.fields = 2000000\n\
                   nodes = { a = {}, b.replicaof = 'a', c.replicaof = 'a', d.replicaof = 'a' }";
    let commands = [
        "DEBUG POPULATE 9223372036854775807",
        "DEBUG POPULATE 100 key 100000000",
        "SETRANGE k 500000000 x\nGET k",
        "SETBIT k 4000000000 1\nSAVE",
        "BITFIELD k SET u8 #500000000 1\nDUMP k",
    ];
    for scenario in commands.map(sending).iter().map(String::as_str).chain([TOO_BIG, big_key]) {
        let refusal = within_one_gib(scenario, "run f.toml").exits(2);
        assert_contains(&refusal.stdout, &["it needs about", "(ulimit -v) leaves 768 MiB"]);
    }
}

#[test]
fn a_size_that_the_node_refuses_or_a_gap_that_nobody_reads_needs_no_memory() {
    within_one_gib(&sending("SETRANGE k 9000000000 x\nGET k"), "run f.toml").exits(0);
    within_one_gib(&sending("SETRANGE k 400000000 x"), "run f.toml").exits(0);
}

#[test]
fn runs_that_fit_only_one_at_a_time_take_turns() {
    let scenario = sending("DEBUG POPULATE 15 key 10000000");
    let eight = format!("run {}", "f.toml ".repeat(8));
    assert_contains(&within_one_gib(&scenario, &eight).exits(0).stdout, &["8 of 8"]);
}

#[test]
fn a_script_that_fills_the_memory_ends_in_an_error() {
    let script =
        r#"EVAL "for i = 1, 5000 do redis.call('SET', i, string.rep('x', 1000000)) end" 0"#;
    let failure = within_one_gib(&sending(script), "run f.toml").exits(2);
    assert_contains(&failure.stderr, &["out of memory"]);
}
