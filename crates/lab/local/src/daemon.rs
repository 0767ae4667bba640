//! A cluster that stays up between commands: `lastwrite cluster`.
//!
//! `up` leaves a daemon behind, whose supervisor owns the members' processes and the proxy. Every
//! other command asks it, through a socket in the cluster's folder. No process id is ever stored, so
//! only the daemon's own children can be signalled.

mod audit;
mod cluster;
mod faults;
mod folder;
mod lifecycle;
mod links;
mod logs;
mod message;
mod orders;
mod plan;
mod present;
mod priority;
mod probe;
mod problem;
mod promote;
mod remote;
mod reshard;
mod serve;
mod settings;
mod shards;
mod status;
mod stored;
mod successor;
mod watch;

pub use audit::{audit, export};
pub use folder::Folder;
pub use logs::Logs;
pub use message::Order;
pub use plan::{MASTER_NAME, MOST_REPLICAS, MOST_SENTINELS, Options, RECORD_LIMITS, SHARDS};
pub use problem::Problem;
pub use remote::{down, order, status, up};
pub use serve::supervise;
pub use status::{MemberStatus, NodeReport, Role, SentinelReport, State, Status};
