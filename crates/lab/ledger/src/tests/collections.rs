//! `divergence` inside values that are not strings.

use lastwrite_base::UnixMillis;
use lastwrite_commands::{Call, Counters, Effects, Expiry, Handler, Settings};
use lastwrite_node::{Event, Origin, Position, StreamOffset};
use lastwrite_resp::{OwnedArgs, Protocol, Reply};
use lastwrite_scenario::NodeId;
use lastwrite_store::DbIndex;

use super::rig::{A, B, Rig};

/// Runs real commands, separated by semicolons, as the node's first unit.
fn run(rig: &mut Rig, node: NodeId, origin: Origin, commands: &str) {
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
    ] {
        assert!(diverges(stream, &format!("{stream}; {change}")), "{change}");
    }
}
