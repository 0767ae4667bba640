//! The commands on lists.

use lastwrite_store::List;

use super::row::{counted, data, flags, key, run};
use crate::Command;
use crate::command::{Extent, KeySpec};
use crate::data::{list_ends, lists, pops};

const POP: &str = "RW access delete";
const READS: &[KeySpec] = &[key(1, "RO access")];
const INSERTS: &[KeySpec] = &[key(1, "RW insert")];
const DELETES: &[KeySpec] = &[key(1, "RW delete")];
const MOVES: &[KeySpec] = &[key(1, POP), key(2, "RW insert")];
const AWAITS: &[KeySpec] = &[run(1, Extent::AllBut(1), POP)];

pub(super) const COMMANDS: &[Command] = &[
    data("blmove", 6, list_ends::blmove, flags![WRITE DENYOOM BLOCKING]).keys(MOVES).doc(
        "6.2.0",
        "source destination <LEFT|RIGHT> <LEFT|RIGHT> wait-seconds",
        "Waits for an element, and moves it to another list.",
    ),
    data("blmpop", -5, pops::bmpop::<List>, flags![WRITE BLOCKING]).keys(&[counted(2, POP)]).doc(
        "7.0.0",
        "wait-seconds numkeys key... <LEFT|RIGHT> [COUNT count]",
        "Waits for one of several lists, and takes elements from it.",
    ),
    data("blpop", -3, list_ends::blpop, flags![WRITE BLOCKING]).keys(AWAITS).doc(
        "2.0.0",
        "key... wait-seconds",
        "Waits for one of several lists, and takes its first element.",
    ),
    data("brpop", -3, list_ends::brpop, flags![WRITE BLOCKING]).keys(AWAITS).doc(
        "2.0.0",
        "key... wait-seconds",
        "Waits for one of several lists, and takes its last element.",
    ),
    data("brpoplpush", 4, list_ends::brpoplpush, flags![WRITE DENYOOM BLOCKING]).keys(MOVES).doc(
        "2.2.0",
        "source destination wait-seconds",
        "Waits for a last element, and moves it to the front of a list.",
    ),
    data("lindex", 3, lists::lindex, flags![READONLY]).keys(READS).doc(
        "1.0.0",
        "key index",
        "Reads one element of a list.",
    ),
    data("linsert", 5, lists::linsert, flags![WRITE DENYOOM]).keys(INSERTS).doc(
        "2.2.0",
        "key <BEFORE|AFTER> pivot element",
        "Adds an element beside another.",
    ),
    data("llen", 2, lists::llen, flags![READONLY FAST]).keys(&[key(1, "RO")]).doc(
        "1.0.0",
        "key",
        "Counts the elements of a list.",
    ),
    data("lmove", 5, list_ends::lmove, flags![WRITE DENYOOM]).keys(MOVES).doc(
        "6.2.0",
        "source destination <LEFT|RIGHT> <LEFT|RIGHT>",
        "Moves an element from an end of one list to an end of another.",
    ),
    data("lmpop", -4, pops::mpop::<List>, flags![WRITE]).keys(&[counted(1, POP)]).doc(
        "7.0.0",
        "numkeys key... <LEFT|RIGHT> [COUNT count]",
        "Takes elements from the first list that has any.",
    ),
    data("lpop", -2, list_ends::lpop, flags![WRITE FAST]).keys(&[key(1, POP)]).doc(
        "1.0.0",
        "key [count]",
        "Takes the first elements of a list.",
    ),
    data("lpos", -3, lists::lpos, flags![READONLY]).keys(READS).doc(
        "6.0.6",
        "key element [RANK rank] [COUNT count] [MAXLEN length]",
        "Finds where an element is in a list.",
    ),
    data("lpush", -3, list_ends::lpush, flags![WRITE DENYOOM FAST]).keys(INSERTS).doc(
        "1.0.0",
        "key element...",
        "Adds elements to the front of a list.",
    ),
    data("lpushx", -3, list_ends::lpushx, flags![WRITE DENYOOM FAST]).keys(INSERTS).doc(
        "2.2.0",
        "key element...",
        "Adds elements to the front of a list that exists.",
    ),
    data("lrange", 4, lists::lrange, flags![READONLY]).keys(READS).doc(
        "1.0.0",
        "key start end",
        "Reads part of a list.",
    ),
    data("lrem", 4, lists::lrem, flags![WRITE]).keys(DELETES).doc(
        "1.0.0",
        "key count element",
        "Removes the elements that equal the one given.",
    ),
    data("lset", 4, lists::lset, flags![WRITE DENYOOM]).keys(&[key(1, "RW update")]).doc(
        "1.0.0",
        "key index element",
        "Replaces one element of a list.",
    ),
    data("ltrim", 4, lists::ltrim, flags![WRITE]).keys(DELETES).doc(
        "1.0.0",
        "key start end",
        "Keeps only part of a list.",
    ),
    data("rpop", -2, list_ends::rpop, flags![WRITE FAST]).keys(&[key(1, POP)]).doc(
        "1.0.0",
        "key [count]",
        "Takes the last elements of a list.",
    ),
    data("rpoplpush", 3, list_ends::rpoplpush, flags![WRITE DENYOOM]).keys(MOVES).doc(
        "1.2.0",
        "source destination",
        "Moves the last element of one list to the front of another.",
    ),
    data("rpush", -3, list_ends::rpush, flags![WRITE DENYOOM FAST]).keys(INSERTS).doc(
        "1.0.0",
        "key element...",
        "Adds elements to the back of a list.",
    ),
    data("rpushx", -3, list_ends::rpushx, flags![WRITE DENYOOM FAST]).keys(INSERTS).doc(
        "2.2.0",
        "key element...",
        "Adds elements to the back of a list that exists.",
    ),
];
