//! Shows one connection's bytes to those who count resyncs and record writes. It changes none.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use lastwrite_recording::{Caller, ConnectionId, MemberId, Recorder};

use super::resyncs::Handshake;
use super::{Party, Shared};

/// A caller that closes its end after waiting this long has given up. One that does so at once has
/// only nothing more to say, and still reads its replies.
const GIVES_UP_AFTER: Duration = Duration::from_millis(50);

/// How far some bytes have got in one direction.
#[derive(Clone, Copy)]
pub(super) enum Passage<'a> {
    /// The sender has sent them. There are none if it has closed its end.
    Read(&'a [u8]),
    Delivering(&'a [u8]),
    Delivered(usize),
}

pub(super) struct Tap<'a> {
    shared: &'a Shared,
    caller: &'a Party,
    member: usize,
    recorded: Option<ConnectionId>,
    state: Mutex<State>,
}

struct State {
    handshake: Option<Handshake>,
    /// When the caller was last given something, or else asked for more after that.
    waits_since: Instant,
    has_asked: bool,
}

impl<'a> Tap<'a> {
    /// Only a caller with an `address` is recorded.
    pub(super) fn new(
        shared: &'a Shared,
        caller: &'a Party,
        member: usize,
        address: Option<SocketAddr>,
    ) -> Self {
        let known = address.map(|address| match caller {
            Party::Member(node) => Caller::Node(MemberId(*node)),
            Party::Client(_) | Party::Outsider => Caller::Client(address),
        });
        let recorded = known.and_then(|it| shared.recorder()?.connect(it, MemberId(member)));
        let handshake = matches!(caller, Party::Member(_)).then(Handshake::default);
        let state = State { handshake, waits_since: Instant::now(), has_asked: false }.into();
        Self { shared, caller, member, recorded, state }
    }

    pub(super) fn on_request(&self, passage: Passage<'_>) {
        let mut state = self.state.lock().expect("no holder panics");
        match passage {
            Passage::Read([]) if state.waits_since.elapsed() > GIVES_UP_AFTER => {
                self.record(Recorder::hang_up)
            }
            Passage::Read([_, ..]) if self.recorded.is_some() => {
                if !std::mem::replace(&mut state.has_asked, true) {
                    state.waits_since = Instant::now();
                }
                self.shared.note_if_unreachable(self.caller, self.member);
            }
            Passage::Delivering(bytes) => self.record(|it, id| it.requests(id, bytes)),
            Passage::Read(_) | Passage::Delivered(_) => {}
        }
    }

    pub(super) fn on_reply(&self, passage: Passage<'_>) {
        let mut state = self.state.lock().expect("no holder panics");
        match passage {
            Passage::Read(bytes) => {
                if let Some(handshake) = &mut state.handshake {
                    handshake
                        .read(bytes, &mut self.shared.resyncs.lock().expect("no holder panics"));
                }
                self.record(|it, id| it.replies(id, bytes));
            }
            Passage::Delivered(len) => self.record(|it, id| {
                (state.waits_since, state.has_asked) = (Instant::now(), false);
                it.delivered(id, len);
            }),
            Passage::Delivering(_) => {}
        }
    }

    fn record(&self, act: impl FnOnce(&mut Recorder, ConnectionId)) {
        if let Some(id) = self.recorded
            && let Some(mut recorder) = self.shared.recorder()
        {
            act(&mut recorder, id);
        }
    }
}

impl Drop for Tap<'_> {
    fn drop(&mut self) {
        self.record(Recorder::close);
    }
}
