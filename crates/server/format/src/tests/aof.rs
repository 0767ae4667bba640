use lastwrite_resp::encode_command;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::{Dataset, datasets, keyspace, noise, one_key, seeded, steps, strings};
use crate::aof::{End, Error, PlainEncoder, Reader};

type Command = Vec<Vec<u8>>;

/// Bytes that are applied whole or not at all, and the commands among them.
type Unit = (Vec<u8>, Vec<Command>);

fn encoded(command: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut out = Vec::new();
    encode_command(&mut out, &command.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    out
}

fn units() -> impl Strategy<Value = Vec<Unit>> {
    let command = || strings().prop_map(|value| vec![b"SET".to_vec(), b"exec".to_vec(), value]);
    let transaction = vec(command(), 0..3).prop_map(|commands| {
        let body = commands.iter().flat_map(|command| encoded(command)).collect();
        let parts = [encoded(&["multi"]), body, b"#TS:2\r\n".to_vec(), encoded(&["EXEC"])];
        (parts.concat(), commands)
    });
    let single = command().prop_map(|command| (encoded(&command), vec![command]));
    vec(prop_oneof![single, transaction, Just((b"#TS:1\r\n".to_vec(), vec![]))], 1..5)
}

fn bytes_of(units: &[Unit]) -> Vec<u8> {
    units.iter().flat_map(|(bytes, _)| bytes.clone()).collect()
}

fn commands_of(units: &[Unit]) -> Vec<Command> {
    units.iter().flat_map(|(_, commands)| commands.clone()).collect()
}

fn read(file: &[u8], step: usize) -> Result<(Vec<Command>, End), Error> {
    let (mut reader, mut commands) = (Reader::starting_at(0), Vec::new());
    for piece in file.chunks(step) {
        reader.feed(piece, |args| {
            if &args[0] == b"BOGUS" {
                return Err("unknown command".into());
            }
            commands.push(args.iter().map(<[u8]>::to_vec).collect());
            Ok(())
        })?;
    }
    Ok((commands, reader.finish()))
}

fn plain_base(dataset: &Dataset, step: usize) -> Vec<Vec<u8>> {
    let mut encoder = PlainEncoder::new(keyspace(dataset).snapshot());
    steps(|out| encoder.fill(out, step))
}

fn replay(file: &[u8]) -> Dataset {
    let (commands, end) = read(file, 100).unwrap();
    assert_eq!(end.torn_bytes, 0);
    let number = |text: &[u8]| lastwrite_resp::parse_i64(text).unwrap();
    let (mut dataset, mut db) = (Dataset::new(), None);
    for command in commands {
        match (command[0].as_slice(), &command[1..]) {
            (b"SELECT", [index]) => db = Some(number(index) as u32),
            (b"SET", [key, value]) => {
                assert_eq!(dataset.insert((db.unwrap(), key.clone()), (value.clone(), None)), None);
            }
            (b"PEXPIREAT", [key, deadline]) => {
                dataset.get_mut(&(db.unwrap(), key.clone())).unwrap().1 = Some(number(deadline));
            }
            _ => panic!("unexpected {command:?}"),
        }
    }
    dataset
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cut_at_any_byte_leaves_whole_transactions(units in units(), step in 1..100usize) {
        let file = bytes_of(&units);
        for cut in 0..=file.len() {
            let whole = (0..=units.len()).rfind(|&n| bytes_of(&units[..n]).len() <= cut).unwrap();
            let valid_len = bytes_of(&units[..whole]).len() as u64;
            let end = End { valid_len, torn_bytes: cut as u64 - valid_len };
            prop_assert_eq!(read(&file[..cut], step), Ok((commands_of(&units[..whole]), end)));
        }
    }

    #[test]
    fn writes_after_a_repair_survive_the_next_load(units in units(), cut: Index, later in units()) {
        let file = bytes_of(&units);
        let (recovered, end) = read(&file[..cut.index(file.len())], 64).unwrap();
        let repaired = [&file[..end.valid_len as usize], &bytes_of(&later)].concat();
        prop_assert_eq!(read(&repaired, 64).unwrap().0, [recovered, commands_of(&later)].concat());
    }

    #[test]
    fn a_damaged_byte_spares_what_precedes_it(
        (sound, rest) in (units(), units()),
        (place, flip) in (any::<Index>(), 1..=255u8),
    ) {
        let (start, mut damaged) = (bytes_of(&sound), bytes_of(&rest));
        *place.get_mut(&mut damaged) ^= flip;
        let reached = read(&[&start[..], &damaged].concat(), 9);
        let reached = reached.map_or_else(|error| error.offset, |(_, end)| end.valid_len);
        prop_assert!(reached >= start.len() as u64);
    }

    #[test]
    fn a_plain_base_rebuilds_the_dataset(original in datasets(), step in 0..200usize) {
        prop_assert_eq!(replay(&plain_base(&original, step).concat()), original);
    }
}

#[test]
fn a_long_value_is_written_in_bounded_steps() {
    let original = one_key("k", &noise(200_000), Some(1));
    let steps = plain_base(&original, 1000);
    assert!(steps.iter().all(|step| step.len() < 1050));
    assert_eq!(replay(&steps.concat()), original);
}

#[test]
fn errors_name_the_offset_and_the_cause() {
    let multi = encoded(&["MULTI"]);
    let cases: [(&[u8], _); 9] = [
        (&[0; 3], "14: there are zero bytes where a command should be"),
        (b"PING\r\n", "14: this is not a command (Protocol error: expected '*', got 'P')"),
        (b"*1\r\n$1\r\n\0\0\0", "14: this is not a command"),
        (b"*1\r\n$1\0\0\0", "14: this is not a command"),
        (b"#TS:1\0", "14: an annotation is not a short line of text"),
        (&[b'#'; 2000], "14: an annotation is not a short line of text"),
        (&encoded(&["EXEC"]), "14: EXEC comes without MULTI"),
        (&multi.repeat(2), "29: MULTI comes inside another transaction"),
        (&[multi.clone(), encoded(&["BOGUS"]), encoded(&["EXEC"])].concat(), "29: unknown command"),
    ];
    for (tail, expected) in cases {
        let complaint = read(&[&encoded(&["PING"]), tail].concat(), 5).unwrap_err().to_string();
        assert!(complaint.starts_with(&format!("at offset {expected}")), "{complaint}");
    }
}

#[test]
fn offsets_count_the_rdb_that_precedes_the_commands() {
    let mut reader = Reader::starting_at(100);
    reader.feed(b"#TS:1\r\n*1\r\n$99999999999999999\r\n", |_| unreachable!()).unwrap();
    assert_eq!(reader.finish(), End { valid_len: 107, torn_bytes: 24 });
}
