//! The checkers of elections, and of the choice of a replica.

use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::Epoch;
use lastwrite_scenario::{Action, NodeId};
use lastwrite_sentinel::{Candidate, Event};
use lastwrite_verdict::{Excuse, Promise};

use super::rig::{A, B, C, Rig};

const WATCHED: &str = "[sentinel]\ndown-after = '1s'";
const S1: NodeId = NodeId(3);
const S2: NodeId = NodeId(4);

fn after_leaders(rig: &mut Rig, leaders: [(NodeId, u64, bool); 2]) -> String {
    rig.act(Action::Isolate(A));
    rig.wait(1500);
    for (sentinel, epoch, by_vote) in leaders {
        let event = Event::Leading { epoch: Epoch(epoch), by_vote };
        rig.ledger.observe_sentinel(sentinel, rig.now, &event);
    }
    rig.summary(A)
}

#[test]
fn two_elected_leaders_in_one_epoch_are_a_violation() {
    let rivals = [(S1, 1, true), (S2, 1, true)];
    assert_eq!(after_leaders(&mut Rig::new(WATCHED), rivals), "election");
    assert_eq!(after_leaders(&mut Rig::new(WATCHED), [(S1, 1, true), (S2, 2, true)]), "");
    assert_eq!(after_leaders(&mut Rig::new(WATCHED), [(S1, 1, true), (S2, 1, false)]), "");

    let mut forgetful = Rig::new(WATCHED);
    forgetful.act(Action::WipeDisk(S2));
    assert_eq!(after_leaders(&mut forgetful, rivals), "");
    assert_eq!(
        forgetful.finish(A).checks[&Promise::Election].excused,
        [(Excuse::PromiseVoided, 1)].into()
    );
}

#[test]
fn a_sentinel_in_tilt_must_not_be_elected() {
    for (tilted, ms, summary) in [(S1, 1000, "election"), (S2, 1000, ""), (S1, 31_000, "")] {
        let mut rig = Rig::new(WATCHED);
        rig.wait(100);
        rig.ledger.observe_sentinel(tilted, rig.now, &Event::Tilted);
        rig.wait(ms);
        assert_eq!(after_leaders(&mut rig, [(S1, 1, true), (S2, 2, false)]), summary);
    }
}

#[test]
fn a_sentinel_must_pause_between_two_attempts_on_one_master() {
    let master = Endpoint { host: "b".to_owned(), port: 6379 };
    for (ms, promotes, summary) in [(2000, false, "election"), (6000, false, ""), (2000, true, "")]
    {
        let mut rig = Rig::new(&format!("{WATCHED}\nfailover-timeout = '5s'"));
        rig.act(Action::HealAll);
        rig.wait(100);
        rig.ledger.observe_sentinel(S1, rig.now, &Event::NotElected { epoch: Epoch(1) });
        if promotes {
            rig.ledger.observe_sentinel(
                S2,
                rig.now,
                &Event::Ordered { node: &master, master: None },
            );
        }
        rig.wait(ms);
        rig.ledger.observe_sentinel(S1, rig.now, &Event::NotElected { epoch: Epoch(2) });
        assert_eq!(rig.summary(A), summary, "{ms} {promotes}");
    }
}

#[test]
fn a_new_quorum_excuses_neither_a_second_leader_nor_a_wrong_choice() {
    let changed = || {
        let mut rig = Rig::new(WATCHED);
        let command = Vec::from_iter("SENTINEL SET mymaster quorum 1".split(' ').map(Vec::from));
        rig.act(Action::Send { node: S1, command, expected: None });
        rig
    };
    assert_eq!(after_leaders(&mut changed(), [(S1, 1, true), (S2, 1, true)]), "election");
    assert_eq!(choose(changed(), Some(0), |b| b.offset = 49), "selection");
}

/// b and c are alike but for their run ids, until `change` makes b different.
fn after_choice(chosen: Option<usize>, change: fn(&mut Candidate)) -> String {
    choose(Rig::new(WATCHED), chosen, change)
}

fn choose(mut rig: Rig, chosen: Option<usize>, change: fn(&mut Candidate)) -> String {
    let mut among = ["b", "c"].map(|name| Candidate {
        address: Endpoint { host: name.to_owned(), port: 6379 },
        is_down: false,
        is_connected: true,
        silent_for: Duration::ZERO,
        info_age: Duration::ZERO,
        link_down_for: Duration::from_secs(12),
        priority: 100,
        offset: 50,
        run_id: Some(name.to_owned()),
    });
    change(&mut among[0]);
    let replica = chosen.map(|index| &among[index].address);
    let event =
        Event::Chose { replica, among: &among, master_down_for: Some(Duration::from_secs(2)) };
    rig.ledger.observe_sentinel(S1, rig.now, &event);
    rig.summary(A)
}

#[test]
fn only_the_best_fit_replica_may_be_chosen() {
    let (b, c) = (Some(0), Some(1));
    let cases: [(_, fn(&mut Candidate)); 10] = [
        (b, |_| {}),
        (c, |b| b.offset = 49),
        (b, |b| (b.priority, b.offset) = (99, 0)),
        (c, |b| b.priority = 101),
        (c, |b| b.priority = 0),
        (c, |b| b.is_down = true),
        (c, |b| b.is_connected = false),
        (c, |b| b.silent_for = Duration::from_secs(6)),
        (c, |b| b.info_age = Duration::from_secs(6)),
        (c, |b| b.link_down_for = Duration::from_secs(13)),
    ];
    for (index, (right, change)) in cases.into_iter().enumerate() {
        for chosen in [b, c, None] {
            let verdict = if chosen == right { "" } else { "selection" };
            assert_eq!(after_choice(chosen, change), verdict, "case {index}, {chosen:?}");
        }
    }
}

#[test]
fn the_chosen_replica_must_really_be_fit_whatever_the_sentinel_believes() {
    type Past = fn(&mut Rig);
    let lose_master: Past = |rig| {
        rig.act(Action::Sever(A.into(), B.into()));
        rig.emit(B, lastwrite_node::Event::LinkDown);
    };
    let cases: [(&str, Past, &str); 5] = [
        ("", |rig| [B, C].into_iter().for_each(|it| rig.catch_up(it, A)), ""),
        ("", |rig| rig.catch_up(B, A), ""),
        ("", |rig| rig.catch_up(C, A), "selection"),
        ("", lose_master, "selection"),
        ("replica-priority = 0\n", |_| {}, "selection"),
    ];
    for (index, (config, past, summary)) in cases.into_iter().enumerate() {
        let mut rig = Rig::new(&format!("{config}{WATCHED}"));
        rig.set(A, 1);
        past(&mut rig);
        rig.wait(20_000);
        assert_eq!(choose(rig, Some(0), |_| {}), summary, "case {index}");
    }
}
