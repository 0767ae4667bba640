//! The commands on the server as a whole.

use super::row::{
    ON_ALL_NODES, ON_ALL_SHARDS, ORDER_VARIES, VARIES, container, data, flags, help, key, server,
};
use crate::ConfigCommand::{Get, ResetStat, Rewrite, Set};
use crate::ServerCommand::{
    BgRewriteAof, BgSave, Config, Debug, Failover, FlushAll, Info, LastSave, Lossless, Monitor,
    Psync, ReplConf, ReplicaOf, Role, Save, Shutdown, Slowlog, Sync,
};
use crate::data::{databases, object, probes};
use crate::describe::{docs, info, key_positions};
use crate::{Command, Flags, SlowlogCommand};

const ANY_STATE: Flags = flags![LOADING STALE];
const ADMIN: Flags = flags![ADMIN NOSCRIPT LOADING STALE];
const SLOWLOG: Flags = flags![ADMIN LOADING STALE];
const SNAPSHOTS: Flags = flags![ADMIN NOSCRIPT NO_ASYNC_LOADING];
const SNAPSHOTS_ALONE: Flags = SNAPSHOTS.union(Flags::NO_MULTI);
const SETS_ROLE: Flags = flags![ADMIN NOSCRIPT STALE NO_ASYNC_LOADING];

