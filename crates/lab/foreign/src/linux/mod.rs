//! The real processes, and the real kernel's means to stop them and look into them.

mod elf;
mod filter;
mod listener;
mod spawn;
mod tracee;

use std::io;

pub use self::elf::check;
pub(crate) use self::listener::{Answer, Call, Listener};
pub(crate) use self::spawn::spawn;
pub(crate) use self::tracee::{Disposition, Tracee};
use crate::Error;

fn refused<E: Into<io::Error>>(what: &'static str) -> impl Fn(E) -> Error {
    move |why| Error::Refused { what, why: why.into().to_string() }
}

fn failed<E: Into<io::Error>>(what: &'static str) -> impl Fn(E) -> Error {
    move |why| Error::Resources { what, why: why.into().to_string() }
}
