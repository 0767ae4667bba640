//! The recorder and the audit together, on a master that the test plays.

mod failover;
mod traffic;

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use lastwrite_resp::{Frame, encode_command, split_args};
use tempfile::TempDir;

use crate::*;

const A: MemberId = MemberId(0);
const B: MemberId = MemberId(1);

/// `a` is the master, and `b` its replica.
struct Rig {
    folder: TempDir,
    recorder: Recorder,
    link: ConnectionId,
    /// This is `a`'s.
    offset: u64,
    master: MemberId,
}

fn id(node: MemberId) -> String {
    node.0.to_string().repeat(40)
}

/// Encodes commands that have semicolons between them.
fn resp(commands: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for command in commands.split(';') {
        let words = split_args(command.as_bytes()).unwrap();
        encode_command(&mut bytes, &Vec::from_iter(words.iter().map(Vec::as_slice)));
    }
    bytes
}

fn begin(folder: &Path, limit: u64) -> Recorder {
    let members = vec!["a".into(), "b".into()];
    let header =
        Header { members, nodes: 2, nodes_per_shard: 2, is_fresh: true, ..Header::default() };
    Recorder::create(folder, &header, limit).unwrap()
}

impl Rig {
    fn new() -> Self {
        Self::with_limit(u64::MAX)
    }

    fn with_limit(limit: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let mut recorder = begin(folder.path(), limit);
        for member in [A, B] {
            recorder.note(&Record::Started { member, rdb: None, aof: None });
        }
        let link = recorder.connect(Caller::Node(B), A).unwrap();
        recorder.requests(link, &resp("PSYNC ? -1"));
        recorder.replies(link, format!("+FULLRESYNC {} 0\r\n$5\r\nREDIS", id(A)).as_bytes());
        let mut rig = Self { folder, recorder, link, offset: 0, master: A };
        rig.sample();
        rig.sample_as(B, false, A, 0);
        rig
    }

    fn connect(&mut self) -> ConnectionId {
        self.recorder.connect(Caller::Client(([127, 0, 0, 1], 1).into()), self.master).unwrap()
    }

    fn exchange(&mut self, connection: ConnectionId, commands: &str, replies: &str) {
        self.recorder.requests(connection, &resp(commands));
        self.answer(connection, replies);
    }

    /// The lines of the replies have spaces between them, and underscores within.
    fn answer(&mut self, connection: ConnectionId, replies: &str) {
        let lines = replies.split_whitespace().map(|it| it.replace('_', " ") + "\r\n");
        for piece in String::from_iter(lines).as_bytes().chunks(7) {
            self.recorder.replies(connection, piece);
            self.recorder.delivered(connection, piece.len());
        }
    }

    fn stream(&mut self, commands: &str) {
        let bytes = resp(commands);
        self.offset += bytes.len() as u64;
        self.recorder.replies(self.link, &bytes);
    }

    fn sample(&mut self) {
        self.sample_as(A, true, A, self.offset);
    }

    fn sample_as(&mut self, node: MemberId, is_master: bool, term: MemberId, offset: u64) {
        let sample = Sample {
            node,
            asked: self.recorder.now(),
            is_master,
            is_read_only: !is_master,
            id: id(term),
            offset,
            has_backlog: true,
            former: (term == B).then(|| (id(A), offset)),
            keys: 1,
            evicted_keys: 0,
            rdb: None,
            is_saving: false,
            has_aof: false,
            aof_end: None,
        };
        self.recorder.sample(sample);
    }

    fn promote_at(&mut self, offset: u64) {
        self.sample_as(B, true, B, offset);
        self.master = B;
    }

    /// The master's data tells nothing, so the history alone decides.
    fn try_audit(&mut self) -> Result<Audit, Error> {
        let present =
            Present { cut: self.recorder.cut(), masters: vec![self.master], problem: None };
        audit(self.folder.path(), &present, Duration::ZERO, &mut self.recorder)
    }

    fn audit(&mut self) -> Audit {
        self.try_audit().unwrap()
    }

    fn file(&mut self) -> Vec<u8> {
        self.recorder.cut();
        fs::read(self.folder.path().join("1")).unwrap()
    }
}

impl Masters for Recorder {
    fn ask(&mut self, queries: &[Query]) -> io::Result<Vec<Frame>> {
        Ok(queries.iter().map(|_| Frame::Error("ERR not now".into())).collect())
    }

    fn cut(&mut self) -> io::Result<Cut> {
        Ok(Self::cut(self))
    }
}

/// Gives each write's commands as the tests spell them.
fn listed(groups: &[Loss]) -> Vec<String> {
    let writes = groups.iter().flat_map(|group| &group.writes);
    writes
        .map(|it| Vec::from_iter(it.commands.iter().map(|words| words.join(" "))).join("; "))
        .collect()
}

#[test]
fn past_its_limit_a_recording_says_what_it_has_not_seen() {
    let mut rig = Rig::with_limit(4000);
    let client = rig.connect();
    (0..200).for_each(|number| rig.exchange(client, &format!("INCRBY n {number}"), ":1"));
    let audit = rig.audit();
    assert!(!audit.passed && audit.unseen[0].why.contains("limit of 4000"));
    assert_eq!((audit.writes.lost, audit.writes.undecided), (None, None));
    assert!((1..200).contains(&audit.writes.acknowledged) && rig.file().len() <= 4000);
}

#[test]
fn a_run_that_has_not_ended_in_good_order_leaves_a_stretch_unseen() {
    for has_ended in [false, true] {
        let mut rig = Rig::new();
        has_ended.then(|| rig.recorder.note(&Record::Ended));
        rig.recorder = begin(rig.folder.path(), u64::MAX);
        assert_eq!(rig.audit().unseen.len(), usize::from(!has_ended));
    }
}

#[test]
fn a_damaged_recording_is_refused_or_read_and_never_a_panic() {
    let mut rig = Rig::new();
    let client = rig.connect();
    rig.exchange(
        client,
        "SET a 1 EX 5; MULTI; RPUSH l 1; EXEC; EVAL call 0",
        "+OK +OK +QUEUED *1 :1 :1",
    );
    rig.stream("SET a 1 PXAT 5");
    rig.promote_at(rig.offset);
    let (whole, mut refused) = (rig.file(), 0);
    for (index, flip) in (0..whole.len()).flat_map(|index| [(index, 1), (index, 0xff)]) {
        let mut bytes = whole.clone();
        bytes[index] ^= flip;
        fs::write(rig.folder.path().join("1"), bytes).unwrap();
        refused += usize::from(rig.try_audit().is_err());
    }
    assert!(refused > 100, "{refused}");
}
