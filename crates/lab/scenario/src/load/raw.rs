//! A scenario as its file spells it. These types and their comments are also the JSON Schema.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::{Deref, Range};

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use toml::Spanned;

use super::error::Problem;
use crate::{Cause, Damage, Failover, Filesystem, StoredFile, ViolationKind, WorkloadKind, limits};

/// A failure to simulate, and what it is expected to lose.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "Lastwrite scenario")]
pub(super) struct Scenario {
    /// The version of the scenario format, which is 1.
    #[schemars(range(min = 1, max = 1))]
    #[expect(dead_code, reason = "checking it against the schema is its only use")]
    format: u8,
    /// What happens, in one sentence.
    pub about: Option<String>,
    /// When the clients stop, such as "8s".
    pub duration: Text,
    /// Decides every random choice of the run. Default 1.
    pub seed: Option<u64>,
    /// The simulator's time step. Default "1ms".
    pub tick: Option<Text>,
    /// How long replicas get to catch up after the duration. Default "30s".
    pub settle: Option<Text>,
    /// The server that the nodes behave as: "redis-7.2", faults included, or "lastwrite". Default
    /// "redis-7.2", unless a safeguard or a planted bug is on. Or a name from --server-bin NAME=PATH.
    pub server: Option<Text>,
    /// Known bugs to plant in every node, by the names that `lastwrite bugs` lists.
    pub bugs: Option<Vec<Text>>,
    /// Data that is there at the start, such as "30gb". It costs time, but no memory.
    pub dataset: Option<Located<Amount>>,
    /// The size of a typical value in the dataset. Default 100 bytes.
    pub dataset_value_size: Option<Located<Amount>>,
    /// Names for sets of nodes, Sentinels and clients, such as { east = ["a", "s1", "app"] }.
    pub groups: Option<Entries<Located<Vec<Text>>>>,
    /// What happens, and when, such as { at = "2s", kill = "a" }.
    #[schemars(length(max = limits::STEPS))]
    pub steps: Option<Vec<Located<Step>>>,
    /// redis.conf directives for every node.
    pub config: Option<Directives>,
    /// The nodes by name, such as [nodes.a].
    #[serde(default)]
    pub nodes: Located<Entries<Node>>,
    /// A Redis Cluster of a real binary, in place of [nodes].
    pub cluster: Option<Located<Cluster>>,
    /// Sentinels that watch the first master, named s1, s2 and so on.
    pub sentinel: Option<Sentinel>,
    /// The links between machines.
    pub network: Option<Network>,
    /// Every node's disk.
    pub disk: Option<Disk>,
    /// The writers by name, such as [clients.writer].
    pub clients: Option<Entries<Client>>,
    /// Applications, such as [apps.lock].
    pub apps: Option<crate::apps::Table>,
    /// What the outcome must be.
    pub expect: Option<Expect>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Node {
    /// The name of the node that this one replicates.
    pub replicaof: Option<Text>,
    /// Directives for this node alone. They override [config].
    pub config: Option<Directives>,
    /// A redis.conf, relative to the scenario file. [config] overrides it.
    pub config_file: Option<Text>,
    /// An RDB file to boot from, relative to the scenario file.
    pub rdb: Option<Text>,
    /// The binary that this node runs, by its name from --server-bin NAME=PATH.
    pub server: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Cluster {
    /// How many masters share the slots. They are named a1, b1 and so on. Default 3.
    #[schemars(range(min = 3, max = limits::NODES))]
    pub shards: Option<usize>,
    /// How many replicas each master has. Those of a1 are named a2, a3 and so on. Default 1.
    #[schemars(range(max = limits::NODES))]
    pub replicas: Option<usize>,
    /// How long a node may be silent before it is missed. Default "15s".
    pub node_timeout: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Sentinel {
    /// How many there are. Default 3.
    #[schemars(range(min = 1, max = limits::SENTINELS))]
    pub count: Option<usize>,
    /// How many must miss the master. Default: a majority.
    #[schemars(range(min = 1, max = limits::SENTINELS))]
    pub quorum: Option<usize>,
    /// How long a node may be silent before it is missed. Default "30s".
    pub down_after: Option<Text>,
    /// How long each phase of a failover may take. Default "180s".
    pub failover_timeout: Option<Text>,
    /// How many replicas are moved to a new master at once. Default 1.
    #[schemars(range(min = 1, max = limits::NODES))]
    pub parallel_syncs: Option<usize>,
    /// How long a restarted master may be loading before it is missed. Default: for ever.
    pub reboot_down_after: Option<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Network {
    /// One way: a time or a range. Default "1ms..3ms".
    pub latency: Option<Text>,
    /// Bytes a second, per link. Default "100mb".
    pub bandwidth: Option<Located<Amount>>,
    /// Whether nodes and Sentinels know each other by name, and not by address. Default false.
    pub hostnames: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Disk {
    /// How long an fsync takes: a time or a range. Default "2ms".
    pub fsync: Option<Text>,
    /// How long the kernel leaves a change unsynced: a time or a range. Default "30s..35s".
    pub writeback: Option<Text>,
    /// On "ext4", the default, any fsync commits earlier changes of names. On "posix" it does not.
    pub filesystem: Option<Filesystem>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Client {
    /// A node's name, "master" to follow promote steps, or "sentinel" to ask the Sentinels.
    /// Default "sentinel" if there are any, else "master".
    pub to: Option<Text>,
    /// What the client writes. Default "unique".
    pub workload: Option<WorkloadKind>,
    /// For the workload "replay": what MONITOR has printed, or one command a line.
    pub file: Option<Text>,
    /// What to send, in order, each quoted as for redis-cli. An inner array is a transaction.
    #[schemars(length(min = 1))]
    pub commands: Option<Vec<Located<Request>>>,
    /// Writes a second. Default 100, or the times in a replayed file.
    #[schemars(range(min = 1, max = limits::RATE))]
    pub rate: Option<u32>,
    /// Bytes in each value, such as 16 (the default) or "1kb".
    pub value_size: Option<Located<Amount>>,
    /// When the client starts. Default "0s".
    pub from: Option<Text>,
    /// When the client stops. Default: the duration.
    pub until: Option<Text>,
    /// How long the client waits for a reply before it reconnects. Default "1s".
    pub timeout: Option<Text>,
    /// Sent after each write, such as "WAIT 1 100" or "WAITAOF 1 0 2000".
    pub confirm: Option<Text>,
    /// Whether it sends its unanswered writes again when it reconnects. Default false.
    pub retry: Option<Located<bool>>,
    /// With Sentinels: "on-error", the default, or "on-event" to follow +switch-master as well.
    pub failover: Option<Located<Failover>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Expect {
    /// Acknowledged writes lost: a number, or a range such as "1..400" or "1..".
    pub lost: Option<Located<Amount>>,
    /// Lost writes that WAIT or WAITAOF had confirmed: a number or a range.
    pub confirmed_lost: Option<Located<Amount>>,
    /// Writes answered with an error: a number or a range.
    pub rejected: Option<Located<Amount>>,
    /// Writes that took effect twice, because they were sent again: a number or a range.
    pub duplicated: Option<Located<Amount>>,
    /// The longest time without an acknowledged write, in milliseconds: a number or a range.
    pub outage_ms: Option<Located<Amount>>,
    /// Full resyncs granted: a number or a range.
    pub full_syncs: Option<Located<Amount>>,
    /// Partial resyncs granted: a number or a range.
    pub partial_syncs: Option<Located<Amount>>,
    /// Exactly the causes of the losses, such as ["not-fsynced"].
    pub causes: Option<Vec<Cause>>,
    /// Exactly the kinds of promise broken. Default: none.
    pub violations: Option<Vec<ViolationKind>>,
    /// The surviving master: a node's name, or "none".
    pub master: Option<Text>,
    /// The nodes that must refuse to boot, such as ["a"].
    pub refused: Option<Vec<Text>>,
    /// Figures of applications, such as apps.lock.overlaps = "1..".
    pub apps: Option<Entries<Entries<Located<Amount>>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Step {
    /// Fires at this time, such as "2s", or at one that the seed draws from "2s..4s".
    pub at: Option<Text>,
    /// Fires at a crash point, such as "a: save.renamed".
    pub when: Option<Text>,
    /// Fires this long after the step before it, such as "500ms" or "100ms..1s".
    pub after: Option<Text>,
    /// Fires when a node is up, down, master, replica or synced, such as "c: synced".
    pub once: Option<Text>,
    /// With times: fires again at this interval, such as "10s".
    pub every: Option<Text>,
    /// With every: how often it fires in all.
    #[schemars(range(min = 1, max = limits::STEPS))]
    pub times: Option<Located<u32>>,
    /// How long the fault lasts, such as "40s". Default: to the end, or until a step lifts it.
    #[serde(rename = "for")]
    pub span: Option<Text>,

    /// SIGKILL for this node: its memory goes, the page cache stays.
    pub kill: Option<Text>,
    /// This node loses power, and with it whatever was not fsynced.
    pub power_off: Option<Text>,
    /// With power-off: a seeded part of the unsynced data survives.
    pub tear: Option<Located<bool>>,
    /// This node stops cleanly.
    pub shutdown: Option<Text>,
    /// This node boots from its disk, in the role last given.
    pub start: Option<Text>,
    /// With start: directives that hold from this boot on.
    pub config: Option<Located<Directives>>,
    /// With start: the server that it runs from this boot on, by its name from --server-bin.
    pub server: Option<Text>,
    /// With start: the node comes back under another IP address.
    pub new_address: Option<Located<bool>>,
    /// With new-address: how long its name still gives the old address, or "never". Default "0s".
    pub resolves: Option<Text>,
    /// The process that is writing this node's snapshot is killed.
    pub kill_child: Option<Text>,
    /// This node cannot fork, so no save, rewrite or full sync can begin.
    pub fail_fork: Option<Text>,
    /// SIGSTOP for this node.
    pub pause: Option<Text>,
    /// SIGCONT for this node.
    pub resume: Option<Text>,
    /// This node's wall clock is stepped.
    pub clock: Option<Text>,
    /// With clock: how far, such as "-30s".
    pub by: Option<Text>,

    /// Two nodes, such as ["a", "b"]: their connections stay open, and bytes wait.
    #[schemars(length(equal = 2))]
    pub cut: Option<Located<[Text; 2]>>,
    /// With cut: only bytes from the first node to the second wait.
    pub one_way: Option<Located<bool>>,
    /// Two nodes, such as ["a", "b"]: their connections are reset, and new ones refused.
    #[schemars(length(equal = 2))]
    pub sever: Option<Located<[Text; 2]>>,
    /// This node is cut from every other. Clients still reach it.
    pub isolate: Option<Text>,
    /// The link between two nodes, such as ["a", "b"], or every link of one, is slower.
    pub slow_link: Option<Located<Links>>,
    /// With slow-link: the latency one way, as a time or a range.
    pub latency: Option<Text>,
    /// With slow-link: bytes a second, such as "1mb".
    pub bandwidth: Option<Located<Amount>>,
    /// Lifts link faults: between two nodes, such as ["a", "b"], or "all".
    pub heal: Option<Located<Links>>,

    /// No fsync finishes on this node.
    pub stall_fsync: Option<Text>,
    /// Every fsync fails on this node.
    pub fail_fsync: Option<Text>,
    /// This node's disk has no space left.
    pub fill_disk: Option<Text>,
    /// This node's fsyncs take longer.
    pub slow_disk: Option<Text>,
    /// With slow-disk: how long an fsync takes, as a time or a range.
    pub fsync: Option<Text>,
    /// A file on this node's disk is damaged.
    pub corrupt: Option<Text>,
    /// With corrupt: which file.
    pub file: Option<Located<StoredFile>>,
    /// With corrupt: what happens to the file. Default "flip-value".
    pub how: Option<Located<Damage>>,
    /// This node loses every file.
    pub wipe_disk: Option<Text>,

    /// This node gets REPLICAOF NO ONE.
    pub promote: Option<Text>,
    /// Two nodes, such as ["c", "b"]: the first becomes a replica of the second.
    #[schemars(length(equal = 2))]
    pub follow: Option<Located<[Text; 2]>>,
    /// Two nodes of a Cluster, such as ["a1", "b1"]: slots move from the first shard to the second.
    #[schemars(length(equal = 2))]
    pub reshard: Option<Located<[Text; 2]>>,
    /// With reshard: how many slots.
    #[schemars(range(min = 1, max = crate::Slot::COUNT))]
    pub slots: Option<Located<u16>>,
    /// This node is sent a command.
    pub on: Option<Text>,
    /// With on: the command, quoted as for redis-cli.
    pub send: Option<Text>,
    /// With on: the reply it must get: a string, an integer, an array or "(nil)".
    pub reply: Option<Located<Reply>>,
    /// With on: how the error that it must get begins.
    pub error: Option<Text>,
}

pub(crate) type Text = Located<String>;
pub(super) type Directives = Entries<Located<DirectiveValue>>;

/// Declares a value that can be spelled in several ways, and its schema.
macro_rules! either {
    ($name:ident { $($variant:ident($inner:ty)),* } $schema:tt) => {
        #[derive(Deserialize)]
        #[serde(untagged)]
        pub(super) enum $name {
            $($variant($inner)),*
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

either!(Amount { Number(u64), Text(String) } { "type": ["integer", "string"], "minimum": 0 });

either!(Links { Of(String), Between([String; 2]) } {
    "type": ["string", "array"], "items": { "type": "string" }, "minItems": 2, "maxItems": 2
});

either!(Request { Command(String), Transaction(Vec<String>) } {
    "type": ["string", "array"], "items": { "type": "string" }, "minItems": 1
});

either!(Reply { Integer(i64), Text(String), Array(Vec<Reply>) } {
    "type": ["string", "integer", "array"], "items": { "type": ["string", "integer", "array"] }
});

either!(DirectiveValue { Text(String), Number(i64), Switch(bool), Repeated(Vec<DirectiveValue>) } {
    "type": ["string", "integer", "boolean", "array"],
    "items": { "type": ["string", "integer", "boolean"] },
    "minItems": 1
});

/// A value that remembers where it was written.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Located<T>(Spanned<T>);

impl<T> Located<T> {
    pub(super) fn span(&self) -> Range<usize> {
        self.0.span()
    }

    pub(super) fn problem(&self, cause: impl Display) -> Problem {
        Problem::new(self.span(), cause)
    }
}

/// What is left out has no place in the file.
impl<T> Default for Located<Entries<T>> {
    fn default() -> Self {
        Self(Spanned::new(0..0, Entries(Vec::new())))
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_ref()
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

/// A table whose keys the author chooses, in file order.
pub(super) struct Entries<T>(pub Vec<(Text, T)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = BTreeMap::<Spanned<String>, T>::deserialize(deserializer)?;
        let mut entries: Vec<_> = table.into_iter().map(|(key, v)| (Located(key), v)).collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        Ok(Self(entries))
    }
}

impl<T: JsonSchema> JsonSchema for Entries<T> {
    fn schema_name() -> Cow<'static, str> {
        BTreeMap::<String, T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, T>::json_schema(generator)
    }
}

/// The JSON Schema of a scenario file. It has no references, so it can be read top-down.
pub fn json_schema() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(forbid_null));
    settings.into_generator().into_root_schema_for::<Scenario>().into()
}

/// An optional key may be left out, but TOML has no null to give it.
fn forbid_null(schema: &mut Schema) {
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            let only = only.clone();
            schema.insert("type".to_owned(), only);
        }
    }
}
