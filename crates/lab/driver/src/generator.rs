//! What each client writes.
//!
//! Every workload is shaped so that one read at the end tells exactly which writes survived. No
//! two clients write the same key, and no key is written by a second connection while a write to
//! it is unanswered: that write could still land, before or after the next.

use std::time::Duration;

use fastrand::Rng;
use lastwrite_history::{ConnectionId, Effect, History, Key, OperationId, Part, Payload};
use lastwrite_scenario::{ClientSpec, Scenario, WorkloadKind};

use crate::replay::Replay;

const ACCOUNTS: u32 = 8;
const MIXED_DATABASES: [u32; 4] = [0, 1, 5, 9];
const MIXED_STRINGS: u32 = 6;
const MIXED_MEMBERS: u32 = 3;
const SHORT_LIFETIME_MS: std::ops::RangeInclusive<u64> = 100..=2000;
/// This outlasts a run, so that the loss of such a key shows.
const LONG_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct WriteGenerator {
    client: ClientSpec,
    rng: Rng,
    writes: u64,
    connection: Option<ConnectionId>,
    connections: u64,
    /// The keys that `mixed` is writing.
    live_keys: Vec<Key>,
    /// The `ttl` clients, whose keys this one reads.
    expiring_clients: Vec<ClientSpec>,
    replay: Option<Replay>,
}

impl WriteGenerator {
    pub(crate) fn new(scenario: &Scenario, client: &ClientSpec, rng: Rng) -> Self {
        let exists =
            |db: &u32| scenario.data_nodes().all(|id| *db < scenario.node(id).config.databases);
        let live_keys =
            MIXED_DATABASES.into_iter().filter(exists).flat_map(|db| mixed_keys(client, db));
        let expiring = scenario.clients.iter().filter(|other| other.workload == WorkloadKind::Ttl);
        Self {
            client: client.clone(),
            rng,
            writes: 0,
            connection: None,
            connections: 0,
            live_keys: live_keys.collect(),
            expiring_clients: expiring.cloned().collect(),
            replay: client.traffic.clone().map(|traffic| Replay::new(scenario, traffic)),
        }
    }

    /// A replay leaves out the writes that it could not send. The others only count on.
    pub(crate) fn skip_to(&mut self, index: u64) {
        self.writes = if self.replay.is_some() { index } else { self.writes };
    }

    /// Records the next write as sent, and appends it to `out` with the client's confirmation
    /// behind it. `ttl` puts a read in front.
    pub(crate) fn send_next(
        &mut self,
        history: &mut History,
        connection: ConnectionId,
        at: Duration,
        out: &mut Vec<u8>,
    ) {
        self.use_connection(history, connection);
        self.writes += 1;
        if self.client.workload == WorkloadKind::Ttl {
            history.send(connection, Effect::Read(self.key_near_its_deadline()), None, at, out);
        }
        history.send(connection, self.next_write(), self.client.confirm, at, out);
    }

    /// Does the same for a write that got no answer on an earlier connection.
    pub(crate) fn send_again(
        &mut self,
        earlier: OperationId,
        history: &mut History,
        connection: ConnectionId,
        at: Duration,
        out: &mut Vec<u8>,
    ) {
        self.use_connection(history, connection);
        let effect = match &history.operations()[earlier.0].effect {
            Effect::Increment(_) => self.next_write(),
            effect => for_retry(effect.clone()),
        };
        let later = history.send(connection, effect, self.client.confirm, at, out);
        history.supersede(earlier, later);
    }

    /// Gives the next write of a `unique` workload, whichever connection it is for.
    pub(crate) fn take_next(&mut self) -> Effect {
        self.writes += 1;
        self.next_write()
    }

    fn use_connection(&mut self, history: &mut History, connection: ConnectionId) {
        if self.connection != Some(connection) {
            self.leave_connection(history);
            self.connection = Some(connection);
            history.assign(connection, &self.client.name);
        }
    }

    /// Replaces the keys that the old connection may yet write.
    fn leave_connection(&mut self, history: &History) {
        self.connections += 1;
        let Some(old) = self.connection else { return };
        for doubtful in history.unanswered(old).filter_map(|operation| operation.effect.key()) {
            if let Some(slot) = self.live_keys.iter().position(|key| key == doubtful) {
                let name = format_args!("spare:{slot}:{}", self.connections);
                self.live_keys[slot] =
                    Key { part: doubtful.part, ..key(&self.client, doubtful.db, name) };
            }
        }
    }

