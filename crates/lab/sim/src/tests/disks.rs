use lastwrite_scenario::{Cause, Damage, Named};

use super::*;

const RESTART: &str = "{ at = '4s', start = 'a' }";
const EARLY_WRITER: &str = "[clients.w]\nto = 'a'\nrate = 100\nuntil = '1s'\n";

#[test]
fn a_stall_holds_up_replies_under_always() {
    let steps = "
        { at = '1.005s', stall-fsync = 'a', for = '2s' },
        { at = '2s', kill = 'a' },
        { at = '5s', start = 'a' },";
    assert_eq!(passes(steps, &[ALWAYS, ALONE, WRITER]).writes.acknowledged, 101);
}

#[test]
fn a_failed_fsync_ends_a_process_under_always() {
    let steps = "{ at = '1.005s', fail-fsync = 'a' }";
    let failures = failures(steps, &[ALWAYS, ALONE, WRITER]);
    assert!(
        failures[0].contains("it exited") && failures[0].contains("Input/output"),
        "{failures:?}"
    );
}

#[test]
fn a_full_disk_fails_a_save_until_there_is_room() {
    let steps = "
        { at = '1s', fill-disk = 'a', for = '1s' },
        { at = '1s', on = 'a', send = 'SAVE', error = 'ERR' },
        { at = '2s', on = 'a', send = 'SAVE', reply = 'OK' },";
    passes(steps, &[ALONE]);
}

#[test]
fn a_wiped_disk_loses_everything() {
    let steps = ["{ at = '2s', kill = 'a' }, { at = '3s', wipe-disk = 'a' },", RESTART].concat();
    let outcome = passes(&steps, &[ALWAYS, ALONE, EARLY_WRITER]);
    assert_eq!(outcome.causes, [(Cause::Damaged, 100)].into());
}

#[test]
fn a_tear_keeps_a_part_that_depends_on_the_seed() {
    let steps = ["{ at = '2s', power-off = 'a', tear = true },", RESTART].concat();
    let mut torn =
        scenario(&steps, &["appendonly = true\nappendfsync = 'no'\n", ALONE, EARLY_WRITER]);
    let lost = (1..=12).map(|seed| {
        torn.seed = seed;
        let outcome = outcome(&torn);
        assert!(outcome.violations.is_empty(), "seed {seed}: {:?}", outcome.violations);
        outcome.writes.lost.unwrap_or_default()
    });
    assert!(lost.filter(|lost| (1..100).contains(lost)).count() >= 2);
}

fn corrupt(file: &str, how: Damage) -> String {
    let damage = format!("{{ at = '3s', corrupt = 'a', file = '{file}', how = '{how}' }},");
    ["{ at = '2s', shutdown = 'a' },", &damage, RESTART].concat()
}

const REFUSED: &str = "[expect]\nrefused = ['a']";

#[test]
fn each_damage_to_the_aof_has_its_known_result() {
    for how in [Damage::FlipValue, Damage::Truncate] {
        let outcome = passes(&corrupt("aof", how), &[ALWAYS, ALONE, EARLY_WRITER]);
        assert_eq!(outcome.causes, [(Cause::Damaged, 1)].into(), "{how}");
    }
    for how in [Damage::Garbage, Damage::ZeroTail, Damage::Remove] {
        passes(&corrupt("aof", how), &[ALWAYS, ALONE, EARLY_WRITER, REFUSED]);
    }
}

#[test]
fn any_damage_to_the_rdb_stops_the_boot_unless_it_is_gone() {
    for &how in Damage::ALL.iter().filter(|how| **how != Damage::Remove) {
        passes(&corrupt("rdb", how), &[ALONE, EARLY_WRITER, REFUSED]);
    }
    assert_eq!(
        passes(&corrupt("rdb", Damage::Remove), &[ALONE, EARLY_WRITER]).writes.lost,
        Some(100)
    );
}

#[test]
fn any_damage_to_the_manifest_stops_the_boot_unless_it_is_gone() {
    for &how in Damage::ALL.iter().filter(|how| **how != Damage::Remove) {
        passes(&corrupt("manifest", how), &[ALWAYS, ALONE, EARLY_WRITER, REFUSED]);
    }
    let removed = passes(&corrupt("manifest", Damage::Remove), &[ALWAYS, ALONE, EARLY_WRITER]);
    assert_eq!(removed.writes.lost, Some(100));
}

#[test]
fn a_file_that_is_not_there_cannot_be_damaged() {
    let failures = failures("{ at = '1s', corrupt = 'a', file = 'rdb', how = 'remove' }", &[ALONE]);
    assert_eq!(
        failures,
        ["step 1 (a's RDB is deleted): /data/dump.rdb: No such file or directory"]
    );
}
