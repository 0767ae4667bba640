//! The checkers of links that break, and of full resyncs, without a reason.

use std::net::IpAddr;

use lastwrite_node::{CoveragePoint, Event, Refusal, Resync, StreamOffset};
use lastwrite_resp::Frame;
use lastwrite_scenario::Action;

use super::rig::{A, B, C, NOTHING, Rig, ok};

type Past = fn(&mut Rig);

#[test]
fn a_link_breaks_only_for_a_reason() {
    let cases: [(&str, Past, &str); 9] = [
        ("", |_| {}, "progress"),
        ("", |rig| rig.act(Action::Pause(C)), "progress"),
        ("", |rig| rig.act(Action::Pause(B)), ""),
        ("", |rig| rig.act(Action::Sever(A.into(), B.into())), ""),
        ("", |rig| rig.command(A, "CLIENT KILL TYPE replica", ok(), &[]), ""),
        ("", |rig| rig.emit(A, Event::Covered(CoveragePoint::ReplicaOverflow)), ""),
        ("", |rig| rig.emit(A, Event::ScriptOutlasts), ""),
        ("repl-timeout = 5", |_| {}, ""),
        ("maxmemory = '1mb'\nreplica-ignore-maxmemory = false", |_| {}, ""),
    ];
    for (index, (config, past, summary)) in cases.into_iter().enumerate() {
        let mut rig = Rig::new(config);
        rig.wait(100);
        past(&mut rig);
        rig.wait(100);
        rig.emit(B, Event::LinkDown);
        assert_eq!(rig.summary(A), summary, "case {index}");
    }
}

#[test]
fn a_master_refuses_a_partial_resync_only_for_a_reason_that_is_true() {
    let past_fork = |replica| Refusal::PastFork { fork: StreamOffset(1), replica };
    let restart: Past = |rig| {
        rig.act(Action::Kill(B));
        rig.boot(B, NOTHING, 0);
    };
    let free_backlog: Past = |rig| rig.emit(A, Event::Covered(CoveragePoint::BacklogFreed));
    let cases: [(Past, Refusal, &str); 10] = [
        (|_| {}, Refusal::UnknownId, "progress"),
        (free_backlog, Refusal::UnknownId, ""),
        (|_| {}, Refusal::NotAsked, "progress"),
        (restart, Refusal::NotAsked, ""),
        (|_| {}, Refusal::Ahead, "progress"),
        (restart, Refusal::Ahead, ""),
        (|_| {}, Refusal::BacklogTooShort { needed: 16_384 }, "progress"),
        (|_| {}, Refusal::BacklogTooShort { needed: 16_385 }, ""),
        (|_| {}, past_fork(StreamOffset(1)), "progress"),
        (|_| {}, past_fork(StreamOffset(2)), ""),
    ];
    for (index, (past, refusal, summary)) in cases.into_iter().enumerate() {
        let (mut rig, address) = (Rig::new("repl-backlog-size = '16kb'"), IpAddr::from([10; 4]));
        rig.ledger.locate(B, address);
        rig.set(A, 1);
        rig.catch_up(B, A);
        past(&mut rig);
        rig.wait(1000);
        let (replica, resync) = ((address, 6379).into(), Resync::Full(refusal));
        rig.emit(A, Event::ResyncGranted { replica, resync });
        assert_eq!(rig.summary(A), summary, "case {index}");
    }
}

#[test]
fn a_master_answers_noreplicas_only_if_too_few_are_in_touch() {
    let cases: [(u32, Past, &str); 4] = [
        (2, |_| {}, "progress"),
        (3, |_| {}, ""),
        (2, |rig| rig.act(Action::Pause(B)), ""),
        (1, |rig| rig.act(Action::Pause(B)), "progress"),
    ];
    for (index, (wanted, past, summary)) in cases.into_iter().enumerate() {
        let mut rig = Rig::new(&format!("min-replicas-to-write = {wanted}"));
        past(&mut rig);
        rig.wait(4000);
        let write = rig.new_key();
        rig.send(A, write, None);
        rig.answer(Frame::Error("NOREPLICAS Not enough good replicas to write.".into()));
        assert_eq!(rig.summary(A), summary, "case {index}");
    }
}
