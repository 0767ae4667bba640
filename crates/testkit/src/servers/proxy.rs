//! A TCP proxy in front of a server, which can stall at any byte and be severed.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use super::{Server, wait_until};

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    mode: Mode,
    /// How many more of the server's bytes may pass.
    allowance: usize,
    sockets: Vec<TcpStream>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Open,
    Severed,
    Dropped,
}

impl Proxy {
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let state = State { mode: Mode::Open, allowance: usize::MAX, sockets: Vec::new() };
        let shared = Arc::new(Shared { state: state.into(), changed: Condvar::new() });
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        let server_port = server.port;
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| shared.lock().mode != Mode::Dropped) {
                // A connection that cannot be forwarded is closed, which its client will see.
                _ = client.and_then(|client| shared.forward(client, server_port));
            }
        });
        proxy
    }

    /// Lets this many more bytes through from the server, and then holds the rest back.
    pub fn stall_after(&self, bytes: usize) {
        self.shared.lock().allowance = bytes;
    }

    #[track_caller]
    pub fn wait_until_stalled(&self) {
        wait_until("the proxy stalls", || self.shared.lock().allowance == 0);
    }

    /// Closes every connection, and new ones until `heal`. Bytes held back are lost.
    pub fn sever(&self) {
        self.set_mode(Mode::Severed);
    }

    pub fn heal(&self) {
        self.set_mode(Mode::Open);
    }

    fn set_mode(&self, mode: Mode) {
        let mut state = self.shared.lock();
        if mode != Mode::Open {
            state.sockets.drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        }
        (state.mode, state.allowance) = (mode, usize::MAX);
        self.shared.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set_mode(Mode::Dropped);
        // Wakes the thread that accepts, so that it can end.
        _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn forward(self: &Arc<Self>, client: TcpStream, server_port: u16) -> io::Result<()> {
        let mut state = self.lock();
        if state.mode != Mode::Open {
            return Ok(());
        }
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port))?;
        state.sockets.extend([client.try_clone()?, server.try_clone()?]);
        let (shared, to_server, to_client) =
            (self.clone(), server.try_clone()?, client.try_clone()?);
        thread::spawn(move || pump(client, to_server, |len| len));
        thread::spawn(move || pump(server, to_client, |len| shared.admit(len)));
        Ok(())
    }

    /// Waits until some of the server's next `len` bytes may pass, and says how many.
    fn admit(&self, len: usize) -> usize {
        let mut state = self.changed.wait_while(self.lock(), |it| it.allowance == 0).unwrap();
        let admitted = len.min(state.allowance);
        state.allowance -= admitted;
        admitted
    }
}

fn pump(mut from: TcpStream, mut to: TcpStream, admit: impl Fn(usize) -> usize) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = [0; 16 * 1024];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        let mut rest = &buffer[..len];
        while !rest.is_empty() {
            let (admitted, held) = rest.split_at(admit(rest.len()));
            to.write_all(admitted)?;
            rest = held;
        }
    }
    to.shutdown(Shutdown::Both)
}
