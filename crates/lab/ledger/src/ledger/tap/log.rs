//! A server's log. It tells why the server exited, and when a replica swaps its data, which happens
//! in memory alone.

use lastwrite_foreign::Ended;

use super::{Sighting, Tap, Watch};
use crate::ledger::Exit;

/// Every release since Redis 2 logs these words.
const FLUSHED: &str = "Flushing old data";
/// It goes on with what failed: to fsync, rename or load the snapshot.
const NOT_LOADED: &str = "Failed trying to ";
const LOADED: &str = "sync: Finished with success";
/// Under `swapdb`, the old data goes only once the new has been loaded beside it.
const SWAPPING: &str = "Swapping active DB";
const UNKNOWN_FORMAT: [&str; 2] = ["Can't handle RDB format", "Wrong signature"];
const CRASH_WORDS: [&str; 3] = ["==> ", "Guru Meditation", "Out Of Memory"];
/// A server is meant to stop for these reasons, though it does so as if it had crashed.
const DELIBERATE: [&str; 2] = ["unable to write command to disk", "panicked sending an error"];
/// It goes on with who sent the command, and the error.
const COMMAND_FAILED: &str = "is sending an error to its ";
const AOF_LOADER: &str = "AOF-loading-client";
const LOAD_FAILED: &str = "Fatal error loading the DB";
const BYE: &str = "ready to exit";
const BACKLOG_SENT: &str = "accepted. Sending ";
const BUFFERING: &str = "Starting to receive RDB and replication stream in parallel";
const SHUTTING_DOWN: &str = "Waiting for replicas before shutting";
const FAILING_OVER: &str = "FAILOVER requested";
const STAYS_UP: [&str; 2] = ["Shutdown manually aborted", "Errors trying to shut down"];
const ABANDONED: &str = "Aborting rdb channel sync while loading";
const ALL_STREAMED: &str = "Successfully streamed replication buffer";
const FORKED_AT: &str = "valid up to offset: ";
const CONNECTING: [&str; 2] = ["Connecting to MASTER ", "Connecting to PRIMARY "];
const PREFIX: &str = "05 Jan 2025 10:00:00.123 * ";

#[derive(Default)]
pub(super) struct Messages {
    last_warning: String,
    /// From then on, lines without a level are only the output of its checker of files.
    has_warned: bool,
    /// The line of the configuration file that it complains of.
    bad_line: Option<String>,
    crash: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Notice,
    Warning,
    /// A fault in the configuration is reported so.
    Unmarked,
}

impl Watch<'_> {
    pub(super) fn on_log(&mut self, line: &str) {
        let (level, text) = split(line);
        if text.is_empty() {
            return;
        }
        (self.tell)(Sighting::Log(text));
        if self.ledger.cluster.is_some() && self.process.boot.is_none() {
            self.follow_cluster_role(line, text);
        }
        let messages = &mut self.process.messages;
        if text.contains(NOT_LOADED) {
            let is_unknown = |why: &&String| UNKNOWN_FORMAT.iter().any(|words| why.contains(words));
            let unknown_format = Some(&messages.last_warning).filter(is_unknown).cloned();
            return self.on_load_failed(unknown_format);
        } else if CRASH_WORDS.iter().any(|words| text.contains(words)) {
            messages.crash = Some(text.to_owned());
        } else if let Some(line) = text.strip_prefix(">>> ") {
            messages.bad_line = Some(line.split(' ').next().unwrap_or(line).replace('\'', ""));
        } else if text.starts_with(LOAD_FAILED) {
            // The warning before this one has the cause.
        } else if level == Level::Warning || (level == Level::Unmarked && !messages.has_warned) {
            text.clone_into(&mut messages.last_warning);
            messages.has_warned |= level == Level::Warning;
        }
        if self.is_sentinel() {
            self.on_sentinel_log(text);
        } else if text.contains(FLUSHED) || text.contains(SWAPPING) {
            self.on_data_flushed();
        } else if let Some((_, rest)) = text.split_once(COMMAND_FAILED) {
            match rest.starts_with(AOF_LOADER) {
                true => self.on_replay_refused(gist_of_error(rest)),
                false => self.on_stream_refused(gist_of_error(rest)),
            }
        } else if text.contains(LOADED) {
            self.on_snapshot_loaded();
        } else if text.starts_with(SHUTTING_DOWN) || text.starts_with(FAILING_OVER) {
            // What it has read in this turn has run before the pause.
            self.apply_executed();
            self.process.pause.is_shutting_down |= text.starts_with(SHUTTING_DOWN);
            self.process.pause.is_failing_over |= text.starts_with(FAILING_OVER);
        } else if STAYS_UP.iter().any(|words| text.starts_with(words)) {
            self.process.pause.is_shutting_down = false;
        } else if text.starts_with("FAILOVER to") && text.contains("aborted") {
            self.process.pause.is_failing_over = false;
            self.take_role(None);
        } else if text.starts_with(BUFFERING) {
            self.process.replica.incoming.iter_mut().for_each(|it| it.is_buffered = true);
        } else if text.starts_with(ABANDONED) {
            self.process.replica.incoming.iter_mut().for_each(|it| it.is_abandoned = true);
        } else if text.contains(ALL_STREAMED) {
            self.on_waiting_stream_applied(|_| true);
        } else if let Some((_, rest)) = text.split_once(FORKED_AT) {
            let next = rest.split('.').next().and_then(|it| it.parse().ok()).unwrap_or(0);
            self.on_waiting_stream_applied(|end| end.offset.0 < next);
        } else if let Some((_, rest)) = text.split_once(BACKLOG_SENT) {
            self.report_partial_resync(rest.split(' ').next().and_then(|it| it.parse().ok()));
        }
    }

    /// No command gives a node of a Cluster its role, but each line of its log starts with it.
    fn follow_cluster_role(&mut self, line: &str, text: &str) {
        let master = CONNECTING.iter().find_map(|words| text.strip_prefix(words)?.split_once(':'));
        let is_master = line.split(' ').next().is_some_and(|process| process.ends_with(":M"));
        if let Some((host, port)) = master {
            self.take_role(Some((host, port.parse().unwrap_or_default())));
        } else if is_master && self.record().is_replica() {
            self.take_role(None);
            self.ledger.note(self.node, self.at, "takes over as the master of its shard");
            self.ledger.failovers.last_order = self.at;
        }
    }
}

