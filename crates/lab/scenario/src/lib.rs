//! The scenario format, and the model that a valid file becomes.
//!
//! Internal to Lastwrite: this interface may change in any release.

pub mod apps;
mod binary;
pub mod builder;
mod builtin;
mod damage;
mod footprint;
mod limits;
mod load;
mod model;
mod names;
mod preload;
mod seed;
mod step;
pub mod tcp;

pub use apps::Apps;
pub use binary::{Binaries, Binary, Program, Release, Vendor};
pub use builtin::Builtin;
pub use footprint::Footprint;
pub use load::{LoadError, Overrides, Setting, Source, json_schema, printable, read_at_most};
pub use model::{
    ClientSpec, Confirm, CountRange, DiskSpec, Expect, ExpectedMaster, NetworkSpec, NodeId,
    NodeSpec, Scenario, SentinelSpec, Target,
};
pub use names::{Cause, Damage, Filesystem, Named, StoredFile, ViolationKind, WorkloadKind};
pub use preload::{Preload, StoredKey, ValueDigest, key_name};
pub use seed::Seed;
pub use step::{
    Action, Direction, Expected, FiredStep, LinkState, Step, Trigger, Unsynced, reply_list, seconds,
};
