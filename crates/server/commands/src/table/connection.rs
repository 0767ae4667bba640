//! The commands on a connection and its transaction.

use super::row::{
    ON_ALL_NODES, ON_ALL_SHARDS, VARIES, container, data, every, flags, help, server,
};
use crate::ClientCommand::{
    GetName, GetRedir, Id, Info, Kill, List, NoEvict, NoTouch, Pause, Reply, SetInfo, SetName,
    Unblock, Unpause,
};
use crate::ServerCommand::{
    Auth, Client, Discard, Exec, Hello, Multi, Quit, Reset, Unwatch, Watch,
};
use crate::data::{databases, probes};
use crate::{Command, Flags};

const ANY_STATE: Flags = flags![NOSCRIPT LOADING STALE];
const ADMIN: Flags = ANY_STATE.union(Flags::ADMIN);
const QUICK: Flags = ANY_STATE.union(flags![FAST ALLOW_BUSY]);
const HANDSHAKE: Flags = QUICK.union(Flags::NO_AUTH);

pub(super) const COMMANDS: &[Command] = &[
    server("auth", -2, Auth, HANDSHAKE).doc("1.0.0", "[username] password", "Logs in."),
    container("client").doc("2.4.0", "", "Shows and manages connections."),
    server("client|getname", 2, Client(GetName), ANY_STATE).doc(
        "2.6.9",
        "",
        "Gives this connection's name.",
    ),
    server("client|getredir", 2, Client(GetRedir), ANY_STATE).doc(
        "6.0.0",
        "",
        "Gives -1, because keys are not tracked for clients' caches.",
    ),
    server("client|id", 2, Client(Id), ANY_STATE).doc("5.0.0", "", "Gives this connection's id."),
    server("client|info", 2, Client(Info), ANY_STATE).tips(VARIES).doc(
        "6.2.0",
        "",
        "Describes this connection.",
    ),
    server("client|kill", -3, Client(Kill), ADMIN).doc(
        "2.4.0",
        "<ip:port|<ID id|TYPE type|USER username|ADDR ip:port|LADDR ip:port|SKIPME <YES|NO>>...>",
        "Closes the connections that pass every filter.",
    ),
    server("client|list", -2, Client(List), ADMIN).tips(VARIES).doc(
        "2.4.0",
        "[TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [ID id...]",
        "Describes connections, one to a line.",
    ),
    server("client|no-evict", 3, Client(NoEvict), ADMIN).doc(
        "7.0.0",
        "<ON|OFF>",
        "Marks this connection as one to keep when memory is short.",
    ),
    server("client|no-touch", 3, Client(NoTouch), ANY_STATE).doc(
        "7.2.0",
        "<ON|OFF>",
        "Keeps this connection from resetting the idle time of keys.",
    ),
    server("client|pause", -3, Client(Pause), ADMIN).doc(
        "3.0.0",
        "milliseconds [WRITE|ALL]",
        "Makes writes, or all requests, wait for a while.",
    ),
    server("client|reply", 3, Client(Reply), ANY_STATE).doc(
        "3.2.0",
        "<ON|OFF|SKIP>",
        "Turns this connection's replies on or off, or drops the next.",
    ),
    server("client|setinfo", 4, Client(SetInfo), ANY_STATE).tips(ON_ALL_NODES).doc(
        "7.2.0",
        "<LIB-NAME name|LIB-VER version>",
        "Records which client library this connection uses.",
    ),
    server("client|setname", 3, Client(SetName), ANY_STATE).tips(ON_ALL_NODES).doc(
        "2.6.9",
        "name",
        "Names this connection.",
    ),
    server("client|unblock", -3, Client(Unblock), ADMIN).doc(
        "5.0.0",
        "id [TIMEOUT|ERROR]",
        "Ends another connection's wait.",
    ),
    server("client|unpause", 2, Client(Unpause), ADMIN).doc(
        "6.2.0",
        "",
        "Ends the pause that CLIENT PAUSE began.",
    ),
    help("client|help", "5.0.0"),
    data("echo", 2, probes::echo, flags![LOADING STALE FAST]).doc(
        "1.0.0",
        "message",
        "Repeats its argument.",
    ),
    server("hello", -1, Hello, HANDSHAKE).doc(
        "6.0.0",
        "[protover [AUTH username password] [SETNAME name]]",
        "Chooses the protocol version, and describes the server.",
    ),
    data("ping", -1, probes::ping, flags![FAST]).tips(ON_ALL_SHARDS).doc(
        "1.0.0",
        "[message]",
        "Checks that the server answers.",
    ),
    server("quit", -1, Quit, HANDSHAKE).doc("1.0.0", "", "Hangs up after the last reply."),
    server("reset", 1, Reset, HANDSHAKE).doc("6.2.0", "", "Makes this connection like a new one."),
    data("select", 2, databases::select, flags![LOADING STALE FAST]).doc(
        "1.0.0",
        "index",
        "Chooses the database for later commands.",
    ),
];

pub(super) const TRANSACTIONS: &[Command] = &[
    server("discard", 1, Discard, QUICK).doc("2.0.0", "", "Drops the queued commands."),
    server("exec", 1, Exec, ANY_STATE.union(Flags::SKIP_SLOWLOG)).doc(
        "1.2.0",
        "",
        "Runs the queued commands as one unit.",
    ),
    server("multi", 1, Multi, QUICK).doc("1.2.0", "", "Queues commands until EXEC."),
    server("unwatch", 1, Unwatch, QUICK).doc("2.2.0", "", "Undoes every WATCH."),
    server("watch", -2, Watch, QUICK).keys(&[every(1, "RO")]).doc(
        "2.2.0",
        "key...",
        "Cancels the next EXEC if these keys change first.",
    ),
];
