//! File descriptors, and what they lead to.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;

use super::files::OpenFile;
use super::polling::Interest;
use super::sockets::Socket;
use super::{Failure, Result, Thread, errno, unknown};
use crate::{Activity, Computer};

/// Descriptors that come from one `open` share this, in a child too.
pub(super) struct Description<C: Computer> {
    pub(super) object: Object<C>,
    pub(super) is_blocking: Cell<bool>,
}

pub(super) enum Object<C: Computer> {
    Null,
    Log,
    Random,
    /// What is left to read of one of the system's own files.
    Text(RefCell<VecDeque<u8>>),
    File(OpenFile<C>),
    Directory(PathBuf),
    /// An end has gone when nothing else shares the buffer.
    PipeOutlet(Rc<RefCell<VecDeque<u8>>>),
    PipeInlet(Rc<RefCell<VecDeque<u8>>>),
    EventCounter(Cell<u64>),
    Socket(Socket<C>),
    Epoll(RefCell<BTreeMap<i32, Interest<C>>>),
}

pub(super) struct Table<C: Computer>(Vec<Option<Rc<Description<C>>>>);

impl<C: Computer> Description<C> {
    /// The flag for a descriptor that does not block has the same value in every call.
    fn new(object: Object<C>, flags: u64) -> Rc<Self> {
        Rc::new(Self { object, is_blocking: Cell::new(flags as i32 & libc::O_NONBLOCK == 0) })
    }
}

impl<C: Computer> Table<C> {
    pub(super) fn standard() -> Self {
        Self(
            [Object::Null, Object::Log, Object::Log].map(|it| Some(Description::new(it, 0))).into(),
        )
    }
}

impl<C: Computer> Default for Table<C> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<C: Computer> Clone for Table<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Computer> Thread<C> {
    pub(super) fn description(&self, descriptor: u64) -> Result<Rc<Description<C>>> {
        let table = self.process.descriptors.borrow();
        let found = table.0.get(descriptor as u32 as usize).cloned().flatten();
        found.ok_or(Failure::Errno(libc::EBADF))
    }

    pub(super) fn install(&self, object: Object<C>, flags: u64) -> Result {
        self.share(Description::new(object, flags))
    }

    /// Gives it the lowest free number.
    pub(super) fn share(&self, description: Rc<Description<C>>) -> Result {
        let table = &mut self.process.descriptors.borrow_mut().0;
        let free = table.iter().position(Option::is_none).unwrap_or(table.len());
        table.resize(table.len().max(free + 1), None);
        table[free] = Some(description);
        Ok(free as i64)
    }

    pub(super) fn close(&self, descriptor: u64) -> Result {
        let description = self.description(descriptor)?;
        self.process.descriptors.borrow_mut().0[descriptor as u32 as usize] = None;
        match &description.object {
            Object::File(OpenFile { id, is_writable, .. }) => {
                self.tell(Activity::Closed { file: *id, is_writable: *is_writable });
            }
            Object::Socket(socket) if !self.is_in_child() => {
                self.tell(Activity::Disconnected(socket.id));
            }
            _ => {}
        }
        Ok(0)
    }

    pub(super) fn control(&self, descriptor: u64, command: u64, argument: u64) -> Result {
        let description = self.description(descriptor)?;
        match command as i32 {
            libc::F_GETFL if description.is_blocking.get() => Ok(libc::O_RDWR.into()),
            libc::F_GETFL => Ok((libc::O_RDWR | libc::O_NONBLOCK).into()),
            libc::F_SETFL => {
                description.is_blocking.set(argument as i32 & libc::O_NONBLOCK == 0);
                Ok(0)
            }
            // No program is ever run, so it does not matter what would be closed then.
            libc::F_GETFD | libc::F_SETFD => Ok(0),
            libc::F_SETPIPE_SZ => errno(libc::EPERM),
            other => unknown(format!("fcntl command {other}")),
        }
    }

    pub(super) fn make_pipe(&self, address: u64, flags: u64) -> Result {
        let buffer = Rc::default();
        let outlet = self.install(Object::PipeOutlet(Rc::clone(&buffer)), flags)?;
        let inlet = self.install(Object::PipeInlet(buffer), flags)?;
        self.write_words(address, &[(outlet | inlet << 32) as u64])
    }
}
