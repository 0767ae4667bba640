//! Where an encoder's bytes go: into the caller's buffer, a block at a time.

use lastwrite_store::Str;

use crate::checksum::Checksum;
use crate::coroutine::{Coroutine, Mailbox};

/// The caller's buffer, and the length at which it wants it back.
#[derive(Default)]
pub(crate) struct Block {
    bytes: Vec<u8>,
    goal: usize,
    /// This many keys have ended in this block.
    keys: u64,
}

pub(crate) struct Sink {
    block: Block,
    mailbox: Option<Mailbox<Block>>,
}

impl Sink {
    /// A sink that takes everything in one block.
    pub(crate) fn unbounded() -> Self {
        Self { block: Block { bytes: Vec::new(), goal: usize::MAX, keys: 0 }, mailbox: None }
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.block.bytes
    }

    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        self.block.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn count_key(&mut self) {
        self.block.keys += 1;
    }

    /// Ends the step if its block is full.
    #[inline]
    pub(crate) async fn pause(&mut self) {
        if self.block.bytes.len() >= self.block.goal
            && let Some(mailbox) = &self.mailbox
        {
            mailbox.exchange(&mut self.block).await;
        }
    }

    /// Copies a string, over as many steps as it takes.
    #[inline]
    pub(crate) async fn put_string(&mut self, string: Str<'_>) {
        let (mut start, len) = (0, string.len());
        while start < len {
            self.pause().await;
            let end = start + (len - start).min(self.block.goal - self.block.bytes.len());
            string.copy_range(start..end, &mut self.block.bytes);
            start = end;
        }
    }
}

/// An encoder under way, or finished.
pub(crate) struct StepEncoder {
    encoder: Option<Coroutine<Block, ()>>,
    /// This covers all that has been written, if the file is to end with a checksum.
    pub(crate) checksum: Option<Checksum>,
    pub(crate) keys: u64,
}

impl StepEncoder {
    /// `encode` gives its sink back when it is done.
    pub(crate) fn of<F>(encode: impl FnOnce(Sink) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Sink> + Send,
    {
        let encoder = Coroutine::new(|mailbox| async move {
            let mut block = Block::default();
            mailbox.swap(&mut block);
            let Sink { mut block, mailbox } = encode(Sink { block, mailbox: Some(mailbox) }).await;
            mailbox.inspect(|mailbox| mailbox.swap(&mut block));
        });
        Self { encoder: Some(encoder), checksum: None, keys: 0 }
    }

    /// Appends `at_least` bytes, or the rest and the file's `trailer`. Every step writes something.
    /// Returns true once the file is complete.
    pub(crate) fn fill(
        &mut self,
        out: &mut Vec<u8>,
        at_least: usize,
        trailer: fn(Option<Checksum>) -> Vec<u8>,
    ) -> bool {
        let (start, goal) = (out.len(), out.len().saturating_add(at_least.max(1)));
        let mut block = Block { bytes: std::mem::take(out), goal, keys: 0 };
        let ended = self.encoder.take_if(|encoder| encoder.resume(&mut block).is_some());
        (*out, self.keys) = (block.bytes, self.keys + block.keys);
        self.checksum.iter_mut().for_each(|checksum| checksum.add(&out[start..]));
        if ended.is_some() {
            out.extend(trailer(self.checksum.take()));
        }
        self.encoder.is_none()
    }
}
