//! The commands on streams.

use super::row::{VARIES, container, data, flags, help, key, run};
use crate::command::{Extent, KeySpec};
use crate::data::stream::{claim, groups, info, pending, range, read, references, write};
use crate::{Command, Flags};

const READS: &[KeySpec] = &[key(1, "RO access")];
const EDITS: &[KeySpec] = &[key(1, "RW update")];
const DELETES: &[KeySpec] = &[key(1, "RW delete")];
const DESCRIBES: &[KeySpec] = &[key(2, "RO access")];
const WRITE_FAST: Flags = flags![WRITE FAST];

const fn streams_from(position: usize) -> KeySpec {
    KeySpec { keyword: Some("STREAMS"), ..run(position, Extent::Half, "RO access") }
}

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &[
    data("xack", -4, pending::xack, WRITE_FAST).keys(EDITS)
        .doc("5.0.0", "key group entry-id...", "Takes entries off a group's pending list."),
    data("xackdel", -6, references::xackdel, WRITE_FAST).keys(&[key(1, "RW update delete")]).doc(
        "8.2.0",
        "key group [KEEPREF|DELREF|ACKED] IDS <count entry-id...>",
        "Acknowledges entries and deletes them.",
    ),
    data("xdelex", -5, references::xdelex, WRITE_FAST).keys(DELETES).doc(
        "8.2.0",
        "key [KEEPREF|DELREF|ACKED] IDS <count entry-id...>",
        "Deletes entries, with regard to the groups.",
    ),
    data("xadd", -5, write::xadd, flags![WRITE DENYOOM FAST]).keys(EDITS).tips(VARIES).doc(
        "5.0.0",
        "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [<MAXLEN|MINID> [=|~] threshold [LIMIT count]] <*|entry-id> <field value>...",
        "Adds an entry to a stream, and may trim it.",
    ),
    data("xautoclaim", -6, claim::xautoclaim, WRITE_FAST).keys(DELETES).tips(VARIES).doc(
        "6.2.0",
        "key group consumer min-idle-time first-id [COUNT count] [JUSTID]",
        "Finds pending entries that have lain idle, and gives them to a consumer.",
    ),
    data("xclaim", -6, claim::xclaim, WRITE_FAST).keys(EDITS).tips(VARIES).doc(
        "5.0.0",
        "key group consumer min-idle-time entry-id... [IDLE milliseconds] [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID last-id]",
        "Gives pending entries to a consumer.",
    ),
    data("xdel", -3, write::xdel, WRITE_FAST).keys(DELETES)
        .doc("5.0.0", "key entry-id...", "Deletes entries from a stream."),
    container("xgroup").doc("5.0.0", "", "Manages a stream's consumer groups."),
    data("xgroup|create", -5, groups::create, flags![WRITE DENYOOM]).keys(&[key(2, "RW insert")]).doc(
        "5.0.0",
        "key group <last-id|$> [MKSTREAM] [ENTRIESREAD count]",
        "Creates a group, which reads on from an id.",
    ),
    data("xgroup|createconsumer", 5, groups::createconsumer, flags![WRITE DENYOOM]).keys(&[key(2, "RW insert")])
        .doc("6.2.0", "key group consumer", "Adds a consumer to a group."),
    data("xgroup|delconsumer", 5, groups::delconsumer, flags![WRITE]).keys(&[key(2, "RW delete")])
        .doc("5.0.0", "key group consumer", "Removes a consumer, and forgets its pending entries."),
    data("xgroup|destroy", 4, groups::destroy, flags![WRITE]).keys(&[key(2, "RW delete")])
        .doc("5.0.0", "key group", "Removes a group."),
    data("xgroup|setid", -5, groups::setid, flags![WRITE]).keys(&[key(2, "RW update")])
        .doc("5.0.0", "key group <last-id|$> [ENTRIESREAD count]", "Sets the id from which a group reads on."),
    help("xgroup|help", "5.0.0"),
    container("xinfo").doc("5.0.0", "", "Describes streams, groups and consumers."),
    data("xinfo|consumers", 4, info::consumers, flags![READONLY]).keys(DESCRIBES).tips(VARIES)
        .doc("5.0.0", "key group", "Lists a group's consumers."),
    data("xinfo|groups", 3, info::groups, flags![READONLY]).keys(DESCRIBES)
        .doc("5.0.0", "key", "Lists a stream's groups, and how far each lags."),
    data("xinfo|stream", -3, info::stream, flags![READONLY]).keys(DESCRIBES)
        .doc("5.0.0", "key [FULL [COUNT count]]", "Describes a stream."),
    help("xinfo|help", "5.0.0"),
    data("xlen", 2, range::xlen, flags![READONLY FAST]).keys(&[key(1, "RO")])
        .doc("5.0.0", "key", "Counts the entries of a stream."),
    data("xpending", -3, pending::xpending, flags![READONLY]).keys(READS).tips(VARIES).doc(
        "5.0.0",
        "key group [[IDLE milliseconds] first-id last-id count [consumer]]",
        "Sums up or lists the entries that were delivered and not acknowledged.",
    ),
    data("xrange", -4, range::xrange, flags![READONLY]).keys(READS)
        .doc("5.0.0", "key first-id last-id [COUNT count]", "Reads the entries between two ids."),
    data("xread", -4, read::xread, flags![READONLY BLOCKING]).keys(&[streams_from(1)]).doc(
        "5.0.0",
        "[COUNT count] [BLOCK milliseconds] STREAMS <key... entry-id...>",
        "Reads the entries after an id in each stream, and may wait for some.",
    ),
    data("xreadgroup", -7, read::xreadgroup, flags![WRITE BLOCKING]).keys(&[streams_from(4)]).doc(
        "5.0.0",
        "GROUP <group consumer> [COUNT count] [BLOCK milliseconds] [NOACK] STREAMS <key... entry-id...>",
        "Delivers new entries to a consumer, or repeats its pending ones.",
    ),
    data("xrevrange", -4, range::xrevrange, flags![READONLY]).keys(READS)
        .doc("5.0.0", "key last-id first-id [COUNT count]", "Reads the entries between two ids, newest first."),
    data("xsetid", -3, write::xsetid, flags![WRITE DENYOOM FAST]).keys(EDITS).doc(
        "5.0.0",
        "key last-id [ENTRIESADDED count] [MAXDELETEDID entry-id]",
        "Sets a stream's last id and its counters.",
    ),
    data("xtrim", -4, write::xtrim, flags![WRITE]).keys(DELETES).tips(VARIES).doc(
        "5.0.0",
        "key <MAXLEN|MINID> [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]",
        "Drops the oldest entries of a stream.",
    ),
];
