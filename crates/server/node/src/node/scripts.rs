//! Running a script, in slices if it is long.
//!
//! Until it ends, nothing else touches the data and nothing is committed, so its writes form one
//! unit. Other requests wait; after `busy-reply-threshold` they are answered with `-BUSY` instead.

use std::mem;
use std::time::Duration;

use lastwrite_base::Now;
use lastwrite_commands::{Command, Error, Flags, Logs};
use lastwrite_resp::{Args, Frame, Protocol};
use lastwrite_script::{
    Declaration, Interpreter, Invocation, Pause, Resume, ScriptId, TICK_INSTRUCTIONS,
};
use lastwrite_store::DbIndex;

use super::dispatch::{self, Nesting};
use super::jobs::NodeJob;
use super::{Node, admission, commands, deletion};
use crate::action::ClientId;
use crate::clients::{Clients, Queued};
use crate::context::Context;
use crate::event::Event;
use crate::job::{JobId, Plan, Step};

#[derive(Default)]
pub(super) struct Scripts {
    /// Made for the first script.
    interpreter: Option<Interpreter>,
    /// The script that is between two slices.
    suspended: Option<Script>,
}

struct Script {
    client: ClientId,
    /// The client's own database, which `SELECT` in the script does not change.
    client_db: DbIndex,
    /// Its commands all see this time, so no key expires halfway.
    started: Now,
    permits: Permits,
    has_written: bool,
    ticks: u64,
    state: State,
    /// What follows it in a transaction.
    rest: Vec<Queued>,
}

#[derive(Clone, Copy)]
pub(super) struct Permits {
    pub(super) writes: bool,
    /// Whether it may use more memory, even if there is none to spare.
    pub(super) memory: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    InTime,
    Overrunning,
    Killed,
}

impl Scripts {
    pub(super) fn interpreter(&mut self) -> Result<&mut Interpreter, Error> {
        let interpreter = self.interpreter.take().map_or_else(Interpreter::new, Ok);
        let interpreter =
            interpreter.map_err(|error| Error::custom(format!("ERR Lua cannot start: {error}")))?;
        Ok(self.interpreter.insert(interpreter))
    }

    pub(super) fn count(&self) -> usize {
        self.interpreter.as_ref().map_or(0, Interpreter::script_count)
    }

    pub(super) fn memory(&self) -> usize {
        self.interpreter.as_ref().map_or(0, Interpreter::memory)
    }

    /// What the first line declares of the loaded script with this name.
    pub(super) fn declaration(&self, name: &[u8]) -> Option<Declaration> {
        self.interpreter.as_ref()?.find(ScriptId::parse(name)?)?
    }

    pub(super) fn flush(&mut self) {
        self.interpreter = None;
    }

    /// Whether a script is half done.
    #[inline]
    pub(super) fn is_suspended(&self) -> bool {
        self.suspended.is_some()
    }

    /// All requests wait for a script that is within its time.
    #[inline]
    pub(super) fn holds_requests(&self) -> bool {
        self.suspended.as_ref().is_some_and(|script| script.state == State::InTime)
    }

    /// Takes over the rest of the transaction that the suspended script is part of.
    pub(super) fn then_run(&mut self, rest: Vec<Queued>) {
        if let Some(script) = &mut self.suspended {
            script.rest = rest;
        }
    }

    /// Returns the job that stands for the time of the slice.
    fn suspend(&mut self, mut script: Script, clients: &mut Clients, cx: &mut Context) -> JobId {
        let (elapsed, threshold) =
            (cx.now.uptime.since(script.started.uptime), cx.config.busy_reply_threshold);
        if script.state == State::InTime && elapsed >= Duration::from_millis(threshold) {
            script.state = State::Overrunning;
            cx.warn(format_args!(
            "Slow script detected: still in execution after {} milliseconds. You can try killing \
             the script using the SCRIPT KILL command.",
            elapsed.as_millis()
        ));
            clients.release_held();
        }
        cx.emit(&Event::ScriptOutlasts);
        clients.pin(script.client);
        self.suspended = Some(script);
        // An instruction takes about as long as encoding a byte.
        cx.spawn(Plan::of([Step::Work(TICK_INSTRUCTIONS as usize)]))
    }

    pub(super) fn kill(&mut self) -> Result<(), Error> {
        match &mut self.suspended {
            None => Err(Error::custom("NOTBUSY No scripts in execution right now.")),
            Some(script) if script.has_written => Err(Error::custom(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. \
                 You can either wait the script termination or kill the server in a hard way \
                 using the SHUTDOWN NOSAVE command.",
            )),
            Some(script) => {
                script.state = State::Killed;
                Ok(())
            }
        }
    }
}

