//! Timing commands, and keeping the slow ones.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_base::{UnixSeconds, Uptime};
use lastwrite_commands::{Command, Flags};
use lastwrite_resp::{Args, Reply};

use super::monitor::without_secrets;
use super::{ClientId, Clients};
use crate::context::Context;

const MAX_ARGS: usize = 32;
const MAX_ARG_LEN: usize = 128;

#[derive(Default)]
pub(super) struct Slowlog {
    /// The newest is first.
    entries: VecDeque<SlowCommand>,
    next_number: i64,
}

struct SlowCommand {
    number: i64,
    at: UnixSeconds,
    took: Duration,
    args: Vec<Vec<u8>>,
    peer: SocketAddr,
    client_name: String,
}

impl SlowCommand {
    fn write(&self, reply: &mut Reply<'_>) {
        reply.array(6);
        reply.integer(self.number);
        reply.integer(self.at.0);
        reply.integer(self.took.as_micros() as i64);
        reply.array(self.args.len());
        self.args.iter().for_each(|arg| reply.bulk(arg));
        reply.bulk(self.peer.to_string());
        reply.bulk(&self.client_name);
    }
}

impl Clients {
    /// Accounts for the time of a command that has ended.
    #[inline]
    pub(crate) fn time_command(
        &mut self,
        id: ClientId,
        command: &Command,
        args: Args<'_>,
        started: Uptime,
        cx: &mut Context,
    ) {
        let took = cx.stopwatch.lap().since(started);
        let stats = cx.stats.of(command);
        stats.time += took;
        stats.latencies.record(took);
        let threshold = u64::try_from(cx.config.slowlog_log_slower_than).map(Duration::from_micros);
        if threshold.is_ok_and(|it| took >= it) && !command.flags.contains(Flags::SKIP_SLOWLOG) {
            self.log_slow(id, abridge(&without_secrets(args)), took, cx);
        }
    }

    #[cold]
    fn log_slow(&mut self, id: ClientId, args: Vec<Vec<u8>>, took: Duration, cx: &Context) {
        let (peer, client_name) =
            (self[id].peer, self[id].session.name.clone().unwrap_or_default());
        let (slowlog, at) = (&mut self.slowlog, cx.now.second());
        let number = slowlog.next_number;
        slowlog.entries.push_front(SlowCommand { number, at, took, args, peer, client_name });
        slowlog.entries.truncate(cx.config.slowlog_max_len);
        slowlog.next_number += 1;
    }

    pub(crate) fn slowlog_len(&self) -> usize {
        self.slowlog.entries.len()
    }

    pub(crate) fn reset_slowlog(&mut self) {
        self.slowlog.entries.clear();
    }

    pub(crate) fn reply_slowlog(&mut self, id: ClientId, count: usize) {
        self.write_soon(id);
        let entries = self.slowlog.entries.iter().take(count);
        let mut reply = self.table[id.slot].reply();
        reply.array(entries.len());
        entries.for_each(|entry| entry.write(&mut reply));
    }
}

fn abridge(args: &[&[u8]]) -> Vec<Vec<u8>> {
    let shorten = |arg: &&[u8]| match arg.split_at_checked(MAX_ARG_LEN) {
        Some((head, rest @ [_, ..])) => {
            [head, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    };
    let kept = if args.len() > MAX_ARGS { MAX_ARGS - 1 } else { args.len() };
    let more = (kept < args.len())
        .then(|| format!("... ({} more arguments)", args.len() - kept).into_bytes());
    args[..kept].iter().map(shorten).chain(more).collect()
}