pub(super) const COMMANDS: &[Command] =
    &[
        server("bgrewriteaof", 1, BgRewriteAof, SNAPSHOTS).doc(
            "1.0.0",
            "",
            "Starts to replace the AOF with a snapshot.",
        ),
        server("bgsave", -1, BgSave, SNAPSHOTS).doc(
            "1.0.0",
            "[SCHEDULE]",
            "Starts to write the RDB, and goes on serving.",
        ),
        data("command", -1, info::info, ANY_STATE).categories("connection").tips(ORDER_VARIES).doc(
            "2.8.13",
            "",
            "Gives the arity, flags and key positions of every command.",
        ),
        data("command|count", 2, info::count, ANY_STATE).categories("connection").doc(
            "2.8.13",
            "",
            "Counts the commands.",
        ),
        data("command|docs", -2, docs::docs, ANY_STATE)
            .categories("connection")
            .tips(ORDER_VARIES)
            .doc("7.0.0", "[name...]", "Says what commands do and which arguments they take."),
        data("command|getkeys", -3, key_positions::getkeys, ANY_STATE)
            .categories("connection")
            .doc("2.8.13", "command [arg...]", "Picks the keys out of a request."),
        data("command|getkeysandflags", -3, key_positions::getkeysandflags, ANY_STATE)
            .categories("connection")
            .doc(
                "7.0.0",
                "command [arg...]",
                "Picks the keys out of a request, with what it does to each.",
            ),
        data("command|info", -2, info::info, ANY_STATE)
            .categories("connection")
            .tips(ORDER_VARIES)
            .doc("2.8.13", "[name...]", "Gives the arity, flags and key positions of commands."),
        data("command|list", -2, info::list, ANY_STATE)
            .categories("connection")
            .tips(ORDER_VARIES)
            .doc(
                "7.0.0",
                "[FILTERBY <MODULE name|ACLCAT category|PATTERN pattern>]",
                "Names the commands.",
            ),
        help("command|help", "5.0.0").categories("connection"),
        container("config").doc("2.0.0", "", "Reads and changes the configuration."),
        server("config|get", -3, Config(Get), ADMIN).doc(
            "2.0.0",
            "pattern...",
            "Reads the directives that match.",
        ),
        server("config|resetstat", 2, Config(ResetStat), ADMIN).tips(ON_ALL_NODES).doc(
            "2.0.0",
            "",
            "Zeroes the counters of INFO.",
        ),
        server("config|rewrite", 2, Config(Rewrite), ADMIN).tips(ON_ALL_NODES).doc(
            "2.8.0",
            "",
            "Brings the configuration file up to date.",
        ),
        server("config|set", -4, Config(Set), ADMIN).tips(ON_ALL_NODES).doc(
            "2.0.0",
            "<directive value>...",
            "Changes directives: all of them, or none.",
        ),
        help("config|help", "5.0.0"),
        data("dbsize", 1, databases::dbsize, flags![READONLY FAST])
            .categories("keyspace")
            .tips("request_policy:all_shards response_policy:agg_sum")
            .doc("1.0.0", "", "Counts the keys of this database."),
        server("debug", -2, Debug, ADMIN).doc(
            "1.0.0",
            "subcommand [arg...]",
            "Helps to test the server.",
        ),
        server("failover", -1, Failover, flags![ADMIN NOSCRIPT STALE]).doc(
            "6.2.0",
            "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
            "Pauses writes until a replica has them all, and swaps roles with it.",
        ),
        server("flushall", -1, FlushAll, flags![WRITE])
            .categories("keyspace dangerous")
            .tips(ON_ALL_SHARDS)
            .doc("1.0.0", "[ASYNC|SYNC]", "Empties every database."),
        data("flushdb", -1, databases::flushdb, flags![WRITE])
            .categories("keyspace dangerous")
            .tips(ON_ALL_SHARDS)
            .doc("1.0.0", "[ASYNC|SYNC]", "Empties this database."),
        server("info", -1, Info, ANY_STATE)
            .categories("dangerous")
            .tips("nondeterministic_output request_policy:all_shards response_policy:special")
            .doc("1.0.0", "[section...]", "Reports the server's state and counters."),
        server("lastsave", 1, LastSave, flags![LOADING STALE FAST])
            .categories("admin dangerous")
            .tips(VARIES)
            .doc("1.0.0", "", "Tells when the RDB was last written."),
        server("lossless", -3, Lossless, ADMIN.union(Flags::NO_MULTI)).doc(
            "7.2.0",
            "<FENCE epoch|ENROL epoch|LEAD epoch|JOIN self counts members>",
            "Carries the elections and handshakes of Lastwrite's lossless mode.",
        ),
        container("memory").doc("4.0.0", "", "Tells what memory is used for."),
        data("memory|usage", -3, object::memory_usage, flags![READONLY]).keys(&[key(2, "RO")]).doc(
            "4.0.0",
            "key [SAMPLES count]",
            "Counts the bytes that a key and its value take.",
        ),
        help("memory|help", "4.0.0"),
        server("monitor", 1, Monitor, ADMIN).doc("1.0.0", "", "Shows every command as it runs."),
        server("psync", -3, Psync, SNAPSHOTS_ALONE).doc(
            "2.8.0",
            "replicationid offset",
            "Asks for the replication stream from an offset on.",
        ),
        server("replconf", -1, ReplConf, ADMIN.union(Flags::ALLOW_BUSY)).doc(
            "3.0.0",
            "[<option value>...]",
            "Carries a replica's handshake and acknowledgements.",
        ),
        server("replicaof", 3, ReplicaOf, SETS_ROLE).doc(
            "5.0.0",
            "<host port|NO ONE>",
            "Follows a master, or becomes one.",
        ),
        server("role", 1, Role, flags![NOSCRIPT LOADING STALE FAST])
            .categories("admin dangerous")
            .doc("2.8.12", "", "Tells whether this is a master or a replica, and at what offset."),
        server("save", 1, Save, SNAPSHOTS_ALONE).doc(
            "1.0.0",
            "",
            "Writes the RDB, and serves nobody meanwhile.",
        ),
        server("shutdown", -1, Shutdown, ADMIN.union(flags![NO_MULTI ALLOW_BUSY])).doc(
            "1.0.0",
            "[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]",
            "Stops the server cleanly.",
        ),
        server("slaveof", 3, ReplicaOf, SETS_ROLE).doc(
            "1.0.0",
            "<host port|NO ONE>",
            "The old name of REPLICAOF.",
        ),
        container("slowlog").doc("2.2.12", "", "Keeps the commands that took long."),
        server("slowlog|get", -2, Slowlog(SlowlogCommand::Get), SLOWLOG).doc(
            "2.2.12",
            "[count]",
            "Gives the latest slow commands.",
        ),
        help("slowlog|help", "6.2.0"),
        server("slowlog|len", 2, Slowlog(SlowlogCommand::Len), SLOWLOG).doc(
            "2.2.12",
            "",
            "Counts the slow commands that are kept.",
        ),
        server("slowlog|reset", 2, Slowlog(SlowlogCommand::Reset), SLOWLOG).doc(
            "2.2.12",
            "",
            "Forgets the slow commands.",
        ),
        data("swapdb", 3, databases::swapdb, flags![WRITE FAST])
            .categories("keyspace dangerous")
            .doc("4.0.0", "index index", "Exchanges the contents of two databases."),
        server("sync", 1, Sync, SNAPSHOTS_ALONE).doc(
            "1.0.0",
            "",
            "Asks for a snapshot, and the replication stream after it.",
        ),
        data("time", 1, probes::time, flags![LOADING STALE FAST]).tips(VARIES).doc(
            "2.6.0",
            "",
            "Reads the server's clock.",
        ),
    ];
