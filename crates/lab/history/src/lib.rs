//! What the clients sent and were told, and what the surviving master held in the end.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod effect;
mod error;
mod final_read;
mod history;
mod key;
mod log;
mod record;
mod reply;
mod service;

pub use effect::{Call, Effect, Payload};
pub use error::{CallError, FailedStep, ReadError, StepError};
pub use final_read::{FinalRead, Query};
pub use history::{
    Answer, Confirmation, Connection, ConnectionId, Copies, Firing, History, Operation,
    OperationId, Stamp, Status,
};
pub use key::{Key, Part};
pub use log::Log;
pub use record::{AppReport, AppReports, RunRecord, Survivor};
pub use reply::{is_refusal, show_reply};
pub use service::Service;
