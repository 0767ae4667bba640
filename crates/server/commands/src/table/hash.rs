//! The commands on hashes.

use super::row::{ORDER_VARIES, VARIES, data, flags, key};
use crate::command::KeySpec;
use crate::data::hashes;
use crate::{Command, Flags};

const READS: &[KeySpec] = &[key(1, "RO access")];
const INSPECTS: &[KeySpec] = &[key(1, "RO")];
const EDITS: &[KeySpec] = &[key(1, "RW access update")];
const SETS: &[KeySpec] = &[key(1, "RW update")];
const READ: Flags = flags![READONLY];
const READ_FAST: Flags = flags![READONLY FAST];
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
        "key cursor [MATCH pattern] [COUNT count]",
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
