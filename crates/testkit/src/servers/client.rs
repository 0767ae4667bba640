//! A blocking RESP client.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use lastwrite_resp::{Frame, encode_command};

use super::TIMEOUT;

pub fn ok() -> Frame {
    Frame::Simple("OK".into())
}

pub fn bulk(text: impl ToString) -> Frame {
    Frame::Bulk(text.to_string().into_bytes())
}

/// Takes apart a reply whose shape is known.
pub trait Parts {
    fn items(&self) -> &[Frame];
    fn bytes(&self) -> &[u8];
}

impl Parts for Frame {
    #[track_caller]
    fn items(&self) -> &[Frame] {
        let Frame::Array(items) = self else { panic!("not an array: {self:?}") };
        items
    }

    #[track_caller]
    fn bytes(&self) -> &[u8] {
        let Frame::Bulk(bytes) = self else { panic!("not a string: {self:?}") };
        bytes
    }
}

pub struct Client {
    stream: TcpStream,
    received: Vec<u8>,
}

impl Client {
    pub(super) fn connect(port: u16) -> Self {
        Self::connect_to((Ipv4Addr::LOCALHOST, port).into())
    }

    pub fn connect_to(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self { stream, received: Vec::new() }
    }

    /// Sends a command whose words hold no spaces, and gives its reply, even an error.
    #[track_caller]
    pub fn call(&mut self, command: &str) -> Frame {
        self.call_with(&words(command))
    }

    #[track_caller]
    pub fn call_with(&mut self, args: &[&[u8]]) -> Frame {
        let mut request = Vec::new();
        encode_command(&mut request, args);
        self.send_bytes(&request).unwrap();
        self.receive().unwrap()
    }

    /// Like `call`, but the command must succeed.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> Frame {
        let reply = self.call(command);
        assert!(!matches!(reply, Frame::Error(_)), "{command}: {reply:?}");
        reply
    }

    /// The command must fail with an error that holds `cause`.
    #[track_caller]
    pub fn assert_refuses(&mut self, command: &str, cause: &str) {
        let reply = self.call(command);
        assert!(matches!(&reply, Frame::Error(text) if text.contains(cause)), "{reply:?}");
    }

    /// The reply to a command that gives a string; empty if it is null.
    #[track_caller]
    pub fn text(&mut self, command: &str) -> String {
        match self.run(command) {
            Frame::Simple(text) => text,
            Frame::Bulk(bytes) => String::from_utf8(bytes).unwrap(),
            Frame::Null => String::new(),
            other => panic!("{command}: {other:?}"),
        }
    }

    /// Sends commands without waiting for their replies.
    pub fn send(&mut self, commands: &[impl AsRef<str>]) -> io::Result<()> {
        let mut requests = Vec::new();
        commands.iter().for_each(|command| encode_command(&mut requests, &words(command.as_ref())));
        self.send_bytes(&requests)
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes)
    }

    pub fn receive(&mut self) -> io::Result<Frame> {
        let (frame, len) = self.await_reply()?;
        self.received.drain(..len);
        Ok(frame)
    }

    /// The next reply, just as it was sent.
    pub fn receive_bytes(&mut self) -> io::Result<Vec<u8>> {
        let (_, len) = self.await_reply()?;
        Ok(self.received.drain(..len).collect())
    }

    /// Reads until a whole reply is there, and gives it with its length.
    fn await_reply(&mut self) -> io::Result<(Frame, usize)> {
        loop {
            if let Some(reply) = Frame::parse(&self.received).unwrap() {
                return Ok(reply);
            }
            let mut buffer = [0; 16 * 1024];
            match self.stream.read(&mut buffer) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(len) => self.received.extend_from_slice(&buffer[..len]),
                // A signal can interrupt a read that has a timeout, even if nothing handles it.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

fn words(command: &str) -> Vec<&[u8]> {
    command.split(' ').map(str::as_bytes).collect()
}
