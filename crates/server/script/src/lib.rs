//! Lua scripts, as jobs that can be paused.
//!
//! Lua runs on a stack of its own. Whenever a script calls a command, or has run for a while, it
//! hands control back, so the node never runs inside Lua and can answer others meanwhile.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod bit;
mod convert;
mod fiber;
mod interpreter;
mod json;
mod library;
mod msgpack;
mod source;
mod structs;

pub use interpreter::{Interpreter, Invocation, Pause, Resume, TICK_INSTRUCTIONS};
pub use source::{Declaration, ScriptId};
