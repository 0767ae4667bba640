//! Our own lines in an AOF: checksums, and places in the replication stream.

use lastwrite_store::DbIndex;

use super::{keyspace, one_key, steps};
use crate::aof::annotation::{batch, mark};
use crate::aof::{Checks, End, Error, PlainEncoder, Reader};
use crate::rdb::Replication;

const ALL: Checks = Checks { checksums: true, zero_tail: true };
const SET: &[u8] = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$12\r\n\0\0a value\0\0\0\r\n";

fn place(offset: u64) -> Option<Replication> {
    Some(Replication { id: [b'a'; 40], offset, stream_db: DbIndex(5) })
}

fn sealed(commands: &[u8], offset: u64) -> Vec<u8> {
    [commands, &batch(commands, place(offset))].concat()
}

fn parts() -> [Vec<u8>; 4] {
    let transaction = [b"*1\r\n$5\r\nMULTI\r\n", SET, SET, b"*1\r\n$4\r\nEXEC\r\n"].concat();
    let stamped = [b"#TS:1\r\n", SET].concat();
    [sealed(&stamped, 10), sealed(&transaction, 20), mark(place(30)), sealed(SET, 40)]
}

#[derive(Debug, PartialEq)]
struct Outcome {
    commands: Vec<Vec<u8>>,
    place: Option<Replication>,
    end: End,
}

/// The size of the pieces must make no difference.
#[track_caller]
fn read(file: &[u8], checks: Checks) -> Result<Outcome, Error> {
    let [whole, bytewise] = [usize::MAX, 1].map(|step| {
        let (mut reader, mut commands) = (Reader::starting_at(0).with(checks), Vec::new());
        for piece in file.chunks(step) {
            reader.feed(piece, |args| {
                commands.push(args.iter().collect::<Vec<_>>().concat());
                Ok(())
            })?;
        }
        reader.check_tail()?;
        Ok(Outcome { commands, place: reader.place(place(0)), end: reader.finish() })
    });
    assert_eq!(whole, bytewise);
    whole
}

#[test]
fn the_lines_keep_their_form() {
    let id = "a".repeat(40);
    let start = format!("#LW:batch id={id} offset=10 db=5 crc=");
    let crc = crc64::crc64(0, &[SET, start.as_bytes()].concat());
    assert_eq!(batch(SET, place(10)), format!("{start}{crc:016x}\r\n").as_bytes());
}

#[test]
fn no_changed_bit_gives_other_data_or_a_wrong_place() {
    let (parts, file) = (parts(), parts().concat());
    let sound = read(&file, ALL).unwrap();
    assert_eq!((sound.commands.len(), sound.place), (4, place(40)));
    let last_line = file.len() - batch(SET, place(40)).len();
    for (at, bit) in (0..file.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut damaged = file.clone();
        damaged[at] ^= 1 << bit;
        match read(&damaged, ALL) {
            Err(error) => {
                assert!(error.offset <= at as u64 + parts[3].len() as u64, "{at}: {error}")
            }
            // A line that is no longer ours, or no longer whole, harms no command.
            Ok(found) => {
                assert_eq!(found.commands, sound.commands, "bit {bit} of byte {at}");
                assert!(found.place == sound.place || (found.place.is_none() && at >= last_line));
            }
        }
    }
}

#[test]
fn a_tail_that_is_cut_or_zeroed_anywhere_is_torn_and_never_gives_a_wrong_place() {
    let file = parts().concat();
    let places = [(0, 0), (1, 10), (3, 20), (3, 30), (4, 40)].map(|(count, at)| (count, place(at)));
    for len in 0..file.len() {
        let cut = read(&file[..len], ALL).unwrap();
        assert!(cut.place.is_none() || places.contains(&(cut.commands.len(), cut.place)), "{len}");
        let zeroed = read(&[&file[..len], &[0; 5000]].concat(), ALL).unwrap();
        let end = End { torn_bytes: cut.end.torn_bytes + 5000, ..cut.end };
        assert_eq!(zeroed, Outcome { end, ..cut });
    }
    assert!(read(&[&file[..], &[0; 5000], SET].concat(), ALL).is_err());
}

#[test]
fn commands_without_a_line_load_and_void_the_place_until_the_next() {
    let mut file = [&parts().concat(), SET].concat();
    let found = read(&file, ALL).unwrap();
    assert_eq!((found.commands.len(), found.place), (5, None));
    file.extend([mark(None), sealed(SET, 50)].concat());
    assert_eq!(read(&file, ALL).unwrap().place, place(50));
}

#[test]
fn without_the_check_a_wrong_checksum_only_voids_the_place() {
    let mut file = parts().concat();
    let value = file.windows(5).position(|it| it == b"value").unwrap();
    file[value] = b'V';
    assert_eq!(read(&file, Checks::default()).unwrap().place, None);
    assert_eq!(read(&file, ALL).unwrap_err().offset, 0);
}

#[test]
fn a_plain_base_is_one_batch() {
    let snapshot = keyspace(&one_key("k", &[b'x'; 300], None)).snapshot();
    let mut encoder = PlainEncoder::new(snapshot).with_checksum();
    let mut file = steps(|out| encoder.fill(out, 50)).concat();
    assert_eq!(read(&file, ALL).unwrap().commands.len(), 2);
    file[200] = b'y';
    assert!(read(&file, ALL).is_err());
}
