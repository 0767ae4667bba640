use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use siphasher::sip::SipHasher13;

use super::model::config;
use crate::{Element, Map, Weigh};

/// Some keys lie in place and some do not.
fn key(number: u32) -> Vec<u8> {
    format!("{number:0width$}", width = number as usize % 20).into_bytes()
}

fn filled<V: Clone + Weigh>(keys: Range<u32>, value: V) -> Map<V> {
    let mut map = Map::new(SipHasher13::new_with_keys(1, 2));
    keys.for_each(|number| drop(map.insert(&key(number), value.clone())));
    map
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn a_map_and_its_earlier_clones_each_keep_their_own_contents(
        writes in vec((0..1500u32, 0..1500u32, proptest::option::of(0..40u32)), 1..10),
    ) {
        let (mut map, mut expected) = (filled(0..0, Element::from(&b""[..])), BTreeMap::new());
        let (empty, mut versions) = (map.footprint(), Vec::new());
        for (first, count, value) in writes {
            for key in (first..first + count).map(key) {
                let (old, expected_old) = match value.map(self::key) {
                    Some(value) => (map.insert(&key, value[..].into()), expected.insert(key, value)),
                    None => (map.remove(&key), expected.remove(&key)),
                };
                prop_assert_eq!(old.as_deref(), expected_old.as_deref());
            }
            versions.push((map.clone(), expected.clone()));
        }
        for (mut map, expected) in versions {
            let contents = map.iter().map(|(key, value)| (key.to_vec(), value.to_vec()));
            prop_assert!(contents.collect::<BTreeMap<_, _>>() == expected);
            prop_assert!(expected.keys().all(|key| map.remove(key).is_some()));
            prop_assert_eq!((map.len(), map.footprint()), (0, empty));
        }
    }
}

#[test]
fn one_write_to_a_shared_map_of_a_million_entries_copies_a_few_dozen() {
    struct Counted<'a>(&'a Cell<usize>);
    impl Weigh for Counted<'_> {}
    impl Clone for Counted<'_> {
        fn clone(&self) -> Self {
            self.0.update(|copies| copies + 1);
            Self(self.0)
        }
    }
    let copies = Cell::new(0);
    let shared = filled(0..1_000_000, Counted(&copies));
    for number in [0, 999_999, 1_000_000] {
        copies.set(0);
        shared.clone().insert(&key(number), Counted(&copies));
        assert!((1..200).contains(&copies.get()), "{} entries were copied", copies.get());
    }
}

#[test]
fn every_entry_has_the_same_chance() {
    const DRAWS_EACH: usize = 1000;
    let (map, mut rng) = (filled(0..130, ()), fastrand::Rng::with_seed(1));
    // Single draws, a sample that is drawn, and a sample that is sifted.
    for count in [1, 10, 65] {
        let mut tally = BTreeMap::<_, usize>::new();
        for _ in 0..DRAWS_EACH * map.len() / count {
            let sample = BTreeSet::from_iter(map.sample(count, &mut rng));
            assert_eq!(sample.len(), count);
            sample.into_iter().for_each(|(key, ())| *tally.entry(key).or_default() += 1);
        }
        assert_eq!(tally.len(), map.len());
        // Four standard deviations.
        assert!(tally.values().all(|draws| draws.abs_diff(DRAWS_EACH) < 127), "{tally:?}");
    }
    assert_eq!(map.sample(usize::MAX, &mut rng).len(), map.len());
}
