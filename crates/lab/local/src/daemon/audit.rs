//! The command's side of an audit. It reads the recording itself, so the daemon's links go on meanwhile.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use lastwrite_recording::{self as recording, Audit, Cut, Masters, MemberId, Present, Query};
use lastwrite_resp::{Frame, encode_command};

use super::folder::Folder;
use super::message::{Reply, Request, Say};
use super::problem::{Problem, Result};
use super::remote::ask;
use crate::Address;

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 16 << 10;

struct Running<'a> {
    folder: &'a Folder,
    masters: Vec<Master>,
}

struct Master {
    stream: TcpStream,
    db: u32,
}

/// Audits the writes that were acknowledged at `since` or later.
pub fn audit(folder: &Folder, since: Duration, say: Say) -> Result<Audit> {
    let (present, plan) = (present(folder, &Request::Present, say)?, folder.plan()?);
    let password = folder.password(&plan)?;
    let connect =
        |node: &MemberId| Master::connect(Address::new(plan.port, node.0), password.as_deref());
    let masters = present.masters.iter().map(connect).collect::<io::Result<_>>();
    let mut running = Running { folder, masters: masters.map_err(recording::Error::Master)? };
    Ok(recording::audit(&folder.recording(), &present, since, &mut running)?)
}

/// Writes the recorded writes as `MONITOR` would print them, and gives their number.
pub fn export(folder: &Folder, out: &mut dyn Write) -> Result<u64> {
    folder.plan()?;
    if !folder.recording().exists() {
        return Err(not_recording());
    }
    // A cluster that is down, or no longer records, has written everything out already.
    let _ = present(folder, &Request::Cut, &|_| {});
    Ok(recording::export(&folder.recording(), out)?)
}

pub(super) fn not_recording() -> Problem {
    Problem::new(
        "the cluster was started with --no-record",
        "restart it with `lastwrite cluster down` and `up --record`",
    )
}

fn present(folder: &Folder, request: &Request, say: Say) -> Result<Present> {
    match ask(folder, request, say)? {
        Reply::Present { cut, masters, problem } => {
            Ok(Present { cut, masters: masters.into_iter().map(MemberId).collect(), problem })
        }
        _ => Err(not_recording()),
    }
}

impl From<recording::Error> for Problem {
    fn from(error: recording::Error) -> Self {
        let remedy = match error {
            recording::Error::Master(_) => {
                "run the audit again, once `lastwrite cluster status` shows a master"
            }
            recording::Error::Unwritable(_) => "check the path and the free space",
            _ => "to begin a new recording, remove its folder while the cluster is down",
        };
        Self::new(error, remedy)
    }
}

impl Masters for Running<'_> {
    /// In a Redis Cluster, all but one answer each query with a redirection.
    fn ask(&mut self, queries: &[Query]) -> io::Result<Vec<Frame>> {
        let mut best = vec![Frame::Error(String::new()); queries.len()];
        for master in &mut self.masters {
            for (best, reply) in best.iter_mut().zip(master.ask(queries)?) {
                if matches!(best, Frame::Error(text) if !text.starts_with("WRONGTYPE")) {
                    *best = reply;
                }
            }
        }
        Ok(best)
    }

    fn cut(&mut self) -> io::Result<Cut> {
        present(self.folder, &Request::Cut, &|_| {}).map(|it| it.cut).map_err(io::Error::other)
    }
}

impl Master {
    fn connect(address: Address, password: Option<&[u8]>) -> io::Result<Self> {
        let stream = TcpStream::connect(address.private())?;
        stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
        stream.set_write_timeout(Some(REPLY_TIMEOUT))?;
        let (mut master, mut bytes) = (Self { stream, db: 0 }, Vec::new());
        password.iter().for_each(|password| encode_command(&mut bytes, &[b"AUTH", password]));
        // Reading a key must not save it from eviction. Redis 7.0 refuses this, which does no harm.
        encode_command(&mut bytes, &[b"CLIENT", b"NO-TOUCH", b"ON"]);
        master.exchange(&bytes, 1 + password.iter().len()).map(|_| master)
    }

    fn ask(&mut self, queries: &[Query]) -> io::Result<Vec<Frame>> {
        let (mut bytes, mut is_query) = (Vec::new(), Vec::new());
        for Query { db, words } in queries {
            if std::mem::replace(&mut self.db, *db) != *db {
                encode_command(&mut bytes, &[b"SELECT", db.to_string().as_bytes()]);
                is_query.push(false);
            }
            encode_command(&mut bytes, &Vec::from_iter(words.iter().map(Vec::as_slice)));
            is_query.push(true);
        }
        let replies = self.exchange(&bytes, is_query.len())?.into_iter().zip(is_query);
        Ok(replies.filter_map(|(reply, is_query)| is_query.then_some(reply)).collect())
    }

    fn exchange(&mut self, requests: &[u8], count: usize) -> io::Result<Vec<Frame>> {
        self.stream.write_all(requests)?;
        let (mut replies, mut unparsed, mut buffer) = (Vec::new(), Vec::new(), vec![0; READ_BYTES]);
        while replies.len() < count {
            match self.stream.read(&mut buffer)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => unparsed.extend_from_slice(&buffer[..len]),
            }
            let mut start = 0;
            while let Some((reply, len)) =
                Frame::parse(&unparsed[start..]).map_err(io::Error::other)?
            {
                replies.push(reply);
                start += len;
            }
            unparsed.drain(..start);
        }
        Ok(replies)
    }
}
