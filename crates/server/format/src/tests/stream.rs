use lastwrite_base::UnixMillis;
use lastwrite_store::stream::{Delivery, StreamId};
use lastwrite_store::{Collection, DbIndex, Keyspace, Object, Stream, Value};

use super::rdb::{DEFAULTS, METADATA};
use super::{restore, steps};
use crate::aof::PlainEncoder;
use crate::rdb::Encoder;
use crate::{RestoreError, dump};

// The parts of a stream with the entries `1-1 a x`, `2-0 a 5` and `3-0 b y`, whose group `g` has
// delivered the first two to `c`.
const NODE: &str = "01 10 00000000000000010000000000000001 39 390000001600 \
    0301 0001 0101 816102 0001 \
    0201 0001 0001 817802 0401  0201 0101 dfff02 0501 0401 \
    0001 0201 dfff02 0101 816202 817902 0601 ff";
const LENGTH_AND_LAST_ID: &str = "03 0300";
const COUNTERS: &str = "0101 0000 03";
const GROUP: &str = "01 0167 0200";
const ENTRIES_READ: &str = "02";
const PENDING: &str = "02 00000000000000010000000000000001 606d32afa2010000 01 \
    00000000000000020000000000000000 606d32afa2010000 01";
const CONSUMER: &str = "01 0163 606d32afa2010000";
const ACTIVE_TIME: &str = "606d32afa2010000";
const OWNED: &str = "02 00000000000000010000000000000001 00000000000000020000000000000000";

/// The value as Redis 5 (type 15), 7.0 (19) or 7.2 (21) writes it.
fn of_type(kind: u8) -> String {
    let since = |first, part| if kind >= first { part } else { "" };
    let (counters, read, active) =
        (since(19, COUNTERS), since(19, ENTRIES_READ), since(21, ACTIVE_TIME));
    format!(
        "{kind:02x} {NODE} {LENGTH_AND_LAST_ID} {counters} {GROUP} {read} {PENDING} {CONSUMER} {active} {OWNED}"
    )
}

fn bytes(hex: &str) -> Vec<u8> {
    let digits = hex.replace(' ', "");
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect()
}

fn payload(value: &[u8]) -> Vec<u8> {
    let summed = [value, b"\x0B\x00"].concat();
    [&summed[..], &crc64::crc64(0, &summed).to_le_bytes()].concat()
}

fn read(value: &[u8]) -> Result<Stream, RestoreError> {
    match restore(&payload(value))?.value() {
        Value::Object(Object::Stream(stream)) => Ok((**stream).clone()),
        other => panic!("{other:?} is not a stream"),
    }
}

fn written(stream: Stream) -> Vec<u8> {
    dump(Value::Object(&stream.into()), false)
}

#[test]
fn each_of_the_three_types_is_read_and_written_back_as_the_newest() {
    // Redis 5 did not count the entries read, and halfway through a stream they cannot be inferred.
    for (kind, entries_read) in [(15, "81ffffffffffffffff"), (19, "02"), (21, "02")] {
        let expected =
            of_type(21).replace(&format!("{GROUP} 02"), &format!("{GROUP} {entries_read}"));
        let stream = read(&bytes(&of_type(kind))).unwrap();
        assert_eq!(written(stream), payload(&bytes(&expected)), "type {kind}");
    }
}

#[test]
fn an_entry_marked_as_deleted_is_left_out_and_stays_pending() {
    let deleted = of_type(21)
        .replace("0301 0001 0101", "0201 0101 0101")
        .replace("0201 0101 dfff02", "0301 0101 dfff02")
        .replace("03 0300 0101 0000", "02 0300 0101 0200");
    let stream = read(&bytes(&deleted)).unwrap();
    assert_eq!(stream.entries.iter().map(|entry| entry.id.ms).collect::<Vec<_>>(), [1, 3]);
    assert_eq!(stream.group(b"g").unwrap().pending_count(), 2);
}

#[test]
fn a_stream_that_contradicts_itself_is_refused() {
    let first = "00000000000000010000000000000001";
    for (fault, good, bad) in [
        ("a node's count", "0301 0001 0101", "0201 0001 0101"),
        ("an entry's count of elements", "817802 0401", "817802 0501"),
        ("ids out of order", "0001 0201 dfff02", "0001 0101 dfff02"),
        ("the length", "03 0300", "02 0300"),
        ("the last id", "03 0300", "03 0200"),
        ("the highest deleted id", COUNTERS, "0101 0400 03"),
        ("fewer added than there are", COUNTERS, "0101 0000 02"),
        ("a pending entry with no owner", OWNED, &format!("01 {first}")),
        ("an entry owned twice", OWNED, &format!("02 {first} {first}")),
        ("more nodes than bytes", "15 01", "15 81ffffffffffffffff"),
    ] {
        let damaged = bytes(&of_type(21).replace(good, bad));
        assert_eq!(read(&damaged).err(), Some(RestoreError::Malformed), "{fault}");
    }
}

#[test]
fn whatever_is_damaged_is_refused_or_gives_a_sound_stream() {
    let original = bytes(&of_type(21));
    for position in 1..original.len() {
        assert!(read(&original[..position]).is_err());
        for flip in [1, 2, 4, 8, 16, 32, 64, 128, 255] {
            let mut damaged = original.clone();
            damaged[position] ^= flip;
            let Ok(stream) = read(&damaged) else { continue };
            assert_eq!(stream.entries.iter().count(), stream.element_count());
            let again = written(stream.clone());
            assert_eq!(read(&again[..again.len() - 10]).unwrap().state(), stream.state());
        }
    }
}

#[test]
fn a_long_pending_list_is_written_in_bounded_steps() {
    let mut stream = read(&bytes(&of_type(21))).unwrap();
    stream.edit_group(b"g", |group, _| {
        let delivery = Delivery { time: UnixMillis(0), count: 1 };
        (1..1000).for_each(|ms| group.assign(StreamId { ms, seq: 0 }, b"c", delivery));
    });
    let mut keyspace = Keyspace::new(1, [7; 16]);
    keyspace.db_mut(DbIndex(0)).cell(b"s").set_object(stream.into(), None);
    let mut plain = PlainEncoder::new(keyspace.snapshot());
    let mut rdb = Encoder::new(keyspace.snapshot(), METADATA, DEFAULTS);
    for steps in [steps(|out| plain.fill(out, 500)), steps(|out| rdb.fill(out, 500))] {
        assert!(steps.len() > 50 && steps.iter().all(|step| step.len() < 550));
    }
}
