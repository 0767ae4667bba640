//! The checkers of a failover's pace, of its warrant, and of the reunion after it.

use lastwrite_config::Epoch;
use lastwrite_history::{ReadError, Survivor};
use lastwrite_resp::Frame;
use lastwrite_scenario::{Action, NodeId, ViolationKind};
use lastwrite_sentinel::Event;

use super::rig::{A, B, C, Rig, ok};

const S1: NodeId = NodeId(3);
const S2: NodeId = NodeId(4);

fn watched() -> Rig {
    let mut rig =
        Rig::of("server = 'lastwrite'", "[sentinel]\ndown-after = '3s'\nfailover-timeout = '2s'");
    for sentinel in Vec::from_iter(rig.scenario.sentinels()) {
        rig.ledger.booted(sentinel, rig.now, &Default::default());
    }
    rig.wait(100);
    rig
}

fn elect(rig: &mut Rig) {
    rig.ledger.observe_sentinel(S1, rig.now, &Event::Leading { epoch: Epoch(1), by_vote: true });
}

fn give_role(rig: &mut Rig, node: NodeId, master: Option<&str>) {
    rig.emit(node, lastwrite_node::Event::RoleChanged { master: master.map(|it| (it, 6379)) });
}

/// The master is cut off, and each phase takes so many milliseconds.
fn fail_over([to_elect, to_promote, to_redirect]: [u64; 3]) -> Rig {
    let mut rig = watched();
    rig.act(Action::Isolate(A));
    rig.wait(to_elect);
    elect(&mut rig);
    rig.wait(to_promote);
    give_role(&mut rig, B, None);
    rig.wait(to_redirect);
    give_role(&mut rig, C, Some("b"));
    rig.wait(1000);
    rig
}

#[test]
fn each_phase_of_a_failover_must_be_on_time() {
    let cases = [
        ([4000, 200, 1000], ""),
        ([1000, 200, 1000], "election"),
        ([12_000, 200, 1000], "progress"),
        ([4000, 3000, 1000], "progress"),
        ([4000, 200, 8000], "progress"),
    ];
    for (phases, summary) in cases {
        assert_eq!(fail_over(phases).summary(B), summary, "{phases:?}");
    }
}

#[test]
fn a_split_vote_or_another_step_excuses_a_late_election() {
    type Excuse = fn(&mut Rig);
    let split: Excuse =
        |rig| rig.ledger.observe_sentinel(S1, rig.now, &Event::NotElected { epoch: Epoch(1) });
    let cases: [(Excuse, _); 3] =
        [(|_| {}, "progress"), (split, ""), (|rig| rig.act(Action::HealAll), "")];
    for (excuse, summary) in cases {
        let mut rig = watched();
        rig.act(Action::Isolate(A));
        rig.wait(7000);
        excuse(&mut rig);
        rig.wait(7000);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn an_election_takes_a_quorum_without_the_master_and_a_majority_of_voters() {
    let sever = |sentinel: NodeId| Action::Sever(sentinel.into(), A.into());
    let cases = [
        (vec![sever(S1), sever(S2)], ""),
        (vec![sever(S1)], "election"),
        (vec![Action::Isolate(S1), sever(S2)], "election"),
    ];
    for (faults, summary) in cases {
        let mut rig = watched();
        faults.into_iter().for_each(|fault| rig.act(fault));
        rig.wait(4000);
        elect(&mut rig);
        assert_eq!(rig.summary(A), summary);
    }
}

#[test]
fn an_old_master_must_be_demoted_once_there_has_been_time() {
    for (ms, is_demoted, summary) in
        [(90_000, true, ""), (90_000, false, "progress"), (20_000, false, "")]
    {
        let mut rig = fail_over([4000, 200, 1000]);
        rig.act(Action::HealAll);
        rig.wait(ms);
        if is_demoted {
            give_role(&mut rig, A, Some("b"));
        }
        assert_eq!(rig.summary(B), summary);
    }
}

#[test]
fn a_failover_that_never_ends_is_a_violation_while_every_sentinel_runs() {
    for (fault, kinds) in [(None, vec![ViolationKind::Progress]), (Some(Action::Kill(S2)), vec![])]
    {
        let mut rig = watched();
        rig.act(Action::Shutdown(A));
        fault.into_iter().for_each(|fault| rig.act(fault));
        rig.wait(200_000);
        let pending = ReadError::FailoverPending { master: "a".into(), waited: rig.now };
        let outcome = rig.end(Survivor::Unread(pending));
        assert_eq!(Vec::from_iter(outcome.violations.iter().map(|it| it.kind)), kinds);
    }
}

#[test]
fn a_sentinel_that_is_told_to_fail_over_must_begin() {
    let error = |text: &str| Frame::Error(text.into());
    let cases = [
        (ok(), false, "progress"),
        (ok(), true, ""),
        (error("NOGOODSLAVE No suitable replica to promote"), false, "progress"),
        (error("ERR No such master with that name"), false, ""),
    ];
    for (reply, leads, summary) in cases {
        let mut rig = watched();
        rig.command(S1, "SENTINEL FAILOVER mymaster", reply, &[]);
        if leads {
            let event = Event::Leading { epoch: Epoch(1), by_vote: false };
            rig.ledger.observe_sentinel(S1, rig.now, &event);
        }
        rig.wait(2000);
        assert_eq!(rig.summary(A), summary);
    }
}
