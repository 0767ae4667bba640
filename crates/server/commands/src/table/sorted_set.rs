//! The commands on sorted sets.

use lastwrite_store::SortedSet;

use super::row::{VARIES, counted, data, flags, key, run};
use crate::Command;
use crate::command::{Extent, KeySpec};
use crate::data::pops;
use crate::data::sorted_sets::{add, algebra, ends, members, ranges};

const POP: &str = "RW access delete";
const READS: &[KeySpec] = &[key(1, "RO access")];
const DELETES: &[KeySpec] = &[key(1, "RW delete")];
const AWAITS: &[KeySpec] = &[run(1, Extent::AllBut(1), POP)];
const COMBINES: &[KeySpec] = &[counted(1, "RO access")];
const STORES: &[KeySpec] = &[key(1, "OW update"), counted(2, "RO access")];

pub(super) const COMMANDS: &[Command] = &[
    data("bzmpop", -5, pops::bmpop::<SortedSet>, flags![WRITE BLOCKING])
        .keys(&[counted(2, POP)])
        .doc(
            "7.0.0",
            "wait-seconds numkeys key... <MIN|MAX> [COUNT count]",
            "Waits for one of several sorted sets, and takes members from it.",
        ),
    data("bzpopmax", -3, ends::bzpopmax, flags![WRITE BLOCKING FAST]).keys(AWAITS).doc(
        "5.0.0",
        "key... wait-seconds",
        "Waits for one of several sorted sets, and takes its highest member.",
    ),
    data("bzpopmin", -3, ends::bzpopmin, flags![WRITE BLOCKING FAST]).keys(AWAITS).doc(
        "5.0.0",
        "key... wait-seconds",
        "Waits for one of several sorted sets, and takes its lowest member.",
    ),
    data("zadd", -4, add::zadd, flags![WRITE DENYOOM FAST]).keys(&[key(1, "RW update")]).doc(
        "1.2.0",
        "key [NX|XX] [GT|LT] [CH] [INCR] <score member>...",
        "Adds members to a sorted set, or changes their scores.",
    ),
    data("zcard", 2, members::zcard, flags![READONLY FAST]).keys(&[key(1, "RO")]).doc(
        "1.2.0",
        "key",
        "Counts the members of a sorted set.",
    ),
    data("zcount", 4, ranges::zcount, flags![READONLY FAST]).keys(READS).doc(
        "2.0.0",
        "key min max",
        "Counts the members between two scores.",
    ),
    data("zdiff", -3, algebra::zdiff, flags![READONLY]).keys(COMBINES).doc(
        "6.2.0",
        "numkeys key... [WITHSCORES]",
        "Gives the members of one sorted set that no other has.",
    ),
    data("zdiffstore", -4, algebra::zdiffstore, flags![WRITE DENYOOM]).keys(STORES).doc(
        "6.2.0",
        "destination numkeys key...",
        "Stores the members of one sorted set that no other has.",
    ),
    data("zincrby", 4, add::zincrby, flags![WRITE DENYOOM FAST])
        .keys(&[key(1, "RW access update")])
        .doc("1.2.0", "key amount member", "Adds to a member's score."),
    data("zinter", -3, algebra::zinter, flags![READONLY]).keys(COMBINES).doc(
        "6.2.0",
        "numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]",
        "Gives the members that all the sorted sets have.",
    ),
    data("zintercard", -3, algebra::zintercard, flags![READONLY]).keys(COMBINES).doc(
        "7.0.0",
        "numkeys key... [LIMIT count]",
        "Counts the members that all the sorted sets have.",
    ),
    data("zinterstore", -4, algebra::zinterstore, flags![WRITE DENYOOM]).keys(STORES).doc(
        "2.0.0",
        "destination numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM|MIN|MAX|COUNT>]",
        "Stores the members that all the sorted sets have.",
    ),
    data("zlexcount", 4, ranges::zlexcount, flags![READONLY FAST]).keys(READS).doc(
        "2.8.9",
        "key min max",
        "Counts the members between two names.",
    ),
    data("zmpop", -4, pops::mpop::<SortedSet>, flags![WRITE]).keys(&[counted(1, POP)]).doc(
        "7.0.0",
        "numkeys key... <MIN|MAX> [COUNT count]",
        "Takes members from the first sorted set that has any.",
    ),
    data("zmscore", -3, members::zmscore, flags![READONLY FAST]).keys(READS).doc(
        "6.2.0",
        "key member...",
        "Reads the scores of several members.",
    ),
    data("zpopmax", -2, ends::zpopmax, flags![WRITE FAST]).keys(&[key(1, POP)]).doc(
        "5.0.0",
        "key [count]",
        "Takes the members with the highest scores.",
    ),
    data("zpopmin", -2, ends::zpopmin, flags![WRITE FAST]).keys(&[key(1, POP)]).doc(
        "5.0.0",
        "key [count]",
        "Takes the members with the lowest scores.",
    ),
    data("zrandmember", -2, members::zrandmember, flags![READONLY]).keys(READS).tips(VARIES).doc(
        "6.2.0",
        "key [count [WITHSCORES]]",
        "Reads members of a sorted set at random.",
    ),
    data("zrange", -4, ranges::zrange, flags![READONLY]).keys(READS).doc(
        "1.2.0",
        "key from to [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
        "Reads the members between two ranks, scores or names.",
    ),
    data("zrangebylex", -4, ranges::zrangebylex, flags![READONLY]).keys(READS).doc(
        "2.8.9",
        "key min max [LIMIT offset count]",
        "Reads the members between two names.",
    ),
    data("zrangebyscore", -4, ranges::zrangebyscore, flags![READONLY]).keys(READS).doc(
        "1.0.5",
        "key min max [WITHSCORES] [LIMIT offset count]",
        "Reads the members between two scores.",
    ),
    data("zrangestore", -5, ranges::zrangestore, flags![WRITE DENYOOM])
        .keys(&[key(1, "OW update"), key(2, "RO access")])
        .doc(
            "6.2.0",
            "destination source from to [BYSCORE|BYLEX] [REV] [LIMIT offset count]",
            "Stores the members between two ranks, scores or names.",
        ),
    data("zrank", -3, members::zrank, flags![READONLY FAST]).keys(READS).doc(
        "2.0.0",
        "key member [WITHSCORE]",
        "Counts the members below one.",
    ),
    data("zrem", -3, members::zrem, flags![WRITE FAST]).keys(DELETES).doc(
        "1.2.0",
        "key member...",
        "Removes members from a sorted set.",
    ),
    data("zremrangebylex", 4, ranges::zremrangebylex, flags![WRITE]).keys(DELETES).doc(
        "2.8.9",
        "key min max",
        "Removes the members between two names.",
    ),
    data("zremrangebyrank", 4, ranges::zremrangebyrank, flags![WRITE]).keys(DELETES).doc(
        "2.0.0",
        "key start end",
        "Removes the members between two ranks.",
    ),
    data("zremrangebyscore", 4, ranges::zremrangebyscore, flags![WRITE]).keys(DELETES).doc(
        "1.2.0",
        "key min max",
        "Removes the members between two scores.",
    ),
    data("zrevrange", -4, ranges::zrevrange, flags![READONLY]).keys(READS).doc(
        "1.2.0",
        "key start end [WITHSCORES]",
        "Reads the members between two ranks, from the highest down.",
    ),
    data("zrevrangebylex", -4, ranges::zrevrangebylex, flags![READONLY]).keys(READS).doc(
        "2.8.9",
        "key max min [LIMIT offset count]",
        "Reads the members between two names, from the highest down.",
    ),
    data("zrevrangebyscore", -4, ranges::zrevrangebyscore, flags![READONLY]).keys(READS).doc(
        "2.2.0",
        "key max min [WITHSCORES] [LIMIT offset count]",
        "Reads the members between two scores, from the highest down.",
    ),
    data("zrevrank", -3, members::zrevrank, flags![READONLY FAST]).keys(READS).doc(
        "2.0.0",
        "key member [WITHSCORE]",
        "Counts the members above one.",
    ),
    data("zscan", -3, members::zscan, flags![READONLY]).keys(READS).tips(VARIES).doc(
        "2.8.0",
        "key cursor [MATCH pattern] [COUNT count]",
        "Goes through a sorted set, a few members at a time.",
    ),
    data("zscore", 3, members::zscore, flags![READONLY FAST]).keys(READS).doc(
        "1.2.0",
        "key member",
        "Reads a member's score.",
    ),
    data("zunion", -3, algebra::zunion, flags![READONLY]).keys(COMBINES).doc(
        "6.2.0",
        "numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]",
        "Gives the members that any of the sorted sets has.",
    ),
    data("zunionstore", -4, algebra::zunionstore, flags![WRITE DENYOOM]).keys(STORES).doc(
        "2.0.0",
        "destination numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM|MIN|MAX|COUNT>]",
        "Stores the members that any of the sorted sets has.",
    ),
];
