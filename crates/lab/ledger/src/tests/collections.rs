//! The checks that look inside values that are not strings.

use std::time::Duration;

use lastwrite_base::UnixMillis;
use lastwrite_commands::{Call, Counters, Effects, Expiry, Handler, Settings};
use lastwrite_history::{Call as Request, Effect};
use lastwrite_node::{Event, LoadSource, Origin, Position, StreamOffset};
use lastwrite_resp::{Frame, OwnedArgs, Protocol, Reply};
use lastwrite_scenario::{Action, NodeId};
use lastwrite_store::DbIndex;
use lastwrite_verdict::{Excuse, Promise};

use super::rig::{A, B, Rig};

/// Runs real commands, separated by semicolons, and tells nobody.
fn change(rig: &mut Rig, node: NodeId, commands: &str) {
    for line in commands.split("; ") {
        let args: OwnedArgs = line.split(' ').collect();
        let command = lastwrite_commands::lookup(args.args()).unwrap();
        let Handler::Data(handler) = command.handler else { panic!("{line} acts on no data") };
        handler(&mut Call {
            keyspace: &mut rig.nodes[node.0].data,
            db: DbIndex(0),
            args: args.args(),
            now: UnixMillis(node.0 as i64),
            expiry: Expiry::Ignore,
            reply: Reply::new(&mut Vec::new(), Protocol::Resp2),
            effects: &mut Effects::default(),
            counters: &mut Counters::default(),
            rng: &mut fastrand::Rng::with_seed(0),
            settings: Settings::default(),
        })
        .unwrap();
    }
}

/// Does so as a unit that changes the key `k`.
fn apply(rig: &mut Rig, commands: &str) {
    change(rig, A, commands);
    let keys = Some(&[(DbIndex(0), &b"k"[..])][..]);
    let (origin, position, logged) = (Origin::Expiry, None, None);
    rig.emit(A, Event::Applied { origin, keys, expired: 0, position, logged });
}

fn run(rig: &mut Rig, node: NodeId, origin: Origin, commands: &str) {
    change(rig, node, commands);
    let position = Some(Position { offset: StreamOffset(1), ..rig.position(node) });
    rig.emit(node, Event::Applied { origin, keys: None, expired: 0, position, logged: None });
    rig.emit(node, Event::RoleReported { position });
}

fn diverges(master: &str, replica: &str) -> bool {
    let mut rig = Rig::of("server = 'lastwrite'", "");
    run(&mut rig, A, Origin::Expiry, master);
    run(&mut rig, B, Origin::Master, replica);
    rig.summary(A).contains("divergence")
}

#[test]
fn one_wrong_element_is_found_in_a_collection_of_any_size() {
    for len in [3, 100] {
        for command in ["RPUSH", "SADD", "HSET", "ZADD"] {
            let filled = |odd: usize| {
                let pairs = (0..len).map(|n| format!(" {n} {}", if n == 1 { odd } else { n }));
                format!("{command} k{}", pairs.collect::<String>())
            };
            assert!(!diverges(&filled(777), &filled(777)), "{command} {len}");
            assert!(diverges(&filled(777), &filled(778)), "{command} {len}");
        }
    }
}

#[test]
fn a_streams_groups_must_agree_but_not_their_clocks() {
    let stream = "XADD s 1 f v; XADD s 2 f v; XGROUP CREATE s g 0; \
                  XGROUP CREATECONSUMER s g other; XREADGROUP GROUP g c COUNT 1 STREAMS s >";
    assert!(!diverges(stream, stream));
    for change in [
        "XACK s g 1",
        "XCLAIM s g other 0 1",
        "XGROUP CREATECONSUMER s g idle",
        "XGROUP SETID s g 1 ENTRIESREAD 2",
        "XGROUP SETID s g 2 ENTRIESREAD 1",
        "XSETID s 9",
        "XREADGROUP GROUP g c STREAMS s 0",
    ] {
        assert!(diverges(stream, &format!("{stream}; {change}")), "{change}");
    }
}

fn hash_of(fields: usize) -> String {
    format!("HSET k{}", String::from_iter((0..fields).map(|field| format!(" {field} v"))))
}

#[test]
fn every_fields_deadline_must_agree() {
    let fields = String::from_iter((0..100).map(|field| format!(" {field}")));
    let all = format!("{}; HPEXPIREAT k 5000 FIELDS 100{fields}", hash_of(100));
    assert!(!diverges(&all, &all));
    assert!(diverges(&all, &format!("{all}; HPEXPIREAT k 5001 FIELDS 1 99")));
}

