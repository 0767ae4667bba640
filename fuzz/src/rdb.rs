//! RDB files, and the payloads of `RESTORE`.

use std::sync::LazyLock;

use lastwrite_format::rdb::{Decoder, MAGIC, VALKEY_MAGIC};
use lastwrite_resp::encode_command;

use crate::data::{as_rdb, assert_survives_a_restart, empty, load};
use crate::samples::{encoded, logs};

/// Reads and changes a value of any type, since a flaw in one may show only when it is used.
static USES: LazyLock<Vec<u8>> = LazyLock::new(|| encoded(include_str!("uses.txt")));

pub fn seeds() -> Vec<Vec<u8>> {
    // These are the encodings that only other servers write: Redis's listpack with deadlines, its
    // stream of version 14, and Valkey's hash with deadlines.
    let mut seeds = vec![
        b"\x19\x05\0\0\0\0\0\0\0\x0e\x0e\0\0\0\x03\0\x81a\x02\x01\x01\x05\x01\xff".to_vec(),
        b"\x1b\0\0\0\0\0\0\0\0\0\x01\x01g\0\0\0\0\0\0\x01\x01\0\0\0".to_vec(),
        b"VALKEY080\x16\x01h\x01\x01a\x011\x05\0\0\0\0\0\0\0\xff\0\0\0\0\0\0\0\0".to_vec(),
    ];
    for keyspace in logs().iter().filter_map(|log| load(log, usize::MAX).ok()) {
        let entries = keyspace.occupied().flat_map(|(_, db)| db.iter());
        for entry in entries.filter(|entry| entry.footprint() < 1 << 16) {
            let payload = lastwrite_format::dump(entry.value(), true);
            seeds.push(payload[..payload.len() - 10].to_vec());
        }
        seeds.extend((keyspace.used_memory() < 1 << 16).then(|| as_rdb(&keyspace)));
    }
    seeds
}

pub fn check(input: &[u8]) {
    let is_file = input.starts_with(MAGIC) || input.starts_with(VALKEY_MAGIC);
    if is_file { check_file(input) } else { check_value(input) }
}

fn check_file(input: &[u8]) {
    let decode = |mut decoder: Decoder, piece_len| {
        input.chunks(piece_len).try_for_each(|piece| decoder.feed(piece).map(drop))?;
        decoder.finish().map(|loaded| loaded.keyspace)
    };
    // No search finds a checksum, so none is asked for.
    let whole = decode(Decoder::new(empty(), false), usize::MAX);
    let pieces = decode(Decoder::steady(empty(), false), 1 + input.len() % 7);
    assert_eq!(whole.as_ref().map(|it| it.digest()), pieces.as_ref().map(|it| it.digest()));
    whole.iter().for_each(assert_survives_a_restart);
}

/// `value` is a payload without its version and checksum.
pub(crate) fn check_value(value: &[u8]) {
    let mut payload = [value, &[14, 0]].concat();
    payload.extend(crc64::crc64(0, &payload).to_le_bytes());
    let mut log = Vec::new();
    encode_command(&mut log, &[b"RESTORE", b"k", b"0", &payload]);
    let restored = load(&log, usize::MAX).unwrap();
    if restored.key_count() > 0 {
        assert_survives_a_restart(&restored);
        assert_survives_a_restart(&load(&[&log[..], &USES].concat(), usize::MAX).unwrap());
    }
}
