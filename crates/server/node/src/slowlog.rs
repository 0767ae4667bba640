//! Timing commands, and keeping the slow ones.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_base::{UnixSeconds, Uptime};
use lastwrite_commands::{Command, Flags};
use lastwrite_resp::{Args, OwnedArgs, Reply};

use crate::clients::ClientId;
use crate::job::Plan;
use crate::monitor;
use crate::node::Node;

const MAX_ARGS: usize = 32;
const MAX_ARG_LEN: usize = 128;

#[derive(Default)]
pub(crate) struct Slowlog {
    /// The newest is first.
    pub(crate) entries: VecDeque<SlowCommand>,
    next_number: i64,
}

pub(crate) struct SlowCommand {
    number: i64,
    at: UnixSeconds,
    took: Duration,
    args: Vec<Vec<u8>>,
    peer: SocketAddr,
    client_name: String,
}

impl SlowCommand {
    pub(crate) fn write(&self, reply: &mut Reply<'_>) {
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

/// Accounts for a command whose handler has returned.
#[inline]
pub(crate) fn time(
    node: &mut Node,
    id: ClientId,
    command: &'static Command,
    args: Args<'_>,
    started: Uptime,
) {
    if !node.env.is_blocked() {
        return finish(node, id, command, args, started);
    }
    // The job that the node now stands still for is part of the command.
    let args = OwnedArgs::from(args);
    node.env.run(Plan::default(), move |node, _| finish(node, id, command, args.args(), started));
}

#[inline]
fn finish(node: &mut Node, id: ClientId, command: &Command, args: Args<'_>, started: Uptime) {
    let took = node.env.stopwatch.lap().since(started);
    node.stats.of(command).time += took;
    let threshold =
        u64::try_from(node.env.config.slowlog_log_slower_than).map(Duration::from_micros);
    if threshold.is_ok_and(|threshold| took >= threshold)
        && !command.flags.contains(Flags::SKIP_SLOWLOG)
    {
        keep(node, id, abridge(&monitor::without_secrets(args)), took);
    }
}

#[cold]
fn keep(node: &mut Node, id: ClientId, args: Vec<Vec<u8>>, took: Duration) {
    let (slowlog, client) = (&mut node.slowlog, &node.clients[id]);
    let client_name = client.session.name.clone().unwrap_or_default();
    let (number, at) = (slowlog.next_number, node.env.now.second());
    slowlog.entries.push_front(SlowCommand {
        number,
        at,
        took,
        args,
        peer: client.peer,
        client_name,
    });
    slowlog.entries.truncate(node.env.config.slowlog_max_len);
    slowlog.next_number += 1;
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
