//! The arguments and results of calls that lie in the process's memory.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::{Result, Thread, errno, unknown};
use crate::Computer;

const PAGE_LEN: u64 = 4096;
/// Linux takes no more buffers in one call.
const MOST_BUFFERS: u64 = 1024;

/// The address and the length of a buffer.
pub(super) type Buffer = [u64; 2];

impl<C: Computer> Thread<C> {
    pub(super) fn read_memory(&self, address: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let is_whole = len == 0 || self.process.tracee.read(address, &mut bytes) == Ok(len);
        if is_whole { Ok(bytes) } else { errno(libc::EFAULT) }
    }

    /// The shim's clock is set in the same real call, which saves one in each turn of the server.
    pub(super) fn write_memory(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let news = self.take_clock_news();
        let clock = news.as_ref().map_or((0, &[][..]), |(at, time)| (*at, time.as_flattened()));
        let len = clock.1.len() + bytes.len();
        let is_whole = len == 0 || self.process.tracee.write([clock, (address, bytes)]) == Ok(len);
        if is_whole { Ok(()) } else { errno(libc::EFAULT) }
    }

    pub(super) fn read_words<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        let bytes = self.read_memory(address, N * 8)?;
        Ok(std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index])))
    }

    /// A null pointer stands for a result that is not wanted.
    pub(super) fn write_words(&self, address: u64, words: &[u64]) -> Result {
        if address != 0 {
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            self.write_memory(address, &bytes)?;
        }
        Ok(0)
    }

    pub(super) fn read_buffer_list(&self, address: u64, count: u64) -> Result<Vec<Buffer>> {
        if count > MOST_BUFFERS {
            return errno(libc::EINVAL);
        }
        let bytes = self.read_memory(address, count as usize * size_of::<Buffer>())?;
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)).collect();
        Ok(words.as_chunks().0.to_vec())
    }

    /// Joins the buffers, up to `most` bytes.
    pub(super) fn gather(&self, buffers: &[Buffer], most: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for &[address, len] in buffers {
            bytes.append(&mut self.read_memory(address, (len as usize).min(most - bytes.len()))?);
        }
        Ok(bytes)
    }

    pub(super) fn read_text(&self, address: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let at = address + text.len() as u64;
            text.extend(self.read_memory(at, (PAGE_LEN - at % PAGE_LEN) as usize)?);
            if let Some(end) = text.iter().position(|byte| *byte == 0) {
                text.truncate(end);
                return Ok(text);
            }
        }
        errno(libc::ENAMETOOLONG)
    }

    /// Returns an absolute path without `.` or `..`. The simulated disk has no symbolic links.
    pub(super) fn read_path(&self, address: u64) -> Result<PathBuf> {
        let (text, mut path) = (self.read_text(address)?, self.kernel.directory.borrow().clone());
        for component in Path::new(OsStr::from_bytes(&text)).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = path.pop(),
                other => path.push(other),
            }
        }
        if text.is_empty() { errno(libc::ENOENT) } else { Ok(path) }
    }

    pub(super) fn read_path_at(&self, directory: u64, address: u64) -> Result<PathBuf> {
        match directory as i32 {
            libc::AT_FDCWD => self.read_path(address),
            _ => unknown("a path that starts at a descriptor"),
        }
    }
}
