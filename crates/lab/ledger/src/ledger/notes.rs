//! The lines that the nodes add to the timeline: loads, resyncs and exits.

use std::time::Duration;

use lastwrite_node::{CoveragePoint, Event, LoadSource, Refusal, Resync};
use lastwrite_scenario::NodeId;
use lastwrite_store::Keyspace;
use lastwrite_verdict::TimelineEntry;
use lastwrite_verdict::words::count;

use super::{Exit, Ledger};

/// Nobody can count the keys of a real binary.
const UNCOUNTED: &str = "data";

impl Ledger {
    pub(super) fn note_event(
        &mut self,
        node: NodeId,
        at: Duration,
        event: &Event<'_>,
        data: Option<&Keyspace>,
    ) {
        let what = match *event {
            _ if self.zero.is_none() => return,
            Event::Loaded { source, .. } => load(
                source,
                &data.map_or(UNCOUNTED.to_owned(), |it| count(it.key_count() as u64, "key")),
            ),
            Event::ResyncGranted { replica, resync } => {
                let replica = self.find(&replica.ip().to_string());
                grant(replica.map_or("a replica", |replica| self.name(replica)), resync)
            }
            Event::Covered(CoveragePoint::RollbackRefused) => {
                "refuses to resync from a master that has less than it".to_owned()
            }
            Event::Covered(CoveragePoint::RdbAdopted) => {
                "has made its AOF from that RDB".to_owned()
            }
            Event::Covered(CoveragePoint::MemberCaughtUp) => {
                "has caught up, and counts again".to_owned()
            }
            Event::Covered(CoveragePoint::RepliesAbandoned) => {
                "steps down, and hangs up on the clients that were waiting for a majority"
                    .to_owned()
            }
            _ => return,
        };
        self.note(node, at, &what);
    }

    pub(super) fn note_exit(&mut self, node: NodeId, at: Duration, exit: &Exit) {
        match exit {
            Exit::Clean => {}
            Exit::Refused(reason) => self.note(node, at, &format!("refuses to boot: {reason}")),
            Exit::Failed(reason) => self.note(node, at, &format!("exits: {reason}")),
            Exit::Panicked(_) => self.note(node, at, "panics"),
        }
    }

    pub(super) fn note(&mut self, node: NodeId, at: Duration, what: &str) {
        self.timeline.push(TimelineEntry { at, text: format!("{} {what}", self.name(node)) });
    }
}

fn load(source: LoadSource, keys: &str) -> String {
    match source {
        LoadSource::Nothing { passed_over_rdb: false } => "comes up empty".to_owned(),
        LoadSource::Nothing { passed_over_rdb: true } => {
            "comes up empty, passing over its RDB".to_owned()
        }
        LoadSource::Rdb => format!("loads {keys} from its RDB"),
        LoadSource::Aof { cut_bytes: 0 } => format!("loads {keys} from its AOF"),
        LoadSource::Aof { cut_bytes } => {
            format!("loads {keys} from its AOF, cutting off a torn {}", count(cut_bytes, "byte"))
        }
        LoadSource::Master if keys == UNCOUNTED => "replaces its data with its master's".to_owned(),
        LoadSource::Master => format!("replaces its data with its master's {keys}"),
        LoadSource::Debug => format!("reloads {keys}"),
    }
}

fn grant(replica: &str, resync: Resync) -> String {
    let refusal = match resync {
        Resync::Partial { bytes } => {
            return format!("grants {replica} a partial resync of {}", count(bytes, "byte"));
        }
        Resync::Full(refusal) => refusal,
    };
    let reason = match refusal {
        Refusal::NotAsked => "it has no history to resume".to_owned(),
        Refusal::UnknownId => "their histories are unrelated".to_owned(),
        Refusal::PastFork { fork, replica } => {
            let extra = count(replica.0.saturating_sub(fork.0), "byte");
            format!("it is {extra} past the point where their histories forked")
        }
        Refusal::NoBacklog => "there is no backlog".to_owned(),
        Refusal::BacklogTooShort { needed } => {
            format!("the backlog would have had to hold {}", count(needed, "byte"))
        }
        Refusal::Ahead => "it is ahead of its master".to_owned(),
    };
    format!("grants {replica} a full resync: {reason}")
}
