//! Every type of value that Redis has, in files and through replication.

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::{Client, Parts, Program, Server, bulk, ok};

use super::replication::{assert_converges, following};

both_ways!(
    every_type_replicates,
    every_type_loads_from_an_rdb,
    every_type_loads_from_an_aof,
    every_type_is_restored,
);

const GENERATIONS: [&str; 2] = ["old", "new"];

/// `@` stands for the generation. Several of these are logged as other commands than they are.
const EDITS: &str = "
    RPUSH @list:few a 1 -5000 99999999999 b
    LPOP @list:many 3
    LINSERT @list:many BEFORE m900 wedge
    BRPOPLPUSH @list:many @list:few 0
    SORT @list:few ALPHA STORE @list:sorted
    HSET @hash:few a 1 b two
    HINCRBYFLOAT @hash:few a 0.5
    HDEL @hash:many m7
    SADD @set:integers 3 -70000 5000000000
    SADD @set:few a 1 b
    SPOP @set:many 20
    SUNIONSTORE @set:union @set:few @set:integers
    ZADD @zset:few 0.1 a -inf b inf c 1e100 d 7 8
    BZPOPMIN @zset:many 0
    ZINCRBY @zset:many 0.001 m50
    GEOADD @geo 13.361389 38.115556 here
    SETBIT @bitmap 100000 1
    BITFIELD @bitmap INCRBY u8 8 200
    PFADD @hll:sparse a b c
    XADD @stream * other fields
    XTRIM @stream MAXLEN ~ 220
    XDEL @stream 300-1
    XGROUP CREATE @stream readers 0
    XGROUP CREATE @stream idlers $
    XGROUP CREATECONSUMER @stream idlers sleeper
    XREADGROUP GROUP readers first COUNT 5 STREAMS @stream >
    XREADGROUP GROUP readers second COUNT 150 STREAMS @stream >
    XACK @stream readers 210-1 211-1
    XCLAIM @stream readers third 0 212-1
    XGROUP CREATE @stream:empty readers $ MKSTREAM
    EXPIRE @hash:many 100000
    EVAL redis.call('INCR',KEYS[1]);redis.call('SPOP',KEYS[2]) 2 @counter @set:many
";

/// Makes small and large values of every type.
pub(super) fn fill(server: &Server, generation: &str) {
    let many = |item: fn(usize) -> String| (0..3000).map(item).collect::<Vec<_>>().join(" ");
    let large = [
        format!("RPUSH @list:many {} {} last", many(|n| format!("m{n}")), "long".repeat(5000)),
        format!("HSET @hash:many {}", many(|n| format!("m{n} {n}"))),
        format!("SADD @set:many {}", many(|n| format!("m{n}"))),
        format!("ZADD @zset:many {}", many(|n| format!("{}.25 m{n}", n % 700))),
        format!("PFADD @hll:dense {}", many(|n| format!("m{n}"))),
    ];
    let entries = (1..=350).map(|n| format!("XADD @stream {n}-1 field{} {n}", n % 50 / 49));
    let edits = EDITS.trim().lines().map(|line| line.trim().to_owned());
    let mut client = server.client();
    for command in large.into_iter().chain(entries).chain(edits) {
        client.run(&command.replace('@', generation));
    }
}

fn filled(program: Program, flags: &str) -> Server {
    let server = Server::start(program, flags);
    fill(&server, "old");
    server
}

/// What the digest leaves out of a stream: its groups, and who holds each pending entry.
pub(super) fn groups(client: &mut Client, key: &[u8]) -> Vec<Frame> {
    let mut state = Vec::new();
    for group in client.call_with(&[b"XINFO", b"GROUPS", key]).items() {
        // As far as the last id delivered. Redis does not replicate the count of entries read.
        let group = &group.items()[..8];
        let name = group[1].bytes();
        state.extend_from_slice(group);
        for entry in client.call_with(&[b"XPENDING", key, name, b"-", b"+", b"1000"]).items() {
            let [id, consumer, _idle, deliveries] = entry.items() else { panic!("{entry:?}") };
            state.extend([id, consumer, deliveries].map(Frame::clone));
        }
    }
    state
}

fn state(server: &Server) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut client = server.client();
    let each = GENERATIONS.map(|generation| {
        let groups = groups(&mut client, format!("{generation}stream").as_bytes());
        assert!(groups.contains(&bulk("third")));
        let queries = ["PFCOUNT @hll:dense", "PFCOUNT @hll:sparse", "PEXPIRETIME @hash:many"];
        (groups, queries.map(|query| client.run(&query.replace('@', generation))))
    });
    // After the counts, each of which stores its result in the value.
    (each, server.contents())
}

fn every_type_replicates(master: Program, replica: Program) {
    let master = filled(master, "");
    let replica = Server::start(replica, &following(master.port));
    assert_converges(&replica, &master);
    fill(&master, "new");
    let expected = state(&master);
    assert_converges(&replica, &master);
    assert_eq!(state(&replica), expected);
    assert_eq!(master.info("sync_full"), "1");
}

fn every_type_loads_from_an_rdb(writer: Program, reader: Program) {
    let writer = filled(writer, "");
    fill(&writer, "new");
    let expected = (state(&writer), writer.run("XINFO GROUPS oldstream"));
    writer.run("SAVE");
    let reader = Server::start_in(&writer.kill(), reader, "--sanitize-dump-payload yes");
    assert_eq!((state(&reader), reader.run("XINFO GROUPS oldstream")), expected);
}

fn every_type_loads_from_an_aof(writer: Program, reader: Program) {
    for preamble in ["yes", "no"] {
        let flags = format!("--appendonly yes --aof-use-rdb-preamble {preamble}");
        let writer = filled(writer, &flags);
        writer.rewrite_aof();
        fill(&writer, "new");
        let expected = state(&writer);
        assert_eq!(state(&Server::start_in(&writer.terminate(), reader, &flags)), expected);
    }
}

fn every_type_is_restored(source: Program, target: Program) {
    let (source, target) =
        (filled(source, ""), Server::start(target, "--sanitize-dump-payload yes"));
    source.run("PERSIST oldhash:many");
    let (mut from, mut to) = (source.client(), target.client());
    for key in from.run("KEYS *").items() {
        let payload = from.call_with(&[b"DUMP", key.bytes()]);
        assert_eq!(to.call_with(&[b"RESTORE", key.bytes(), b"0", payload.bytes()]), ok());
        let encoding =
            |client: &mut Client| client.call_with(&[b"OBJECT", b"ENCODING", key.bytes()]);
        if from.call_with(&[b"TYPE", key.bytes()]) != Frame::Simple("string".into()) {
            assert_eq!(encoding(&mut to), encoding(&mut from), "{}", key.bytes().escape_ascii());
        }
    }
    assert_eq!(target.contents(), source.contents());
}
