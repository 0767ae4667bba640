//! The scenario format, and the model that a valid file becomes.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod action;
pub mod apps;
mod binary;
pub mod builder;
mod builtin;
mod cluster;
mod damage;
mod dataset;
mod expected;
mod footprint;
mod limits;
mod load;
mod model;
mod names;
mod preload;
mod seed;
mod step;
pub mod tcp;
mod traffic;

pub use action::{
    Action, Direction, Impairment, LinkState, NewAddress, Slowdown, Unsynced, seconds,
};
pub use apps::Apps;
pub use binary::{Binaries, Binary, Program, Release, Vendor};
pub use builtin::Builtin;
pub use cluster::{ClusterSpec, Slot};
pub use dataset::Dataset;
pub use expected::{Expected, reply_list};
pub use footprint::Footprint;
pub use load::{LoadError, Overrides, Setting, Source, json_schema, printable, read_at_most};
pub use model::{
    ClientId, ClientSpec, Confirm, CountRange, DiskSpec, Expect, ExpectedMaster, NetworkSpec,
    NodeId, NodeSpec, Party, Scenario, SentinelSpec, Target,
};
pub use names::{
    Cause, Damage, Failover, Filesystem, Named, NodeState, StoredFile, ViolationKind, WorkloadKind,
};
pub use preload::{Preload, StoredKey, ValueDigest, key_name};
pub use seed::Seed;
pub use step::{Condition, FiredStep, Plan, Repeat, Step, Trigger};
pub use traffic::{Aging, Awaited, Block, Deadline, Move, RecordedWrite, Traffic, Wanted};

/// The simulated wall clocks begin within a second after this, which is the start of 2025.
pub const EPOCH: lastwrite_base::UnixMillis = lastwrite_base::UnixMillis(1_735_689_600_000);