/// Refuses a script whose first line asks for what the node cannot give now.
pub(super) fn check(
    node: &Node,
    declared: Option<Declaration>,
    read_only: bool,
) -> Result<Permits, Error> {
    let short_of_memory = deletion::is_out_of_memory(node);
    let Some(declared) = declared else {
        return admission::check_fresh(&node.replication, &node.cx)
            .map(|()| Permits { writes: !read_only, memory: !short_of_memory });
    };
    if !declared.no_writes {
        if read_only {
            return Err(Error::custom(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        admission::check_may_write(&node.persistence, &node.replication, &node.cx)?;
        if short_of_memory && !declared.allow_oom {
            return Err(admission::out_of_memory());
        }
    }
    if !declared.allow_stale {
        admission::check_fresh(&node.replication, &node.cx)?;
    }
    Ok(Permits { writes: !declared.no_writes, memory: true })
}

/// Replies at once, or else suspends the script and replies when it ends.
pub(super) fn start(
    node: &mut Node,
    client: ClientId,
    invocation: Invocation,
    permits: Permits,
) -> Result<(), Error> {
    let pause = node.scripts.interpreter()?.start(invocation);
    let (client_db, started) = (node.clients[client].session.db, node.cx.now);
    let script = Script {
        client,
        client_db,
        started,
        permits,
        has_written: false,
        ticks: 0,
        state: State::InTime,
        rest: Vec::new(),
    };
    run_slice(node, script, pause)
}

fn run_slice(node: &mut Node, mut script: Script, mut pause: Pause) -> Result<(), Error> {
    let reply = loop {
        let resume = match pause {
            Pause::Done(reply) => break reply,
            Pause::Call(args, protocol) => {
                Resume::Reply(call(node, &mut script, args.args(), protocol))
            }
            Pause::Log(level, text) => {
                match level {
                    0 | 1 => node.cx.verbose(text),
                    2 => node.cx.notice(text),
                    _ => node.cx.warn(text),
                }
                Resume::Continue
            }
            // Its promise is that whatever it acknowledges is on a majority's disks.
            Pause::Propagate { to_aof, to_replicas }
                if node.replication.is_member() && !(to_aof && to_replicas) =>
            {
                Resume::Reply(Frame::Error("ERR A lossless member logs every write".to_owned()))
            }
            Pause::Propagate { to_aof, to_replicas } => {
                node.data.effects_mut().choose_logs(Logs { to_aof, to_replicas });
                Resume::Continue
            }
            Pause::Tick => {
                script.ticks += 1;
                // Lua counts on from one script to the next, so the first tick may come at once.
                if script.ticks > 1 {
                    let slice = node.scripts.suspend(script, &mut node.clients, &mut node.cx);
                    node.jobs.add(slice, NodeJob::Script);
                    return Ok(());
                }
                Resume::Continue
            }
        };
        pause = node.scripts.interpreter()?.resume(resume);
    };
    node.clients[script.client].session.db = script.client_db;
    node.data.effects_mut().choose_logs(Logs::default());
    match reply {
        Frame::Error(text) => return Err(Error::custom(text)),
        reply => node.clients.reply(script.client).frame(&reply),
    }
    Ok(())
}

pub(super) fn resume(node: &mut Node) {
    let (Some(mut script), Some(interpreter)) =
        (node.scripts.suspended.take(), &mut node.scripts.interpreter)
    else {
        return;
    };
    let (id, started, rest) = (script.client, script.started, mem::take(&mut script.rest));
    let pause = interpreter.resume(if script.state == State::Killed {
        Resume::Kill
    } else {
        Resume::Continue
    });
    let wall = mem::replace(&mut node.cx.now.wall, started.wall);
    if let Err(error) = run_slice(node, script, pause) {
        node.clients.reply_error(id, &error, &mut node.cx);
    }
    commands::run_queued(node, id, rest);
    node.cx.now.wall = wall;
    if !node.scripts.is_suspended() {
        dispatch::finish_request(node, id);
        node.clients.unpin();
        node.clients.release_held();
    }
}

/// Runs one command for the script, and catches its reply.
fn call(node: &mut Node, script: &mut Script, args: Args<'_>, protocol: Protocol) -> Frame {
    let command = match admit(node, script, args) {
        Ok(command) => command,
        Err(error) => return Frame::Error(error.to_string()),
    };
    script.has_written |= command.flags.contains(Flags::WRITE);
    node.clients[script.client].begin_capture(protocol);
    dispatch::execute(node, script.client, command, args, Nesting::Nested);
    match Frame::parse(node.clients[script.client].end_capture()) {
        Ok(Some((reply, _))) => reply,
        _ => Frame::Error("ERR the command's reply cannot be given to a script".to_owned()),
    }
}

fn admit(node: &Node, script: &Script, args: Args<'_>) -> Result<&'static Command, Error> {
    let refuse = |text: &str| Err(Error::custom(text));
    let command = match lastwrite_commands::lookup_as(args, node.cx.host.refuses_later_releases) {
        Ok(command) => command,
        Err(Error::Arity(_)) => {
            return refuse("ERR Wrong number of args calling Redis command from script");
        }
        Err(_) => return refuse("ERR Unknown Redis command called from script"),
    };
    if command.flags.contains(Flags::NOSCRIPT) {
        return refuse("ERR This Redis command is not allowed from script");
    }
    if !command.flags.contains(Flags::STALE)
        && admission::check_fresh(&node.replication, &node.cx).is_err()
    {
        return refuse("ERR Can not execute the command on a stale replica");
    }
    if !script.permits.writes && admission::may_replicate(command) {
        return refuse("ERR Write commands are not allowed from read-only scripts.");
    }
    // Once it has written, stopping it would leave its work half done.
    if command.flags.contains(Flags::WRITE) && !script.has_written {
        admission::check_may_write(&node.persistence, &node.replication, &node.cx)?;
        if command.flags.contains(Flags::DENYOOM) && !script.permits.memory {
            return Err(admission::out_of_memory());
        }
    }
    Ok(command)
}
