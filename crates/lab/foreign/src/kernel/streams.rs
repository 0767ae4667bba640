//! `read` and `write`, on any descriptor.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use lastwrite_runtime::Work;

use super::descriptor::{Description, Object};
use super::memory::Buffer;
use super::polling::PIPE_CAPACITY;
use super::{Result, Thread, errno};
use crate::{Activity, Computer};

/// One call moves no more than this. A server asks again for the rest.
const LONGEST_READ: usize = 1 << 20;
const LONGEST_SEND: usize = 256 << 10;

impl<C: Computer> Thread<C> {
    pub(super) async fn read(&self, descriptor: u64, [address, len]: Buffer) -> Result {
        let (description, len) = (self.description(descriptor)?, (len as usize).min(LONGEST_READ));
        self.await_readiness(&description, libc::POLLIN).await?;
        let take = |buffer: &RefCell<VecDeque<u8>>| {
            let len = len.min(buffer.borrow().len());
            buffer.borrow_mut().drain(..len).collect()
        };
        let bytes = match &description.object {
            Object::Null | Object::Log => Vec::new(),
            Object::Random => self.random_bytes(len),
            Object::Text(buffer) => take(buffer),
            Object::PipeOutlet(buffer) => take(buffer),
            Object::File(file) => self.read_file(file, len).await?,
            Object::Socket(socket) => self.receive(socket, len).await?,
            Object::EventCounter(count) => count.take().to_le_bytes().into(),
            Object::Directory(_) => return errno(libc::EISDIR),
            Object::PipeInlet(_) | Object::Epoll(_) => return errno(libc::EBADF),
        };
        // A server blocks on a socket only to load a snapshot straight from it.
        if matches!(description.object, Object::Socket(_)) && description.is_blocking.get() {
            self.spend(self.kernel.computer.cost(Work::Loading(&bytes))).await;
        }
        self.write_memory(address, &bytes)?;
        Ok(bytes.len() as i64)
    }

    /// A descriptor that blocks takes everything, unless it fails on the way.
    pub(super) async fn write(&self, descriptor: u64, buffers: &[Buffer]) -> Result {
        let description = self.description(descriptor)?;
        let is_blocking = description.is_blocking.get();
        let offered = buffers.iter().fold(0, |sum: u64, [_, len]| sum.saturating_add(*len));
        let bytes = self.gather(buffers, if is_blocking { usize::MAX } else { LONGEST_SEND })?;
        let mut written = 0;
        while written < bytes.len() {
            let left = (offered - written as u64) as usize;
            match self.write_some(&description, &bytes[written..], left).await {
                Ok(len) => written += len,
                Err(super::Failure::Errno(_)) if written > 0 => break,
                Err(failure) => return Err(failure),
            }
            if !is_blocking || matches!(description.object, Object::File(_)) {
                break;
            }
        }
        let is_save = matches!(&description.object, Object::File(file) if file.is_own_snapshot);
        if is_save || self.is_in_child() {
            self.spend(self.kernel.computer.cost(Work::Saving(&bytes[..written]))).await;
        }
        Ok(written as i64)
    }

    async fn write_some(
        &self,
        description: &Description<C>,
        bytes: &[u8],
        offered: usize,
    ) -> Result<usize> {
        if let Err(failure) = self.await_readiness(description, libc::POLLOUT).await {
            if let Object::Socket(socket) = &description.object {
                self.tell(Activity::Sent { socket: socket.id, bytes: &[], is_all: false });
            }
            return Err(failure);
        }
        match &description.object {
            Object::Null => {}
            Object::Log => self.log(bytes),
            Object::File(file) => return self.write_file(file, bytes).await,
            Object::Socket(socket) => return self.send(socket, bytes, offered).await,
            Object::PipeInlet(buffer) if Rc::strong_count(buffer) == 1 => {
                return errno(libc::EPIPE);
            }
            Object::PipeInlet(buffer) => {
                let len = bytes.len().min(PIPE_CAPACITY - buffer.borrow().len());
                buffer.borrow_mut().extend(&bytes[..len]);
                self.kernel.has_progressed.set(true);
                return Ok(len);
            }
            Object::EventCounter(count) => {
                let added = bytes.first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
                count.update(|count| count.saturating_add(added));
            }
            _ => return errno(libc::EBADF),
        }
        Ok(bytes.len())
    }

    /// Waits only if the descriptor blocks, and then no longer than a socket's timeout.
    pub(super) async fn await_readiness(&self, description: &Description<C>, event: i16) -> Result {
        let ready = poll_fn(|cx| match description.poll_events(event, cx) {
            0 if description.is_blocking.get() => Poll::Pending,
            events => Poll::Ready(events != 0),
        });
        let timeout = match &description.object {
            Object::Socket(socket) => socket.timeout(event),
            _ => None,
        };
        let deadline = timeout.map(|span| self.after(span));
        let is_ready = match description.is_blocking.get() && self.is_in_child() {
            true => self.interruptibly(self.before(deadline, ready)).await?,
            false => self.before(deadline, ready).await,
        };
        self.running().await;
        if is_ready == Some(true) { Ok(0) } else { errno(libc::EAGAIN) }
    }

    fn log(&self, bytes: &[u8]) {
        let mut unfinished = self.kernel.unfinished_line.borrow_mut();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            unfinished.extend(piece);
            if piece.ends_with(b"\n") {
                self.tell(Activity::Logged(String::from_utf8_lossy(&unfinished).trim_end()));
                unfinished.clear();
            }
        }
    }
}
