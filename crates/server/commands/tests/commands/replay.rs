//! What the node relies on, whatever the commands: effects tell all that changed, and replay it.

use std::collections::BTreeMap;

use lastwrite_base::UnixMillis;
use lastwrite_commands::{Expiry, Flags, Handler, all, resolve};
use lastwrite_resp::Frame;
use lastwrite_store::DbIndex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::harness::{Harness, escaped, seeded, words};

/// `K` stands for a key, `V` a value, `N` a small number, `T` a time near the start, `D` a database
/// and `P` a payload.
const TEMPLATES: &str = "SET K V, SET K V NX GET, SET K V XX KEEPTTL, SET K V PX N, \
    SET K V NX PXAT T, SETNX K V, SETEX K N V, PSETEX K N V, GETSET K V, GETDEL K, GETEX K PX N, \
    GETEX K PXAT T, GETEX K PERSIST, MSET K V K V, MSETNX K V K V, APPEND K V, SETRANGE K N V, \
    INCR K, DECR K, INCRBY K N, DECRBY K N, INCRBYFLOAT K V, DEL K K, UNLINK K, RENAME K K, \
    RENAMENX K K, MOVE K D, COPY K K, COPY K K DB D REPLACE, EXPIRE K N, PEXPIRE K N GT, \
    PEXPIRE K N NX, EXPIREAT K N, PEXPIREAT K T LT, PERSIST K, RESTORE K N P, \
    RESTORE K T P ABSTTL REPLACE, SWAPDB D D, FLUSHDB, FLUSHALL, SELECT D, MGET K K, TTL K, \
    HSET K V V V V, HMSET K V V, HSETNX K V V, HDEL K V V, HINCRBY K V N, HINCRBYFLOAT K V V, \
    HPEXPIRE K N FIELDS 2 V V, HEXPIRE K N GT FIELDS 1 V, HEXPIREAT K N FIELDS 1 V, \
    HPEXPIREAT K T NX FIELDS 2 V V, HPERSIST K FIELDS 1 V, HGETDEL K FIELDS 2 V V, HGETALL K, \
    HGETEX K PX N FIELDS 2 V V, HSETEX K PX N FIELDS 2 V V V V, HSETEX K FXX KEEPTTL FIELDS 1 V V, \
    MSETEX 2 K V K V PX N, MSETEX 1 K V XX KEEPTTL, SET K V IFNE V KEEPTTL, XDELEX K ACKED IDS 1 T, \
    XACKDEL K g DELREF IDS 1 T, XTRIM K MAXLEN ~ N ACKED, XADD K DELREF MAXLEN N * V V, \
    XTRIM K MINID T KEEPREF, BITOP DIFF K K K, ZUNIONSTORE K 2 K K AGGREGATE COUNT, \
    SADD K V V V, SREM K V V, SMOVE K K V, SPOP K, SPOP K N, SINTERSTORE K K K, \
    SUNIONSTORE K K K, SDIFFSTORE K K K, \
    XADD K * V V, XADD K MAXLEN N * V V, XDEL K T, XTRIM K MINID T, XSETID K T, XACK K g T, \
    XGROUP CREATE K g 0 MKSTREAM, XGROUP SETID K g T, XGROUP DESTROY K g, \
    XGROUP CREATECONSUMER K g V, XGROUP DELCONSUMER K g V, XREADGROUP GROUP g V STREAMS K >, \
    XCLAIM K g V N T FORCE, XAUTOCLAIM K g V N -, \
    SETBIT K N D, BITOP XOR K K K, BITFIELD K OVERFLOW FAIL INCRBY i3 N N, PFADD K V V, PFCOUNT K, \
    PFMERGE K K, BF.RESERVE K 0.1 N, BF.ADD K N, BF.MADD K N N N, BF.LOADCHUNK K 1 P, \
    BF.INSERT K CAPACITY 2 NONSCALING ITEMS N N N, CBF.RESERVE K 0.1 N, CBF.ADD K V, \
    CBF.MADD K V V, CBF.DEL K V, CF.RESERVE K N EXPANSION D, CF.ADD K V, CF.ADDNX K V, CF.DEL K V, \
    CF.INSERT K CAPACITY 4 ITEMS N N N N N, CF.INSERTNX K ITEMS V V, CF.LOADCHUNK K 1 P, \
    TS.CREATE K RETENTION N, TS.ADD K * V ON_DUPLICATE SUM, TS.MADD K * V K T V, TS.DEL K T T, \
    LPUSH K V V, RPUSH K V V V, LPUSHX K V, RPUSHX K V, LPOP K, RPOP K N, LSET K D V, LREM K N V, \
    LINSERT K AFTER V V, LTRIM K D N, RPOPLPUSH K K, LMOVE K K LEFT RIGHT, LMPOP 2 K K LEFT, \
    BLPOP K K 0, BRPOP K 0, BRPOPLPUSH K K 0, BLMOVE K K LEFT LEFT 0, BLMPOP 0 1 K RIGHT COUNT N, \
    ZADD K N V N V, ZADD K GT INCR N V, ZINCRBY K N V, ZREM K V V, ZPOPMIN K, ZPOPMAX K N, \
    ZMPOP 2 K K MIN, BZPOPMIN K K 0, BZPOPMAX K 0, BZMPOP 0 1 K MAX COUNT N, ZRANGESTORE K K D N, \
    ZREMRANGEBYRANK K D N, ZREMRANGEBYSCORE K N N, ZREMRANGEBYLEX K [3 +, ZDIFFSTORE K 2 K K, \
    ZUNIONSTORE K 2 K K WEIGHTS N N, ZINTERSTORE K 2 K K, SORT K BY nosort GET * STORE K, \
    GEOADD K N N V N N V, GEORADIUS K N N 999 km STORE K, GEORADIUSBYMEMBER K V 999 km STOREDIST K, \
    GEOSEARCHSTORE K K FROMLONLAT N N BYBOX 999 999 mi, \
    LCS K K, SCAN 0, KEYS *, RANDOMKEY";

