use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::model::{Contents, DB, Model, Write, config, gather, key};

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn a_key_that_stays_is_scanned_once_however_the_table_grows_and_shrinks(
        staying in 1..400u32,
        count in 1..80usize,
        visitors in vec(0..3000u32, 0..12),
    ) {
        let mut model = Model::new();
        model.apply((DB, Write::Set(0..staying, "v".to_owned(), None)));
        let (mut cursor, mut seen, mut visitors) = (0, Contents::new(), visitors.into_iter());
        loop {
            cursor = model.keyspace.db(DB).scan(cursor, count, |entry| gather([entry], &mut seen));
            if cursor == 0 {
                break;
            }
            if let Some(visitors) = visitors.next() {
                model.apply((DB, Write::Set(staying..staying + visitors, "v".to_owned(), None)));
                model.apply((DB, Write::Remove(staying + visitors..staying + 3000)));
            }
        }
        prop_assert!((0..staying).all(|number| seen.contains_key(&key(number))));
    }
}

#[test]
fn a_cursor_never_falls_between_keys_with_one_hash() {
    // Among this many keys, some ten pairs share their 32 bits of hash.
    const KEYS: u32 = 300_000;
    let mut keyspace = Model::new().keyspace;
    for number in 0..KEYS {
        keyspace.db_mut(DB).set(&number.to_le_bytes(), 0, None);
    }
    let (mut calls, mut visits) = (1, 0);
    let mut cursor = keyspace.db(DB).scan(0, 1, |_| visits += 1);
    while cursor != 0 && calls < KEYS {
        cursor = keyspace.db(DB).scan(cursor, 1, |_| visits += 1);
        calls += 1;
    }
    assert_eq!((cursor, visits), (0, KEYS));
    assert!(calls < KEYS, "no two keys collided, so this proves nothing");
}

#[test]
fn any_key_can_be_drawn() {
    let (mut model, mut rng) = (Model::new(), fastrand::Rng::with_seed(1));
    assert!(model.keyspace.db(DB).random(&mut rng).is_none());
    model.apply((DB, Write::Set(0..200, "v".to_owned(), None)));
    let draws = (0..10_000).map(|_| model.keyspace.db(DB).random(&mut rng).unwrap().key());
    assert_eq!(draws.collect::<BTreeSet<_>>().len(), 200);
}
