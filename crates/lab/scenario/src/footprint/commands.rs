//! The data that `send` steps make, where a few words can ask for gigabytes.

use std::collections::{BTreeMap, BTreeSet};

use lastwrite_config::{Access, Config};

use super::Load;
use crate::{Action, Scenario};

pub(super) fn load(scenario: &Scenario) -> Load {
    let (mut load, mut strings) = (Load::default(), BTreeMap::<&[u8], f64>::new());
    let mut populated = BTreeSet::new();
    let mut other_steps = scenario.actions().count();
    for action in scenario.actions() {
        let Action::Send { node, command, .. } = action else { continue };
        let (config, name) = (&scenario.node(*node).config, command[0].to_ascii_lowercase());
        let length = |key: &Vec<u8>| strings.get(key.as_slice()).copied().unwrap_or_default();
        let (key, reach) = match (name.as_slice(), &command[1..]) {
            (b"debug", [verb, arguments @ ..]) if verb.eq_ignore_ascii_case(b"populate") => {
                // The same keys are made once, however many nodes may be sent the command.
                if populated.insert(arguments) {
                    load = load + populate(config, arguments);
                }
                continue;
            }
            (b"setrange", [key, offset, _]) => (key, number(offset)),
            (b"setbit", [key, offset, _]) => (key, number(offset) / 8.0),
            (b"bitfield", [key, operations @ ..]) => (key, bitfield_reach(operations)),
            (b"copy", [source, key, ..]) => (key, length(source)),
            (b"bitop", [_, key, sources @ ..]) => {
                (key, sources.iter().map(length).fold(0.0, f64::max))
            }
            _ => continue,
        };
        other_steps -= 1;
        // The node refuses a longer string.
        if reach <= config.proto_max_bulk_len as f64 {
            strings.insert(key, reach.max(length(key)));
        }
    }
    // The gap before a far offset takes no memory until the string is read, saved or sent.
    if other_steps == 0 && !scenario.reaches_a_save_point() {
        return load;
    }
    Load { stored_bytes: load.stored_bytes + strings.values().sum::<f64>(), ..load }
}

fn populate(config: &Config, arguments: &[Vec<u8>]) -> Load {
    let argument = |index: usize| arguments.get(index).map_or(0.0, |word| number(word));
    let (entries, size) = (argument(0), argument(2));
    let is_off =
        config.is_given("enable-debug-command") && config.enable_debug_command == Access::No;
    if is_off || size > config.proto_max_bulk_len as f64 {
        return Load::default();
    }
    let prefix = arguments.get(1).map_or(0, Vec::len) as f64;
    Load { entries, stored_bytes: entries * (size + prefix), ..Load::default() }
}

/// The farthest byte that it writes. An offset after `#` counts fields, and not bits.
fn bitfield_reach(words: &[Vec<u8>]) -> f64 {
    let writes = words.array_windows().filter(|[verb, _, _]| {
        verb.eq_ignore_ascii_case(b"set") || verb.eq_ignore_ascii_case(b"incrby")
    });
    let bits = writes.map(|[_, kind, offset]| match offset.strip_prefix(b"#") {
        Some(index) => number(index) * number(kind.get(1..).unwrap_or_default()),
        None => number(offset),
    });
    bits.fold(0.0, f64::max) / 8.0
}

/// A word that is no count makes the command fail, and store nothing.
fn number(word: &[u8]) -> f64 {
    String::from_utf8_lossy(word).parse::<i64>().unwrap_or(0).max(0) as f64
}
