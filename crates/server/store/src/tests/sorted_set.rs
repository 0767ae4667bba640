//! Sorted sets against a sorted `Vec`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::model::config;
use crate::{Keyspace, Layout, SortedSet};

type Model = Vec<(f64, Vec<u8>)>;

#[derive(Clone, Debug)]
enum Step {
    Insert(Vec<u8>, f64),
    Remove(Vec<u8>),
    RemoveRange(Index, usize),
    Keep,
}

/// Some are too long to lie in place.
fn member() -> impl Strategy<Value = Vec<u8>> {
    (0..400usize).prop_map(|number| format!("{number:0width$}", width = number % 20).into_bytes())
}

fn step() -> impl Strategy<Value = Step> {
    let few = select(&[f64::NEG_INFINITY, -0.0, 0.0, 1.0, f64::INFINITY][..]);
    let score = prop_oneof![few, any::<f64>()];
    prop_oneof![
        60 => (member(), score).prop_map(|(member, score)| Step::Insert(member, score)),
        10 => member().prop_map(Step::Remove),
        1 => (any::<Index>(), 0..40usize).prop_map(|(at, count)| Step::RemoveRange(at, count)),
        1 => Just(Step::Keep),
    ]
}

fn take(model: &mut Model, member: &[u8]) -> Option<f64> {
    model.iter().position(|(_, other)| other == member).map(|rank| model.remove(rank).0)
}

fn apply(step: Step, set: &mut SortedSet, model: &mut Model, layout: &Layout) {
    match step {
        Step::Insert(member, score) => {
            assert_eq!(set.insert(&member, score, layout), take(model, &member));
            let entry = (score, member);
            model.insert(model.partition_point(|other| *other < entry), entry);
        }
        Step::Remove(member) => assert_eq!(set.remove(&member), take(model, &member)),
        Step::RemoveRange(at, count) => {
            let start = at.index(model.len() + 1);
            let ranks = start..model.len().min(start + count);
            assert!(set.range(ranks.clone()).eq(entries(&model[ranks.clone()])));
            set.remove_range(ranks.clone());
            model.drain(ranks).for_each(|(_, member)| assert_eq!(set.score(&member), None));
        }
        Step::Keep => {}
    }
}

fn entries(model: &[(f64, Vec<u8>)]) -> impl DoubleEndedIterator<Item = (&[u8], f64)> {
    model.iter().map(|(score, member)| (member.as_slice(), *score))
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn a_sorted_set_and_its_clones_each_act_as_a_sorted_vec(
        max_packed in select(&[0, 8, 128][..]),
        steps in vec(step(), 0..600),
    ) {
        let mut layout = Keyspace::new(1, [1; 16]).layout();
        layout.packing.zset_max_listpack_entries = max_packed;
        let (mut set, mut model, mut kept) = (SortedSet::default(), Model::new(), Vec::new());
        for step in steps {
            if matches!(step, Step::Keep) {
                kept.push((set.clone(), model.clone()));
            }
            apply(step, &mut set, &mut model, &layout);
            prop_assert_eq!(set.len(), model.len());
            prop_assert!(!set.is_packed() || set.len() <= max_packed);
        }
        kept.push((set, model));
        for (set, model) in kept {
            prop_assert!(set.iter().rev().eq(entries(&model).rev()));
            for (rank, (member, score)) in entries(&model).enumerate() {
                prop_assert_eq!(set.rank(member), Some((rank, score)));
            }
        }
    }
}
