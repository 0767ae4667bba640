use lastwrite_base::UnixMillis;
use lastwrite_store::{DbIndex, Value};
use proptest::prelude::*;
use proptest::sample::Index;

use super::{
    Dataset, dataset, datasets, keyspace, noise, one_key, restore, seeded, steps, strings,
};
use crate::rdb::{Cause, Decoder, Encoder, Error, Loaded, Metadata, Options, Replication};
use crate::{RestoreError, dump};

pub(crate) const DEFAULTS: Options = Options { compress: true, checksum: true };
pub(crate) const METADATA: Metadata = Metadata {
    created: UnixMillis(1_700_000_000_000),
    used_memory: 1 << 40,
    aof_base: true,
    replication: Some(Replication { id: [b'c'; 40], offset: 1 << 33, stream_db: DbIndex(5) }),
};

fn encode(dataset: &Dataset, options: Options, step: usize) -> Vec<Vec<u8>> {
    let mut encoder = Encoder::new(keyspace(dataset).snapshot(), METADATA, options);
    steps(|out| encoder.fill(out, step))
}

fn decoder(verify_checksum: bool) -> Decoder {
    Decoder::new(keyspace(&Dataset::new()), verify_checksum)
}

fn decode(file: &[u8], step: usize) -> Result<Loaded, Error> {
    let [whole, steady] = [Decoder::new, Decoder::steady].map(|start| {
        let mut decoder = start(keyspace(&Dataset::new()), true);
        file.chunks(step).try_for_each(|piece| decoder.feed(piece).map(drop))?;
        decoder.finish()
    });
    let contents = |loaded: &Loaded| dataset(&loaded.keyspace);
    assert_eq!(whole.as_ref().map(contents), steady.as_ref().map(contents));
    whole
}

/// A file of version 11 with these records and no checksum.
fn file_of(records: &[u8]) -> Vec<u8> {
    [b"REDIS0011", records, b"\xFF\0\0\0\0\0\0\0\0"].concat()
}

fn loaded(file: &[u8]) -> Dataset {
    dataset(&decode(file, 1).unwrap().keyspace)
}

fn complaint(file: &[u8]) -> String {
    decode(file, 1).err().expect("the file is refused").to_string()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_dataset_comes_back_however_its_file_is_split(
        original in datasets(),
        (compress, checksum) in any::<(bool, bool)>(),
        (write_step, read_step) in (0..200usize, 1..200usize),
    ) {
        let options = Options { compress, checksum };
        let file = encode(&original, options, write_step).concat();
        prop_assert_eq!(encode(&original, options, usize::MAX), [file.clone()]);
        let Loaded { keyspace, metadata } = decode(&file, read_step).unwrap();
        prop_assert_eq!((dataset(&keyspace), metadata), (original, METADATA));
    }

    #[test]
    fn what_follows_the_checksum_is_left_unread(original in datasets(), step in 1..50usize) {
        let file = encode(&original, DEFAULTS, 1).concat();
        let mut decoder = decoder(true);
        let followed = [&file[..], &[b'*'; 60]].concat();
        let used: usize = followed.chunks(step).map(|piece| decoder.feed(piece).unwrap()).sum();
        prop_assert_eq!((used, decoder.is_finished()), (file.len(), true));
    }

    #[test]
    fn a_file_cut_short_is_refused(original in datasets(), cut: Index) {
        let file = encode(&original, DEFAULTS, 1).concat();
        let end = cut.index(file.len());
        let cause = decode(&file[..end], 7).err().map(|error| error.cause);
        prop_assert_eq!(cause, Some(Cause::Truncated { end: end as u64 }));
    }

    #[test]
    fn any_damaged_byte_is_refused_alike_in_any_split(
        original in datasets(),
        (place, flip) in (any::<Index>(), 1..=255u8),
    ) {
        let mut file = encode(&original, DEFAULTS, 1).concat();
        *place.get_mut(&mut file) ^= flip;
        let error = decode(&file, usize::MAX).err();
        prop_assert!(error.as_ref().is_some_and(|error| error.offset < file.len() as u64));
        prop_assert_eq!(decode(&file, 1).err(), error);
    }

    #[test]
    fn a_dumped_value_is_restored(value in strings(), compress: bool) {
        let payload = dump(value.as_slice().into(), compress);
        let restored = restore(&payload).unwrap();
        let Value::String(string) = restored.value() else { panic!("not a string") };
        prop_assert_eq!(string.to_bytes(), value);
    }
}

#[test]
fn a_small_file_is_byte_for_byte_what_redis_writes() {
    let metadata = Metadata { created: UnixMillis(1_999), used_memory: 300, ..Metadata::default() };
    let snapshot = keyspace(&one_key("k", b"-70000", Some(0x0102))).snapshot();
    let mut file = Vec::new();
    assert!(Encoder::new(snapshot, metadata, DEFAULTS).fill(&mut file, 1000));
    let expected = b"REDIS0011\xFA\x09redis-ver\x067.2.11\xFA\x0Aredis-bits\xC0\x40\
        \xFA\x05ctime\xC0\x01\xFA\x08used-mem\xC1\x2C\x01\xFA\x08aof-base\xC0\x00\
        \xFE\x00\xFB\x01\x01\xFC\x02\x01\0\0\0\0\0\0\x00\x01k\xC2\x90\xEE\xFE\xFF\xFF";
    assert_eq!(file, [&expected[..], &crc64::crc64(0, expected).to_le_bytes()].concat());
}