const AWKWARD: &[&str] = &[
    "a",
    "b",
    "''",
    "0",
    "1",
    "-1",
    "9223372036854775807",
    "-9223372036854775808",
    "4294967296",
    "1e400",
    "EX",
    "PXAT",
    "GET",
    "DB",
    "COUNT",
    "IDX",
    "IDLETIME",
    "FILTERBY",
    "set",
    "[",
    "\"\\xff\"",
];

fn argument(word: &'static str) -> BoxedStrategy<String> {
    match word {
        "K" => "[abc]".boxed(),
        "V" => "-?[0-9]|x|0\\.1|''".boxed(),
        "N" => (-1..20i64).prop_map(|number| number.to_string()).boxed(),
        "T" => (1_000_000..1_000_200i64).prop_map(|time| time.to_string()).boxed(),
        "D" => "[01]".boxed(),
        "P" => Just(escaped(&lastwrite_format::dump(7.into(), true))).boxed(),
        _ => Just(word.to_owned()).boxed(),
    }
}

/// Commands, each with the milliseconds that pass before it.
fn scripts() -> impl Strategy<Value = Vec<(i64, String)>> {
    let command = select(TEMPLATES.split(", ").collect::<Vec<_>>())
        .prop_flat_map(|template| template.split(' ').map(argument).collect::<Vec<_>>())
        .prop_map(|words| words.join(" "));
    vec((0..4i64, command), 1..120)
}

type Contents = BTreeMap<(DbIndex, Vec<u8>), ([u8; 20], Option<UnixMillis>)>;

fn contents(harness: &Harness) -> Contents {
    let mut contents = BTreeMap::new();
    for (index, db) in harness.keyspace.occupied() {
        for entry in db.iter() {
            contents.insert((index, entry.key().to_vec()), (entry.digest(), entry.deadline()));
        }
    }
    contents
}

#[test]
fn the_templates_cover_every_command_that_writes() {
    let covered: Vec<_> =
        TEMPLATES.split(", ").map(|line| resolve(words(line).args()).unwrap().name).collect();
    // No client can change the function libraries, so a master has no effects of those to replay.
    let from_clients = all().iter().filter(|command| !command.name.starts_with("function|"));
    for command in from_clients.filter(|command| command.flags.contains(Flags::WRITE)) {
        assert!(covered.contains(&command.name), "{} has no template", command.name);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn replaying_the_effects_at_any_time_gives_the_same_data(
        script in scripts(),
        replica_clock in select(vec![0, 1_000_050, 9_000_000]),
    ) {
        let (mut master, mut replica) = (Harness::new(), Harness::new());
        (replica.now, replica.expiry) = (UnixMillis(replica_clock), Expiry::Ignore);
        for (pause, command) in script {
            master.wait(pause).frame(&command);
            for (db, args) in master.logged() {
                replica.db = db;
                prop_assert!(!replica.run(args.args()).starts_with(b"-"), "{args:?} failed");
            }
            prop_assert_eq!(contents(&replica), contents(&master), "after {}", command);
        }
    }

    #[test]
    fn effects_name_every_key_that_changed_even_unrecorded(script in scripts()) {
        let mut master = Harness::new();
        master.effects.set_recording(false);
        for (pause, command) in script {
            let before = contents(&master);
            master.wait(pause).frame(&command);
            let (after, effects) = (contents(&master), &master.effects);
            let places = before.keys().chain(after.keys());
            for (db, key) in places.filter(|&place| before.get(place) != after.get(place)) {
                let named = effects.whole_dbs().contains(db)
                    || effects.keys().any(|noted| noted == (*db, key));
                prop_assert!(named && !effects.is_empty(), "{command} changed {key:?} unnoted");
            }
            prop_assert_eq!(effects.commands().count(), 0);
        }
    }

    #[test]
    fn any_arguments_get_one_reply_and_only_writes_have_effects(
        args in vec(select(AWKWARD), 0..6),
    ) {
        for command in all() {
            let request = format!("{} {}", command.name.replace('|', " "), args.join(" "));
            let handler = resolve(words(&request).args()).map(|found| found.handler);
            if matches!(handler, Ok(Handler::Server(_))) {
                continue;
            }
            let mut master = Harness::new();
            master.frame("MSET a 1 b text");
            let failed = matches!(master.frame(&request), Frame::Error(_));
            let may_write = command.flags.contains(Flags::WRITE) && !failed;
            prop_assert!(may_write || master.effects.is_empty(), "{request}");
        }
    }
}
