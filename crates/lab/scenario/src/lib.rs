//! The scenario format, workloads, the step driver and the clients' history.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod apps;
pub mod builder;
mod builtin;
pub mod driver;
mod footprint;
mod history;
mod limits;
mod load;
mod model;
mod names;
mod preload;
mod step;
pub mod tcp;
mod workload;

pub use apps::guest::Guest;
pub use apps::{AppReport, AppReports, Apps};
pub use builtin::Builtin;
pub use footprint::Footprint;
pub use history::{
    Answer, Call, Confirmation, Connection, ConnectionId, Copies, Effect, FinalRead, FiredStep,
    History, Key, Operation, OperationId, Part, Payload, Query, Stamp, Status,
};
pub use load::{LoadError, Overrides, Setting, Source, json_schema, printable, read_at_most};
pub use model::{
    ClientSpec, Confirm, CountRange, DiskSpec, Expect, ExpectedMaster, NetworkSpec, NodeId,
    NodeSpec, Scenario, SentinelSpec, Target,
};
pub use names::{Cause, Damage, Named, StoredFile, ViolationKind, WorkloadKind};
pub use preload::{Preload, StoredKey, ValueDigest};
pub use step::{Action, Direction, DiskFault, Expected, Step, Trigger, Unsynced};
pub use workload::Workload;
