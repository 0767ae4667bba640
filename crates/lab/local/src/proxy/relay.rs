//! One connection through the proxy.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use futures_util::future::try_join;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::flow::{End, Flow};
use super::resyncs::Handshake;
use super::{Party, Shared, reset};

pub(super) struct Relay {
    shared: Arc<Shared>,
    caller: End,
    callee: End,
    /// How often the link had been severed when the connection was made.
    resets: u64,
}

impl Relay {
    pub(super) fn new(shared: Arc<Shared>, caller: Party, callee: Party) -> Self {
        let now = shared.conditions.borrow();
        let resets = now.resets(&caller, &callee);
        let (caller, callee) = (End::new(caller, &now), End::new(callee, &now));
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
