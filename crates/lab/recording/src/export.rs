//! A recording's writes in the form that `MONITOR` prints, for the `replay` workload.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::path::Path;

use lastwrite_history::is_refusal;
use lastwrite_resp::quote;
use lastwrite_wire::Commands;

use crate::file::{Error, Reader};
use crate::record::{ConnectionId, Record};

const MICROS: u64 = 1_000_000;

#[derive(Default)]
struct Connection {
    client: String,
    /// Each write waits for its reply, which tells its database and whether a master has run it.
    unanswered: VecDeque<(Vec<u8>, bool)>,
}

/// Writes a line for each command of the writes that a node has run and answered. Gives their number.
pub fn export(folder: &Path, out: &mut dyn Write) -> Result<u64, Error> {
    let (mut written, mut time) = (0, 0);
    for reader in Reader::all(folder, None)? {
        let (mut reader, mut connections) = (reader?, HashMap::<ConnectionId, Connection>::new());
        let start = reader.header.unix_micros;
        while let Some((_, at, record)) = reader.next()? {
            time = start.saturating_add(at.0).max(time);
            match record {
                Record::Connected { connection, client, .. } if !client.starts_with('(') => {
                    let address = client.split(' ').next().unwrap_or_default();
                    address.clone_into(&mut connections.entry(connection).or_default().client);
                }
                Record::Sent { connection, is_transaction, wants_reply: true, commands } => {
                    let queue = connections.get_mut(&connection).map(|it| &mut it.unanswered);
                    queue
                        .into_iter()
                        .for_each(|it| it.push_back((commands.to_vec(), is_transaction)));
                }
                Record::Answered { connection, db, head } => {
                    let Some(Connection { client, unanswered }) = connections.get_mut(&connection)
                    else {
                        continue;
                    };
                    if let Some((commands, is_transaction)) =
                        unanswered.pop_front().filter(|_| has_run(head))
                    {
                        let prefix =
                            format!("{}.{:06} [{db} {client}]", time / MICROS, time % MICROS);
                        write_commands(out, &prefix, &commands, is_transaction)
                            .map_err(Error::Unwritable)?;
                        written += 1;
                    }
                }
                Record::Script(body) => {
                    let (seconds, micros) = (time / MICROS, time % MICROS);
                    writeln!(
                        out,
                        "{seconds}.{micros:06} [0 scripts] \"SCRIPT\" \"LOAD\" {}",
                        quote(body)
                    )
                    .map_err(Error::Unwritable)?;
                }
                Record::Closed(connection) => _ = connections.remove(&connection),
                _ => {}
            }
        }
    }
    Ok(written)
}

fn has_run(reply: &[u8]) -> bool {
    let Some(error) = reply.strip_prefix(b"-").map(String::from_utf8_lossy) else { return true };
    let is_elsewhere =
        ["MOVED", "ASK", "TRYAGAIN", "NOSCRIPT", "NOAUTH"].iter().any(|it| error.starts_with(it));
    !is_elsewhere && !is_refusal(&error)
}

fn write_commands(
    out: &mut dyn Write,
    prefix: &str,
    commands: &[u8],
    is_transaction: bool,
) -> io::Result<()> {
    let mut lines = Vec::from_iter(is_transaction.then(|| quote(b"MULTI")));
    Commands::default()
        .feed(commands, |args, _| lines.push(Vec::from_iter(args.iter().map(quote)).join(" ")));
    lines.extend(is_transaction.then(|| quote(b"EXEC")));
    lines.iter().try_for_each(|line| writeln!(out, "{prefix} {line}"))
}
