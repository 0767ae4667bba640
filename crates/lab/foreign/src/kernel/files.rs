//! Files and directories, on the simulated disk. No path leads to the real machine.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use lastwrite_runtime::Work;

use super::descriptor::Object;
use super::{Failure, Result, Thread, errno, unknown};
use crate::{Activity, Computer, FileId};

const BLOCK_LEN: u64 = 4096;
const TEMPLATE_LEN: usize = "XXXXXX".len();

pub(super) struct OpenFile<C: Computer> {
    pub(super) id: FileId,
    pub(super) is_writable: bool,
    /// `SAVE` writes it, which takes as long as in a child.
    pub(super) is_own_snapshot: bool,
    file: C::File,
    path: PathBuf,
    appends: bool,
    offset: Cell<u64>,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Errno(match error.kind() {
            ErrorKind::NotFound => libc::ENOENT,
            ErrorKind::AlreadyExists => libc::EEXIST,
            ErrorKind::IsADirectory => libc::EISDIR,
            ErrorKind::StorageFull => libc::ENOSPC,
            _ => libc::EIO,
        })
    }
}

impl<C: Computer> Thread<C> {
    pub(super) async fn open(&self, path: PathBuf, flags: u64) -> Result {
        let (computer, has) = (&self.kernel.computer, |flag| flags as i32 & flag != 0);
        let is_writable = has(libc::O_ACCMODE);
        if let Some(object) = self.system_file(&path) {
            return self.install(object, flags);
        }
        if computer.is_directory(&path) && !is_writable {
            return self.install(Object::Directory(path), flags);
        }
        if is_writable {
            self.tell(Activity::Creating(&path));
            self.running().await;
        }
        let file = match computer.open(&path, is_writable).await {
            Ok(_) if has(libc::O_CREAT) && has(libc::O_EXCL) => return errno(libc::EEXIST),
            Ok(_) if has(libc::O_TRUNC) => computer.create(&path).await?,
            Err(_) if has(libc::O_CREAT) => computer.create(&path).await?,
            found => found?,
        };
        let (id, appends) = (computer.file_id(&file), has(libc::O_APPEND));
        if is_writable {
            self.tell(Activity::OpenedToWrite { file: id, path: &path });
        }
        if has(libc::O_TRUNC) {
            self.tell(Activity::Truncated { file: id, len: 0 });
        }
        let is_own_snapshot = path.ends_with(format!("temp-{}.rdb", self.process.pid.0));
        let offset = Cell::new(0);
        let file = OpenFile { id, is_writable, is_own_snapshot, file, path, appends, offset };
        self.install(Object::File(file), 0)
    }

    pub(super) async fn make_temporary(&self, template: u64, flags: u64) -> Result {
        let start = self.read_text(template)?.len().saturating_sub(TEMPLATE_LEN);
        let name = [(); TEMPLATE_LEN].map(|()| self.kernel.entropy.borrow_mut().alphabetic() as u8);
        self.write_memory(template + start as u64, &name)?;
        let creates = libc::O_RDWR | libc::O_CREAT | libc::O_EXCL;
        self.open(self.read_path(template)?, flags | creates as u64).await
    }

    pub(super) async fn read_file(&self, file: &OpenFile<C>, len: usize) -> Result<Vec<u8>> {
        let (computer, mut bytes) = (&self.kernel.computer, vec![0; len]);
        let len = computer.read(&file.file, file.offset.get(), &mut bytes).await?;
        if file.offset.get() == 0 {
            self.tell(Activity::Reading { file: file.id, path: &file.path });
        }
        file.offset.update(|offset| offset + len as u64);
        bytes.truncate(len);
        self.spend(computer.cost(Work::Loading(&bytes))).await;
        Ok(bytes)
    }

    /// A write past the end, as after a truncation without `O_APPEND`, leaves zeros before it.
    pub(super) async fn write_file(&self, open: &OpenFile<C>, bytes: &[u8]) -> Result<usize> {
        let (computer, file) = (&self.kernel.computer, &open.file);
        let old_len = computer.len(file).await?;
        let start = if open.appends { old_len } else { open.offset.get() };
        if !open.is_writable {
            return errno(libc::EBADF);
        } else if start < old_len {
            return unknown("a write into the middle of a file");
        } else if start > old_len {
            computer.truncate(file, start).await?;
        }
        let result = computer.append(file, bytes).await;
        let len = computer.len(file).await?;
        let written = (len - start) as usize;
        if written == 0 {
            if start > old_len {
                computer.truncate(file, old_len).await?;
            }
            self.tell(Activity::Appended {
                file: open.id,
                bytes: &[],
                len: old_len,
                is_all: false,
            });
            return Ok(result.map(|()| 0)?);
        }
        open.offset.set(len);
        let (bytes, is_all) = (&bytes[..written], result.is_ok());
        self.tell(Activity::Appended { file: open.id, bytes, len, is_all });
        Ok(written)
    }

