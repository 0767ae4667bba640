//! The real machine, as a process with a control plane sees it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use std::task::Context;

use lastwrite_base::{CrashPoint, Level, LogLine, Now, UnixMillis, Uptime};
use lastwrite_config::{Config, LogLevel};
use lastwrite_node::{Event, Node, Observer, Signal};
use lastwrite_runtime::{Boot, Clock, Disk, Exit, Net, Os, Process, Socket, Task};
use lastwrite_store::Keyspace;

use crate::events::Events;
use crate::faults::Faults;
use crate::queries::NodeQueries;
use crate::server::Server;
use crate::volume::{self, Volume};

/// What the control plane's thread shares with the rest of the process.
pub(crate) struct Shared {
    pub(crate) queries: NodeQueries,
    pub(crate) events: Events,
    /// This is `None` unless `control-faults` allows them.
    pub(crate) faults: Option<Faults>,
}

/// A process without a control plane runs on `Os` itself, and so pays for none of this.
#[derive(Clone)]
pub struct Controlled {
    os: Os,
    shared: Arc<Shared>,
}

impl Controlled {
    /// Starts the control plane, if `config` asks for one.
    pub fn start(os: &Os, config: &Config) -> io::Result<Option<Self>> {
        let server = Server::bind(config)?;
        let faults = config.control_faults.then(|| Faults::open(&config.dir)).transpose()?;
        if faults.is_none() {
            volume::forget(&config.dir)?;
        }
        let Some(server) = server else { return Ok(None) };
        let shared = Shared { queries: NodeQueries::new(), events: Events::new(), faults };
        let machine = Self { os: os.clone(), shared: Arc::new(shared) };
        machine.log_startup(config, &server);
        server.spawn(machine.shared.clone())?;
        Ok(Some(machine))
    }

    /// Runs a node that the control plane can watch.
    pub async fn serve_node(self, boot: Boot) -> Exit {
        self.shared.queries.has_node.store(true, Relaxed);
        let observer: Box<dyn Observer> = Box::new(self.clone());
        lastwrite_runtime::serve(self, Boot { observer: Some(observer), ..boot }).await
    }

    fn log_startup(&self, config: &Config, server: &Server) {
        let mut text = format!("The control plane listens on {}", server.address);
        if let Some(faults) = &self.shared.faults {
            text += &format!(", and may inject faults. In force: {faults}");
        }
        if config.loglevel <= LogLevel::Notice {
            let at = self.now().wall;
            self.log(&LogLine { at, level: Level::Notice, as_replica: false, text });
        }
    }

    fn faults(&self) -> Option<&Faults> {
        self.shared.faults.as_ref()
    }

    fn volume(&self) -> Option<MutexGuard<'_, Volume>> {
        self.faults().map(Faults::change)
    }

    /// Makes a change to the real disk, after `note` has told the volume of it.
    async fn change<T>(
        &self,
        note: impl FnOnce(&mut Volume) -> io::Result<()>,
        change: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let mut volume = self.volume();
        volume.as_deref_mut().map_or(Ok(()), note)?;
        // The real disk blocks its thread, so the lock is not held across a wait.
        pollster::block_on(change)
    }
}

impl Observer for Controlled {
    fn observe(&mut self, event: &Event<'_>, _: Option<&Keyspace>) {
        if self.is_watching() {
            self.shared.events.publish(event, self.now().wall);
        }
    }

    fn is_watching(&self) -> bool {
        self.shared.events.are_read()
    }
}

impl Net for Controlled {
    type Stream = <Os as Net>::Stream;

    async fn accept(&self) -> io::Result<Socket<Self::Stream>> {
        self.os.accept().await
    }

    async fn connect(&self, host: &str, port: u16) -> io::Result<Socket<Self::Stream>> {
        self.os.connect(host, port).await
    }
}

impl Disk for Controlled {
    type File = Arc<File>;

    fn claim(&self, path: &Path) -> io::Result<()> {
        self.os.claim(path)
    }

