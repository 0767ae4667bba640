//! The commands of publish and subscribe.

use super::row::{container, flags, help, server};
use crate::PubSubCommand::{self, *};
use crate::{Command, Flags, ServerCommand};

const ASKS: Flags = flags![PUBSUB LOADING STALE];
const LISTENS: Flags = ASKS.union(Flags::NOSCRIPT);
const SENDS: Flags = ASKS.union(Flags::FAST);

const fn row(name: &'static str, arity: i32, which: PubSubCommand, flags: Flags) -> Command {
    server(name, arity, ServerCommand::PubSub(which), flags)
}

pub(super) const COMMANDS: &[Command] = &[
    row("psubscribe", -2, PSubscribe, LISTENS).doc(
        "2.0.0",
        "pattern...",
        "Listens to the channels that match patterns.",
    ),
    row("publish", 3, Publish, SENDS).doc(
        "2.0.0",
        "channel message",
        "Sends a message to a channel, on the replicas too.",
    ),
    container("pubsub").doc("2.8.0", "", "Tells who listens to what."),
    row("pubsub|channels", -2, Channels, ASKS).doc(
        "2.8.0",
        "[pattern]",
        "Lists the channels that have listeners.",
    ),
    help("pubsub|help", "6.2.0"),
    row("pubsub|numpat", 2, NumPat, ASKS).doc(
        "2.8.0",
        "",
        "Counts the patterns that have listeners.",
    ),
    row("pubsub|numsub", -2, NumSub, ASKS).doc(
        "2.8.0",
        "[channel...]",
        "Counts the listeners of channels.",
    ),
    row("pubsub|shardchannels", -2, ShardChannels, ASKS).doc(
        "7.0.0",
        "[pattern]",
        "Lists the shard channels that have listeners.",
    ),
    row("pubsub|shardnumsub", -2, ShardNumSub, ASKS).doc(
        "7.0.0",
        "[shardchannel...]",
        "Counts the listeners of shard channels.",
    ),
    row("punsubscribe", -1, PUnsubscribe, LISTENS).doc(
        "2.0.0",
        "[pattern...]",
        "Stops listening to some patterns, or to all.",
    ),
    row("spublish", 3, SPublish, SENDS).doc(
        "7.0.0",
        "shardchannel message",
        "Sends a message to a shard channel, on the replicas too.",
    ),
    row("ssubscribe", -2, SSubscribe, LISTENS).doc(
        "7.0.0",
        "shardchannel...",
        "Listens to shard channels.",
    ),
    row("subscribe", -2, Subscribe, LISTENS).doc("2.0.0", "channel...", "Listens to channels."),
    row("sunsubscribe", -1, SUnsubscribe, LISTENS).doc(
        "7.0.0",
        "[shardchannel...]",
        "Stops listening to some shard channels, or to all.",
    ),
    row("unsubscribe", -1, Unsubscribe, LISTENS).doc(
        "2.0.0",
        "[channel...]",
        "Stops listening to some channels, or to all.",
    ),
];
