//! The commands that run and keep Lua scripts.

use super::row::{ON_ALL_NODES, container, counted, flags, help, server};
use crate::ScriptCommand::{self, Eval, EvalRo, EvalSha, EvalShaRo, Exists, Flush, Kill, Load};
use crate::{Command, Flags, ServerCommand};

const RUNS: Flags = flags![NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS];
const READS: Flags = RUNS.union(Flags::READONLY);
const BY_SOURCE: &str = "script numkeys [key...] [arg...]";
const BY_NAME: &str = "sha1 numkeys [key...] [arg...]";

const fn row(name: &'static str, arity: i32, which: ScriptCommand, flags: Flags) -> Command {
    server(name, arity, ServerCommand::Script(which), flags)
}

pub(super) const COMMANDS: &[Command] = &[
    row("eval", -3, Eval, RUNS).keys(&[counted(2, "RW access update")]).doc(
        "2.6.0",
        BY_SOURCE,
        "Runs a Lua script as one unit.",
    ),
    row("eval_ro", -3, EvalRo, READS).keys(&[counted(2, "RO access")]).doc(
        "7.0.0",
        BY_SOURCE,
        "Runs a Lua script that may not write.",
    ),
    row("evalsha", -3, EvalSha, RUNS).keys(&[counted(2, "RW access update")]).doc(
        "2.6.0",
        BY_NAME,
        "Runs a loaded script.",
    ),
    row("evalsha_ro", -3, EvalShaRo, READS).keys(&[counted(2, "RO access")]).doc(
        "7.0.0",
        BY_NAME,
        "Runs a loaded script that may not write.",
    ),
    container("script").doc("2.6.0", "", "Manages the loaded scripts."),
    row("script|exists", -3, Exists, flags![NOSCRIPT])
        .tips("request_policy:all_shards response_policy:agg_logical_and")
        .doc("2.6.0", "sha1...", "Tells which scripts are loaded."),
    row("script|flush", -2, Flush, flags![NOSCRIPT]).tips(ON_ALL_NODES).doc(
        "2.6.0",
        "[ASYNC|SYNC]",
        "Forgets every script.",
    ),
    help("script|help", "5.0.0"),
    row("script|kill", 2, Kill, flags![NOSCRIPT ALLOW_BUSY])
        .tips("request_policy:all_shards response_policy:one_succeeded")
        .doc("2.6.0", "", "Stops a script that overruns, unless it has written."),
    row("script|load", 3, Load, flags![NOSCRIPT STALE]).tips(ON_ALL_NODES).doc(
        "2.6.0",
        "script",
        "Compiles a script, and gives its SHA-1.",
    ),
];
