//! A machine with one connection, files in memory, and a clock that stands still.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use lastwrite_base::{CrashPoint, LogLine, Now, UnixMillis, Uptime};
use lastwrite_node::Signal;
use lastwrite_runtime::{Clock, Disk, Net, Process, Socket, Task};
use tokio::io::DuplexStream;

pub type Files = BTreeMap<PathBuf, Vec<u8>>;
type File = Rc<RefCell<Vec<u8>>>;

#[derive(Clone)]
pub struct Memory {
    files: Rc<RefCell<BTreeMap<PathBuf, File>>>,
    client: Rc<RefCell<Option<DuplexStream>>>,
    master: Rc<RefCell<Option<DuplexStream>>>,
    peer: IpAddr,
}

impl Memory {
    pub fn new(files: Files, client: DuplexStream, peer: IpAddr) -> Self {
        let files = files.into_iter().map(|(path, bytes)| (path, Rc::new(bytes.into()))).collect();
        let (files, client) = (Rc::new(RefCell::new(files)), Rc::new(Some(client).into()));
        Self { files, client, master: Rc::default(), peer }
    }

    /// The one connection is that which the node makes to its master.
    pub fn dialling(self) -> Self {
        self.master.swap(&self.client);
        self
    }

    pub fn files(&self) -> Files {
        self.files
            .borrow()
            .iter()
            .map(|(path, file)| (path.clone(), file.borrow().clone()))
            .collect()
    }

    fn unlink(&self, path: &Path) -> io::Result<File> {
        Ok(self.files.borrow_mut().remove(path).ok_or(ErrorKind::NotFound)?)
    }
}

impl Net for Memory {
    type Stream = DuplexStream;

    async fn accept(&self) -> io::Result<Socket<DuplexStream>> {
        let address = (self.peer, 1).into();
        let Some(stream) = self.client.take() else { return pending().await };
        Ok(Socket { stream, peer: address, local: address })
    }

    async fn connect(&self, _host: &str, _port: u16) -> io::Result<Socket<DuplexStream>> {
        let (stream, address) = (self.master.take(), (self.peer, 1).into());
        Ok(Socket {
            stream: stream.ok_or(ErrorKind::ConnectionRefused)?,
            peer: address,
            local: address,
        })
    }
}

impl Disk for Memory {
    type File = File;

    async fn create(&self, path: &Path) -> io::Result<File> {
        let file = File::default();
        self.files.borrow_mut().insert(path.to_owned(), file.clone());
        Ok(file)
    }

    async fn open(&self, path: &Path, _writable: bool) -> io::Result<File> {
        Ok(self.files.borrow().get(path).cloned().ok_or(ErrorKind::NotFound)?)
    }

    async fn read(&self, file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        io::Read::read(&mut &file.borrow()[offset as usize..], buffer)
    }

    async fn append(&self, file: &File, bytes: &[u8]) -> io::Result<()> {
        io::Write::write_all(&mut *file.borrow_mut(), bytes)
    }

    async fn overwrite(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        file.borrow_mut()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    async fn truncate(&self, file: &File, len: u64) -> io::Result<()> {
        file.borrow_mut().truncate(len as usize);
        Ok(())
    }

    async fn len(&self, file: &File) -> io::Result<u64> {
        Ok(file.borrow().len() as u64)
    }

    async fn sync(&self, _file: &File) -> io::Result<()> {
        Ok(())
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let file = self.unlink(from)?;
        self.files.borrow_mut().insert(to.to_owned(), file);
        Ok(())
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        self.unlink(path).map(drop)
    }

    async fn create_dir(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    async fn sync_dir(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
}

impl Clock for Memory {
    fn now(&self) -> Now {
        Now { uptime: Uptime::default(), wall: UnixMillis(1_700_000_000_000) }
    }

    async fn sleep_until(&self, _deadline: Uptime) {
        pending().await
    }
}

impl Process for Memory {
    fn spawn(&self, task: Task<Self>) {
        let machine = self.clone();
        tokio::task::spawn_local(async move { task.run(&machine).await });
    }

    async fn reach(&self, _point: CrashPoint) {}

    async fn signalled(&self) -> Signal {
        pending().await
    }

    fn log(&self, _line: &LogLine) {}
}
