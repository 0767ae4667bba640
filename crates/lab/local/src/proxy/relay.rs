//! One connection through the proxy.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::try_join;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::flow::{End, Flow};
use super::tap::Tap;
use super::{Party, Shared, reset};

pub(super) struct Relay {
    shared: Arc<Shared>,
    caller: End,
    callee: End,
    member: usize,
    /// How often the link had been severed when the connection was made.
    resets: u64,
}

impl Relay {
    pub(super) fn new(shared: Arc<Shared>, caller: Party, member: usize) -> Self {
        let callee = Party::Member(member);
        let now = shared.conditions.borrow();
        let resets = now.resets(&caller, &callee);
        let (caller, callee) = (End::new(caller, &now), End::new(callee, &now));
        drop(now);
        Self { shared, caller, callee, member, resets }
    }

    /// After an error, the caller's end is to be reset. Only a caller with an `address` is recorded.
    pub(super) async fn run(
        self,
        (near_reader, near_writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
        mut far: TcpStream,
        address: Option<SocketAddr>,
    ) -> io::Result<()> {
        let Self { shared, caller, callee, member, resets } = &self;
        let (far_reader, far_writer) = far.split();
        let tap = Tap::new(shared, &caller.party, *member, address);
        let there =
            Flow::new(shared, caller, callee).run(near_reader, far_writer, |it| tap.on_request(it));
        let back =
            Flow::new(shared, callee, caller).run(far_reader, near_writer, |it| tap.on_reply(it));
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
