use proptest::collection::vec;
use proptest::prelude::*;

use super::model::{Contents, DB, Model, Write, config, counts, gather, writes};
use crate::{Batch, DbIndex};

/// A snapshot that is being read, and what the keyspace held when it was taken.
struct Reader {
    batches: Box<dyn Iterator<Item = (DbIndex, Batch)>>,
    found: [Contents; 2],
    expected: [Contents; 2],
}

impl Reader {
    fn start(model: &Model) -> Self {
        let (snapshot, expected) = (model.keyspace.snapshot(), model.expected.clone());
        assert_eq!(snapshot.key_count(), expected.iter().map(Contents::len).sum());
        let counts = expected.each_ref().map(counts);
        let batches = snapshot.flat_map(move |db| {
            let index = db.index();
            assert_eq!((db.key_count(), db.deadline_count()), counts[index.0 as usize]);
            db.map(move |batch| (index, batch))
        });
        Self { batches: Box::new(batches), found: Default::default(), expected }
    }

    fn read(&mut self, batches: usize) {
        for (index, batch) in self.batches.by_ref().take(batches) {
            gather(batch.iter(), &mut self.found[index.0 as usize]);
        }
    }

    fn finish(mut self) {
        self.read(usize::MAX);
        assert!(self.found == self.expected, "the snapshot differs from the state at its start");
    }
}

proptest! {
    #![proptest_config(config(96))]

    #[test]
    fn a_snapshot_under_random_writes_equals_the_state_at_its_start(
        steps in vec((writes(), proptest::bool::weighted(0.2), 0..4usize), 1..40),
    ) {
        let (mut model, mut readers) = (Model::new(), Vec::new());
        for (write, starts_snapshot, batches) in steps {
            model.apply(write);
            readers.extend(starts_snapshot.then(|| Reader::start(&model)));
            readers.iter_mut().for_each(|reader| reader.read(batches));
        }
        readers.into_iter().for_each(Reader::finish);
        model.verify();
    }
}

#[test]
fn a_snapshot_outlasts_a_table_that_gains_and_loses_whole_pages() {
    let mut model = Model::new();
    model.apply((DB, Write::Set(0..30_000, "old".to_owned(), Some(0))));
    let mut before_growth = Reader::start(&model);
    before_growth.read(1);
    model.apply((DB, Write::Set(20_000..60_000, "new".to_owned(), None)));
    let mut before_shrinking = Reader::start(&model);
    before_shrinking.read(100);
    model.apply((DB, Write::Remove(500..60_000)));
    before_growth.finish();
    before_shrinking.finish();
    model.verify();
}
