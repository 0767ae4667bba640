//! Between failovers: a replica that is not where the configuration puts it is sent back.

use lastwrite_base::Endpoint;

use super::Group;
use crate::context::Context;
use crate::report::Role;

impl Group {
    /// Acts on a replica's new report. It waits first, because the replica may know of a failover
    /// whose hello has yet to arrive.
    pub(super) fn supervise(&mut self, address: &Endpoint, context: &mut Context) {
        let is_promoted = self.failover.as_ref().is_some_and(|it| it.replica() == Some(address));
        if is_promoted || !self.is_master_sound(context) {
            return;
        }
        let Some(replica) = self.replicas.get_mut(address) else { return };
        let (event, since, patience) = match replica.role {
            Role::Master => ("+convert-to-slave", replica.role_since, context.periods.hello * 4),
            Role::Replica if replica.standing.master.as_ref() == Some(&self.master.address) => {
                return;
            }
            Role::Replica => {
                ("+fix-slave-config", replica.following_since, self.options.failover_timeout)
            }
        };
        if context.now.since(since) > patience
            && context.now.since_any(replica.went_down_at) > patience
        {
            replica.order(Some(&self.master.address), &self.options, context);
            context.notify(event, &*replica);
        }
    }

    fn is_master_sound(&self, context: &Context) -> bool {
        let master = &self.master;
        master.role == Role::Master
            && !master.is_down
            && context.now.since_any(master.reported_at) < context.periods.info * 2
    }
}