    pub(super) async fn seek(&self, descriptor: u64, by: u64, whence: u64) -> Result {
        let description = self.description(descriptor)?;
        let file = match &description.object {
            Object::File(file) => file,
            // The C library rewinds these before it reads them.
            Object::Text(_) => return Ok(0),
            _ => return errno(libc::ESPIPE),
        };
        let origin = match whence as i32 {
            libc::SEEK_SET => 0,
            libc::SEEK_CUR => file.offset.get(),
            _ => self.kernel.computer.len(&file.file).await?,
        };
        let offset = origin.checked_add_signed(by as i64).ok_or(Failure::Errno(libc::EINVAL))?;
        file.offset.set(offset);
        Ok(offset as i64)
    }

    pub(super) async fn sync(&self, descriptor: u64) -> Result {
        let computer = &self.kernel.computer;
        match &self.description(descriptor)?.object {
            Object::File(file) => {
                self.tell(Activity::Syncing(file.id));
                self.before(None, computer.sync(&file.file)).await.transpose()?;
                self.tell(Activity::Synced(file.id));
            }
            Object::Directory(path) => {
                self.before(None, computer.sync_dir(path)).await.transpose()?;
                self.tell(Activity::DirectorySynced);
            }
            _ => return errno(libc::EINVAL),
        }
        Ok(0)
    }

    pub(super) async fn truncate_descriptor(&self, descriptor: u64, len: u64) -> Result {
        match &self.description(descriptor)?.object {
            Object::File(open) if open.is_writable => self.truncate(&open.file, len).await,
            _ => errno(libc::EINVAL),
        }
    }

    pub(super) async fn truncate_path(&self, path: &Path, len: u64) -> Result {
        self.truncate(&self.kernel.computer.open(path, true).await?, len).await
    }

    async fn truncate(&self, file: &C::File, len: u64) -> Result {
        let computer = &self.kernel.computer;
        if len as i64 > i64::from(u32::MAX) || (len as i64) < 0 {
            return errno(libc::EINVAL);
        }
        computer.truncate(file, len).await?;
        self.tell(Activity::Truncated { file: computer.file_id(file), len });
        Ok(0)
    }

    pub(super) async fn rename(&self, from: &Path, to: &Path) -> Result {
        let computer = &self.kernel.computer;
        let file = computer.file_id(&computer.open(from, false).await?);
        computer.rename(from, to).await?;
        self.tell(Activity::Renamed { file, to });
        Ok(0)
    }

    pub(super) async fn remove(&self, path: &Path) -> Result {
        Ok(self.kernel.computer.remove(path).await.map(|()| 0)?)
    }

    pub(super) async fn make_directory(&self, path: &Path) -> Result {
        if self.kernel.computer.is_directory(path) {
            return errno(libc::EEXIST);
        }
        Ok(self.kernel.computer.create_dir(path).await.map(|()| 0)?)
    }

    pub(super) fn enter_directory(&self, path: PathBuf) -> Result {
        if !self.kernel.computer.is_directory(&path) {
            return errno(libc::ENOENT);
        }
        self.kernel.directory.replace(path);
        Ok(0)
    }

    pub(super) fn name_directory(&self, address: u64, room: u64) -> Result {
        let name = [self.kernel.directory.borrow().as_os_str().as_encoded_bytes(), &[0]].concat();
        if name.len() as u64 > room {
            return errno(libc::ERANGE);
        }
        self.write_memory(address, &name).map(|()| name.len() as i64)
    }

    pub(super) async fn stat_path(&self, path: &Path, out: u64) -> Result {
        let computer = &self.kernel.computer;
        if computer.is_directory(path) {
            return self.write_stat(out, libc::S_IFDIR, FileId(0), BLOCK_LEN);
        }
        match self.system_file(path) {
            Some(object) => self.stat(&object, out).await,
            None => self.stat_file(&computer.open(path, false).await?, out).await,
        }
    }

    pub(super) async fn stat(&self, object: &Object<C>, out: u64) -> Result {
        let (kind, len) = match object {
            Object::File(open) => return self.stat_file(&open.file, out).await,
            Object::Text(text) => (libc::S_IFREG, text.borrow().len() as u64),
            Object::Directory(_) => (libc::S_IFDIR, BLOCK_LEN),
            Object::Socket(_) => (libc::S_IFSOCK, 0),
            _ => (libc::S_IFIFO, 0),
        };
        self.write_stat(out, kind, FileId(0), len)
    }

    async fn stat_file(&self, file: &C::File, out: u64) -> Result {
        let computer = &self.kernel.computer;
        self.write_stat(out, libc::S_IFREG, computer.file_id(file), computer.len(file).await?)
    }

    /// Every time in it is zero.
    fn write_stat(&self, out: u64, kind: u32, FileId(inode): FileId, len: u64) -> Result {
        let (device, links, mode, blocks) = (1, 1, u64::from(kind | 0o755), len.div_ceil(512));
        let mut words = [0; size_of::<libc::stat>() / 8];
        words[..9].copy_from_slice(&[device, inode, links, mode, 0, 0, len, BLOCK_LEN, blocks]);
        self.write_words(out, &words)
    }
}
