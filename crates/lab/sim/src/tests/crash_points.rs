use lastwrite_base::CrashPoint;

use super::*;

/// How many of the 100 writes before a BGSAVE are lost if `blow` strikes at the point.
fn lost_at(point: &str, blow: &str) -> u64 {
    let steps = format!(
        "{{ at = '2s', on = 'a', send = 'BGSAVE' }},
         {{ when = 'a: {point}', {blow} = 'a' }},
         {{ after = '1s', start = 'a' }},"
    );
    passes(&steps, &[ALONE, WRITER, "until = '1s'"]).writes.lost.unwrap()
}

#[test]
fn a_step_strikes_before_the_process_takes_another() {
    // The rename takes no time, so only an exact strike tells these two apart.
    assert_eq!(lost_at("save.fsynced", "kill"), 100);
    assert_eq!(lost_at("save.renamed", "kill"), 0);
    assert_eq!(lost_at("save.renamed", "power-off"), 100);
    assert_eq!(lost_at("save.finished", "power-off"), 0);
}

#[test]
fn a_process_goes_on_after_a_step_that_spares_it() {
    let steps = "
        { at = '1s', on = 'a', send = 'BGSAVE' },
        { when = 'a: save.started', on = 'a', send = 'SET during save', reply = 'OK' },
        { when = 'a: save.written', pause = 'a' },
        { after = '1s', resume = 'a' },
        { when = 'a: save.finished', kill = 'a' },
        { after = '0s', start = 'a' },
        { after = '0s', on = 'a', send = 'GET during', reply = '(nil)' },";
    let timeline = passes(steps, &[ALONE]).timeline;
    let killed =
        timeline.iter().find(|happening| happening.text.starts_with("a is killed")).unwrap();
    assert_within(killed.at.as_millis() as u64, 2000..2020);
}

#[test]
fn a_point_passed_only_before_time_zero_fails_the_run() {
    let steps = "{ when = 'b: full-sync.loaded', kill = 'b' }, { after = '1s', start = 'b' }";
    assert_eq!(
        failures(steps, &[PAIR]),
        [
            "step 1 (b is killed): b never reached full-sync.loaded",
            "step 2 (b starts): it was not due within the 5 s of the run",
        ]
    );
}

#[test]
fn no_blow_at_any_point_breaks_a_promise() {
    const ON_MASTER: [&str; 3] =
        ["full-sync.snapshot-taken", "full-sync.sending", "full-sync.sent"];
    for point in CrashPoint::ALL.iter().map(|point| point.name()) {
        let on_replica = point.starts_with("full-sync") && !ON_MASTER.contains(&point);
        let node = if on_replica { "b" } else { "a" };
        for blow in ["kill", "power-off", "tear = true, power-off"] {
            let steps = format!(
                "{{ at = '1s', on = 'a', send = 'BGSAVE' }},
                 {{ at = '1.5s', on = 'a', send = 'BGREWRITEAOF' }},
                 {{ at = '2s', kill = 'b' }},
                 {{ at = '2s', start = 'b' }},
                 {{ when = '{node}: {point}', {blow} = '{node}' }},
                 {{ after = '100ms', start = '{node}' }},"
            );
            // Between writes, a tear finds no unsynced tail that would excuse a refusal to boot.
            let writer = "[clients.w]\nto = 'a'\nrate = 200\nvalue-size = 1000\nuntil = '900ms'";
            assert_eq!(
                passes(&steps, &[ALWAYS, PAIR, writer]).writes.lost,
                Some(0),
                "{blow} at {point}"
            );
        }
    }
}
