//! Taking the result of a job to the part that waits for it, and acting on what that part reports.

use lastwrite_base::{Now, Uptime};
use lastwrite_commands::Command;
use lastwrite_config::ShutdownFlags;
use lastwrite_resp::OwnedArgs;

use super::commands::{self, CommandJob, Unanswered};
use super::full_sync::{self, Install};
use super::{Node, boot, scripts, shutdown};
use crate::action::ClientId;
use crate::job::{JobId, JobResult};
use crate::persistence::Persisted;
use crate::replication::Replicated;

/// The jobs that concern more than one part.
pub(super) enum NodeJob {
    /// A script goes on after a slice.
    Script,
    /// A command's time includes the jobs that it made the node stand still for.
    TimeCommand(ClientId, &'static Command, OwnedArgs, Uptime),
    Command(ClientId, CommandJob),
    Install(Box<Install>),
}

/// Who has asked persistence for a write, an fsync or a save, and stands still until it is done.
pub(super) enum Caller {
    Command(ClientId, Unanswered),
    Install(Box<Install>),
    ShutdownFsync(ShutdownFlags),
    ShutdownSave(ShutdownFlags),
}

impl Node {
    /// Carry out the actions that follow before passing on anything else.
    pub fn job_done(&mut self, id: JobId, result: JobResult, now: Now) {
        self.cx.now = now;
        self.cx.on_job_done(id, &result);
        if self.persistence.awaits(id) {
            let persisted = self.persist(|it, source, cx| it.on_job_done(id, result, source, cx));
            return self.on_persisted(persisted);
        }
        match self.jobs.take(id) {
            Some(NodeJob::Script) => scripts::resume(self),
            Some(NodeJob::TimeCommand(client, command, args, started)) => {
                self.clients.time_command(client, command, args.args(), started, &mut self.cx);
            }
            Some(NodeJob::Command(client, job)) => commands::on_job_done(self, client, job, result),
            Some(NodeJob::Install(install)) => full_sync::go_on(self, *install, result),
            None => match self.replication.on_job_done(id, result, &mut self.clients, &mut self.cx)
            {
                Some(Replicated::RecordRead) => boot::recover(self),
                Some(Replicated::DisklessSyncSent) => {
                    self.persistence.end_diskless_sync(true, &mut self.cx)
                }
                None => {}
            },
        }
    }

    pub(super) fn on_persisted(&mut self, persisted: Option<Persisted>) {
        let (Some(persisted), Self { replication, clients, cx, .. }) = (persisted, &mut *self)
        else {
            return;
        };
        match persisted {
            Persisted::ManifestRead if replication.is_member() && cx.config.appendonly => {
                replication.read_record(cx)
            }
            Persisted::ManifestRead => boot::recover(self),
            Persisted::Recovered(source, loaded) => boot::install(self, source, loaded),
            Persisted::Opened => boot::finish(self),
            Persisted::Saved { path, len } => replication.on_saved(&path, len, clients, cx),
            Persisted::SaveFailed => replication.on_snapshot_lost(clients, cx),
            Persisted::Done { succeeded } => match self.caller.take() {
                Some(Caller::Command(id, command)) => {
                    commands::on_persisted(self, id, command, succeeded)
                }
                Some(Caller::Install(install)) => {
                    full_sync::go_on(self, *install, Ok(Default::default()))
                }
                Some(Caller::ShutdownFsync(options)) => shutdown::save(self, options),
                Some(Caller::ShutdownSave(options)) => self.shutdown.finish(
                    succeeded || options.force,
                    &self.replication,
                    &mut self.clients,
                    &mut self.cx,
                ),
                None => {}
            },
        }
    }
}
