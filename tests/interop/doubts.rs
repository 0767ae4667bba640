//! What a binary does not show is undecided, and never counts as kept or as lost.

use lastwrite::{Binaries, Outcome, Scenario};

use super::binaries::{redis, redis_8};

fn run(text: &str, binaries: &Binaries) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("test.toml");
    std::fs::write(&file, format!("format = 1\n{text}")).unwrap();
    Scenario::find(&file, &[]).unwrap().with_binaries(binaries).run().unwrap()
}

fn old_and_new() -> Binaries {
    Binaries::default().with_named("old", redis()).unwrap().with_named("new", redis_8()).unwrap()
}

#[test]
#[ignore = "needs Redis"]
fn a_write_that_an_older_replica_cannot_apply_is_not_taken_for_kept() {
    // Redis 8 replicates this command as HSETEX. The other client's writes survive on both sides of it.
    let text =
        "server = 'old'\nduration = '6s'\nnodes = { a = {}, b.replicaof = 'a' }\nclients.w = {}
        clients.p = { from = '4s', commands = ['HINCRBYFLOAT h f 1.5'] }
        steps = [{ at = '1s', shutdown = 'b' }, { at = '1.5s', start = 'b', server = 'new' },
                 { at = '3s', promote = 'b' }, { at = '3s', follow = ['a', 'b'] },
                 { at = '5s', kill = 'b' }, { at = '5s', promote = 'a' }]";
    let outcome = run(text, &old_and_new());
    let doubted = outcome.lost_range().end() - outcome.lost_range().start();
    assert_eq!(doubted, 1, "{outcome}");
    assert!(outcome.to_json().contains("that failed (unknown command 'HSETEX')"), "{outcome}");
}

#[test]
#[ignore = "needs Redis"]
fn a_write_that_an_older_server_skips_in_its_aof_is_not_taken_for_kept() {
    let text = "server = 'old'\nduration = '5s'\nconfig.appendonly = true\nnodes.a = {}
        clients.p = { from = '2s', commands = ['SET k 1', 'SET k 2 IFEQ 1'] }
        steps = [{ at = '1s', shutdown = 'a' }, { at = '1.5s', start = 'a', server = 'new' },
                 { at = '3s', shutdown = 'a' }, { at = '3.5s', start = 'a', server = 'old' }]";
    let outcome = run(text, &old_and_new());
    assert_eq!(outcome.lost_range(), 0..=2);
    assert!(outcome.to_json().contains("skipped a write in its AOF"), "{outcome}");
}

#[test]
#[ignore = "needs Redis"]
fn a_script_that_no_log_shows_is_undecided() {
    let always = "appendonly = true, appendfsync = 'always'";
    let cases = [
        ("", r#"['''EVAL "redis.call('INCR','k') redis.call('LPUSH','k',1)" 0''']"#),
        ("", r#"'EVAL "return 1" 0'"#),
        ("", r#"'''EVAL "redis.call('SET','k',1)" 0'''"#),
        (always, r#"'''EVAL "redis.set_repl(redis.REPL_NONE) return redis.call('INCR','k')" 0'''"#),
    ];
    for (config, command) in cases {
        let text = format!(
            "duration = '1s'\nconfig = {{ {config} }}\nnodes.a = {{}}\nclients.p.commands = [{command}]
             steps = [{{ at = '300ms', kill = 'a', for = '100ms' }}]"
        );
        let outcome = run(&text, &Binaries::default().with(redis()).unwrap());
        assert_eq!(outcome.lost_range(), 0..=1, "{command}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_replica_that_flushes_first_is_empty_after_a_broken_transfer_as_predicted() {
    let text = "duration = '8s'\nnetwork.bandwidth = '1mb'\nnodes = { a = {}, b.replicaof = 'a' }
        config = { repl-diskless-load = 'flushdb', repl-diskless-sync-delay = 0, repl-backlog-size = '16kb' }
        clients.w = { value-size = 4000, until = '2.5s' }
        steps = [{ at = '1s', sever = ['a', 'b'] }, { at = '3s', heal = ['a', 'b'] },
                 { when = 'b: full-sync.receiving', kill = 'a' }, { at = '7s', promote = 'b' }]";
    for binaries in [Binaries::default(), Binaries::default().with(redis_8()).unwrap()] {
        assert_eq!(run(text, &binaries).lost_range(), 250..=250);
    }
}
