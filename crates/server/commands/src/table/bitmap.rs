//! The commands on strings as bitmaps and as HyperLogLogs.

use super::row::{data, every, flags, key};
use crate::Command;
use crate::command::KeySpec;
use crate::data::{bitfield, bits, hyperloglog};

const READS: &[KeySpec] = &[key(1, "RO access")];

pub(super) const COMMANDS: &[Command] = &[
    data("bitcount", -2, bits::bitcount, flags![READONLY]).keys(READS).doc("2.6.0", "key [start end [BYTE|BIT]]", "Counts the ones in a string."),
    data("bitfield", -2, bitfield::bitfield, flags![WRITE DENYOOM]).keys(&[key(1, "RW access update variable_flags")]).doc(
        "3.2.0",
        "key [GET <encoding offset>|[OVERFLOW <WRAP|SAT|FAIL>] <SET <encoding offset value>|INCRBY <encoding offset increment>>]...",
        "Reads and changes integers of any width inside a string.",
    ),
    data("bitfield_ro", -2, bitfield::bitfield_ro, flags![READONLY FAST]).keys(READS).doc("6.0.0", "key [GET <encoding offset>]...", "Reads integers of any width inside a string."),
    data("bitop", -4, bits::bitop, flags![WRITE DENYOOM]).keys(&[key(2, "OW update"), KeySpec { first: 3, ..every(1, "RO access") }]).doc(
        "2.6.0",
        "<AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE> destkey sourcekey...",
        "Combines strings bit by bit, and stores the result.",
    ),
    data("bitpos", -3, bits::bitpos, flags![READONLY]).keys(READS).doc("2.8.7", "key bit [start [end [BYTE|BIT]]]", "Finds the first one or zero in a string."),
    data("getbit", 3, bits::getbit, flags![READONLY FAST]).keys(READS).doc("2.2.0", "key offset", "Reads one bit of a string."),
    data("setbit", 4, bits::setbit, flags![WRITE DENYOOM]).keys(&[key(1, "RW access update")]).doc("2.2.0", "key offset bit", "Changes one bit of a string."),
];

pub(super) const HYPERLOGLOG: &[Command] =
    &[
        data("pfadd", -2, hyperloglog::pfadd, flags![WRITE DENYOOM FAST])
            .keys(&[key(1, "RW insert")])
            .doc("2.8.9", "key [element]...", "Shows elements to a HyperLogLog."),
        data("pfcount", -2, hyperloglog::pfcount, flags![READONLY])
            .keys(&[every(1, "RW access")])
            .doc("2.8.9", "key...", "Estimates how many distinct elements were added."),
        data("pfmerge", -2, hyperloglog::pfmerge, flags![WRITE DENYOOM])
            .keys(&[key(1, "RW access insert"), KeySpec { first: 2, ..every(1, "RO access") }])
            .doc(
                "2.8.9",
                "destkey [sourcekey]...",
                "Adds to one HyperLogLog all that others have seen.",
            ),
    ];
