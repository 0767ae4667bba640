//! The notation that the table's rows are written in.

use crate::command::{About, DataHandler, Extent, KeySpec};
use crate::{Command, Error, Flags, Handler, ServerCommand};

/// A union of `Flags`, which `|` cannot give in a constant.
macro_rules! flags {
    ($($flag:ident)*) => { $crate::Flags::empty()$(.union($crate::Flags::$flag))* };
}
pub(super) use flags;

pub(super) const VARIES: &str = "nondeterministic_output";
pub(super) const ORDER_VARIES: &str = "nondeterministic_output_order";
pub(super) const ON_ALL_NODES: &str = "request_policy:all_nodes response_policy:all_succeeded";
pub(super) const ON_ALL_SHARDS: &str = "request_policy:all_shards response_policy:all_succeeded";

pub(super) const fn data(
    name: &'static str,
    arity: i32,
    run: DataHandler,
    flags: Flags,
) -> Command {
    row(name, arity, Handler::Data(run), flags)
}

pub(super) const fn server(
    name: &'static str,
    arity: i32,
    which: ServerCommand,
    flags: Flags,
) -> Command {
    row(name, arity, Handler::Server(which), flags)
}

/// A command that is nothing without a subcommand, so that `lookup` never gives it.
pub(super) const fn container(name: &'static str) -> Command {
    data(name, -2, |_| Err(Error::Syntax), Flags::empty())
}

pub(super) const fn help(name: &'static str, since: &'static str) -> Command {
    data(name, 2, crate::describe::help, flags![LOADING STALE]).doc(
        since,
        "",
        "Lists the subcommands.",
    )
}

const fn row(name: &'static str, arity: i32, handler: Handler, flags: Flags) -> Command {
    let about =
        About { group: "", since: "", usage: "", summary: "", keys: &[], categories: "", tips: "" };
    Command { name, arity, flags, handler, index: 0, about }
}

pub(super) const fn key(position: usize, flags: &'static str) -> KeySpec {
    KeySpec { first: position, keyword: None, extent: Extent::Fixed(1), step: 1, flags }
}

pub(super) const fn run(first: usize, extent: Extent, flags: &'static str) -> KeySpec {
    KeySpec { extent, ..key(first, flags) }
}

/// The keys that follow their number, which is at `position`.
pub(super) const fn counted(position: usize, flags: &'static str) -> KeySpec {
    run(position, Extent::Counted, flags)
}

/// Every `step`th argument after the command's name.
pub(super) const fn every(step: usize, flags: &'static str) -> KeySpec {
    KeySpec { step, ..run(1, Extent::AllBut(0), flags) }
}

impl Command {
    pub(super) const fn keys(mut self, keys: &'static [KeySpec]) -> Self {
        self.about.keys = keys;
        if let [.., last] = keys
            && last.is_movable()
        {
            self.flags = self.flags.union(Flags::MOVABLEKEYS);
        }
        self
    }

    pub(super) const fn categories(mut self, categories: &'static str) -> Self {
        self.about.categories = categories;
        self
    }

    pub(super) const fn tips(mut self, tips: &'static str) -> Self {
        self.about.tips = tips;
        self
    }

    pub(super) const fn doc(
        mut self,
        since: &'static str,
        usage: &'static str,
        summary: &'static str,
    ) -> Self {
        self.about = About { since, usage, summary, ..self.about };
        self
    }
}
