//! Lists, hashes, sets and sorted sets.

use lastwrite_store::{DbIndex, End, Hash, Keyspace, List, Object, Set, SortedSet, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::{Dataset, keyspace, noise, restore, seeded, steps, strings};
use crate::aof::{PlainEncoder, Reader};
use crate::rdb::{Decoder, Encoder, Error, Metadata, Options};
use crate::{RestoreError, dump};

/// Each of the four types, under its name, made from the same items.
fn collections(items: &[(Vec<u8>, f64)]) -> Keyspace {
    let mut keyspace = keyspace(&Dataset::new());
    let layout = keyspace.layout();
    let (mut list, mut hash, mut set) = (List::default(), Hash::default(), Set::default());
    let mut sorted = SortedSet::default();
    for (item, score) in items {
        list.push(End::Back, [item.as_slice()], &layout.packing);
        hash.insert(item, score.to_string().as_bytes(), &layout);
        set.insert(item, &layout);
        sorted.insert(item, *score, &layout);
    }
    for object in [Object::from(list), hash.into(), set.into(), sorted.into()] {
        keyspace.db_mut(DbIndex(0)).set(
            object.type_name().as_bytes(),
            Value::Object(&object),
            None,
        );
    }
    keyspace
}

fn items() -> impl Strategy<Value = Vec<(Vec<u8>, f64)>> {
    let score = || {
        let infinite = prop::sample::select(&[f64::INFINITY, f64::NEG_INFINITY][..]);
        prop_oneof![any::<f64>(), any::<i16>().prop_map(f64::from), infinite]
    };
    let integer =
        (any::<i64>(), 0..64u32).prop_map(|(n, shift)| (n >> shift).to_string().into_bytes());
    let sizes = prop::sample::select(&[63, 64, 125, 126, 4095, 4096][..]);
    prop_oneof![
        vec((strings(), score()), 1..6),
        vec((integer, score()), 1..6),
        vec((sizes.prop_map(noise), score()), 1..2),
        vec((strings(), score()), 100..200),
    ]
}

fn numbered(count: usize) -> Keyspace {
    collections(&(0..count).map(|n| (format!("item {n}").into(), 0.5)).collect::<Vec<_>>())
}

fn encode(keyspace: &Keyspace, step: usize) -> Vec<Vec<u8>> {
    let options = Options { compress: true, checksum: true };
    let mut encoder = Encoder::new(keyspace.snapshot(), Metadata::default(), options);
    steps(|out| encoder.fill(out, step))
}

fn decode(file: &[u8], step: usize) -> Result<Keyspace, Error> {
    let mut decoder = Decoder::new(keyspace(&Dataset::new()), true);
    file.chunks(step).try_for_each(|piece| decoder.feed(piece).map(drop))?;
    decoder.finish().map(|loaded| loaded.keyspace)
}

fn payload(body: &[u8]) -> Vec<u8> {
    let summed = [body, b"\x0B\x00"].concat();
    [&summed[..], &crc64::crc64(0, &summed).to_le_bytes()].concat()
}

/// A file whose one key, `k`, holds a value of this kind.
fn file_of(kind: u8, value: &[u8]) -> Vec<u8> {
    [b"REDIS0004", &[kind, 1, b'k'][..], value, b"\xFF"].concat()
}

/// The commands of a plain base, without its `SELECT`.
fn commands(keyspace: &Keyspace) -> Vec<String> {
    let (mut file, mut commands) = (Vec::new(), Vec::new());
    assert!(PlainEncoder::new(keyspace.snapshot()).fill(&mut file, usize::MAX));
    let note = |args: lastwrite_resp::Args| {
        commands.push(args.iter().map(String::from_utf8_lossy).collect::<Vec<_>>().join(" "));
        Ok(())
    };
    Reader::starting_at(0).feed(&file, note).unwrap();
    commands.split_off(1)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn collections_come_back_however_their_file_is_split(
        items in items(),
        (write_step, read_step) in (0..200usize, 1..200usize),
    ) {
        let original = collections(&items);
        let loaded = decode(&encode(&original, write_step).concat(), read_step).unwrap();
        prop_assert_eq!(loaded.digest(), original.digest());
    }

    /// The checksum is made to fit, so only the value's own checks stand in the way.
    #[test]
    fn a_damaged_payload_is_refused_or_holds_a_sound_value(
        items in items(),
        (place, flip) in (any::<Index>(), 1..=255u8),
    ) {
        for entry in collections(&items).db(DbIndex(0)).iter() {
            let mut body = dump(entry.value(), false);
            body.truncate(body.len() - 10);
            *place.get_mut(&mut body) ^= flip;
            if let Ok(restored) = restore(&payload(&body)) {
                prop_assert!(restore(&dump(restored.value(), false)).is_ok());
            }
        }
    }
}

#[test]
fn a_large_collection_is_written_in_bounded_steps() {
    let original = numbered(20_000);
    let rdb = encode(&original, 1000);
    let mut plain = PlainEncoder::new(original.snapshot());
    assert!(rdb.iter().chain(&steps(|out| plain.fill(out, 1000))).all(|step| step.len() < 1050));
    assert_eq!(decode(&rdb.concat(), 4096).unwrap().digest(), original.digest());
}

#[test]
fn a_plain_base_adds_64_items_with_each_command() {
    let commands = commands(&numbered(130));
    for name in ["RPUSH list", "HMSET hash", "SADD set", "ZADD zset"] {
        let own = commands.iter().filter(|command| command.starts_with(name));
        assert_eq!(own.map(|it| it.matches("item").count()).collect::<Vec<_>>(), [64, 64, 2]);
    }
}

#[test]
fn the_encodings_of_old_releases_are_read() {
    let ziplist = b"\x15\x15\0\0\0\x0F\0\0\0\x03\0\x00\x01a\x03\xF3\x02\xF0\xFF\xFF\xFF\xFF";
    let pair = b"\x11\x11\0\0\0\x0D\0\0\0\x02\0\x00\x01a\x03\xFE\x9C\xFF";
    let cases: [(_, &[u8], _); 6] = [
        (10, ziplist, "RPUSH k a 2 -1"),
        (14, &[&[2], &ziplist[..], ziplist].concat(), "RPUSH k a 2 -1 a 2 -1"),
        (12, pair, "ZADD k -100 a"),
        (13, pair, "HMSET k a -100"),
        (9, b"\x09\x01\x01a\x01\x02b??\xFF", "HMSET k a b"),
        (3, b"\x02\x01a\x031.5\x01b\xFF", "ZADD k -inf b 1.5 a"),
    ];
    for (kind, value, expected) in cases {
        assert_eq!(commands(&decode(&file_of(kind, value), 1).unwrap()), [expected]);
    }
}

#[test]
fn a_damaged_value_is_refused_with_its_key_and_the_cause() {
    let cases: [(u8, &[u8], _); 12] = [
        (2, b"\x02\x01a\x01a", "a member occurs twice"),
        (4, b"\x02\x01a\x00\x01a\x00", "a field occurs twice"),
        (3, b"\x02\x01a\xFE\x01a\xFF", "a member occurs twice"),
        (3, b"\x01\x01a\xFD", "a score is not a number"),
        (17, b"\x0C\x0C\0\0\0\x02\0\x01\x01\x81x\x02\xFF", "a score is not a number"),
        (16, b"\x09\x09\0\0\0\x01\0\x01\x01\xFF", "the last of its pairs lacks a half"),
        (20, b"\x09\x09\0\0\0\x02\0\x01\x01\xFF", "a listpack is malformed"),
        (20, b"\x09\x09\0\0\0\x01\0\x01\x02\xFF", "a listpack is malformed"),
        (11, b"\x0C\x02\0\0\0\x02\0\0\0\x02\0\x01\0", "an intset is malformed"),
        (10, b"\x0D\x0D\0\0\0\x0A\0\0\0\x01\0\x01\xF1\xFF", "a ziplist is malformed"),
        (9, b"\x04\x01\x09a\xFF", "a zipmap is malformed"),
        (18, b"\x01\x03\x00", "a node of a list is neither plain nor packed"),
    ];
    for (kind, value, cause) in cases {
        let error = decode(&file_of(kind, value), 1).err().expect(cause);
        assert_eq!(error.to_string(), format!("at offset 9: key \"k\": {cause}"));
        let refusal = restore(&payload(&[&[kind], value].concat())).unwrap_err();
        assert_eq!(refusal, RestoreError::Malformed);
    }
}

#[test]
fn an_empty_collection_never_becomes_a_key() {
    for kind in [1, 2, 3, 4, 5, 14, 18] {
        assert_eq!(decode(&file_of(kind, b"\0"), 1).unwrap().key_count(), 0);
        assert_eq!(restore(&payload(&[kind, 0])).unwrap_err(), RestoreError::Malformed);
    }
}

/// Reserving room for this count would abort the process.
#[test]
fn a_claimed_count_is_never_allocated() {
    for kind in [1, 2, 3, 4, 5, 14, 18] {
        let body = [&[kind], &b"\x81\x0F\0\0\0\0\0\0\0"[..]].concat();
        assert_eq!(restore(&payload(&body)).unwrap_err(), RestoreError::Malformed);
    }
}
