//! Turning the AOF on and off while the node runs.

use lastwrite_base::Exit;

use super::state::{Aof, Phase};
use super::write::Then;
use crate::context::Context;
use crate::event::{Event, Purpose};
use crate::job::Step;
use crate::persistence::{Persisted, Persistence, Source};

impl Persistence {
    /// Turns the AOF on or off, if `CONFIG SET` or the end of a full resync calls for that.
    pub(crate) fn follow_config(&mut self, source: &Source<'_>, cx: &mut Context) {
        match (&self.aof.phase, cx.config.appendonly) {
            (Phase::Off, true) => {
                self.aof.phase = Phase::Awaiting;
                self.rewrites.retry_at_once();
                // A rewrite that began while nothing was logged cannot be the base of a live AOF.
                self.cancel_rewrite(cx);
            }
            (Phase::Awaiting | Phase::Priming(_) | Phase::On(_), false) => {
                self.stop(Then::TurnOff, source, cx);
            }
            (Phase::On(_), true) if self.aof.beyond_repair.is_some() => {
                self.write_then(false, Then::StartAnew, source, cx);
            }
            _ => {}
        }
    }

    /// Stops logging until `resume_aof`.
    pub(crate) fn suspend_aof(
        &mut self,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        self.stop(Then::Suspend, source, cx)
    }

    /// Ends a suspension. The configuration then decides whether the AOF starts anew.
    pub(crate) fn resume_aof(&mut self) {
        if let Phase::Suspended = self.aof.phase {
            self.aof.phase = Phase::Off;
        }
    }

    fn stop(&mut self, then: Then, source: &Source<'_>, cx: &mut Context) -> Option<Persisted> {
        self.cancel_rewrite(cx);
        self.rewrites.scheduled = false;
        self.sync_then(then, source, cx)
    }

    pub(super) fn end_logging(&mut self, suspends: bool, cx: &mut Context) {
        if self.aof.is_established() {
            cx.emit(&Event::AofStopped);
        }
        self.close(if suspends { Phase::Suspended } else { Phase::Off }, cx);
    }

    /// Gives up files that lack what memory still has. Writes are refused until there are new ones.
    pub(super) fn start_anew(&mut self, cx: &mut Context) {
        // The other members count on what this one has said that it stores.
        if cx.config.lossless {
            let why = "The AOF has lost writes that were not fsynced. Exiting...";
            return cx.exit(Exit::Fatal(why.to_owned()));
        }
        cx.warn("The AOF on disk cannot be trusted, so a new one is made from memory.");
        self.cancel_rewrite(cx);
        cx.emit(&Event::AofStopped);
        self.close(Phase::Awaiting, cx);
        self.rewrites.retry_at_once();
    }

    /// The first rewrite has failed or was cancelled, so the next one starts afresh.
    pub(in crate::persistence) fn drop_priming(&mut self, cx: &mut Context) {
        if let Phase::Priming(increment) = &self.aof.phase {
            cx.clean_up([Step::Remove(increment.path.clone())]);
            self.close(Phase::Awaiting, cx);
        }
    }

    /// Lets go of the files, and of whatever has not reached them.
    fn close(&mut self, phase: Phase, cx: &mut Context) {
        let aof = &mut self.aof;
        cx.clean_up(aof.open_increments().map(|increment| Step::Close(increment.file)));
        if let Some(job) = aof.running_sync {
            cx.cancel(job, &mut self.jobs);
        }
        let beyond_repair = aof.beyond_repair.take().filter(|_| matches!(phase, Phase::Awaiting));
        let (end, delayed_syncs) = (aof.end, aof.delayed_syncs);
        *aof = Aof { phase, end, delayed_syncs, beyond_repair, ..Aof::default() };
    }

    fn cancel_rewrite(&mut self, cx: &mut Context) {
        if self.snapshot_purpose() == Some(Purpose::Rewrite) {
            self.cancel_snapshot(cx);
        }
    }
}
