//! The simulated world as one process sees it.

use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use lastwrite_base::{CrashPoint, LogLine, Now, Profile, Uptime};
use lastwrite_foreign::{Activity, Computer, FileId, GRAIN, Pid};
use lastwrite_ledger::{Exit, SimEvent};
use lastwrite_node::{Node, REDIS_LOADS_PER_SECOND, Signal};
use lastwrite_runtime::{Clock, Disk, Net, Socket, Task, Work};
use lastwrite_scenario::Dataset;

use crate::clock::VirtualClock;
use crate::disk::{File, SimDisk};
use crate::engine::Spawner;
use crate::host::Host;
use crate::net::{Listener, PORT, Stream};
use crate::process::Process;

/// Redis 7.2 was measured to save this many bytes of file for each second of processor.
const SAVED_PER_SECOND: u64 = 74_000_000;
const OTHER_WORK_PER_SECOND: u64 = 200_000_000;

#[derive(Clone)]
pub(crate) struct SimMachine {
    pub(crate) host: Rc<Host>,
    pub(crate) process: Rc<Process>,
    pub(crate) listener: Rc<Listener>,
    pub(crate) spawner: Spawner,
}

impl SimMachine {
    fn clock(&self) -> &VirtualClock {
        &self.host.context.clock
    }

    /// Returns the disk for a change. The task that stopped at a crash point may go on to poll
    /// other work, which must leave the disk alone meanwhile.
    async fn change(&self, what: &str, detail: &[u8]) -> &SimDisk {
        self.process.gate.open().await;
        let fields = [self.host.name.as_bytes(), what.as_bytes(), detail];
        self.host.context.trace.record(self.clock().now(), &fields);
        &self.host.disk
    }

    async fn change_at(&self, what: &str, path: &Path) -> &SimDisk {
        self.change(what, path.as_os_str().as_encoded_bytes()).await
    }

    pub(crate) fn spawn_future(&self, task: impl Future<Output = ()> + 'static) {
        let (host, process) = (self.host.clone(), self.process.clone());
        self.spawner.spawn(async move {
            if let Err(message) = process.run(task).await {
                host.exit(Exit::Panicked(message));
            }
        });
    }
}

impl Net for SimMachine {
    type Stream = Stream;

    async fn accept(&self) -> io::Result<Socket<Stream>> {
        Ok(self.listener.accept(PORT).await)
    }

    async fn connect(&self, host: &str, port: u16) -> io::Result<Socket<Stream>> {
        let network = &self.host.context.network;
        let to =
            network.resolve(host).ok_or_else(|| io::Error::other("Name or service not known"))?;
        network.connect(self.host.endpoint, (to, port), self.process.gate.clone()).await
    }
}

impl Disk for SimMachine {
    type File = File;

    async fn create(&self, path: &Path) -> io::Result<File> {
        self.change_at("create", path).await.create(path).await
    }

    async fn open(&self, path: &Path, writable: bool) -> io::Result<File> {
        self.host.disk.open(path, writable).await
    }

    async fn read(&self, file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.host.disk.read(file, offset, buffer).await
    }

    async fn append(&self, file: &File, bytes: &[u8]) -> io::Result<()> {
        self.change("append", bytes).await.append(file, bytes).await
    }

    async fn overwrite(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.change("overwrite", &offset.to_le_bytes()).await.overwrite(file, offset, bytes).await
    }

    async fn truncate(&self, file: &File, len: u64) -> io::Result<()> {
        self.change("truncate", &len.to_le_bytes()).await.truncate(file, len).await
    }

    async fn len(&self, file: &File) -> io::Result<u64> {
        self.host.disk.len(file).await
    }

    async fn sync(&self, file: &File) -> io::Result<()> {
        self.change("sync", b"").await.sync(file).await
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change_at("rename", to).await.rename(from, to).await
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.change_at("remove", path).await.remove(path).await
    }

    async fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.change_at("create_dir", path).await.create_dir(path).await
    }

    async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.change_at("sync_dir", path).await.sync_dir(path).await
    }
}

impl Clock for SimMachine {
    fn now(&self) -> Now {
        let uptime = Uptime(self.clock().now().since(self.process.started));
        Now { uptime, wall: self.host.wall_clock() }
    }

