//! One connection through the proxy. A close or a reset travels as bytes do, so a black hole holds it too.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::try_join;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};

use super::conditions::Conditions;
use super::resyncs::Handshake;
use super::{Party, Shared, reset};
use crate::time::sleep_until;

pub(super) struct Relay {
    shared: Arc<Shared>,
    caller: End,
    callee: End,
    /// How often the link had been severed when the connection was made.
    resets: u64,
}

struct End {
    party: Party,
    /// How often it had lost power when the connection was made.
    power_cuts: u64,
}

/// What one read gave: bytes, none for a close, or a reset.
struct Segment {
    read: io::Result<Vec<u8>>,
    arrives: Instant,
}

/// One direction of a connection.
struct Flow<'a> {
    shared: &'a Shared,
    from: &'a End,
    to: &'a End,
    /// A permit for each byte that may still be put on the wire.
    window: Semaphore,
}

impl Relay {
    pub(super) fn new(shared: Arc<Shared>, caller: Party, callee: Party) -> Self {
        let now = shared.conditions.borrow();
        let resets = now.resets(&caller, &callee);
        let end = |party| End { power_cuts: now.power_cuts(&party), party };
        let (caller, callee) = (end(caller), end(callee));
        drop(now);
        Self { shared, caller, callee, resets }
    }

    /// After an error, the caller's end is to be reset.
    pub(super) async fn run(
        self,
        (near_reader, near_writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
        mut far: TcpStream,
    ) -> io::Result<()> {
        let Self { shared, caller, callee, resets } = &self;
        let (far_reader, far_writer) = far.split();
        let mut handshake = matches!(caller.party, Party::Member(_)).then(Handshake::default);
        let count_resyncs = |bytes: &[u8]| {
            if let Some(handshake) = &mut handshake {
                handshake.read(bytes, &mut shared.resyncs.lock().expect("no holder panics"));
            }
        };
        let there = Flow::new(shared, caller, callee).run(near_reader, far_writer, |_| {});
        let back = Flow::new(shared, callee, caller).run(far_reader, near_writer, count_resyncs);
        let result = tokio::select! {
            biased;
            () = shared.until(|now| now.resets(&caller.party, &callee.party) != *resets) => {
                Err(ErrorKind::ConnectionReset.into())
            }
            result = try_join(there, back) => result.map(drop),
        };
        result.inspect_err(|_| reset(&far))
    }
}

impl End {
    fn has_lost_power(&self, now: &Conditions) -> bool {
        now.power_cuts(&self.party) != self.power_cuts
    }
}

impl<'a> Flow<'a> {
    fn new(shared: &'a Shared, from: &'a End, to: &'a End) -> Self {
        let window = shared.wires.lock().expect("no holder panics").window();
        Self { shared, from, to, window: Semaphore::new(window) }
    }

    async fn run(
        self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
        inspect: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::select! {
            biased;
            never = self.take(reader, sender, inspect) => match never {},
            result = self.deliver(receiver, writer) => result,
        }
    }

    async fn take(
        &self,
        mut reader: impl AsyncRead + Unpin,
        wire: mpsc::UnboundedSender<Segment>,
        mut inspect: impl FnMut(&[u8]),
    ) -> Infallible {
        let mut buffer = vec![0; self.shared.wires.lock().expect("no holder panics").slice()];
        loop {
            let read = reader.read(&mut buffer).await.map(|len| buffer[..len].to_vec());
            let bytes = read.as_deref().unwrap_or_default();
            let len = bytes.len();
            self.window.acquire_many(len as u32).await.expect("it is never closed").forget();
            if self.from.has_lost_power(&self.shared.conditions.borrow()) {
                break;
            }
            inspect(bytes);
            let _ = wire.send(Segment { read, arrives: self.send(len) });
            if len == 0 {
                break;
            }
        }
        pending().await
    }

    async fn deliver(
        &self,
        mut wire: mpsc::UnboundedReceiver<Segment>,
        mut writer: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        while let Some(Segment { read, arrives }) = wire.recv().await {
            sleep_until(arrives).await;
            while !self.is_passable(&self.shared.conditions.borrow()) {
                self.shared.until(|now| self.is_passable(now)).await;
                // What was held up was still in the sender's memory.
                if self.from.has_lost_power(&self.shared.conditions.borrow()) {
                    return pending().await;
                }
                sleep_until(self.send(0)).await;
            }
            if self.to.has_lost_power(&self.shared.conditions.borrow()) {
                return Err(ErrorKind::ConnectionReset.into());
            }
            let bytes = read?;
            // That the receiver is gone is for the other direction to tell.
            if bytes.is_empty() || writer.write_all(&bytes).await.is_err() {
                break;
            }
            self.window.add_permits(bytes.len());
        }
        let _ = writer.shutdown().await;
        Ok(())
    }

    fn send(&self, bytes: usize) -> Instant {
        let mut wires = self.shared.wires.lock().expect("no holder panics");
        wires.send(&self.from.party, &self.to.party, bytes)
    }

    fn is_passable(&self, now: &Conditions) -> bool {
        now.is_passable(&self.from.party, &self.to.party)
    }
}
