//! The commands that change which function libraries are kept.

use super::row::{container, data, flags, help};
use crate::data::functions::{delete, flush, load, restore};
use crate::{Command, Flags};

const ADDS: Flags = flags![WRITE DENYOOM NOSCRIPT];
const REMOVES: Flags = flags![WRITE NOSCRIPT];
const EVERYWHERE: &str = "request_policy:all_shards response_policy:all_succeeded";

pub(super) const COMMANDS: &[Command] = &[
    container("function").doc(
        "7.0.0",
        "",
        "Manages function libraries, which are kept but not run.",
    ),
    data("function|delete", 3, delete, REMOVES).tips(EVERYWHERE).doc(
        "7.0.0",
        "library-name",
        "Deletes a library.",
    ),
    data("function|flush", -2, flush, REMOVES).tips(EVERYWHERE).doc(
        "7.0.0",
        "[ASYNC|SYNC]",
        "Deletes every library.",
    ),
    help("function|help", "7.0.0"),
    data("function|load", -3, load, ADDS).tips(EVERYWHERE).doc(
        "7.0.0",
        "[REPLACE] function-code",
        "Keeps a library. Only a master or the AOF may send it.",
    ),
    data("function|restore", -3, restore, ADDS).tips(EVERYWHERE).doc(
        "7.0.0",
        "serialized-value [FLUSH|APPEND|REPLACE]",
        "Keeps dumped libraries. Only a master or the AOF may send it.",
    ),
];
