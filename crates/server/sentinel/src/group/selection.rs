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
    pub(crate) fn has_fit_replica(&self, context: &Context) -> bool {
        match self.is_lossless() {
            true => self.has_electorate(context),
            false => {
                self.candidates(context.now).iter().any(|candidate| self.is_fit(candidate, context))
            }
        }
    }

    /// The lowest priority number wins, then the greatest offset, then the lowest run id.
    pub(super) fn choose_replica(&self, context: &mut Context) -> Option<Endpoint> {
        let among = self.candidates(context.now);
        let fit = among.iter().filter(|candidate| self.is_fit(candidate, context));
        let best =
            fit.min_by_key(|it| (it.priority, Reverse(it.offset), it.run_id.is_none(), &it.run_id));
        let replica = best.map(|best| &best.address);
        let master_down_for = self.master.down_since().map(|at| context.now.since(at));
        context.emit(&Event::Chose { replica, among: &among, master_down_for });
        replica.cloned()
    }

    fn candidates(&self, now: Moment) -> Vec<Candidate> {
        let describe = |replica: &Instance| Candidate {
            address: replica.address.clone(),
            is_down: replica.is_down,
            is_connected: replica.link.is_connected(),
            silent_for: now.since(replica.link.answered_well_at),
            info_age: now.since_any(replica.reported_at),
            link_down_for: match self.is_refused_by(replica) {
                // However long ago that began, it has what the master lacks.
                true => Duration::ZERO,
                false => Duration::from_secs(replica.report.link_down_seconds().max(0) as u64),
            },
            priority: replica.standing.priority,
            offset: replica.standing.offset,
            run_id: replica.run_id.clone(),
        };
        self.replicas.values().map(describe).collect()
    }

    fn is_fit(&self, candidate: &Candidate, context: &Context) -> bool {
        let periods = &context.periods;
        // Replicas are asked far more often once the master is missed.
        let (master_down_for, max_info_age) = match self.master.down_since() {
            Some(at) => (context.now.since(at), periods.ping * 5),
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
