//! The commands on keys of any type.

use super::row::{VARIES, container, data, every, flags, help, key, run, server};
use crate::ServerCommand::{Wait, WaitAof};
use crate::command::{Extent, KeySpec};
use crate::data::{deadlines, keys, object, payloads, scan, sort};
use crate::{Command, Flags};

const READS: &[KeySpec] = &[key(1, "RO access")];
const EDITS: &[KeySpec] = &[key(1, "RW update")];
const INSPECTS: &[KeySpec] = &[key(2, "RO")];
const READ_FAST: Flags = flags![READONLY FAST];
const WRITE_FAST: Flags = flags![WRITE FAST];
const SUMMED: &str = "request_policy:multi_shard response_policy:agg_sum";
const LEAST: &str = "request_policy:all_shards response_policy:agg_min";
const BY_PATTERN: KeySpec = run(2, Extent::Unknown, "RO access");
const SORTS: &str = "set sortedset list dangerous";

pub(super) const COMMANDS: &[Command] = &[
    data("copy", -3, keys::copy, flags![WRITE DENYOOM])
        .keys(&[key(1, "RO access"), key(2, "OW update")])
        .doc("6.2.0", "source destination [DB index] [REPLACE]", "Copies a key with its deadline."),
    data("del", -2, keys::del, flags![WRITE]).keys(&[every(1, "RM delete")]).tips(SUMMED).doc(
        "1.0.0",
        "key...",
        "Deletes keys.",
    ),
    data("dump", 2, payloads::dump, flags![READONLY]).keys(READS).tips(VARIES).doc(
        "2.6.0",
        "key",
        "Reads a value in the form that RESTORE takes.",
    ),
    data("exists", -2, keys::exists, READ_FAST).keys(&[every(1, "RO")]).tips(SUMMED).doc(
        "1.0.0",
        "key...",
        "Counts how many of the given keys exist.",
    ),
    data("expire", -3, deadlines::expire, WRITE_FAST).keys(EDITS).doc(
        "1.0.0",
        "key seconds [NX|XX|GT|LT]",
        "Gives a key some seconds to live.",
    ),
    data("expireat", -3, deadlines::expireat, WRITE_FAST).keys(EDITS).doc(
        "1.2.0",
        "key unix-time-seconds [NX|XX|GT|LT]",
        "Gives a key a deadline, in seconds.",
    ),
    data("expiretime", 2, deadlines::expiretime, READ_FAST).keys(READS).doc(
        "7.0.0",
        "key",
        "Reads a key's deadline, in seconds.",
    ),
    data("keys", 2, scan::keys, flags![READONLY])
        .categories("dangerous")
        .tips("request_policy:all_shards nondeterministic_output_order")
        .doc("1.0.0", "pattern", "Lists every key that matches."),
    data("move", 3, keys::move_key, WRITE_FAST).keys(&[key(1, "RW access update")]).doc(
        "1.0.0",
        "key index",
        "Takes a key to another database, unless it is taken there.",
    ),
    container("object").doc("2.2.3", "", "Tells how values are stored."),
    data("object|encoding", 3, object::encoding, flags![READONLY]).keys(INSPECTS).tips(VARIES).doc(
        "2.2.3",
        "key",
        "Names the form that Redis would store the value in.",
    ),
    data("object|freq", 3, object::freq, flags![READONLY]).keys(INSPECTS).tips(VARIES).doc(
        "4.0.0",
        "key",
        "Tells how often a key is used, under an LFU eviction policy.",
    ),
    data("object|idletime", 3, object::idletime, flags![READONLY]).keys(INSPECTS).tips(VARIES).doc(
        "2.2.3",
        "key",
        "Counts the seconds since a key was used.",
    ),
    data("object|refcount", 3, object::refcount, flags![READONLY]).keys(INSPECTS).tips(VARIES).doc(
        "2.2.3",
        "key",
        "Gives the reference count that the value would have in Redis.",
    ),
    help("object|help", "6.2.0"),
    data("persist", 2, deadlines::persist, WRITE_FAST).keys(EDITS).doc(
        "2.2.0",
        "key",
        "Takes a key's deadline away.",
    ),
    data("pexpire", -3, deadlines::pexpire, WRITE_FAST).keys(EDITS).doc(
        "2.6.0",
        "key milliseconds [NX|XX|GT|LT]",
        "Gives a key some milliseconds to live.",
    ),
    data("pexpireat", -3, deadlines::pexpireat, WRITE_FAST).keys(EDITS).doc(
        "2.6.0",
        "key unix-time-milliseconds [NX|XX|GT|LT]",
        "Gives a key a deadline, in milliseconds.",
    ),
    data("pexpiretime", 2, deadlines::pexpiretime, READ_FAST).keys(READS).doc(
        "7.0.0",
        "key",
        "Reads a key's deadline, in milliseconds.",
    ),
    data("pttl", 2, deadlines::pttl, READ_FAST).keys(READS).tips(VARIES).doc(
        "2.6.0",
        "key",
        "Counts the milliseconds that a key has left.",
    ),
    data("randomkey", 1, scan::randomkey, flags![READONLY])
        .tips("request_policy:all_shards response_policy:special nondeterministic_output")
        .doc("1.0.0", "", "Picks a key by chance."),
    data("rename", 3, keys::rename, flags![WRITE])
        .keys(&[key(1, "RW access delete"), key(2, "OW update")])
        .doc("1.0.0", "key newkey", "Renames a key, over any that has the new name."),
    data("renamenx", 3, keys::renamenx, WRITE_FAST)
        .keys(&[key(1, "RW access delete"), key(2, "OW insert")])
        .doc("1.0.0", "key newkey", "Renames a key, unless the new name is taken."),
    data("restore", -4, payloads::restore, flags![WRITE DENYOOM])
        .keys(&[key(1, "OW update")])
        .categories("dangerous")
        .doc(
            "2.6.0",
            "key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
            "Stores a value that DUMP gave.",
        ),
    data("scan", -2, scan::scan, flags![READONLY])
        .tips("nondeterministic_output request_policy:special response_policy:special")
        .doc(
            "2.8.0",
            "cursor [MATCH pattern] [COUNT count] [TYPE type]",
            "Lists the keys, a few with each call.",
        ),
    data("sort", -2, sort::sort, flags![WRITE DENYOOM]).keys(&[key(1, "RO access"), BY_PATTERN, KeySpec { flags: "OW update", ..BY_PATTERN }]).categories(SORTS).doc(
        "1.0.0",
        "key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC|DESC] [ALPHA] [STORE destination]",
        "Sorts the elements of a list, a set or a sorted set, and may store them.",
    ),
    data("sort_ro", -2, sort::sort_ro, flags![READONLY]).keys(&[key(1, "RO access"), BY_PATTERN]).categories(SORTS).doc(
        "7.0.0",
        "key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC|DESC] [ALPHA]",
        "Sorts the elements of a list, a set or a sorted set.",
    ),
    data("touch", -2, keys::touch, READ_FAST).keys(&[every(1, "RO")]).tips(SUMMED).doc(
        "3.2.1",
        "key...",
        "Resets the idle time of keys, and counts those that exist.",
    ),
    data("ttl", 2, deadlines::ttl, READ_FAST).keys(READS).tips(VARIES).doc(
        "1.0.0",
        "key",
        "Counts the seconds that a key has left.",
    ),
    data("type", 2, keys::type_name, READ_FAST).keys(&[key(1, "RO")]).doc(
        "1.0.0",
        "key",
        "Names the kind of value that a key holds.",
    ),
    data("unlink", -2, keys::unlink, WRITE_FAST).keys(&[every(1, "RM delete")]).tips(SUMMED).doc(
        "4.0.0",
        "key...",
        "Deletes keys, as DEL does.",
    ),
    server("wait", 3, Wait, flags![]).categories("connection").tips(LEAST).doc(
        "3.0.0",
        "numreplicas timeout",
        "Waits until replicas have this connection's writes.",
    ),
    server("waitaof", 4, WaitAof, flags![NOSCRIPT]).categories("connection").tips(LEAST).doc(
        "7.2.0",
        "numlocal numreplicas timeout",
        "Waits until this connection's writes are fsynced, here or on replicas.",
    ),
];
