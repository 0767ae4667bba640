//! The real file system. Every call blocks its thread, which is what the node asks for.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::{Os, prefault};
use crate::machine::Disk;

impl Disk for Os {
    type File = Arc<File>;

    fn claim(&self, path: &Path) -> io::Result<()> {
        self.0.claims.claim(path)
    }

    async fn create(&self, path: &Path) -> io::Result<Self::File> {
        let file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        file.set_len(0)?;
        Ok(Arc::new(file))
    }

    async fn open(&self, path: &Path, writable: bool) -> io::Result<Self::File> {
        OpenOptions::new().read(true).append(writable).open(path).map(Arc::new)
    }

    async fn read(&self, file: &Self::File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        file.read_at(buffer, offset)
    }

    async fn append(&self, file: &Self::File, bytes: &[u8]) -> io::Result<()> {
        file.as_ref().write_all(bytes)
    }

    /// Linux sends every write to the end of a file that is open for appending.
    async fn open_to_overwrite(&self, path: &Path) -> io::Result<Self::File> {
        OpenOptions::new().read(true).write(true).open(path).map(Arc::new)
    }

    async fn overwrite(&self, file: &Self::File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    async fn truncate(&self, file: &Self::File, len: u64) -> io::Result<()> {
        file.set_len(len)
    }

    async fn len(&self, file: &Self::File) -> io::Result<u64> {
        Ok(file.metadata()?.len())
    }

    async fn sync(&self, file: &Self::File) -> io::Result<()> {
        file.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn write_behind(&self, file: &Self::File) {
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }

    fn prepare_load(&self, file: &Self::File) -> Box<dyn FnMut(u64)> {
        Box::new(prefault::pace_by(file.metadata().map_or(0, |it| it.len())))
    }

    async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    async fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    async fn sync_dir(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }
}
