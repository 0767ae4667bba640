//! Between failovers: a replica that is not where the configuration puts it is sent back.

use lastwrite_base::Endpoint;

use super::Group;
use crate::context::Context;
use crate::report::Role;

impl Group {
    /// Acts on a replica's new report. It waits first, because the replica may know of a failover
    /// whose hello has yet to arrive.
    pub(super) fn supervise_replica(&mut self, address: &Endpoint, cx: &mut Context) {
        let is_promoted = self.failover.as_ref().is_some_and(|it| it.selected() == Some(address));
        if is_promoted || !self.is_master_sound(cx) {
            return;
        }
        let Some(replica) = self.replicas.get_mut(address) else { return };
        let (report, now) = (replica.report(), cx.now);
        let (event, since, delay) = match report.role {
            _ if report.follows(&self.master.address) => return,
            Role::Master => ("+convert-to-slave", report.role_since, cx.periods.hello * 4),
            Role::Replica => {
                ("+fix-slave-config", report.following_since, self.options.failover_timeout)
            }
        };
        if now.since(since) > delay && now.since_any(replica.last_sdown_at()) > delay {
            replica.send_replicaof(Some(&self.master.address), &self.options, cx);
            cx.notify(event, &*replica);
        }
    }

    fn is_master_sound(&self, cx: &Context) -> bool {
        let report = self.master.report();
        report.role == Role::Master
            && !self.master.is_sdown()
            && cx.now.since_any(report.received_at) < cx.periods.info * 2
    }
}
