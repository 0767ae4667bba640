//! Carrying out the steps of a job.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_node::{
    Blocks, DiskError, FileId, Job, JobResult, LoadError, Loaded, Loader, Output, Prefix, Step,
};

use crate::halt::halt_if_panicked;
use crate::machine::{Disk, Machine, Work};

const READ_LEN: usize = 256 * 1024;
/// Keeps a snapshot from leaving so many dirty pages that the AOF's fsync queues behind them.
const SYNC_EVERY: u64 = 32 << 20;
/// The disk works while the next blocks are encoded, which leaves an fsync little to wait for.
const WRITE_BEHIND_EVERY: u64 = 4 << 20;

/// A rename holds the lock, so whoever sets this knows that no rename is under way or to come.
pub(crate) type Cancelled = tokio::sync::Mutex<bool>;

pub(crate) type Files<M> = BTreeMap<FileId, OpenFile<<M as Disk>::File>>;

#[derive(Clone)]
pub(crate) struct OpenFile<F> {
    handle: F,
    /// Errors give the name that it was opened under.
    path: Arc<Path>,
}

pub(crate) struct Worker<'a, M: Disk> {
    pub(crate) machine: &'a M,
    pub(crate) files: Files<M>,
    pub(crate) cancelled: &'a Cancelled,
}

fn failed_to<'a>(verb: &'static str, path: &'a Path) -> impl FnOnce(io::Error) -> DiskError + 'a {
    move |cause| DiskError { verb, path: path.to_owned(), cause }
}

fn fail_if_cancelled(cancelled: bool) -> Result<(), DiskError> {
    let interrupted = failed_to("finish", Path::new("a cancelled job"));
    if cancelled { Err(interrupted(ErrorKind::Interrupted.into())) } else { Ok(()) }
}

