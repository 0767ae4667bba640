//! The commands on hashes.

use super::row::{ORDER_VARIES, VARIES, data, flags, key};
use crate::command::KeySpec;
use crate::data::hashes::{self, deadlines};
use crate::{Command, Flags};

const READS: &[KeySpec] = &[key(1, "RO access")];
const INSPECTS: &[KeySpec] = &[key(1, "RO")];
const EDITS: &[KeySpec] = &[key(1, "RW access update")];
const SETS: &[KeySpec] = &[key(1, "RW update")];
const READ: Flags = flags![READONLY];
const READ_FAST: Flags = flags![READONLY FAST];
const WRITE_FAST: Flags = flags![WRITE FAST];
const GROWS_FAST: Flags = flags![WRITE DENYOOM FAST];

pub(super) const COMMANDS: &[Command] = &[
    data("hdel", -3, hashes::hdel, flags![WRITE FAST]).keys(&[key(1, "RW delete")]).doc(
        "2.0.0",
        "key field...",
        "Removes fields.",
    ),
    data("hexists", 3, hashes::hexists, READ_FAST).keys(INSPECTS).doc(
        "2.0.0",
        "key field",
        "Tells whether a field is there.",
    ),
    data("hget", 3, hashes::hget, READ_FAST).keys(READS).doc(
        "2.0.0",
        "key field",
        "Reads a field.",
    ),
    data("hgetall", 2, hashes::hgetall, READ).keys(READS).tips(ORDER_VARIES).doc(
        "2.0.0",
        "key",
        "Reads every field and its value.",
    ),
    data("hincrby", 4, hashes::hincrby, GROWS_FAST).keys(EDITS).doc(
        "2.0.0",
        "key field increment",
        "Adds to the integer in a field.",
    ),
    data("hincrbyfloat", 4, hashes::hincrbyfloat, GROWS_FAST).keys(EDITS).doc(
        "2.6.0",
        "key field amount",
        "Adds to the floating-point number in a field.",
    ),
    data("hkeys", 2, hashes::hkeys, READ).keys(READS).tips(ORDER_VARIES).doc(
        "2.0.0",
        "key",
        "Lists the fields.",
    ),
    data("hlen", 2, hashes::hlen, READ_FAST).keys(INSPECTS).doc(
        "2.0.0",
        "key",
        "Counts the fields.",
    ),
    data("hmget", -3, hashes::hmget, READ_FAST).keys(READS).doc(
        "2.0.0",
        "key field...",
        "Reads several fields.",
    ),
    data("hmset", -4, hashes::hmset, GROWS_FAST).keys(SETS).doc(
        "2.0.0",
        "key <field value>...",
        "The old form of HSET, which answers OK.",
    ),
    data("hrandfield", -2, hashes::hrandfield, READ).keys(READS).tips(VARIES).doc(
        "6.2.0",
        "key [count [WITHVALUES]]",
        "Picks fields at random.",
    ),
    data("hscan", -3, hashes::hscan, READ).keys(READS).tips(VARIES).doc(
        "2.8.0",
        "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
        "Goes through the fields, a few at a time.",
    ),
    data("hset", -4, hashes::hset, GROWS_FAST).keys(SETS).doc(
        "2.0.0",
        "key <field value>...",
        "Stores fields.",
    ),
    data("hsetnx", 4, hashes::hsetnx, GROWS_FAST).keys(&[key(1, "RW insert")]).doc(
        "2.0.0",
        "key field value",
        "Stores a field, unless it is taken.",
    ),
    data("hstrlen", 3, hashes::hstrlen, READ_FAST).keys(INSPECTS).doc(
        "3.2.0",
        "key field",
        "Counts the bytes of a field's value.",
    ),
    data("hvals", 2, hashes::hvals, READ).keys(READS).tips(ORDER_VARIES).doc(
        "2.0.0",
        "key",
        "Lists the values.",
    ),
];

#[rustfmt::skip]
pub(super) const DEADLINES: &[Command] = &[
    data("hexpire", -6, deadlines::hexpire, WRITE_FAST).keys(SETS)
        .doc("7.4.0", "key seconds [NX|XX|GT|LT] FIELDS <count field...>", "Gives fields some seconds to live."),
    data("hpexpire", -6, deadlines::hpexpire, WRITE_FAST).keys(SETS)
        .doc("7.4.0", "key milliseconds [NX|XX|GT|LT] FIELDS <count field...>", "Gives fields some milliseconds to live."),
    data("hexpireat", -6, deadlines::hexpireat, WRITE_FAST).keys(SETS)
        .doc("7.4.0", "key unix-time-seconds [NX|XX|GT|LT] FIELDS <count field...>", "Gives fields a deadline, in seconds."),
    data("hpexpireat", -6, deadlines::hpexpireat, WRITE_FAST).keys(SETS)
        .doc("7.4.0", "key unix-time-milliseconds [NX|XX|GT|LT] FIELDS <count field...>", "Gives fields a deadline, in milliseconds."),
    data("httl", -5, deadlines::httl, READ_FAST).keys(READS).tips(VARIES)
        .doc("7.4.0", "key FIELDS <count field...>", "Counts the seconds that fields have left."),
    data("hpttl", -5, deadlines::hpttl, READ_FAST).keys(READS).tips(VARIES)
        .doc("7.4.0", "key FIELDS <count field...>", "Counts the milliseconds that fields have left."),
    data("hexpiretime", -5, deadlines::hexpiretime, READ_FAST).keys(READS)
        .doc("7.4.0", "key FIELDS <count field...>", "Reads the deadlines of fields, in seconds."),
    data("hpexpiretime", -5, deadlines::hpexpiretime, READ_FAST).keys(READS)
        .doc("7.4.0", "key FIELDS <count field...>", "Reads the deadlines of fields, in milliseconds."),
    data("hpersist", -5, deadlines::hpersist, WRITE_FAST).keys(SETS)
        .doc("7.4.0", "key FIELDS <count field...>", "Takes the deadlines of fields away."),
    data("hgetdel", -5, deadlines::hgetdel, WRITE_FAST).keys(&[key(1, "RW access delete")])
        .doc("8.0.0", "key FIELDS <count field...>", "Reads fields and removes them."),
    data("hgetex", -5, deadlines::hgetex, WRITE_FAST).keys(EDITS)
        .doc("8.0.0", "key [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST] FIELDS <count field...>", "Reads fields and changes their deadlines."),
    data("hsetex", -6, deadlines::hsetex, GROWS_FAST).keys(SETS)
        .doc("8.0.0", "key [FNX|FXX] [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL] FIELDS <count <field value>...>", "Stores fields with a deadline."),
];
