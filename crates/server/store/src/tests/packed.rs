use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::model::config;
use crate::Packed;

/// Lengths on both sides of the widest that one byte holds, filled with the bytes that mark them.
fn items() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let item = (prop_oneof![0..4usize, 253..258usize], prop_oneof![0..3u8, 254..=255u8]);
    vec(item.prop_map(|(len, byte)| vec![byte; len]), 0..5)
}

proptest! {
    #![proptest_config(config(128))]

    #[test]
    fn a_packed_sequence_behaves_as_a_vector(
        edits in vec((any::<Index>(), 0..4usize, items()), 1..30),
    ) {
        let (mut packed, mut expected) = (Packed::<true>::default(), Vec::<Vec<u8>>::new());
        let mut one_way = Packed::<false>::default();
        for (start, removed, items) in edits {
            let start = start.index(expected.len() + 1);
            let range = start..expected.len().min(start + removed);
            prop_assert!(packed.range(range.clone()).eq(&expected[range.clone()]));
            packed.splice(range.clone(), &items.iter().map(Vec::as_slice).collect::<Vec<_>>());
            one_way.splice(range.clone(), &items.iter().map(Vec::as_slice).collect::<Vec<_>>());
            expected.splice(range, items);
            prop_assert_eq!(packed.get(start), expected.get(start).map(Vec::as_slice));
            prop_assert!(packed.iter().rev().eq(expected.iter().rev()));

            let tail = packed.split_off(start);
            prop_assert_eq!(&tail, &Packed::from_iter(&expected[start..]));
            packed.append(&tail);
            prop_assert_eq!(packed.len(), expected.len());
            prop_assert!(packed.iter().eq(&expected));
            prop_assert!(one_way.iter().eq(&expected) && one_way.len() == expected.len());
        }
    }
}