impl<M: Machine> Worker<'_, M> {
    pub(crate) async fn run(&mut self, job: Job) -> JobResult {
        let result = self.take_all(job.steps).await;
        if result.is_err() {
            for step in job.undo {
                let _ = self.take(step).await;
            }
        }
        result
    }

    async fn take_all(&mut self, steps: Vec<Step>) -> JobResult {
        let mut output = Output::Nothing;
        for step in steps {
            fail_if_cancelled(*self.cancelled.lock().await)?;
            output = self.take(step).await?.unwrap_or(output);
        }
        Ok(output)
    }

    async fn take(&mut self, step: Step) -> Result<Option<Output>, DiskError> {
        halt_if_panicked();
        let machine = self.machine;
        match step {
            Step::Claim(path) => machine.claim(&path).map_err(failed_to("write", &path))?,
            Step::Create(id, path) => {
                // Merely emptied, a file of that name would have its old bytes after a power cut.
                self.remove(&path).await.map_err(failed_to("create", &path))?;
                self.keep(id, machine.create(&path).await, "create", path)?
            }
            Step::OpenToAppend(id, path) => {
                self.keep(id, machine.open(&path, true).await, "open", path)?
            }
            Step::OpenToRead(id, path) => {
                self.keep(id, machine.open(&path, false).await, "open", path)?
            }
            Step::OpenToOverwrite(id, path) => {
                self.keep(id, machine.open_to_overwrite(&path).await, "open", path)?
            }
            Step::Append(id, bytes) => self.append(id, &bytes).await?,
            Step::AppendFile { to, from, skip } => self.append_file(to, from, skip).await?,
            Step::Truncate(id, len) => {
                let OpenFile { handle, path } = self.file(id)?;
                machine.truncate(handle, len).await.map_err(failed_to("truncate", path))?;
            }
            Step::Sync(id) => self.sync(id).await?,
            Step::Close(id) => _ = self.files.remove(&id),
            Step::Rename(from, to) => {
                let cancelled = self.cancelled.lock().await;
                fail_if_cancelled(*cancelled)?;
                machine.rename(&from, &to).await.map_err(failed_to("rename a file to", &to))?;
            }
            Step::Remove(path) => self.remove(&path).await.map_err(failed_to("remove", &path))?,
            Step::CreateDir(path) => {
                machine.create_dir(&path).await.map_err(failed_to("create", &path))?
            }
            Step::SyncDir(path) => {
                machine.sync_dir(&path).await.map_err(failed_to("fsync", &path))?
            }
            Step::Free(garbage) => drop(garbage),
            Step::Work(units) => machine.work(Work::Other(units)).await,
            Step::Decoded(bytes) => machine.work(Work::Loading(&bytes)).await,
            Step::Sleep(span) => self.sleep(span).await,
            Step::Reach(point) => machine.reach(point).await,

            Step::AppendSnapshot { to, blocks, sync_as_it_goes, midway } => {
                return self.append_snapshot(to, blocks, sync_as_it_goes, midway).await.map(Some);
            }
            Step::WriteAgain { file, after, expected } => {
                return Ok(Some(Output::Prefix(self.write_again(file, after, expected).await?)));
            }
            Step::Read { file, offset, len } => {
                return Ok(Some(Output::Bytes(self.read(file, offset, len).await?)));
            }
            Step::Encode(mut blocks) => {
                let mut bytes = Vec::new();
                let was_last = self.encode(&mut blocks, &mut bytes).await;
                return Ok(Some(Output::Block { bytes, rest: (!was_last).then_some(blocks) }));
            }
            Step::Load(loader) => {
                return Ok(Some(Output::Loaded(Box::new(self.load(loader).await?))));
            }
        }
        Ok(None)
    }

    async fn sleep(&self, span: Duration) {
        let end = self.machine.uptime() + span;
        while self.machine.uptime() < end && !*self.cancelled.lock().await {
            self.machine.sleep_until(end).await;
        }
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        match self.machine.remove(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn keep(
        &mut self,
        id: FileId,
        opened: io::Result<M::File>,
        verb: &'static str,
        path: PathBuf,
    ) -> Result<(), DiskError> {
        let handle = opened.map_err(failed_to(verb, &path))?;
        self.files.insert(id, OpenFile { handle, path: path.into() });
        Ok(())
    }

    fn file(&self, id: FileId) -> Result<&OpenFile<M::File>, DiskError> {
        self.files.get(&id).ok_or_else(|| {
            failed_to("use", Path::new("a file"))(io::Error::other("it could not be opened"))
        })
    }

    async fn append(&self, id: FileId, bytes: &[u8]) -> Result<(), DiskError> {
        halt_if_panicked();
        let file = self.file(id)?;
        self.machine.append(&file.handle, bytes).await.map_err(failed_to("write", &file.path))
    }

    async fn sync(&self, id: FileId) -> Result<(), DiskError> {
        let file = self.file(id)?;
        self.machine.sync(&file.handle).await.map_err(failed_to("fsync", &file.path))
    }

    async fn read(
        &self,
        id: FileId,
        offset: u64,
        limit: Option<usize>,
    ) -> Result<Vec<u8>, DiskError> {
        let OpenFile { handle, path } = self.file(id)?;
        let left =
            self.machine.len(handle).await.map_err(failed_to("read", path))?.saturating_sub(offset);
        let mut bytes =
            vec![0; limit.unwrap_or(usize::MAX).min(usize::try_from(left).unwrap_or(usize::MAX))];
        let len =
            self.machine.read(handle, offset, &mut bytes).await.map_err(failed_to("read", path))?;
        bytes.truncate(len);
        Ok(bytes)
    }

    async fn append_file(
        &self,
        to: FileId,
        from: FileId,
        mut offset: u64,
    ) -> Result<(), DiskError> {
        while let bytes @ [_, ..] = self.read(from, offset, Some(READ_LEN)).await?.as_slice() {
            self.append(to, bytes).await?;
            offset += bytes.len() as u64;
        }
        Ok(())
    }

    async fn write_again(
        &self,
        id: FileId,
        mut done: Prefix,
        expected: Option<Prefix>,
    ) -> Result<Prefix, DiskError> {
        let OpenFile { handle, path } = self.file(id)?;
        let end = expected.as_ref().map_or(u64::MAX, |expected| expected.len);
        loop {
            let limit = (end - done.len).min(READ_LEN as u64) as usize;
            let bytes = self.read(id, done.len, Some(limit)).await?;
            if bytes.is_empty() {
                break;
            }
            let written = self.machine.overwrite(handle, done.len, &bytes).await;
            written.map_err(failed_to("write", path))?;
            done.extend(&bytes);
        }
        if expected.is_some_and(|expected| expected != done) {
            let cause =
                io::Error::new(ErrorKind::InvalidData, "it has lost what was written to it");
            return Err(failed_to("repair", path)(cause));
        }
        Ok(done)
    }

    async fn encode(&self, blocks: &mut Blocks, out: &mut Vec<u8>) -> bool {
        let was_last = blocks.fill(out);
        self.machine.work(Work::Saving(out)).await;
        self.sleep(blocks.take_delay()).await;
        was_last
    }

    async fn append_snapshot(
        &self,
        to: FileId,
        mut blocks: Box<Blocks>,
        sync_as_it_goes: bool,
        midway: CrashPoint,
    ) -> JobResult {
        let (mut block, mut written) = (Vec::new(), 0);
        loop {
            fail_if_cancelled(*self.cancelled.lock().await)?;
            block.clear();
            let was_last = self.encode(&mut blocks, &mut block).await;
            self.append(to, &block).await?;
            let before = written;
            written += block.len() as u64;
            if before == 0 {
                self.machine.reach(midway).await;
            }
            if was_last {
                return Ok(Output::Written(written));
            }
            let is_due = |every: u64| sync_as_it_goes && before / every < written / every;
            if is_due(SYNC_EVERY) {
                self.sync(to).await?;
            } else if is_due(WRITE_BEHIND_EVERY) {
                self.machine.write_behind(&self.file(to)?.handle);
            }
        }
    }

    async fn load(&self, mut loader: Box<Loader>) -> Result<Result<Loaded, LoadError>, DiskError> {
        let mut buffer = vec![0; READ_LEN];
        while let Some(path) = loader.file().cloned() {
            let file = self.machine.open(&path, false).await.map_err(failed_to("open", &path))?;
            let mut prefault = loader.may_borrow_memory().then(|| self.machine.prepare_load(&file));
            let mut offset = 0;
            loop {
                prefault.iter_mut().for_each(|report| report(offset));
                let read = self.machine.read(&file, offset, &mut buffer).await;
                let len = read.map_err(failed_to("read", &path))?;
                let fed = if len == 0 { loader.end_file() } else { loader.feed(&buffer[..len]) };
                if let Err(damage) = fed {
                    return Ok(Err(damage));
                }
                if len == 0 {
                    break;
                }
                self.machine.work(Work::Loading(&buffer[..len])).await;
                offset += len as u64;
            }
        }
        self.sleep(loader.delay()).await;
        Ok(Ok(loader.finish()))
    }
}
