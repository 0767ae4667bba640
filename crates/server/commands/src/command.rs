//! One row of the command table.

use crate::{Call, Error};

/// A command or a subcommand.
#[derive(Clone, Copy, Debug)]
pub struct Command {
    /// In lower case. A subcommand's is `config|get`.
    pub name: &'static str,
    /// The number of arguments, names included. A negative one is a minimum.
    pub arity: i32,
    pub flags: Flags,
    pub handler: Handler,
    pub(crate) index: usize,
    pub about: About,
}

#[derive(Clone, Copy, Debug)]
pub enum Handler {
    Data(DataHandler),
    Server(ServerCommand),
}

pub(crate) type DataHandler = fn(&mut Call<'_>) -> Result<(), Error>;

/// The commands that the node implements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerCommand {
    Auth,
    Hello,
    Quit,
    Reset,
    Multi,
    Exec,
    Discard,
    Watch,
    Unwatch,
    Info,
    Role,
    Shutdown,
    Save,
    BgSave,
    BgRewriteAof,
    LastSave,
    ReplicaOf,
    Failover,
    Lossless,
    Psync,
    Sync,
    ReplConf,
    Wait,
    WaitAof,
    Debug,
    FlushAll,
    Config(ConfigCommand),
    Client(ClientCommand),
    PubSub(PubSubCommand),
    Script(ScriptCommand),
    Monitor,
    Slowlog(SlowlogCommand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PubSubCommand {
    Subscribe,
    PSubscribe,
    SSubscribe,
    Unsubscribe,
    PUnsubscribe,
    SUnsubscribe,
    Publish,
    SPublish,
    Channels,
    ShardChannels,
    NumSub,
    ShardNumSub,
    NumPat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptCommand {
    Eval,
    EvalRo,
    EvalSha,
    EvalShaRo,
    Exists,
    Flush,
    Kill,
    Load,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlowlogCommand {
    Get,
    Len,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigCommand {
    Get,
    Set,
    Rewrite,
    ResetStat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCommand {
    Id,
    Info,
    List,
    Kill,
    GetName,
    SetName,
    SetInfo,
    Reply,
    Unblock,
    Pause,
    Unpause,
    NoEvict,
    NoTouch,
    GetRedir,
}

bitflags::bitflags! {
    /// Redis's command flags. `COMMAND` lists them in this order, by these names in lower case.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1 << 0;
        /// Reads keys and changes none.
        const READONLY = 1 << 1;
        /// May use more memory.
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        /// May wait for a key.
        const BLOCKING = 1 << 6;
        /// Allowed while the data is being loaded.
        const LOADING = 1 << 7;
        /// Allowed on a replica that refuses to serve stale data.
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        /// Allowed before `AUTH`.
        const NO_AUTH = 1 << 12;
        /// May be given no keys.
        const NO_MANDATORY_KEYS = 1 << 13;
        /// Refused while a replica loads new data beside the old.
        const NO_ASYNC_LOADING = 1 << 14;
        const NO_MULTI = 1 << 15;
        /// Its arguments decide where its keys are. Follows from the row's keys.
        const MOVABLEKEYS = 1 << 16;
        /// Allowed while a script is overrunning.
        const ALLOW_BUSY = 1 << 17;
    }
}

/// What only `COMMAND` and `HELP` need. Lists of words are written as those print them.
#[derive(Clone, Copy, Debug)]
pub struct About {
    pub group: &'static str,
    /// The version of Redis that introduced the command.
    pub(crate) since: &'static str,
    /// In the notation that `describe::usage` reads.
    pub usage: &'static str,
    pub summary: &'static str,
    pub(crate) keys: &'static [KeySpec],
    /// The ACL categories that follow from neither the flags nor the group.
    pub(crate) categories: &'static str,
    /// Hints to cluster clients and proxies.
    pub(crate) tips: &'static str,
}

/// A run of arguments that are keys.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeySpec {
    pub(crate) first: usize,
    /// If given, the run starts after this word, which is looked for from `first` on.
    pub(crate) keyword: Option<&'static str>,
    pub(crate) extent: Extent,
    pub(crate) step: usize,
    /// What the command does to these keys.
    pub(crate) flags: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Extent {
    Fixed(usize),
    /// Leaves out so many arguments at the end.
    AllBut(usize),
    /// The first half of the arguments that remain.
    Half,
    /// The run starts with the number of its keys.
    Counted,
    /// Only the command can tell.
    Unknown,
}

impl KeySpec {
    pub(crate) const fn is_movable(&self) -> bool {
        self.keyword.is_some() || !matches!(self.extent, Extent::Fixed(_) | Extent::AllBut(_))
    }
}

impl Command {
    pub fn is_after_redis_7_2(&self) -> bool {
        self.about.since >= "7.4"
    }

    /// Whether Redis leaves it to a module.
    pub fn is_of_module(&self) -> bool {
        self.name.contains('.')
    }

    /// The command's position in `all()`, below `COUNT`.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    #[inline]
    pub fn accepts(&self, arg_count: usize) -> bool {
        let arity = self.arity.unsigned_abs() as usize;
        arg_count == arity || (self.arity < 0 && arg_count > arity)
    }

    /// The names of the command and of the subcommand, if this is one.
    pub(crate) fn split_name(&self) -> Option<(&'static str, &'static str)> {
        self.name.split_once('|')
    }
}