    fn next_write(&mut self) -> Effect {
        let value = Payload { number: self.writes, size: self.client.value_size };
        let new_key = key(&self.client, 0, self.writes);
        match self.client.workload {
            WorkloadKind::Unique => Effect::Set { key: new_key, value },
            // Equal counts on two nodes could not be told apart, so each connection has its own.
            WorkloadKind::Counter => {
                Effect::Increment(key(&self.client, 0, format_args!("count:{}", self.connections)))
            }
            WorkloadKind::Transfer => self.transfer(new_key, value),
            WorkloadKind::Replay | WorkloadKind::Commands => {
                self.replay.as_ref().expect("it has its commands").write(self.writes as usize - 1)
            }
            WorkloadKind::Ttl => self.expiring_write(new_key, value),
            WorkloadKind::Mixed => {
                let key = pick(&mut self.rng, &self.live_keys).clone();
                let value = match key.part {
                    Part::Member(_) => Payload { number: 1, size: 0 },
                    Part::Score(_) => Payload { size: 0, ..value },
                    _ => value,
                };
                if self.rng.u8(..4) == 0 { Effect::Delete(key) } else { Effect::Set { key, value } }
            }
        }
    }

    fn transfer(&mut self, receipt: Key, value: Payload) -> Effect {
        let from = self.rng.u32(..ACCOUNTS);
        let to = (from + self.rng.u32(1..ACCOUNTS)) % ACCOUNTS;
        let [from, to] =
            [from, to].map(|n| key(&self.client, 0, format_args!("account:{n}")).into());
        Effect::Transfer { from, to, amount: self.rng.i64(1..=100), receipt, value }
    }

    /// Of eight writes, two set keys that last, five set keys that expire soon, and the last
    /// rescues one of those five.
    fn expiring_write(&mut self, new_key: Key, value: Payload) -> Effect {
        let lifetime = match self.writes % 8 {
            0 => return Effect::Persist(key(&self.client, 0, self.writes - self.rng.u64(1..=5))),
            1 | 2 => LONG_LIFETIME,
            _ => Duration::from_millis(self.rng.u64(SHORT_LIFETIME_MS)),
        };
        Effect::SetExpiring { key: new_key, value, lifetime }
    }

    /// A key of any `ttl` client, so that a client aimed at a replica reads the master's keys.
    fn key_near_its_deadline(&mut self) -> Key {
        let age_ms = self.rng.u64(..=2 * SHORT_LIFETIME_MS.end());
        let owner = pick(&mut self.rng, &self.expiring_clients);
        let ms = |span: Duration| span.as_millis() as u64;
        let now_ms = ms(self.client.from) + self.writes * 1000 / u64::from(self.client.rate);
        let written_ms = now_ms.saturating_sub(ms(owner.from) + age_ms);
        key(owner, 0, 1 + written_ms * u64::from(owner.rate) / 1000)
    }
}

/// Gives the attempt a key of its own, in the same slot: `w:7` becomes `{w:7}:1`, and then `{w:7}:2`.
pub(crate) fn for_retry(mut effect: Effect) -> Effect {
    if let Effect::Set { key, .. } | Effect::Transfer { receipt: key, .. } = &mut effect {
        key.name = match key.name.split_once("}:") {
            Some((tag, count)) => format!("{tag}}}:{}", count.parse().unwrap_or(0) + 1),
            None => format!("{{{}}}:1", key.name),
        };
    }
    effect
}

fn key(client: &ClientSpec, db: u32, name: impl std::fmt::Display) -> Key {
    Key::string(db, format!("{}:{name}", client.name))
}

fn mixed_keys(client: &ClientSpec, db: u32) -> Vec<Key> {
    let part = |name, part| Key { part, ..key(client, db, name) };
    let strings = (0..MIXED_STRINGS).map(|n| key(client, db, format_args!("key:{n}")));
    let members = (0..MIXED_MEMBERS).flat_map(|n| {
        [part("hash", Part::Field(n)), part("set", Part::Member(n)), part("zset", Part::Score(n))]
    });
    strings
        .chain(members)
        .chain([part("list", Part::Head), part("stream", Part::LastEntry)])
        .collect()
}

