//! How a unit of effects is written in the AOF and in the replication stream.

use lastwrite_resp::encode_command;
use lastwrite_store::DbIndex;

/// Frames a unit's commands for one log. Each log remembers the database that it selected last.
pub(crate) fn frame_unit<'a>(
    mut commands: impl Iterator<Item = (DbIndex, &'a [u8])>,
    selected: &mut Option<DbIndex>,
    mut write: impl FnMut(&[u8]),
) {
    let (first, second) = (commands.next(), commands.next());
    let is_transaction = second.is_some();
    if is_transaction {
        write(b"*1\r\n$5\r\nMULTI\r\n");
    }
    for (db, command) in first.into_iter().chain(second).chain(commands) {
        if selected.replace(db) != Some(db) {
            let mut select = Vec::new();
            encode_command(&mut select, &[b"SELECT", itoa::Buffer::new().format(db.0).as_bytes()]);
            write(&select);
        }
        write(command);
    }
    if is_transaction {
        write(b"*1\r\n$4\r\nEXEC\r\n");
    }
}
