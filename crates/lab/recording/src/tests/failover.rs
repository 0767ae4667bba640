//! Seeded runs of many connections, after which a replica is promoted at any offset.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;

use super::{Rig, resp};
use crate::Loss;

const SEEDS: u64 = 600;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Set,
    Expiring,
    Increment,
    Transaction,
    Script,
    /// No word of it is in what it writes, and it returns nothing of that.
    OpaqueScript,
    IdleScript,
    /// It is logged as an increment is.
    CountingScript,
}

struct Request {
    kind: Kind,
    number: u64,
}

impl Request {
    fn words(&self) -> String {
        let number = self.number;
        match self.kind {
            Kind::Set => format!("SET k{number} v"),
            Kind::Expiring => format!("SET k{number} v EX 9"),
            Kind::Increment => "INCR n".to_owned(),
            Kind::Transaction => format!("MULTI; RPUSH l e{number}; GET n; SADD s e{number}; EXEC"),
            Kind::Script | Kind::IdleScript => format!("EVAL call 1 q job{number}"),
            Kind::OpaqueScript | Kind::CountingScript => "EVAL call 0".to_owned(),
        }
    }

    /// Gives what is logged, the reply, and how the audit will list it.
    fn run(&self, count: &mut u64) -> (Option<String>, String, String) {
        let (number, words) = (self.number, self.words());
        *count += u64::from(matches!(self.kind, Kind::Increment | Kind::CountingScript));
        let (logged, reply, name) = match self.kind {
            Kind::Set => (words, "+OK".into(), format!("k{number}")),
            Kind::Expiring => {
                (format!("SET k{number} v PXAT 1"), "+OK".into(), format!("k{number}"))
            }
            Kind::Increment => (words, format!(":{count}"), count.to_string()),
            Kind::Transaction => (
                words.replace(" GET n;", ""),
                "+OK +QUEUED +QUEUED +QUEUED *3 :1 $-1 :1".into(),
                format!("e{number}"),
            ),
            Kind::Script => (
                format!("MULTI; HSET j d job{number}; RPUSH q 1; EXEC"),
                ":7".into(),
                format!("job{number}"),
            ),
            Kind::OpaqueScript => {
                ("INCR hidden".into(), format!("+o{number}"), format!("\"o{number}\""))
            }
            Kind::CountingScript => ("INCR n".into(), format!(":{count}"), count.to_string()),
            Kind::IdleScript => return (None, ":0".into(), format!("job{number}")),
        };
        (Some(logged), reply, name)
    }
}

fn names(groups: &[Loss]) -> BTreeSet<String> {
    let name = |write: &crate::ListedWrite| match &write.commands[0][..] {
        [name, key, ..] if name == "SET" => key.clone(),
        [name, .., last] if name == "RPUSH" || last.starts_with("job") => last.clone(),
        _ => write.reply.clone().unwrap(),
    };
    groups.iter().flat_map(|group| &group.writes).map(name).collect()
}

/// Gives the writes that are truly lost, those that the audit calls so, those that it leaves open, and
/// those that are truly kept.
fn fail_over(seed: u64, kinds: &[Kind]) -> [BTreeSet<String>; 4] {
    let (mut rng, mut rig) = (Rng::with_seed(seed), Rig::new());
    let mut clients =
        Vec::from_iter((0..rng.usize(1..6)).map(|_| (rig.connect(), VecDeque::new())));
    let (mut numbers, mut count, mut ends) = (1.., 0, Vec::new());
    for _ in 0..30 {
        for (connection, queue) in &mut clients {
            for number in numbers.by_ref().take(rng.usize(0..4)) {
                let request = Request { kind: *rng.choice(kinds).unwrap(), number };
                rig.recorder.requests(*connection, &resp(&request.words()));
                queue.push_back(request);
            }
        }
        // In one turn, the server runs what it has read of some connections, and then writes.
        rng.shuffle(&mut clients);
        let (mut stream, mut replies, mut end) = (Vec::new(), Vec::new(), rig.offset);
        for (connection, queue) in &mut clients {
            for request in queue.drain(..rng.usize(..=queue.len())) {
                let (logged, reply, name) = request.run(&mut count);
                end += logged.as_ref().map_or(0, |it| resp(it).len() as u64);
                ends.extend(logged.is_some().then_some((end, name)));
                stream.extend(logged);
                replies.push((*connection, reply));
            }
        }
        let early = rng.usize(..=replies.len());
        replies.drain(..early).for_each(|(connection, reply)| rig.answer(connection, &reply));
        stream.iter().for_each(|unit| rig.stream(unit));
        replies.into_iter().for_each(|(connection, reply)| rig.answer(connection, &reply));
        (rng.u8(..8) == 0).then(|| rig.sample());
    }
    rig.sample();
    let cut = rng.choice(&ends).map_or(0, |(end, _)| *end);
    rig.promote_at(cut);
    let audit = rig.audit();
    let side =
        |is_lost| ends.iter().filter(|it| (cut < it.0) == is_lost).map(|it| it.1.clone()).collect();
    [side(true), names(&audit.losses), names(&audit.undecided), side(false)]
}

#[test]
fn writes_that_can_be_told_apart_are_named_exactly() {
    use Kind::*;
    for seed in 0..200 {
        for kinds in
            [&[Set, Expiring, Transaction, Script, IdleScript][..], &[Set, Increment, Expiring]]
        {
            let [lost, named, undecided, _] = fail_over(seed, kinds);
            assert_eq!((named, undecided), (lost, BTreeSet::new()), "seed {seed}");
        }
    }
}

#[test]
fn writes_that_cannot_be_told_apart_are_undecided_and_never_misjudged() {
    use Kind::*;
    let all =
        [Set, Expiring, Increment, Transaction, Script, OpaqueScript, IdleScript, CountingScript];
    let mut open = 0;
    for seed in 0..SEEDS {
        let kinds = Rng::with_seed(seed).choose_multiple(all, 2 + seed as usize % 4);
        let [lost, named, undecided, kept] = fail_over(seed, &kinds);
        assert!(named.is_disjoint(&kept), "seed {seed}: {:?} are kept", &named & &kept);
        let unnamed = &(&lost - &named) - &undecided;
        assert!(unnamed.is_empty(), "seed {seed}: {unnamed:?} are lost");
        open += undecided.len() as u64;
    }
    assert!((1..SEEDS * 10).contains(&open), "{open}");
}
