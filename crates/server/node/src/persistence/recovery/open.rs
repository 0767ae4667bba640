//! Making the AOF ready for writes at start-up.

use lastwrite_base::{CrashPoint, Exit, Quirk};
use lastwrite_config::Fsync;
use lastwrite_format::aof::{Entry, Manifest};

use super::RecoveryJob;
use crate::context::Context;
use crate::coverage::CoveragePoint;
use crate::event::{Event, LoadSource, Purpose};
use crate::job::{DiskError, JobResult, Plan, Prefix, Step, write_file};
use crate::persistence::aof::{
    AfterPublish, AofFolder, Increment, create_folder, name_base, plan_base,
};
use crate::persistence::encode::aof_base_blocks;
use crate::persistence::{Persisted, Persistence, Source, Taken};

impl Persistence {
    /// The node has installed what was recovered. `lens` are the lengths of an AOF's files.
    pub(crate) fn open(
        &mut self,
        from: LoadSource,
        lens: Vec<u64>,
        source: &Source<'_>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        self.saves.changes = 0;
        match from {
            _ if !cx.config.appendonly => return Some(Persisted::Opened),
            LoadSource::Rdb => self.adopt_rdb(source, cx),
            _ if self.folder.is_single_file => self.upgrade_single_file(lens, cx),
            _ => self.open_aof(&lens, source, cx),
        }
        None
    }

    /// Opens the last increment, first creating whatever is missing.
    pub(super) fn open_aof(&mut self, lens: &[u64], source: &Source<'_>, cx: &mut Context) {
        self.aof.size = lens.iter().sum();
        match self.folder.manifest.increments.len() {
            0 => self.create_aof(source, cx),
            count => self.reopen(&lens[lens.len() - count..], cx),
        }
    }

    /// `aof-adopt-rdb`: makes the data that an RDB gave the base of a new AOF. Until the manifest
    /// is durable no client is served and the RDB stays, so a crash only means doing it again.
    fn adopt_rdb(&mut self, source: &Source<'_>, cx: &mut Context) {
        let taken = self.snapshots.announce(Purpose::Rewrite, source.keyspace, cx);
        let base = self.folder.next_base(cx);
        let (plan, temp) = plan_base(aof_base_blocks(source, cx), cx);
        let plan = plan.then(name_base(temp, &base, cx));
        cx.notice(format_args!("Adopting the RDB: creating AOF base file {}", base.name));
        self.spawn_step(plan, RecoveryJob::AdoptRdb(base, taken), cx);
    }

    pub(super) fn on_rdb_adopted(
        &mut self,
        base: Entry,
        taken: Taken,
        result: JobResult,
        cx: &mut Context,
    ) -> Option<Persisted> {
        self.aof.size = or_refuse(result, cx)?.written();
        let manifest = Manifest { base: Some(base), ..self.folder.manifest.clone() };
        self.add_increment(Plan::default(), manifest, Some(taken), cx);
        None
    }

    fn reopen(&mut self, lens: &[u64], cx: &mut Context) {
        let mut earlier = Vec::new();
        for (entry, &len) in self.folder.manifest.increments.iter().zip(lens) {
            let path = AofFolder::path(cx, entry);
            let written = self.folder.inherited.remove(&path).filter(|written| written.len == len);
            if written.is_none() && !cx.profile.has(Quirk::FailedFsyncForgotten) {
                self.aof.beyond_repair = Some(format!("{} could not be written again", entry.name));
            }
            earlier.push(Increment::new(cx, path, written.unwrap_or(Prefix::unchecked(len))));
        }
        let plan = Plan::of(earlier.iter().map(|it| Step::OpenToAppend(it.file, it.path.clone())));
        let last = earlier.pop().expect("the manifest lists an increment");
        self.run_step(plan, RecoveryJob::Reopen { earlier, last }, cx);
    }

    pub(super) fn on_reopened(
        &mut self,
        earlier: Vec<Increment>,
        last: Increment,
        result: JobResult,
        cx: &mut Context,
    ) -> Option<Persisted> {
        or_refuse(result, cx)?;
        let wrote_again = !cx.profile.has(Quirk::FailedFsyncForgotten);
        self.aof.inherit(earlier, cx);
        self.aof.establish(last, cx);
        if wrote_again && cx.config.appendfsync == Fsync::Always {
            self.fsync_to_end_boot(cx);
            return None;
        }
        Some(Persisted::Opened)
    }

    fn create_aof(&mut self, source: &Source<'_>, cx: &mut Context) {
        let (mut manifest, mut plan) = (self.folder.manifest.clone(), create_folder(cx));
        if let Some(base) = &manifest.base {
            // It stops being the last file, which alone may have a torn tail after a power cut.
            let (file, path) = (cx.new_file(), AofFolder::path(cx, base));
            plan = plan.then([Step::OpenToRead(file, path), Step::Sync(file), Step::Close(file)]);
        } else {
            let base = self.folder.next_base(cx);
            let (mut blocks, mut bytes) = (aof_base_blocks(source, cx), Vec::new());
            while !blocks.fill(&mut bytes) {}
            self.aof.size += bytes.len() as u64;
            cx.notice(format_args!("Creating AOF base file {} on server start", base.name));
            plan = plan.then(write_file(cx.new_file(), &AofFolder::path(cx, &base), bytes));
            manifest.base = Some(base);
        }
        self.add_increment(plan, manifest, None, cx);
    }

    fn add_increment(
        &mut self,
        plan: Plan,
        mut manifest: Manifest,
        adopted: Option<Taken>,
        cx: &mut Context,
    ) {
        let entry = manifest.next_increment(&cx.config.appendfilename);
        cx.notice(format_args!("Creating AOF incr file {} on server start", entry.name));
        let path = AofFolder::path(cx, &entry);
        let unlisted = self.folder.inherited.remove(&path).filter(|written| written.len > 0);
        let open = if unlisted.is_some() { Step::OpenToAppend } else { Step::Create };
        if unlisted.is_some() {
            cx.emit(&Event::FaultStruck(Quirk::UnlistedIncrementReused));
        }
        let increment = Increment::new(cx, path.clone(), unlisted.unwrap_or_default());
        manifest.increments.push(entry);
        let plan = plan.then([open(increment.file, path)]);
        self.publish(plan, manifest, AfterPublish::Open(increment, adopted), cx);
    }

    pub(in crate::persistence) fn on_aof_created(
        &mut self,
        increment: Increment,
        adopted: Option<Taken>,
        listed: Result<(), DiskError>,
        cx: &mut Context,
    ) -> Option<Persisted> {
        or_refuse(listed, cx)?;
        self.aof.establish(increment, cx);
        if let Some(Taken { id, .. }) = adopted {
            cx.emit(&Event::SnapshotStored { id });
            cx.cover(CoveragePoint::RdbAdopted);
            cx.reach(CrashPoint::RewriteManifestFsynced);
        }
        Some(Persisted::Opened)
    }
}

fn or_refuse<T>(result: Result<T, DiskError>, cx: &mut Context) -> Option<T> {
    let refusal = |error| Exit::RefusedToBoot(format!("Can't open the append-only file: {error}"));
    result.map_err(|error| cx.exit(refusal(error))).ok()
}
