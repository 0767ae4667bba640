//! The commands on sets.

use super::row::{ORDER_VARIES, VARIES, counted, data, every, flags, key};
use crate::command::KeySpec;
use crate::data::{set_algebra, sets};
use crate::{Command, Flags};

const READS: &[KeySpec] = &[key(1, "RO access")];
const READS_ALL: &[KeySpec] = &[every(1, "RO access")];
const INSPECTS: &[KeySpec] = &[key(1, "RO")];
const SOURCES: KeySpec = KeySpec { first: 2, ..every(1, "RO access") };
const STORES: &[KeySpec] = &[key(1, "OW update"), SOURCES];
const READ: Flags = flags![READONLY];
const READ_FAST: Flags = flags![READONLY FAST];
const WRITE_FAST: Flags = flags![WRITE FAST];
const GROWS: Flags = flags![WRITE DENYOOM];

pub(super) const COMMANDS: &[Command] = &[
    data("sadd", -3, sets::sadd, flags![WRITE DENYOOM FAST]).keys(&[key(1, "RW insert")]).doc(
        "1.0.0",
        "key member...",
        "Adds members.",
    ),
    data("scard", 2, sets::scard, READ_FAST).keys(INSPECTS).doc(
        "1.0.0",
        "key",
        "Counts the members.",
    ),
    data("sdiff", -2, set_algebra::sdiff, READ).keys(READS_ALL).tips(ORDER_VARIES).doc(
        "1.0.0",
        "key...",
        "Lists the members that only the first set has.",
    ),
    data("sdiffstore", -3, set_algebra::sdiffstore, GROWS).keys(STORES).doc(
        "1.0.0",
        "destination key...",
        "Stores the members that only the first set has.",
    ),
    data("sinter", -2, set_algebra::sinter, READ).keys(READS_ALL).tips(ORDER_VARIES).doc(
        "1.0.0",
        "key...",
        "Lists the members that all the sets have.",
    ),
    data("sintercard", -3, set_algebra::sintercard, READ).keys(&[counted(1, "RO access")]).doc(
        "7.0.0",
        "numkeys key... [LIMIT limit]",
        "Counts the members that all the sets have.",
    ),
    data("sinterstore", -3, set_algebra::sinterstore, GROWS)
        .keys(&[key(1, "RW update"), SOURCES])
        .doc("1.0.0", "destination key...", "Stores the members that all the sets have."),
    data("sismember", 3, sets::sismember, READ_FAST).keys(INSPECTS).doc(
        "1.0.0",
        "key member",
        "Tells whether a member is there.",
    ),
    data("smembers", 2, sets::smembers, READ).keys(READS).tips(ORDER_VARIES).doc(
        "1.0.0",
        "key",
        "Lists the members.",
    ),
    data("smismember", -3, sets::smismember, READ_FAST).keys(READS).doc(
        "6.2.0",
        "key member...",
        "Tells which of several members are there.",
    ),
    data("smove", 4, sets::smove, WRITE_FAST)
        .keys(&[key(1, "RW access delete"), key(2, "RW insert")])
        .doc("1.0.0", "source destination member", "Moves a member to another set."),
    data("spop", -2, sets::spop, WRITE_FAST).keys(&[key(1, "RW access delete")]).tips(VARIES).doc(
        "1.0.0",
        "key [count]",
        "Removes members at random, and gives them.",
    ),
    data("srandmember", -2, sets::srandmember, READ).keys(READS).tips(VARIES).doc(
        "1.0.0",
        "key [count]",
        "Picks members at random.",
    ),
    data("srem", -3, sets::srem, WRITE_FAST).keys(&[key(1, "RW delete")]).doc(
        "1.0.0",
        "key member...",
        "Removes members.",
    ),
    data("sscan", -3, sets::sscan, READ).keys(READS).tips(VARIES).doc(
        "2.8.0",
        "key cursor [MATCH pattern] [COUNT count]",
        "Goes through the members, a few at a time.",
    ),
    data("sunion", -2, set_algebra::sunion, READ).keys(READS_ALL).tips(ORDER_VARIES).doc(
        "1.0.0",
        "key...",
        "Lists the members that any of the sets has.",
    ),
    data("sunionstore", -3, set_algebra::sunionstore, GROWS).keys(STORES).doc(
        "1.0.0",
        "destination key...",
        "Stores the members that any of the sets has.",
    ),
];
