//! One direction of a connection through the proxy.
//!
//! No packet is really dropped on loopback, so this plays what the sender's kernel would do: it
//! holds bytes until their next retransmission, probes a silent peer, and gives up. A close or a
//! reset travels as bytes do.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use lastwrite_config::Keepalive;
use lastwrite_scenario::tcp::Backoff;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Semaphore, mpsc, watch};

use super::conditions::Conditions;
use super::tap::Passage;
use super::{Party, Shared};
use crate::time::sleep_until;

pub(super) struct End {
    pub(super) party: Party,
    /// How often it had lost power when the connection was made.
    power_cuts: u64,
    keepalive: Option<Keepalive>,
    /// When the last packet reached it.
    heard: watch::Sender<Instant>,
    /// It is set while this end waits for an ACK.
    backoff: Mutex<Option<Backoff>>,
    has_closed: AtomicBool,
}

/// What one read gave: bytes, none for a close, or a reset.
struct Segment {
    read: io::Result<Vec<u8>>,
    arrives: Instant,
}

pub(super) struct Flow<'a> {
    shared: &'a Shared,
    from: &'a End,
    to: &'a End,
    /// A permit for each byte that may still be put on the wire.
    window: Semaphore,
}

impl End {
    pub(super) fn new(party: Party, now: &Conditions) -> Self {
        Self {
            power_cuts: now.power_cuts(&party),
            keepalive: now.keepalive(&party),
            party,
            heard: watch::Sender::new(Instant::now()),
            backoff: Mutex::default(),
            has_closed: AtomicBool::new(false),
        }
    }

    fn backoff(&self) -> Option<Backoff> {
        *self.backoff.lock().expect("no holder panics")
    }

    fn set_backoff(&self, backoff: Option<Backoff>) {
        *self.backoff.lock().expect("no holder panics") = backoff;
    }
}

impl<'a> Flow<'a> {
    pub(super) fn new(shared: &'a Shared, from: &'a End, to: &'a End) -> Self {
        let window = shared.shaper().window();
        Self { shared, from, to, window: Semaphore::new(window) }
    }

