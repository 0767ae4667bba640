//! A leader's term: what the members have stored, who is in touch, and which replies must wait.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lastwrite_base::{Now, Uptime};
use lastwrite_commands::{Command, Error, Flags};
use lastwrite_config::Member;

use crate::action::ClientId;
use crate::clients::{Clients, Peer};
use crate::context::Context;
use crate::position::StreamOffset;
use crate::replication::Replication;
use crate::replication::role::{Master, Role};

/// A member acknowledges once a second, even unasked.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);
/// This is longer than members take to join a new leader, so writes wait for that and do not fail.
const MAJORITY_TIMEOUT: Duration = Duration::from_secs(2);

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

impl Replication {
    pub(crate) fn check_lossless_write(&self, now: Now) -> Result<(), Error> {
        match &self.role {
            Role::Fenced => {
                Err(Error::custom("READONLY This member is fenced until the Sentinels elect it."))
            }
            _ if self.term().is_some_and(|term| term.cut_off_for(now) >= MAJORITY_TIMEOUT) => {
                Err(Error::custom("NOREPLICAS No majority of lossless-members is in touch."))
            }
            _ => Ok(()),
        }
    }

    /// Comes before each command of a member, those of transactions and scripts too.
    pub(crate) fn guard(
        &self,
        id: ClientId,
        command: &Command,
        clients: &mut Clients,
    ) -> Result<(), Error> {
        let writes = command.flags.contains(Flags::WRITE);
        if clients[id].peer_kind == Peer::Master {
            return Ok(());
        }
        if self.leads() && (writes || command.flags.contains(Flags::READONLY)) {
            clients.hold_reply(id, writes.then(|| self.log.offset()));
        } else if writes {
            // An earlier command of its transaction has ended the leadership.
            return Err(Error::custom("READONLY You can't write against a read only replica."));
        }
        Ok(())
    }

    /// A request has finished, and its effects are in the stream.
    pub(crate) fn seal(&mut self, id: ClientId, clients: &mut Clients) {
        if self.term().is_none() {
            return;
        }
        clients.seal_reply(id, |writes_after| {
            // That it had nothing to do is true only if we still lead, which a majority must confirm.
            if writes_after == Some(self.log.offset()) {
                self.log.ping();
            }
            self.log.offset()
        });
    }

    /// Lets those replies leave whose writes a majority has stored.
    pub(super) fn count_committed(&mut self, clients: &mut Clients, cx: &mut Context) {
        let own = self.member().durable.filter(|_| self.is_in_epoch());
        let Role::Master(Master { term: Some(term), .. }) = &mut self.role else { return };
        let majority = cx.config.lossless_members.majority();

        let mut offsets: Vec<_> = term.stored.values().copied().chain(own).collect();
        offsets.sort_unstable_by(|a, b| b.cmp(a));
        let committed = offsets.get(majority - 1).copied();
        assert!(committed >= term.committed, "the committed offset falls");
        assert!(committed <= Some(self.log.offset()), "more is committed than was written");
        term.committed = committed;

        // One that is being sent a snapshot says nothing, and is dropped if it takes nothing.
        let in_touch: BTreeSet<_> = (self.replicas.iter())
            .filter(|it| !it.is_online() || it.lag_seconds(cx.now) < LONGEST_SILENCE.as_secs())
            .filter_map(|replica| clients.get(replica.id)?.announced.member.as_ref())
            .collect();
        let since = term.cut_off_since.unwrap_or(cx.now.uptime);
        term.cut_off_since = (in_touch.len() + 1 < majority).then_some(since);
        committed.into_iter().for_each(|committed| clients.release_replies(committed));
    }
}