/// A draw of `usize` would differ between 32-bit and 64-bit machines.
fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.u64(..items.len() as u64) as usize]
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use lastwrite_resp::Frame;

    use super::*;
    use lastwrite_history::{Operation, Status};
    use lastwrite_scenario::{NodeId, Overrides, Source};

    struct Client {
        workload: WriteGenerator,
        history: History,
        connection: ConnectionId,
    }

    impl Client {
        fn new(client: &str, config: &str) -> Self {
            let text = format!(
                "format = 1\nabout = 'x'\nduration = '1s'\n[config]\n{config}\n[nodes.a]\n\
                 [clients.w]\nto = 'a'\n{client}"
            );
            let scenario = Source::text("test", &text).load(&Overrides::default()).unwrap();
            let workload = WriteGenerator::new(&scenario, &scenario.clients[0], Rng::with_seed(1));
            let mut history = History::default();
            let connection = connect(&mut history);
            Self { workload, history, connection }
        }

        /// Gives the number of commands that the writes took.
        fn send(&mut self, writes: usize) -> u64 {
            let mut out = Vec::new();
            for _ in 0..writes {
                self.workload.send_next(
                    &mut self.history,
                    self.connection,
                    Duration::ZERO,
                    &mut out,
                );
            }
            let (mut rest, mut commands) = (out.as_slice(), 0);
            while let Some((_, len)) = Frame::parse(rest).unwrap() {
                (rest, commands) = (&rest[len..], commands + 1);
            }
            commands
        }
    }

    /// One request, such as `AUTH`, has gone before.
    fn connect(history: &mut History) -> ConnectionId {
        history.connect(NodeId(0), ([127, 0, 0, 1], 1).into(), 1)
    }

    fn keys(operations: &[Operation]) -> BTreeSet<&Key> {
        operations.iter().filter_map(|operation| operation.effect.key()).collect()
    }

    #[test]
    fn each_operation_gets_the_reply_to_the_request_that_it_names() {
        for workload in ["unique", "counter", "transfer", "ttl", "mixed"] {
            let mut client =
                Client::new(&format!("workload = '{workload}'\nconfirm = 'WAIT 1 0'"), "");
            let commands = client.send(50);
            for request in 2..=commands + 1 {
                assert!(client.history.waiting_since(client.connection).is_some());
                client.history.receive(
                    client.connection,
                    Frame::Integer(request as i64),
                    Duration::ZERO,
                );
            }
            assert_eq!(client.history.waiting_since(client.connection), None);
            for operation in client.history.operations() {
                assert_eq!(operation.reply(), Some(&Frame::Integer(operation.request as i64)));
                assert_eq!(operation.status(), Status::Acknowledged);
                assert_eq!(operation.is_confirmed(), operation.effect.is_write());
            }
        }
    }

    #[test]
    fn a_new_connection_leaves_alone_the_keys_that_the_old_one_may_yet_write() {
        for workload in ["counter", "mixed"] {
            let mut client = Client::new(&format!("workload = '{workload}'"), "");
            client.send(20);
            client.connection = connect(&mut client.history);
            client.send(500);
            let (old, new) = client.history.operations().split_at(20);
            assert!(keys(old).is_disjoint(&keys(new)));
        }
    }

    #[test]
    fn mixed_writes_only_to_databases_that_exist() {
        for (config, expected) in [("", &[0, 1, 5, 9][..]), ("databases = 5", &[0, 1])] {
            let mut client = Client::new("workload = 'mixed'", config);
            client.send(200);
            let used: BTreeSet<_> =
                keys(client.history.operations()).iter().map(|key| key.db).collect();
            assert!(used.iter().eq(expected));
        }
    }

    #[test]
    fn a_value_names_its_write_however_small_it_was_asked_to_be() {
        let payload = |number, size| Payload { number, size };
        assert_eq!(payload(12, 40).bytes().len(), 40);
        assert!(payload(12, 1).is(b"12"));
        assert!(!payload(1, 2).is(&payload(12, 2).bytes()));
    }
}
