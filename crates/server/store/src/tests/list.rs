//! Lists against a `Vec`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::model::config;
use crate::{Collection, End, List, Packing};

type Item = Vec<u8>;

#[derive(Clone, Debug)]
enum Step {
    Push(End, Vec<Item>),
    Pop(End, usize),
    Insert(Index, Item),
    Replace(Index, Item),
    Remove(Index, usize),
    RemoveEqual(Item, usize, End),
    Keep,
}

fn item() -> impl Strategy<Value = Item> {
    let len = prop_oneof![12 => 0..3usize, 4 => Just(300), 1 => Just(9000)];
    (select(&b"17x"[..]), len).prop_map(|(byte, len)| vec![byte; len])
}

fn step() -> impl Strategy<Value = Step> {
    let end = || select(&[End::Front, End::Back][..]);
    prop_oneof![
        4 => (end(), vec(item(), 1..12)).prop_map(|(end, items)| Step::Push(end, items)),
        2 => (end(), 0..12usize).prop_map(|(end, count)| Step::Pop(end, count)),
        4 => (any::<Index>(), item()).prop_map(|(at, item)| Step::Insert(at, item)),
        2 => (any::<Index>(), item()).prop_map(|(at, item)| Step::Replace(at, item)),
        1 => (any::<Index>(), 0..30usize).prop_map(|(at, count)| Step::Remove(at, count)),
        2 => (item(), 1..9usize, end()).prop_map(|(item, most, end)| Step::RemoveEqual(item, most, end)),
        1 => Just(Step::Keep),
    ]
}

fn apply(step: &Step, list: &mut List, model: &mut Vec<Item>, packing: &Packing) {
    let len = model.len();
    match *step {
        Step::Push(end, ref items) => {
            list.push(end, items.iter().map(Vec::as_slice), packing);
            match end {
                End::Front => items.iter().for_each(|item| model.insert(0, item.clone())),
                End::Back => model.extend_from_slice(items),
            }
        }
        Step::Pop(end, count) => {
            list.remove(end.nearest(count, len), packing);
            model.drain(end.nearest(count, len));
        }
        Step::Insert(at, ref item) => {
            list.insert(at.index(len + 1), item, packing);
            model.insert(at.index(len + 1), item.clone());
        }
        Step::Replace(at, ref item) if len > 0 => {
            list.replace(at.index(len), item, packing);
            model[at.index(len)] = item.clone();
        }
        Step::Remove(at, count) => {
            let range = at.index(len + 1)..len.min(at.index(len + 1) + count);
            assert!(list.range(range.clone()).eq(&model[range.clone()]));
            list.remove(range.clone(), packing);
            model.drain(range);
        }
        Step::RemoveEqual(ref item, most, end) => {
            let found = end.walk(0..len).filter(|&index| model[index] == *item).take(most);
            let mut found: Vec<_> = found.collect();
            found.sort();
            found.iter().rev().for_each(|&index| _ = model.remove(index));
            assert_eq!(list.remove_equal(item, most, end, packing), found.len());
        }
        Step::Replace(..) | Step::Keep => {}
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn a_list_and_its_clones_each_act_as_a_vec(
        size in select(&[-2, -1, 0, 3, 16][..]),
        steps in vec(step(), 0..100),
    ) {
        let packing = Packing { list_max_listpack_size: size, ..Packing::default() };
        let (mut list, mut model, mut kept) = (List::default(), Vec::new(), Vec::new());
        for step in &steps {
            apply(step, &mut list, &mut model, &packing);
            prop_assert_eq!(list.len(), model.len());
            prop_assert!(list.iter().eq(&model));
            if matches!(step, Step::Keep) {
                kept.push((list.clone(), model.clone()));
            }
        }
        kept.push((list, model));
        for (mut list, model) in kept {
            prop_assert!(list.iter().rev().eq(model.iter().rev()));
            prop_assert!(list.footprint() >= model.iter().map(Vec::len).sum());
            list.remove(0..model.len(), &packing);
            prop_assert!(list.footprint() < 64, "an empty list counts {}", list.footprint());
        }
    }
}
