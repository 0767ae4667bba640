//! Redis Cluster: forming one, writing to it, moving its slots, and reading it in the end.

mod form;
mod read;
mod reshard;
mod view;
mod writer;

use lastwrite_resp::Frame;
use lastwrite_scenario::NodeId;

pub(crate) use self::form::{await_agreement, form};
pub(crate) use self::read::{Settling, read};
pub(crate) use self::reshard::reshard;
pub(crate) use self::writer::ClusterWriter;
use crate::context::RunContext;

/// A node's answer that another has the key.
#[derive(Clone, Copy)]
struct Redirect {
    /// It is `None` if no node of the scenario has that address.
    to: Option<NodeId>,
    /// `ASK` is about this request alone, and `MOVED` about the slot.
    is_ask: bool,
}

impl Redirect {
    fn of(context: &RunContext<'_>, reply: &Frame) -> Option<Self> {
        let Frame::Error(error) = reply else { return None };
        let [kind @ ("MOVED" | "ASK"), _, address] = Vec::from_iter(error.split(' '))[..] else {
            return None;
        };
        let to = address.rsplit_once(':').and_then(|(host, port)| context.node_at(host, port));
        Some(Self { to, is_ask: kind == "ASK" })
    }
}

fn as_bytes<const N: usize>(words: [&str; N]) -> [&[u8]; N] {
    words.map(str::as_bytes)
}
