//! The commands of `lastwrite cluster` that break or mend something.

use std::time::Duration;

use clap::{ArgAction, Args, Subcommand, value_parser};
use jiff::SignedDuration;
use lastwrite::cluster::{Damage, Order, StoredFile};

use crate::progress::{parse_size, parse_span, parse_time};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Send a member SIGKILL
    #[command(after_help = "Example: lastwrite cluster kill a")]
    Kill(Blow),
    /// Emulate a power cut: the member falls silent, and loses what it had not fsynced
    #[command(after_help = "Example: lastwrite cluster power-off a")]
    PowerOff {
        #[command(flatten)]
        blow: Blow,
        /// Leave a random part of what was not fsynced
        #[arg(long)]
        tear: bool,
    },
    /// Send a member SIGTERM, and wait until it has stopped
    #[command(after_help = "Example: lastwrite cluster shutdown a")]
    Shutdown { name: String },
    /// Start a member that is down, from its files
    #[command(after_help = "Example: lastwrite cluster start a")]
    Start { name: String },
    /// Send a member SIGSTOP
    #[command(after_help = "Example: lastwrite cluster pause b")]
    Pause { name: String },
    /// Send a member SIGCONT
    #[command(after_help = "Example: lastwrite cluster resume b")]
    Resume { name: String },
    /// Kill the child of a save, a rewrite or a full sync
    #[command(after_help = "Example: lastwrite cluster kill-child a")]
    KillChild { name: String },
    /// Turn the link between two members, or every link of one, into a black hole
    #[command(
        after_help = "The name `clients` stands for everyone who is no member.\n\nExample: lastwrite cluster cut a b"
    )]
    Cut {
        #[command(flatten)]
        link: Link,
        /// Drop only what the first sends to the second
        #[arg(long, requires = "other")]
        one_way: bool,
    },
    /// Cut a member off from all the others; clients still reach it
    #[command(after_help = "Example: lastwrite cluster isolate a")]
    Isolate { name: String },
    /// Reset the connections on a link, or on every link of one, and refuse new ones
    #[command(after_help = "Example: lastwrite cluster sever clients a")]
    Sever(Link),
    /// Delay a link, or every link of one, or limit its bandwidth
    #[command(after_help = "Example: lastwrite cluster slow-link a b --latency 80ms")]
    SlowLink {
        #[command(flatten)]
        link: Link,
        /// The delay in each direction
        #[arg(long, value_name = "TIME", value_parser = parse_span, required_unless_present = "bandwidth")]
        latency: Option<Duration>,
        /// Bytes for each second
        #[arg(long, value_name = "SIZE", value_parser = |it: &str| parse_size(it, 1..=1 << 40))]
        bandwidth: Option<u64>,
    },
    /// Mend the link between two members, the links and the disk of one, or everything
    #[command(after_help = "Example: lastwrite cluster heal a b")]
    Heal {
        #[arg(value_name = "NAME", num_args = 1..=2, action = ArgAction::Set)]
        names: Vec<String>,
    },
    /// Make each fsync of a node take longer, until `heal`
    #[command(after_help = "Example: lastwrite cluster slow-disk a --fsync 3s")]
    SlowDisk {
        name: String,
        #[arg(long, value_name = "TIME", value_parser = parse_span)]
        fsync: Duration,
    },
    /// Let no fsync of a node finish, until `heal`
    #[command(after_help = "Example: lastwrite cluster stall-fsync a")]
    StallFsync { name: String },
    /// Make every fsync of a node fail, until `heal`
    #[command(after_help = "Example: lastwrite cluster fail-fsync a")]
    FailFsync { name: String },
    /// Make a node's disk full, until `heal`
    #[command(after_help = "Example: lastwrite cluster fill-disk a")]
    FillDisk { name: String },
    /// Move a member's wall clock
    #[command(after_help = "Example: lastwrite cluster clock a --by -30s")]
    Clock {
        name: String,
        #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
        by: SignedDuration,
    },
    /// Damage one of a node's files
    #[command(after_help = "Example: lastwrite cluster corrupt a --file aof --how truncate")]
    Corrupt {
        name: String,
        /// aof, rdb or manifest
        #[arg(long, value_parser = |it: &str| serde_json::from_value::<StoredFile>(it.into()))]
        file: StoredFile,
        /// flip-value, garbage, zero-tail, truncate or remove
        #[arg(long, default_value = "flip-value", value_parser = |it: &str| serde_json::from_value::<Damage>(it.into()))]
        how: Damage,
    },
    /// Delete every file on a node's disk
    #[command(after_help = "Example: lastwrite cluster wipe-disk a")]
    WipeDisk { name: String },
    /// Make a node the master, and the others its replicas
    #[command(after_help = "Example: lastwrite cluster promote b")]
    Promote { name: String },
    /// Make one node a replica of another
    #[command(after_help = "Example: lastwrite cluster follow c b")]
    Follow { replica: String, master: String },
    /// Move slots from one master of a Redis Cluster to another
    #[command(after_help = "Example: lastwrite cluster reshard a1 b1 --slots 100")]
    Reshard {
        from: String,
        to: String,
        #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=16384))]
        slots: u16,
    },
}

