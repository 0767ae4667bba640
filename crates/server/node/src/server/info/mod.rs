//! `INFO`: choosing the sections, and laying out their fields.

mod activity;
mod persistence;
mod process;
mod replication;

use std::fmt::{Display, Write};

use lastwrite_resp::Args;

use super::{Outcome, keyword};
use crate::clients::ClientId;
use crate::memory;
use crate::node::Node;

type Section = fn(&Node, &mut Fields);

/// In Redis's order.
const SECTIONS: [(&str, Section); 11] = [
    ("Server", process::server),
    ("Clients", process::clients),
    ("Memory", process::memory),
    ("Persistence", persistence::section),
    ("Stats", activity::stats),
    ("Replication", replication::section),
    ("Modules", |_, _| {}),
    (NOT_BY_DEFAULT, activity::commands),
    ("Errorstats", activity::errors),
    ("Cluster", |_, fields| fields.add("cluster_enabled", 0)),
    ("Keyspace", activity::keyspace),
];
const NOT_BY_DEFAULT: &str = "Commandstats";

pub(super) fn execute(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    let asked: Vec<_> = args.skip(1).iter().map(keyword).collect();
    let has = |name: &str| asked.iter().any(|word| word.eq_ignore_ascii_case(name));
    let (all, defaults) = (has("all") || has("everything"), asked.is_empty() || has("default"));
    memory::resize_redis_tables(node);
    let wanted = SECTIONS
        .iter()
        .filter(|(name, _)| all || has(name) || (defaults && *name != NOT_BY_DEFAULT));
    let sections = wanted.map(|(name, section)| {
        let mut fields = Fields(format!("# {name}\r\n"));
        section(node, &mut fields);
        fields.0
    });
    let text = sections.collect::<Vec<_>>().join("\r\n");
    node.clients.reply(id).verbatim(&text);
    Ok(())
}

struct Fields(String);

impl Fields {
    fn add(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("a String accepts every write");
    }

    fn flag(&mut self, name: &str, set: bool) {
        self.add(name, u8::from(set));
    }

    /// Redis writes -1 for a figure that does not apply.
    fn maybe(&mut self, name: &str, value: Option<u64>) {
        self.add(name, value.map_or(-1, i128::from));
    }
}