    fn write_behind(&self, file: &Self::File) {
        self.os.write_behind(file);
    }

    fn prepare_load(&self, file: &Self::File) -> Box<dyn FnMut(u64)> {
        self.os.prepare_load(file)
    }

    async fn create(&self, path: &Path) -> io::Result<Self::File> {
        self.change(|volume| volume.will_create(path), self.os.create(path)).await
    }

    async fn open(&self, path: &Path, writable: bool) -> io::Result<Self::File> {
        if writable && let Some(mut volume) = self.volume() {
            volume.will_write(path);
        }
        self.os.open(path, writable).await
    }

    async fn read(&self, file: &Self::File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.os.read(file, offset, buffer).await
    }

    async fn append(&self, file: &Self::File, bytes: &[u8]) -> io::Result<()> {
        match self.faults() {
            Some(faults) => faults.change().append(file, bytes),
            None => self.os.append(file, bytes).await,
        }
    }

    async fn open_to_overwrite(&self, path: &Path) -> io::Result<Self::File> {
        if let Some(mut volume) = self.volume() {
            volume.will_write(path);
        }
        self.os.open_to_overwrite(path).await
    }

    async fn overwrite(&self, file: &Self::File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let span = offset..offset + bytes.len() as u64;
        let write = self.os.overwrite(file, offset, bytes);
        self.change(|volume| volume.will_overwrite(&file.metadata()?, span), write).await
    }

    async fn truncate(&self, file: &Self::File, len: u64) -> io::Result<()> {
        self.change(|volume| volume.will_truncate(file, len), self.os.truncate(file, len)).await
    }

    async fn len(&self, file: &Self::File) -> io::Result<u64> {
        self.os.len(file).await
    }

    async fn sync(&self, file: &Self::File) -> io::Result<()> {
        let Some(faults) = self.faults() else { return self.os.sync(file).await };
        let fsync = faults.change().begin_fsync(file)?;
        faults.fsync(fsync, file, File::sync_data)
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(|volume| volume.will_rename(from, to), self.os.rename(from, to)).await
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.change(|volume| volume.will_remove(path), self.os.remove(path)).await
    }

    async fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.change(|volume| volume.will_create_dir(path), self.os.create_dir(path)).await
    }

    async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let Some(faults) = self.faults() else { return self.os.sync_dir(path).await };
        let directory = File::open(path)?;
        let fsync = faults.change().begin_directory_fsync(path);
        faults.fsync(fsync, &directory, File::sync_all)
    }
}

impl Clock for Controlled {
    /// The main loop reads the clock before each turn, so this is where a hold stops it.
    fn now(&self) -> Now {
        let Some(faults) = self.faults() else { return self.os.now() };
        faults.gate.pass();
        let Now { uptime, wall } = self.os.now();
        Now { uptime, wall: UnixMillis(wall.0.saturating_add(faults.clock_offset_ms())) }
    }

    fn uptime(&self) -> Uptime {
        self.os.uptime()
    }

    async fn sleep_until(&self, deadline: Uptime) {
        let Some(faults) = self.faults() else { return self.os.sleep_until(deadline).await };
        tokio::select! {
            () = self.os.sleep_until(deadline) => {}
            () = faults.clock_stepped.notified() => {}
        }
    }
}

impl Process for Controlled {
    fn spawn(&self, task: Task<Self>) {
        let machine = self.clone();
        tokio::task::spawn_blocking(move || pollster::block_on(task.run(&machine)));
    }

    async fn reach(&self, point: CrashPoint) {
        if let Some(faults) = self.faults() {
            faults.gate.reach(point);
        }
    }

    async fn signalled(&self) -> Signal {
        self.os.signalled().await
    }

    fn log(&self, line: &LogLine) {
        self.os.log(line);
    }

    fn announce_ready(&self) {
        self.os.announce_ready();
    }

    fn inspect(&self, node: &Node, cx: &mut Context<'_>) {
        self.shared.queries.answer(node, cx);
    }
}