    async fn sleep_until(&self, deadline: Uptime) {
        tokio::select! {
            biased;
            () = self.clock().sleep_until(self.process.started + deadline.0) => {}
            () = self.host.clock_stepped.notified() => {}
        }
    }
}

impl lastwrite_runtime::Process for SimMachine {
    fn spawn(&self, task: Task<Self>) {
        let machine = self.clone();
        self.spawn_future(async move { task.run(&machine).await });
    }

    async fn yield_now(&self) {
        let mut has_yielded = false;
        poll_fn(|cx| match std::mem::replace(&mut has_yielded, true) {
            true => Poll::Ready(()),
            false => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        })
        .await;
    }

    async fn work(&self, work: Work<'_>) {
        let (clock, cost) = (self.clock(), self.cost(work));
        // Our server takes a tick for each piece, which lets a search strike between any two.
        if self.host.context.scenario.server != Profile::Redis72 {
            return clock.sleep(cost).await;
        }
        // A prediction keeps a binary's pace: short pieces add up, and what a sleep took too long
        // counts for the work that follows at once.
        let (now, (worked_at, ends)) = (clock.now(), self.process.last_work.get());
        let ends = if worked_at == now { ends + cost } else { now + cost };
        if ends >= now + GRAIN {
            clock.sleep(ends.since(now + GRAIN).max(GRAIN)).await;
        }
        self.process.last_work.set((clock.now(), ends));
    }

    async fn reach(&self, point: CrashPoint) {
        self.host.context.ledger.borrow_mut().reached(self.host.node, point);
        self.host.reach(&self.process, point);
        self.process.gate.open().await;
        // The main loop must learn of the kill before the job takes another step.
        if self.process.is_child_doomed() {
            self.clock().sleep(self.clock().tick()).await;
        }
    }

    async fn signalled(&self) -> Signal {
        self.process.next_signal().await
    }

    fn inspect(&self, node: &Node, _: &mut Context<'_>) {
        self.note_child(node.has_child());
    }

    fn log(&self, line: &LogLine) {
        self.host.context.emit(SimEvent::Log(self.host.node, &line.text));
    }
}

impl Computer for SimMachine {
    fn file_id(&self, file: &File) -> FileId {
        FileId(file.id.0)
    }

    fn is_directory(&self, path: &Path) -> bool {
        self.host.disk.is_directory(path)
    }

    fn address(&self) -> IpAddr {
        self.host.context.network.address(self.host.endpoint)
    }

    fn hosts(&self) -> Vec<(String, IpAddr)> {
        let (scenario, network) = (&self.host.context.scenario, &self.host.context.network);
        let entry = |name: &String| Some((name.clone(), network.address(network.resolve(name)?)));
        scenario.nodes.iter().filter_map(|node| entry(&node.name)).collect()
    }

    fn accept_at(&self, port: u16) -> LocalBoxFuture<'static, Socket<Stream>> {
        let listener = self.listener.clone();
        Box::pin(async move { listener.accept(port).await })
    }

    fn cost(&self, work: Work<'_>) -> Duration {
        let dataset = self.host.context.scenario.dataset;
        let (bytes, per_second, per_mark) = match work {
            Work::Saving(bytes) => (bytes, SAVED_PER_SECOND, dataset.map(Dataset::saving_a_mark)),
            Work::Loading(bytes) => {
                (bytes, REDIS_LOADS_PER_SECOND, dataset.map(Dataset::loading_a_mark))
            }
            Work::Other(units) => return time_for(units, OTHER_WORK_PER_SECOND),
        };
        let marks = self.host.context.network.marks_in(bytes).count();
        time_for(bytes.len(), per_second) + per_mark.unwrap_or_default() * marks as u32
    }

    fn tick(&self) -> Duration {
        self.clock().tick()
    }

    fn note_child(&self, has_child: bool) {
        self.process.has_child.set(has_child);
    }

    fn poll_running(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.process.gate.poll_open(cx)
    }

    fn observe(&self, process: Pid, activity: Activity<'_>) {
        self.host.observe_binary(process, activity);
    }
}

fn time_for(amount: usize, per_second: u64) -> Duration {
    Duration::from_nanos(amount.max(1) as u64 * 1_000_000_000 / per_second)
}