#[derive(Args)]
pub(super) struct Blow {
    name: String,
    /// Wait until the node reaches this crash point, such as save.renamed
    #[arg(long, value_name = "POINT")]
    when: Option<String>,
}

#[derive(Args)]
pub(super) struct Link {
    name: String,
    other: Option<String>,
}

impl Blow {
    fn order(self, order: fn(String) -> Order) -> Order {
        let (node, order) = (self.name.clone(), order(self.name));
        match self.when {
            Some(point) => Order::When { node, point, order: order.into() },
            None => order,
        }
    }
}

impl Link {
    fn names(self) -> Vec<String> {
        [self.name].into_iter().chain(self.other).collect()
    }
}

impl From<Command> for Order {
    fn from(command: Command) -> Self {
        match command {
            Command::Kill(blow) => blow.order(Self::Kill),
            Command::PowerOff { blow, tear: false } => blow.order(Self::PowerOff),
            Command::PowerOff { blow, tear: true } => blow.order(Self::PowerOffTorn),
            Command::Shutdown { name } => Self::Shutdown(name),
            Command::Start { name } => Self::Start(name),
            Command::Pause { name } => Self::Pause(name),
            Command::Resume { name } => Self::Resume(name),
            Command::KillChild { name } => Self::KillChild(name),
            Command::Cut { link: Link { name, other: Some(to) }, one_way: true } => {
                Self::CutOneWay(name, to)
            }
            Command::Cut { link, .. } => Self::Cut(link.names()),
            Command::Isolate { name } => Self::Cut(vec![name]),
            Command::Sever(link) => Self::Sever(link.names()),
            Command::SlowLink { link, latency, bandwidth } => {
                Self::SlowLink { names: link.names(), latency, bytes_per_second: bandwidth }
            }
            // As in a scenario.
            Command::Heal { names } if names == ["all"] => Self::Heal(Vec::new()),
            Command::Heal { names } => Self::Heal(names),
            Command::SlowDisk { name, fsync } => Self::SlowDisk(name, fsync),
            Command::StallFsync { name } => Self::StallFsync(name),
            Command::FailFsync { name } => Self::FailFsync(name),
            Command::FillDisk { name } => Self::FillDisk(name),
            Command::Clock { name, by } => {
                Self::Clock(name, by.as_millis().try_into().unwrap_or(i64::MAX))
            }
            Command::Corrupt { name, file, how } => Self::Corrupt(name, file, how),
            Command::WipeDisk { name } => Self::WipeDisk(name),
            Command::Promote { name } => Self::Promote(name),
            Command::Follow { replica, master } => Self::Follow(replica, master),
            Command::Reshard { from, to, slots } => Self::Reshard(from, to, slots),
        }
    }
}
