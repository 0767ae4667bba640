//! Listpacks, ziplists, zipmaps and intsets, each as the value of an RDB.

use lastwrite_format::dump;

use crate::data::load;
use crate::samples::logs;

/// The types of record that hold one packed string, with what comes before that string.
const KINDS: [&[u8]; 10] =
    [&[9], &[10], &[11], &[12], &[13], &[14, 1], &[16], &[17], &[18, 1, 2], &[20]];
const ZIPMAP: u8 = 0;
const INTSET: u8 = 2;

/// The first byte of an input picks among `KINDS`, and the rest is the packed string.
pub fn seeds() -> Vec<Vec<u8>> {
    let ziplist = b"\x1a\0\0\0\x17\0\0\0\x04\0\0\x01a\x03\xc0\x10\x27\x04\x04name\x06\xf2\xff";
    let mut seeds = vec![[&[ZIPMAP][..], b"\x02\x01a\x01\x01b?\x02cd\x01\0e\xff"].concat()];
    seeds.extend([1, 3, 4, 5].map(|kind| [&[kind][..], ziplist].concat()));
    for keyspace in logs().iter().filter_map(|log| load(log, usize::MAX).ok()) {
        let entries = keyspace.occupied().flat_map(|(_, db)| db.iter());
        for entry in entries.filter(|entry| entry.footprint() < 4096) {
            let payload = dump(entry.value(), false);
            if let Some(kind) = KINDS.iter().position(|kind| payload.starts_with(kind)) {
                let string = &payload[KINDS[kind].len()..payload.len() - 10];
                let len_of_len = if string[0] < 0x40 { 1 } else { 2 };
                seeds.push([&[kind as u8], &string[len_of_len..]].concat());
            }
        }
    }
    seeds
}

pub fn check(input: &[u8]) {
    let [choice, packed @ ..] = input else { return };
    let (kind, mut packed) = (choice % KINDS.len() as u8, packed.to_vec());
    let len = packed.len() as u32;
    // Most forms begin with their own length, which would stop nearly every change at the door.
    if let Some(header) = packed.first_chunk_mut()
        && ![ZIPMAP, INTSET].contains(&kind)
        && *choice < 128
    {
        *header = len.to_le_bytes();
    }
    crate::rdb::check_value(&[KINDS[kind as usize], &[0x80], &len.to_be_bytes(), &packed].concat());
}
