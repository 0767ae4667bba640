//! The commands on strings.

use super::row::{counted, data, every, flags, key, run};
use crate::command::{Extent, KeySpec};
use crate::data::{get, lcs, numbers, ranges, set};
use crate::{Command, Flags};

const READS: &[KeySpec] = &[key(1, "RO access")];
const EDITS: &[KeySpec] = &[key(1, "RW access update")];
const GROWS: Flags = flags![WRITE DENYOOM];
const GROWS_FAST: Flags = flags![WRITE DENYOOM FAST];

pub(super) const COMMANDS: &[Command] = &[
    data("get", 2, get::get, flags![READONLY FAST]).keys(READS).doc("1.0.0", "key", "Reads a string."),
    data("set", -3, set::set, GROWS).keys(&[key(1, "RW access update variable_flags")]).doc(
        "1.0.0",
        "key value [NX|XX|IFEQ value|IFNE value] [GET] [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL]",
        "Stores a string, in place of whatever the key held.",
    ),
    data("append", 3, ranges::append, GROWS_FAST).keys(&[key(1, "RW insert")]).doc("2.0.0", "key value", "Adds bytes to the end of a string."),
    data("decr", 2, numbers::decr, GROWS_FAST).keys(EDITS).doc("1.0.0", "key", "Subtracts one from an integer."),
    data("decrby", 3, numbers::decrby, GROWS_FAST).keys(EDITS).doc("1.0.0", "key decrement", "Subtracts from an integer."),
    data("getdel", 2, get::getdel, flags![WRITE FAST]).keys(&[key(1, "RW access delete")]).doc("6.2.0", "key", "Reads a string and deletes it."),
    data("getex", -2, get::getex, flags![WRITE FAST]).keys(EDITS).doc(
        "6.2.0",
        "key [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST]",
        "Reads a string and changes its deadline.",
    ),
    data("getrange", 4, ranges::getrange, flags![READONLY]).keys(READS).doc("2.4.0", "key start end", "Reads part of a string."),
    data("getset", 3, set::getset, GROWS_FAST).keys(EDITS).doc("1.0.0", "key value", "Stores a string and gives the one before."),
    data("incr", 2, numbers::incr, GROWS_FAST).keys(EDITS).doc("1.0.0", "key", "Adds one to an integer."),
    data("incrby", 3, numbers::incrby, GROWS_FAST).keys(EDITS).doc("1.0.0", "key increment", "Adds to an integer."),
    data("incrbyfloat", 3, numbers::incrbyfloat, GROWS_FAST).keys(EDITS).doc("2.6.0", "key amount", "Adds to a floating-point number."),
    data("lcs", -3, lcs::lcs, flags![READONLY]).keys(&[run(1, Extent::Fixed(2), "RO access")]).doc(
        "7.0.0",
        "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
        "Finds the longest subsequence that two strings share.",
    ),
    data("mget", -2, get::mget, flags![READONLY FAST]).keys(&[every(1, "RO access")]).tips("request_policy:multi_shard").doc("1.0.0", "key...", "Reads several strings."),
    data("mset", -3, set::mset, GROWS).keys(&[every(2, "OW update")]).tips("request_policy:multi_shard response_policy:all_succeeded").doc("1.0.1", "<key value>...", "Stores several strings as one write."),
    data("msetex", -4, set::msetex, GROWS).keys(&[KeySpec { step: 2, ..counted(1, "OW update") }]).doc(
        "8.4.0",
        "numkeys <key value>... [NX|XX] [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL]",
        "Stores several strings with one deadline.",
    ),
    data("msetnx", -3, set::msetnx, GROWS).keys(&[every(2, "OW insert")]).doc("1.0.1", "<key value>...", "Stores several strings, unless any key is taken."),
    data("psetex", 4, set::psetex, GROWS).keys(&[key(1, "OW update")]).doc("2.6.0", "key milliseconds value", "Stores a string for some milliseconds."),
    data("setex", 4, set::setex, GROWS).keys(&[key(1, "OW update")]).doc("2.0.0", "key seconds value", "Stores a string for some seconds."),
    data("setnx", 3, set::msetnx, GROWS_FAST).keys(&[key(1, "OW insert")]).doc("1.0.0", "key value", "Stores a string, unless the key is taken."),
    data("setrange", 4, ranges::setrange, GROWS).keys(&[key(1, "RW update")]).doc("2.2.0", "key offset value", "Overwrites part of a string."),
    data("strlen", 2, ranges::strlen, flags![READONLY FAST]).keys(&[key(1, "RO")]).doc("2.2.0", "key", "Counts the bytes of a string."),
    data("substr", 4, ranges::getrange, flags![READONLY]).keys(READS).doc("1.0.0", "key start end", "The old name of GETRANGE."),
];
