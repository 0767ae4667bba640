//! A leader's count of what the members have stored, and of who is in touch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_base::{Now, Uptime};
use lastwrite_config::Member;

use crate::node::Node;
use crate::position::StreamOffset;

/// A member acknowledges once a second, even unasked.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);

pub(crate) struct Term {
    /// The end of the first thing that this leader put in the stream.
    pub(super) marker: StreamOffset,
    pub(crate) is_by_hand: bool,
    /// By name, since a link that has died unnoticed stands beside the one that replaced it.
    pub(super) stored: BTreeMap<Member, StreamOffset>,
    /// `None` until a majority has the marker.
    pub(crate) committed: Option<StreamOffset>,
    cut_off_since: Option<Uptime>,
}

impl Term {
    pub(super) fn new(marker: StreamOffset, is_by_hand: bool) -> Self {
        Self { marker, is_by_hand, stored: BTreeMap::new(), committed: None, cut_off_since: None }
    }

    /// How long it has lacked a majority.
    pub(crate) fn cut_off_for(&self, now: Now) -> Duration {
        self.cut_off_since.map_or(Duration::ZERO, |since| now.uptime.since(since))
    }
}

pub(super) fn count(node: &mut Node) {
    let Node { lossless: Some(lossless), replicas, clients, env, .. } = node else { return };
    let own = lossless.durable.filter(|_| lossless.is_in_epoch());
    let Some(term) = lossless.term_mut() else { return };
    let majority = env.config.lossless_members.majority();

    let mut offsets: Vec<_> = term.stored.values().copied().chain(own).collect();
    offsets.sort_unstable_by(|a, b| b.cmp(a));
    term.committed = offsets.get(majority - 1).copied();

    // One that is being sent a snapshot says nothing, and is dropped if it takes nothing.
    let in_touch: BTreeSet<_> = (replicas.iter())
        .filter(|it| !it.is_online() || it.lag_seconds(env.now) < LONGEST_SILENCE.as_secs())
        .filter_map(|replica| clients.get(replica.id)?.announced.member.as_ref())
        .collect();
    let since = term.cut_off_since.unwrap_or(env.now.uptime);
    term.cut_off_since = (in_touch.len() + 1 < majority).then_some(since);
}