    pub(super) async fn run(
        self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
        watch: impl Fn(Passage<'_>) + Copy,
    ) -> io::Result<()> {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::select! {
            biased;
            never = self.take(reader, sender, watch) => match never {},
            result = self.deliver(receiver, writer, watch) => result,
            error = self.keep_alive() => Err(error.into()),
        }
    }

    async fn take(
        &self,
        mut reader: impl AsyncRead + Unpin,
        wire: mpsc::UnboundedSender<Segment>,
        watch: impl Fn(Passage<'_>),
    ) -> Infallible {
        let mut buffer = vec![0; self.shared.shaper().slice()];
        loop {
            let read = reader.read(&mut buffer).await.map(|len| buffer[..len].to_vec());
            let len = read.as_ref().map_or(0, Vec::len);
            self.window.acquire_many(len as u32).await.expect("it is never closed").forget();
            if self.has_lost_power(self.from) {
                break;
            }
            watch(Passage::Read(read.as_deref().unwrap_or_default()));
            let _ = wire.send(Segment { read, arrives: self.send(len) });
            if len == 0 {
                self.from.has_closed.store(true, Relaxed);
                break;
            }
        }
        pending().await
    }

    async fn deliver(
        &self,
        mut wire: mpsc::UnboundedReceiver<Segment>,
        mut writer: impl AsyncWrite + Unpin,
        watch: impl Fn(Passage<'_>),
    ) -> io::Result<()> {
        loop {
            let segment = tokio::select! {
                biased;
                acknowledged = self.await_ack(), if self.from.backoff().is_some() => {
                    acknowledged?;
                    continue;
                }
                segment = wire.recv() => segment,
            };
            let Some(Segment { read, arrives }) = segment else { break };
            sleep_until(arrives).await;
            while !self.gets_through(read.as_ref().map_or(0, Vec::len)) {
                self.await_ack().await?;
                sleep_until(self.send(0)).await;
            }
            let bytes = read?;
            // A socket whose process has gone answers with a reset, and sends nothing again.
            let is_orphan = self.to.has_closed.load(Relaxed) && self.to.backoff().is_some();
            if self.has_lost_power(self.to) || (is_orphan && !bytes.is_empty()) {
                return Err(ErrorKind::ConnectionReset.into());
            }
            self.to.heard.send_replace(Instant::now());
            watch(Passage::Delivering(&bytes));
            // That the receiver is gone is for the other direction to tell.
            if bytes.is_empty() || writer.write_all(&bytes).await.is_err() {
                break;
            }
            watch(Passage::Delivered(bytes.len()));
            self.window.add_permits(bytes.len());
        }
        let _ = writer.shutdown().await;
        Ok(())
    }

    /// If these bytes or their ACK are dropped, this starts the sender's timer.
    fn gets_through(&self, bytes: usize) -> bool {
        let (arrives, is_open) = {
            let (now, from, to) = (self.shared.conditions.borrow(), self.from, self.to);
            (now.is_passable(&from.party, &to.party), now.is_open(&from.party, &to.party))
        };
        let waiting = self.from.backoff();
        let may_send = waiting.is_none_or(|backoff| backoff.may_send());
        // What had left before its sender lost power needs no ACK.
        if may_send && (is_open || (arrives && self.has_lost_power(self.from))) {
            self.from.set_backoff(None);
            return true;
        }
        let mut backoff = waiting.unwrap_or_else(|| {
            let round_trip = self.shared.shaper().mean_round_trip();
            Backoff::new(self.shared.origin.elapsed().saturating_sub(round_trip / 2), round_trip)
        });
        let gets_through = arrives && may_send && !self.has_lost_power(self.to);
        if gets_through {
            backoff.lose_ack(bytes);
        }
        self.from.set_backoff(Some(backoff));
        gets_through
    }

    /// Ends when the sender may go on. Nothing is lost if the future is dropped.
    async fn await_ack(&self) -> io::Result<()> {
        let mut heard = self.from.heard.subscribe();
        while let Some(mut backoff) = self.from.backoff() {
            let is_acknowledged = tokio::select! {
                biased;
                _ = heard.changed(), if backoff.lacks_ack() => true,
                () = sleep_until(self.shared.origin + backoff.due()) => self.is_open(),
            };
            // What it had yet to send again was in the sender's memory.
            if self.has_lost_power(self.from) {
                return pending().await;
            }
            if !is_acknowledged && !backoff.retry(self.from.has_closed.load(Relaxed)) {
                return Err(ErrorKind::TimedOut.into());
            }
            self.from.set_backoff((!is_acknowledged).then_some(backoff));
        }
        Ok(())
    }

    /// Ends when the sender's probes find that its peer is gone.
    async fn keep_alive(&self) -> ErrorKind {
        let Some(Keepalive { idle, interval }) = self.from.keepalive else {
            return pending().await;
        };
        let (mut wait, mut unanswered) = (idle, 0);
        while !self.has_lost_power(self.from) {
            tokio::time::sleep(wait).await;
            let silence = self.from.heard.borrow().elapsed();
            (wait, unanswered) = if silence < idle {
                (idle - silence, 0)
            } else if self.from.backoff().is_some() || self.has_lost_power(self.from) {
                (idle, 0)
            } else if unanswered == Keepalive::PROBES {
                return ErrorKind::TimedOut;
            } else if !self.is_open() {
                (interval, unanswered + 1)
            } else if self.has_lost_power(self.to) {
                return ErrorKind::ConnectionReset;
            } else {
                (idle, 0)
            };
        }
        pending().await
    }

    fn send(&self, bytes: usize) -> Instant {
        self.shared.shaper().send(&self.from.party, &self.to.party, bytes)
    }

    fn is_open(&self) -> bool {
        self.shared.conditions.borrow().is_open(&self.from.party, &self.to.party)
    }

    fn has_lost_power(&self, end: &End) -> bool {
        self.shared.conditions.borrow().power_cuts(&end.party) != end.power_cuts
    }
}
