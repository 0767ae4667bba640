use proptest::prelude::*;

use super::model::{DB, DBS, Model, Write, config, key, text};
use crate::{Str, Value};

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn any_part_of_a_long_string_can_be_read(start in 0..140_000usize, len in 0..140_000usize) {
        let bytes: Vec<_> = (0..70_000u32).flat_map(u32::to_le_bytes).collect();
        let mut keyspace = Model::new().keyspace;
        let string = keyspace.db_mut(DB).set(b"k", bytes.as_slice(), None).string().unwrap();
        let mut part = Vec::new();
        string.copy_range(start..start + len, &mut part);
        prop_assert!(part == bytes[start..start + len]);
    }
}

#[test]
fn only_the_plain_spelling_of_an_integer_is_stored_as_one() {
    let mut keyspace = Model::new().keyspace;
    for (spelling, is_integer) in [
        ("-12", true),
        ("0", true),
        ("-0", false),
        ("+1", false),
        ("01", false),
        ("9223372036854775808", false),
    ] {
        let entry = keyspace.db_mut(DB).set(b"k", spelling.as_bytes(), None);
        assert_eq!(
            matches!(entry.value(), Value::String(Str::Integer(_))),
            is_integer,
            "{spelling}"
        );
        assert_eq!(text(entry), spelling.as_bytes());
    }
}

#[test]
fn digests_are_those_of_redis() {
    let hex = |digest: [u8; 20]| digest.map(|byte| format!("{byte:02x}")).concat();
    let mut model = Model::new();
    assert_eq!(model.keyspace.digest(), [0; 20]);
    model.apply((DB, Write::Set(1..2, "hello".to_owned(), None)));
    model.apply((DB, Write::Set(2..3, "12".to_owned(), Some(5))));
    model.apply((DBS[1], Write::Patch(3, 70_000, "x".to_owned())));
    assert_eq!(hex(model.keyspace.digest()), "e10ec44e5531d9ee90bf1ea7214e9ed9e991789f");
    let entry = model.keyspace.db(DB).get(&key(2)).unwrap();
    assert_eq!(hex(entry.digest()), "83df3a94c43338a2db2a05ddb5dbb794b842c619");
}