#[test]
fn a_long_value_is_written_in_bounded_steps() {
    for len in [(1 << 14) - 1, 1 << 14, 300_000] {
        let original = one_key("k", &noise(len), Some(1));
        let steps = encode(&original, DEFAULTS, 1000);
        assert!(steps.iter().all(|step| step.len() < 1020));
        assert_eq!(loaded(&steps.concat()), original);
    }
}

#[test]
fn a_long_repetitive_value_is_compressed() {
    let original = one_key("k", &noise(100).repeat(3000), None);
    let file = encode(&original, DEFAULTS, 1000).concat();
    assert!(file.len() < 6000, "{}", file.len());
    assert_eq!(loaded(&file), original);
}

#[test]
fn older_versions_and_eviction_hints_are_read() {
    let version_3 = b"REDIS0003\xFE\x00\xFD\x02\0\0\0\x00\x01k\x01v\xFF";
    assert_eq!(loaded(version_3), one_key("k", b"v", Some(2000)));
    let hinted = file_of(b"\xFC\x05\0\0\0\0\0\0\0\xF8\x41\x00\xF9\x07\x00\x01k\x01v");
    assert_eq!(loaded(&hinted), one_key("k", b"v", Some(5)));
}

#[test]
fn a_stream_position_in_a_missing_database_is_ignored() {
    let mut decoder = Decoder::new(lastwrite_store::Keyspace::new(5, [7; 16]), true);
    decoder.feed(&encode(&Dataset::new(), DEFAULTS, 1).concat()).unwrap();
    assert_eq!(decoder.finish().unwrap().metadata, Metadata { replication: None, ..METADATA });
}

#[test]
fn a_wrong_checksum_passes_only_unverified() {
    let mut file = file_of(b"");
    file[10] = 1;
    assert!(complaint(&file).starts_with("at offset 10: wrong checksum"));
    assert_eq!(decoder(false).feed(&file), Ok(file.len()));
}

#[test]
fn errors_name_the_offset_and_the_cause() {
    let cases: [(&[u8], _); 9] = [
        (b"\x07\x02m\n\x81\x45\xE2\x52\x38\xDF\x91\x2C\x03", r#"9: key "m\n": this is data"#),
        (
            b"\xF7\x81\x45\xE2\x52\x38\xDF\x91\x2C\x03",
            "9: this is data of the module type 'ReJSON-RL' (encoding 3)",
        ),
        (b"\xF6", "9: this is a function in the format of a release candidate"),
        (b"\xF5\x02#!", "9: a function library has no name"),
        (b"\xFE\x00\xFE\x40\x64", "11: database 100 is out of range: 'databases' is 100"),
        (b"\x00\x01k\x00\x00\x01k\x00", r#"13: key "k" occurs twice"#),
        (b"\x63", "9: 0x63 is not a type of record"),
        (b"\x00\x82", "9: 0x82 does not start a length"),
        (b"\x00\x01k\xC3\x02\x03\x00a", r#"9: key "k": a compressed string is damaged"#),
    ];
    for (records, expected) in cases {
        let complaint = complaint(&file_of(records));
        assert!(complaint.starts_with(&format!("at offset {expected}")), "{complaint}");
    }
    assert!(complaint(b"REDIS0015").contains("version 15 is not supported"));
    assert!(complaint(b"VALKEY081").contains("version 81 is not supported"));
    assert!(complaint(b"REDIS-011").contains("not an RDB"));
}

/// Allocating any of these lengths would abort the process.
#[test]
fn a_claimed_length_is_never_allocated() {
    for huge in [b"\x81\x0F\0\0\0\0\0\0\0", b"\x81\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"] {
        let with = |before: &[u8], after: &[u8]| file_of(&[before, huge, after].concat());
        assert!(complaint(&with(b"\x00", b"")).contains("cut short"));
        assert!(complaint(&with(b"\x00\x01k\xC3", b"\x01")).contains("cut short"));
        assert!(complaint(&with(b"\x00\x01k\xC3\x02", b"\x00a")).contains("is damaged"));
        assert_eq!(loaded(&with(b"\xFB", b"\x00")), Dataset::new());
    }
}

#[test]
fn a_payload_from_redis_is_restored() {
    let payload = b"\x00\xC3\t1\x01aa\xE0$\x00\x01aa\x0B\x00\xD5\xCB\xC5\x7F\xA5\r\xFD\x13";
    let restored = restore(payload).unwrap();
    let Value::String(string) = restored.value() else { panic!("not a string") };
    assert_eq!(string.to_bytes(), &[b'a'; 49][..]);
}

#[test]
fn a_bad_payload_is_refused() {
    let refusal = |summed: &[u8], flip: u64| {
        restore(&[summed, &(crc64::crc64(0, summed) ^ flip).to_le_bytes()].concat()).unwrap_err()
    };
    assert_eq!(refusal(b"\x00\x01v\x0B\x00", 1), RestoreError::VersionOrChecksum);
    assert_eq!(refusal(b"\x00\x01v\x0F\x00", 0), RestoreError::VersionOrChecksum);
    assert_eq!(refusal(b"\x0B", 0), RestoreError::VersionOrChecksum);
    assert_eq!(refusal(b"\x0B\x00", 0), RestoreError::Malformed);
    assert_eq!(refusal(b"\x00\x09v\x0B\x00", 0), RestoreError::Malformed);
    assert_eq!(refusal(b"\x10\x00\x0B\x00", 0), RestoreError::Malformed);
}
