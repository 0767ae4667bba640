use lastwrite_base::UnixMillis;
use proptest::collection::vec;
use proptest::prelude::*;

use super::model::{Contents, DB, Model, Write, config, gather, writes};

/// Deletes the due keys as a master does, and checks that those were all and only the due ones.
fn sweep(model: &mut Model, now: UnixMillis, limit: usize) {
    let db = model.keyspace.db_mut(DB);
    // Each round deletes a key or tightens a chunk.
    for _ in 0..2 * db.len() {
        if !db.may_have_due(now) {
            break;
        }
        let due = db.due(now, limit);
        assert!(due.len() <= limit);
        due.iter().for_each(|entry| drop(db.remove(entry.key())));
    }
    assert!(!db.may_have_due(now), "the sweep does not end");
    model.expected[0].retain(|_, (_, deadline)| deadline.is_none_or(|deadline| deadline >= now));
    model.verify();
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn no_key_is_due_before_the_earliest_deadline(writes in vec(writes(), 1..25)) {
        let mut model = Model::new();
        for write in writes {
            model.apply(write);
            model.keyspace.db_mut(DB).sample_deadlines(100);
            let entries = model.expected.iter().flat_map(Contents::values);
            let exact = entries.filter_map(|(_, deadline)| *deadline).min();
            let bound = model.keyspace.earliest_deadline();
            prop_assert_eq!(bound.is_some(), exact.is_some());
            prop_assert!(bound <= exact, "{bound:?} is later than {exact:?}");
        }
    }

    #[test]
    fn a_sweep_finds_exactly_the_due_keys(
        rounds in vec((vec(writes(), 1..10), 0..2000i64, 1..100usize), 1..4),
    ) {
        let mut model = Model::new();
        for (writes, now, limit) in rounds {
            writes.into_iter().for_each(|write| model.apply(write));
            sweep(&mut model, UnixMillis(now), limit);
        }
    }
}

#[test]
fn a_sweep_reaches_every_page_of_a_large_table() {
    let mut model = Model::new();
    model.apply((DB, Write::Set(0..100, "v".to_owned(), Some(0))));
    model.apply((DB, Write::Set(100..60_000, "v".to_owned(), None)));
    sweep(&mut model, UnixMillis(50), 10);
    model.apply((DB, Write::Remove(100..60_000)));
    sweep(&mut model, UnixMillis(90), 10);
    assert_eq!(model.keyspace.key_count(), 10);
}

#[test]
fn samples_go_round_every_deadline_before_any_comes_again() {
    let mut model = Model::new();
    model.apply((DB, Write::Set(0..400, "v".to_owned(), Some(0))));
    let with_deadlines = model.expected[0].clone();
    model.apply((DB, Write::Set(400..3000, "v".to_owned(), None)));
    for _ in 0..2 {
        let mut seen = Contents::new();
        for _ in 0..20 {
            gather(&model.keyspace.db_mut(DB).sample_deadlines(20), &mut seen);
        }
        assert_eq!(seen, with_deadlines);
    }
}

#[test]
fn deleting_what_was_sampled_makes_the_next_sample_skip_nothing() {
    let mut model = Model::new();
    model.apply((DB, Write::Set(0..400, "v".to_owned(), Some(0))));
    let (db, mut seen) = (model.keyspace.db_mut(DB), Contents::new());
    for _ in 0..20 {
        let sample = db.sample_deadlines(20);
        sample.iter().step_by(4).for_each(|entry| drop(db.remove(entry.key())));
        gather(&sample, &mut seen);
    }
    assert_eq!(seen, model.expected[0]);
}

#[test]
fn sampling_forgets_a_deadline_that_was_taken_away() {
    let mut model = Model::new();
    model.apply((DB, Write::Set(0..500, "v".to_owned(), Some(0))));
    model.apply((DB, Write::SetDeadline(0..499, None)));
    model.keyspace.db_mut(DB).sample_deadlines(20);
    assert_eq!(model.keyspace.earliest_deadline(), Some(UnixMillis(499)));
}

#[test]
fn the_last_deadline_of_a_chunk_takes_its_bound_with_it() {
    let mut model = Model::new();
    model.apply((DB, Write::Set(0..5000, "v".to_owned(), None)));
    model.apply((DB, Write::SetDeadline(0..1, Some(10))));
    model.apply((DB, Write::SetDeadline(1..2, Some(900))));
    model.apply((DB, Write::Remove(0..1)));
    assert_eq!(model.keyspace.earliest_deadline(), Some(UnixMillis(900)));
}
