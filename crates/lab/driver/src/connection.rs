//! A pipelined RESP connection, from the client's side.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use futures_util::FutureExt;
use lastwrite_resp::{Frame, encode_command};
use tokio::io::{AsyncReadExt, AsyncWrite};

use crate::world::Stream;

const READ_BYTES: usize = 16 << 10;

pub(crate) struct Connection {
    stream: Box<dyn Stream>,
    /// The address by which the node knows this end.
    pub(crate) address: SocketAddr,
    /// How many requests the connection made by itself, ahead of its user's.
    pub(crate) own_requests: u64,
    own_replies: u64,
    output: Vec<u8>,
    written: usize,
    input: BytesMut,
}

impl Connection {
    /// A refused password shows in the replies to the commands that follow.
    pub(crate) fn new(
        stream: Box<dyn Stream>,
        address: SocketAddr,
        password: Option<&[u8]>,
    ) -> Self {
        let mut output = Vec::new();
        if let Some(password) = password {
            encode_command(&mut output, &[b"AUTH", password]);
        }
        let (own_requests, input) = (password.is_some().into(), BytesMut::new());
        Self { stream, address, own_requests, own_replies: 0, output, written: 0, input }
    }

    /// Bytes appended here go out while [`Self::receive`] runs.
    pub(crate) fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    pub(crate) async fn call(&mut self, command: &[&[u8]]) -> io::Result<Frame> {
        encode_command(&mut self.output, command);
        self.receive().await
    }

    /// A call that comes before the user's, and that the user does not count.
    pub(crate) async fn call_as_own(&mut self, command: &[&[u8]]) -> io::Result<Frame> {
        let reply = self.call(command).await?;
        (self.own_requests, self.own_replies) = (self.own_requests + 1, self.own_replies + 1);
        Ok(reply)
    }

    /// The next reply. Nothing is lost if the future is dropped.
    pub(crate) async fn receive(&mut self) -> io::Result<Frame> {
        loop {
            let Some((reply, len)) = Frame::parse(&self.input).map_err(io::Error::other)? else {
                self.exchange().await?;
                continue;
            };
            self.input.advance(len);
            if self.own_replies == self.own_requests {
                return Ok(reply);
            }
            self.own_replies += 1;
        }
    }

    /// Whether a connection that owes no reply is still open, as far as this end can tell.
    pub(crate) fn is_idle(&mut self) -> bool {
        self.receive().now_or_never().is_none()
    }

    /// Writes what it can until some bytes have been read.
    async fn exchange(&mut self) -> io::Result<()> {
        self.input.reserve(READ_BYTES);
        let read = poll_fn(|cx| {
            self.write_some(cx);
            pin!(self.stream.read_buf(&mut self.input)).poll(cx)
        });
        match read.await? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
            _ => Ok(()),
        }
    }

    /// A failure is left for the read to report, after the replies that came before it.
    fn write_some(&mut self, cx: &mut Context<'_>) {
        while self.written < self.output.len() {
            match Pin::new(&mut self.stream).poll_write(cx, &self.output[self.written..]) {
                Poll::Pending => return,
                Poll::Ready(Ok(0) | Err(_)) => break,
                Poll::Ready(Ok(len)) => self.written += len,
            }
        }
        self.output.clear();
        self.written = 0;
    }
}