#[test]
fn a_boot_must_bring_back_every_element() {
    for fields in [3, 1000, 50_000] {
        for (value, summary) in [("new", ""), ("v", "recovery"), ("other", "recovery")] {
            let mut rig = Rig::new("");
            apply(&mut rig, &hash_of(fields));
            // For the largest, these use up the budget.
            (0..100).for_each(|round| apply(&mut rig, &format!("HSET k 1 {round}")));
            apply(&mut rig, "HSET k 1 new");
            rig.save(A);
            rig.act(Action::Kill(A));
            change(&mut rig, A, &format!("HSET k 1 {value}"));
            rig.emit(A, Event::Loaded { source: LoadSource::Rdb, position: None });
            assert_eq!(rig.summary(A), summary, "{fields} fields, {value}");
        }
    }
}

#[test]
fn a_boot_that_cannot_be_checked_in_full_is_counted_as_excused() {
    let mut rig = Rig::new("");
    apply(&mut rig, &hash_of(50_000));
    (0..100).for_each(|round| apply(&mut rig, &format!("HSET k 1 {round}")));
    rig.act(Action::Kill(A));
    rig.emit(A, Event::Loaded { source: LoadSource::Rdb, position: None });
    assert_eq!(rig.finish(A).checks[&Promise::Boot].excused, [(Excuse::TooLarge, 1)].into());
}

#[test]
fn a_change_that_a_node_never_logs_is_found_without_a_second_node() {
    let mut rig = Rig::new("");
    apply(&mut rig, "SET k 1");
    change(&mut rig, A, "SET k 2");
    rig.emit(A, Event::RoleReported { position: Some(rig.position(A)) });
    assert_eq!(rig.summary(A), "divergence");
}

/// The client waits from 10 ms on. The key changes `before` that, and 100 ms later.
fn after_wait(line: &str, [before, during]: [&str; 2], reply: Option<Frame>) -> String {
    let mut rig = Rig::new(&format!("[clients.w]\ncommands = ['{line}']"));
    let recorded = Some(rig.scenario.clients[0].traffic.as_ref().unwrap().writes[0].clone());
    apply(&mut rig, before);
    let connection = rig.send(A, Effect::Call(Request { recorded, ..Request::default() }), None);
    rig.wait(100);
    apply(&mut rig, during);
    rig.now = Duration::from_millis(if reply.is_some() { 510 } else { 1510 });
    match reply {
        Some(reply) => rig.answer(reply),
        None => rig.history.close(connection, rig.now),
    }
    rig.summary(A)
}

#[test]
fn a_blocked_client_must_be_served_once_its_key_has_something() {
    let stream = "XADD k 5 f v; XGROUP CREATE k g $";
    let cases = [
        ("BLPOP other k 0.5", "DEL k", "RPUSH k 1", "RPUSH k 1; LPOP k"),
        ("BLMOVE k other LEFT LEFT 0.5", "DEL k", "RPUSH k 1", "ZADD k 1 1"),
        ("BZMPOP 0.5 1 k MIN", "DEL k", "ZADD k 1 1", "RPUSH k 1"),
        ("XREAD BLOCK 500 STREAMS k $", stream, "XADD k 6 f v", "XADD k 6 f v; XDEL k 6"),
        ("XREAD BLOCK 500 STREAMS k 7", stream, "XADD k 8 f v", "XADD k 7 f v"),
        ("XREADGROUP GROUP g c BLOCK 500 STREAMS k >", stream, "XGROUP SETID k g 0", "XLEN k"),
    ];
    for (line, before, wakes, does_not) in cases {
        assert_eq!(after_wait(line, [before, wakes], Some(Frame::Null)), "progress", "{line}");
        assert_eq!(after_wait(line, [before, does_not], Some(Frame::Null)), "", "{line}");
    }
}

#[test]
fn a_blocked_client_must_time_out_unless_it_waits_for_ever() {
    assert_eq!(after_wait("BLPOP k 0.5", ["DEL k"; 2], None), "progress");
    assert_eq!(after_wait("BLPOP k 0", ["DEL k"; 2], None), "");
    assert_eq!(after_wait("BLPOP k 0", ["DEL k", "RPUSH k 1"], None), "progress");
}
