//! What is taken out of a write or its reply, since it may hold a password.

use lastwrite_resp::{Args, Frame, encode_command};
use lastwrite_wire::is;

/// Keeps the address and the keys of a `MIGRATE`, and drops its options, among them a password.
pub(super) fn without_login(args: Args<'_>) -> Vec<u8> {
    let mut options = args.skip(6);
    while !options.is_empty() && !is(options, &["keys"]) {
        let len = [("auth", 2), ("auth2", 3)].into_iter().find(|(word, _)| is(options, &[word]));
        options = options.skip(len.map_or(1, |(_, len)| len));
    }
    let mut bytes = Vec::new();
    encode_command(&mut bytes, &Vec::from_iter(args.iter().take(6).chain(options.iter())));
    bytes
}

/// Keeps the replies to a transaction's writes, as far as they are whole. Gives `None` if it has not run.
pub(super) fn without_reads(head: &[u8], are_writes: &[bool]) -> Option<Vec<u8>> {
    let count =
        head.split_inclusive(|byte| *byte == b'\n').next().filter(|it| it.starts_with(b"*"))?;
    let (mut kept, mut rest) = (count.to_vec(), &head[count.len()..]);
    for is_write in are_writes {
        let Ok(Some((reply, len))) = Frame::parse(rest) else { break };
        let other: &[u8] = if matches!(reply, Frame::Error(_)) { b"-\r\n" } else { b"+\r\n" };
        kept.extend_from_slice(if *is_write { &rest[..len] } else { other });
        rest = &rest[len..];
    }
    Some(kept)
}
