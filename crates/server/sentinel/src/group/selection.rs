//! Which replica to promote.

use std::cmp::Reverse;
use std::time::Duration;

use lastwrite_base::Endpoint;

use super::Group;
use crate::context::Context;
use crate::event::{Candidate, Event};
use crate::instance::Instance;
use crate::time::Moment;

impl Group {
    pub(super) fn has_fit_replica(&self, cx: &Context) -> bool {
        match self.electorate(cx) {
            Some(electorate) => electorate.can_elect(),
            None => self.candidates(cx.now).iter().any(|it| self.is_fit(it, cx)),
        }
    }

    /// The lowest priority number wins, then the greatest offset, then the lowest run id.
    pub(super) fn select_replica(&self, cx: &mut Context) -> Option<Endpoint> {
        let among = self.candidates(cx.now);
        let fit = among.iter().filter(|candidate| self.is_fit(candidate, cx));
        let best =
            fit.min_by_key(|it| (it.priority, Reverse(it.offset), it.run_id.is_none(), &it.run_id));
        let replica = best.map(|best| &best.address);
        let master_down_for = self.master.sdown_since().map(|at| cx.now.since(at));
        cx.emit(&Event::Chose { replica, among: &among, master_down_for });
        replica.cloned()
    }

    fn candidates(&self, now: Moment) -> Vec<Candidate> {
        let describe = |replica: &Instance| Candidate {
            address: replica.address.clone(),
            is_down: replica.is_sdown(),
            is_connected: replica.link.is_connected(),
            silent_for: now.since(replica.link.pings().replied_ok_at),
            info_age: now.since_any(replica.report().received_at),
            link_down_for: match self.is_refused_by(replica) {
                // However long ago that began, it has what the master lacks.
                true => Duration::ZERO,
                false => Duration::from_secs(replica.report().link_down_seconds().max(0) as u64),
            },
            priority: replica.report().replica.priority,
            offset: replica.report().replica.offset,
            run_id: replica.report().run_id.clone(),
        };
        self.replicas.values().map(describe).collect()
    }

    fn is_fit(&self, candidate: &Candidate, cx: &Context) -> bool {
        let periods = &cx.periods;
        // Replicas are asked far more often once the master is missed.
        let (master_down_for, max_info_age) = match self.master.sdown_since() {
            Some(at) => (cx.now.since(at), periods.ping * 5),
            None => (Duration::ZERO, periods.info * 3),
        };
        !candidate.is_down
            && candidate.is_connected
            && candidate.priority != 0
            && candidate.silent_for <= periods.ping * 5
            && candidate.info_age <= max_info_age
            && candidate.link_down_for <= master_down_for + self.options.down_after * 10
    }
}