/// Leaves out the command's arguments, which are a user's data.
fn gist_of_error(text: &str) -> &str {
    let error = text.split_once(": '").map_or(text, |(_, error)| error).trim_start_matches('-');
    let ends = ["' after processing", ", with args", ". "].map(|end| error.find(end));
    &error[..ends.into_iter().flatten().min().unwrap_or(error.len())]
}

/// Takes `71:M 05 Jan 2025 10:00:00.123 # ` off a line.
fn split(line: &str) -> (Level, &str) {
    let (process, rest) = line.split_once(' ').unwrap_or_default();
    match rest.split_at_checked(PREFIX.len()) {
        _ if process.ends_with(":signal-handler") => {
            (Level::Notice, rest.split_once(") ").map_or(rest, |(_, text)| text))
        }
        Some((head, text)) if head.as_bytes()[PREFIX.find('.').unwrap_or(0)] == b'.' => {
            (if head.ends_with("# ") { Level::Warning } else { Level::Notice }, text)
        }
        _ => (Level::Unmarked, line),
    }
}

impl Tap {
    pub fn exit(&self, ended: Ended) -> Exit {
        let Messages { last_warning, bad_line, crash, .. } = &self.process.messages;
        match (ended, bad_line) {
            // It also exits with 0 if it cannot load an RDB in which its checker finds no damage.
            (Ended::Exited(0), _) if self.process.boot.is_none() || last_warning.contains(BYE) => {
                Exit::Clean
            }
            (Ended::Signalled(signal), _) => {
                let why = crash.clone().unwrap_or_else(|| format!("signal {signal} ended it"));
                match self.process.boot {
                    // Some releases stop in this way at a damaged file.
                    Some(_) => Exit::Refused(why),
                    None if DELIBERATE.iter().any(|words| why.contains(words)) => Exit::Failed(why),
                    None => Exit::Panicked(why),
                }
            }
            (_, Some(name)) => Exit::Refused(format!("{name}: {last_warning}")),
            _ if self.process.boot.is_some() => Exit::Refused(last_warning.clone()),
            _ => Exit::Failed(last_warning.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_loses_its_prefix() {
        assert_eq!(
            split("71:M 05 Jan 2025 10:00:00.123 * Ready to go"),
            (Level::Notice, "Ready to go")
        );
        assert_eq!(split("71:S 05 Jan 2025 10:00:00.123 # Bad file"), (Level::Warning, "Bad file"));
        assert_eq!(
            split("71:signal-handler (1735689600) Received it"),
            (Level::Notice, "Received it")
        );
        let plain = "Bad directive or wrong number of arguments";
        assert_eq!(split(plain), (Level::Unmarked, plain));
    }
}
