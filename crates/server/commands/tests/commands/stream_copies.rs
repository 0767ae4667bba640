//! Every way of copying a stream gives the same entries and the same groups.

use lastwrite_base::UnixMillis;
use lastwrite_commands::Expiry;
use lastwrite_format::aof::{PlainEncoder, Reader};
use lastwrite_resp::Args;
use lastwrite_store::stream::StreamState;
use lastwrite_store::{DbIndex, Stream};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::harness::{Harness, bulk, escaped, seeded};
use crate::streams::stream_of;

/// `I` stands for an id, `N` a small number, `G` a group and `C` a consumer.
const TEMPLATES: &str = "XADD s I n N, XADD s 9-* n N, XADD s 9-* C N G N, \
    XADD s MAXLEN ~ N 9-* n N, XDEL s I I, XTRIM s MAXLEN N, XTRIM s MINID I, \
    XTRIM s MINID ~ I LIMIT N, XSETID s I, XSETID s I ENTRIESADDED N MAXDELETEDID I, \
    XGROUP CREATE s G 0, XGROUP CREATE s G I ENTRIESREAD N, XGROUP SETID s G I, \
    XGROUP DESTROY s h, XGROUP CREATECONSUMER s G C, XGROUP DELCONSUMER s G C, \
    XREADGROUP GROUP G C COUNT N STREAMS s >, XREADGROUP GROUP G C COUNT 1 STREAMS s s > >, \
    XREADGROUP GROUP G C COUNT 2 NOACK STREAMS s >, XREADGROUP GROUP G C STREAMS s I, \
    XACK s G I I, XCLAIM s G C N I I, XCLAIM s G C 0 I FORCE RETRYCOUNT N LASTID I, \
    XAUTOCLAIM s G C N I COUNT N";

fn argument(word: &'static str) -> BoxedStrategy<String> {
    match word {
        "I" => "[0-9]|9-[0-9]".boxed(),
        "N" => "[0-9]".boxed(),
        "G" => "[ggh]".boxed(),
        "C" => "[abc]".boxed(),
        _ => Just(word.to_owned()).boxed(),
    }
}

fn scripts() -> impl Strategy<Value = Vec<String>> {
    let command = select(TEMPLATES.split(", ").collect::<Vec<_>>())
        .prop_flat_map(|template| template.split(' ').map(argument).collect::<Vec<_>>());
    vec(command.prop_map(|words| words.join(" ")), 1..80)
}

fn contents(harness: &Harness) -> ([u8; 20], StreamState) {
    let entry = harness.keyspace.db(DbIndex(0)).get(b"s").unwrap();
    (entry.digest(), entry.get::<Stream>().unwrap().state())
}

/// Has another clock, and nodes of another size.
fn follower() -> Harness {
    let mut follower = Harness::new();
    (follower.now, follower.expiry) = (UnixMillis(5), Expiry::Ignore);
    follower
}

fn replay(follower: &mut Harness, args: Args) {
    assert!(!follower.run(args).starts_with(b"-"), "{args:?} failed");
}

fn restored(master: &mut Harness) -> Harness {
    let (mut copy, payload) = (follower(), escaped(&bulk(master.frame("DUMP s"))));
    copy.check(&format!("RESTORE s 0 {payload} => OK => same"));
    copy
}

fn rewritten(master: &Harness) -> Harness {
    let (mut copy, mut file) = (follower(), Vec::new());
    let mut encoder = PlainEncoder::new(master.keyspace.snapshot());
    while !encoder.fill(&mut file, 100) {}
    let apply = |args: Args| {
        replay(&mut copy, args);
        Ok(())
    };
    Reader::starting_at(0).feed(&file, apply).unwrap();
    copy
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_replica_an_rdb_and_a_plain_aof_each_hold_what_the_master_does(script in scripts()) {
        let mut master = stream_of(6);
        let mut replica = rewritten(&master);
        for command in script {
            master.wait(1).frame(&command);
            master.logged().iter().for_each(|(_, args)| replay(&mut replica, args.args()));
            prop_assert_eq!(contents(&replica), contents(&master), "after {}", command);
        }
        prop_assert_eq!(contents(&rewritten(&master)), contents(&master));
        let mut restored = restored(&mut master);
        prop_assert_eq!(contents(&restored), contents(&master));
        restored.now = master.now;
        for times in ["XPENDING s g - + 99", "XINFO CONSUMERS s g"] {
            prop_assert_eq!(restored.frame(times), master.frame(times));
        }
    }
}
