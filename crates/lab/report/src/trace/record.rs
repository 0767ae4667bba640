//! Turns the events of a run into the entries of a trace.

use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_history::{Answer, Effect};
use lastwrite_ledger::{FinishedRun, Observer, SimEvent};
use lastwrite_proto::trace_entry::failover::Decision;
use lastwrite_proto::trace_entry::{self as entry, Kind};
use lastwrite_proto::{self as proto, TraceEntry, translate};
use lastwrite_resp::Frame;
use lastwrite_scenario::Scenario;
use lastwrite_sentinel::Event as SentinelEvent;
use prost::Message;

use super::FORMAT;

/// Until they are encoded, its entries' times count from the first boot.
pub struct Recorder {
    zero: Duration,
    entries: Vec<TraceEntry>,
}

impl Recorder {
    pub fn new(scenario: &Scenario) -> Self {
        let start =
            entry::Start { format: FORMAT, scenario: scenario.name.clone(), seed: scenario.seed };
        let mut recorder = Self { zero: Duration::ZERO, entries: Vec::new() };
        recorder.add(Duration::ZERO, "", Kind::Start(start));
        recorder
    }

    pub fn encode(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.entries.sort_by_key(|entry| entry.time_ms);
        for mut entry in self.entries.drain(..) {
            entry.time_ms -= self.zero.as_millis() as i64;
            entry.encode_length_delimited(&mut bytes).expect("a vector grows");
        }
        bytes
    }

    fn add(&mut self, at: Duration, source: &str, kind: Kind) {
        let (time_ms, source) = (at.as_millis() as i64, source.to_owned());
        self.entries.push(TraceEntry { time_ms, source, kind: Some(kind) });
    }

    fn add_reply(&mut self, client: &str, id: u64, answer: &Answer, confirmed: Option<bool>) {
        let error =
            if let Frame::Error(text) = &answer.reply { text.clone() } else { String::new() };
        self.add(
            self.zero + answer.stamp.at,
            client,
            Kind::Reply(entry::Reply { id, error, confirmed }),
        );
    }
}

impl Observer for Recorder {
    fn observe(&mut self, scenario: &Scenario, at: Duration, event: SimEvent<'_>) {
        let (node, kind) = match event {
            SimEvent::TimeZero => return self.zero = at,
            SimEvent::Step(action) => {
                return self.add(
                    at,
                    "",
                    Kind::Step(entry::Step { text: action.describe(scenario) }),
                );
            }
            SimEvent::Log(node, text) => (node, Kind::Log(entry::Log { text: text.into() })),
            SimEvent::Exit(node, text) => (node, Kind::Exit(entry::Exit { text: text.into() })),
            SimEvent::CrashPoint(node, point) => {
                (node, Kind::CrashPoint(entry::CrashPoint { name: point.name().into() }))
            }
            SimEvent::Node(node, event, wall) => match translate::event(event, wall) {
                Some(event) => (node, Kind::Event(event)),
                None => return,
            },
            SimEvent::Sentinel(node, event) => match failover(event) {
                Some(failover) => (node, Kind::Failover(failover)),
                None => return,
            },
        };
        self.add(at, &scenario.node(node).name, kind);
    }

    fn finish(&mut self, &FinishedRun { scenario, history, outcome, .. }: &FinishedRun<'_>) {
        for (operation, id) in history.operations().iter().zip(1..) {
            let (connection, key) =
                (history.connection(operation.connection), operation.effect.key());
            let client = connection.client.as_deref().unwrap_or_default();
            let request = entry::Request {
                id,
                node: scenario.node(connection.node).name.clone(),
                operation: name(&operation.effect).into(),
                db: key.map_or(0, |key| key.db),
                key: key.map(|key| key.name.clone()).unwrap_or_default(),
            };
            self.add(self.zero + operation.sent.at, client, Kind::Request(request));
            if let Some(answer) = &operation.answer {
                self.add_reply(client, id, answer, None);
            }
            if let Some(answer) = operation.confirmation.as_ref().and_then(|it| it.answer.as_ref())
            {
                self.add_reply(client, id, answer, Some(operation.is_confirmed()));
            }
        }
        let end = entry::End {
            passed: outcome.passed,
            acknowledged: outcome.writes.acknowledged,
            lost: outcome.writes.lost.unwrap_or_default(),
            undecided: Some(outcome.writes.undecided).filter(|count| *count > 0),
            unchecked: outcome.unchecked.clone(),
            trace_hash: outcome.trace_hash.clone(),
        };
        self.add(self.zero + Duration::from_millis(outcome.simulated_ms), "", Kind::End(end));
    }
}

fn name(effect: &Effect) -> &'static str {
    match effect {
        Effect::Set { .. } => "set",
        Effect::SetExpiring { .. } => "set-expiring",
        Effect::Persist(_) => "persist",
        Effect::Delete(_) => "delete",
        Effect::Increment(_) => "increment",
        Effect::Transfer { .. } => "transfer",
        Effect::Read(_) => "read",
        Effect::Command(_) => "command",
        Effect::Call(_) => "call",
        Effect::Preloaded(..) => "preloaded",
    }
}

fn failover(event: &SentinelEvent<'_>) -> Option<entry::Failover> {
    let (decision, epoch, node, master) = match *event {
        SentinelEvent::FaultStruck(_) => return None,
        SentinelEvent::Tilted => (Decision::Tilted, None, None, None),
        SentinelEvent::NotElected { epoch } => (Decision::NotElected, Some(epoch), None, None),
        SentinelEvent::Leading { epoch, by_vote: true } => {
            (Decision::Elected, Some(epoch), None, None)
        }
        SentinelEvent::Leading { epoch, .. } => (Decision::Forced, Some(epoch), None, None),
        SentinelEvent::Chose { replica, .. } => (Decision::Chose, None, replica, None),
        SentinelEvent::Ordered { node, master } => (Decision::Ordered, None, Some(node), master),
    };
    let endpoint = |it: &Endpoint| proto::Endpoint { host: it.host.clone(), port: it.port.into() };
    Some(entry::Failover {
        decision: decision.into(),
        epoch: epoch.map(|epoch| epoch.0),
        node: node.map(endpoint),
        master: master.map(endpoint),
    })
}
