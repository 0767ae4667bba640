//! The file of an AOF, with the commands that it holds run.

use lastwrite_format::aof::annotation;
use lastwrite_format::rdb::Replication;
use lastwrite_store::DbIndex;

use crate::data::{as_rdb, assert_survives_a_restart, load};
use crate::samples::{encoded, logs, may_ask_for_gigabytes};

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = logs();
    let tail = encoded("MULTI\nINCR n\nSELECT 1\nEXEC\nFLUSHALL\nSET a b\nMULTI\nDEL a");
    let place = Some(Replication { id: [b'a'; 40], offset: 7, stream_db: DbIndex(1) });
    let batch = encoded("MULTI\nSET a b\nINCR n\nEXEC");
    seeds.push(
        [&annotation::mark(None), &batch, &annotation::batch(&batch, place)]
            .map(|it| &it[..])
            .concat(),
    );
    let uses = include_str!("uses.txt");
    let every_type = load(&seeds[0], usize::MAX).unwrap();
    seeds.push([&as_rdb(&every_type), &b"#TS:1700000000\r\n"[..], &tail].concat());
    for (prefix, make) in [
        ("BF.", "BF.RESERVE k 0.1 2 EXPANSION 2"),
        ("CBF.", "CBF.RESERVE k 0.1 4"),
        ("CF.", "CF.RESERVE k 4 BUCKETSIZE 2 MAXITERATIONS 9 EXPANSION 2"),
        ("TS.", "TS.CREATE k RETENTION 5000 DUPLICATE_POLICY SUM\nTS.ADD k 1500 2"),
    ] {
        let uses: Vec<_> = uses.lines().filter(|line| line.starts_with(prefix)).collect();
        seeds.push(encoded(&format!("{make}\n{}", uses.join("\n"))));
    }
    seeds
}

pub fn check(input: &[u8]) {
    if may_ask_for_gigabytes(input) {
        return;
    }
    let (whole, pieces) = (load(input, usize::MAX), load(input, 5 + input.len() % 7));
    match (whole, pieces) {
        (Ok(whole), Ok(pieces)) => {
            assert_eq!(whole.used_memory(), pieces.used_memory());
            assert_survives_a_restart(&whole);
        }
        (whole, pieces) => {
            assert_eq!(whole.err().map(|it| it.to_string()), pieces.err().map(|it| it.to_string()));
        }
    }
}
