//! Real TCP, and the Unix socket.

use std::fs;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::task::Poll;

use lastwrite_config::{Config, FileMode, Keepalive};
use socket2::{Domain, SockRef, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream, lookup_host};
use tokio_util::either::Either;

use super::{Os, with_context};
use crate::machine::{Net, Socket};

type Stream = Either<TcpStream, UnixStream>;

/// A client on the Unix socket counts as one on loopback, without a port.
const UNIX_PEER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub(super) struct Network {
    listeners: Vec<TcpListener>,
    unix: Option<(UnixListener, PathBuf)>,
    keepalive: Option<Keepalive>,
    source: Option<String>,
}

impl Network {
    pub(super) fn listen(config: &Config) -> io::Result<Self> {
        let mut listeners = Vec::new();
        for entry in config.bind.iter().filter(|_| config.port != 0) {
            let host = entry.strip_prefix('-').unwrap_or(entry);
            match listen_on(host, config) {
                Ok(listener) => listeners.push(listener),
                Err(error) if host != entry && error.kind() != ErrorKind::AddrInUse => {}
                Err(error) => {
                    let what = "Could not create server TCP listening socket";
                    return Err(with_context(
                        &error,
                        format_args!("{what} {host}:{}", config.port),
                    ));
                }
            }
        }
        let unix = config.unixsocket.as_ref().map(|path| {
            let path = config.dir.join(path);
            let what = format!("Failed opening Unix socket {}", path.display());
            let listener = listen_at(&path, config.unixsocketperm);
            listener.map(|it| (it, path)).map_err(|error| with_context(&error, what))
        });
        let unix = unix.transpose()?;
        if listeners.is_empty() && unix.is_none() {
            return Err(io::Error::other("Configured to not listen anywhere, exiting."));
        }
        let source = config.bind_source_addr.clone();
        Ok(Self { listeners, unix, keepalive: config.keepalive(), source })
    }

    pub(super) fn close(&self) {
        let _ = self.unix.as_ref().map(|(_, path)| fs::remove_file(path));
    }

    async fn dial(&self, peer: SocketAddr) -> io::Result<Socket<Stream>> {
        let socket = if peer.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // As in Redis, a source that cannot be bound leaves the choice to the kernel.
        if let Some(source) = &self.source
            && let Ok(mut addresses) = lookup_host((source.as_str(), 0)).await
        {
            addresses.any(|address| socket.bind(address).is_ok());
        }
        self.adopt(socket.connect(peer).await?, peer)
    }

    fn adopt(&self, stream: TcpStream, peer: SocketAddr) -> io::Result<Socket<Stream>> {
        stream.set_nodelay(true)?;
        if let Some(Keepalive { idle, interval }) = self.keepalive {
            let probes = TcpKeepalive::new()
                .with_time(idle)
                .with_interval(interval)
                .with_retries(Keepalive::PROBES);
            // Linux refuses times above about nine hours, and the connection is good without.
            let _ = SockRef::from(&stream).set_tcp_keepalive(&probes);
        }
        Ok(Socket { peer, local: stream.local_addr()?, stream: Either::Left(stream) })
    }
}

fn listen_on(host: &str, config: &Config) -> io::Result<TcpListener> {
    let address: SocketAddr = match host {
        "*" => (Ipv4Addr::UNSPECIFIED, config.port).into(),
        "::*" => (Ipv6Addr::UNSPECIFIED, config.port).into(),
        _ => (host, config.port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable)?,
    };
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(config.tcp_backlog.try_into().unwrap_or(i32::MAX))?;
    TcpListener::from_std(socket.into())
}

fn listen_at(path: &Path, mode: FileMode) -> io::Result<UnixListener> {
    // A process that was killed leaves its socket behind. Any other file stays, and is an error.
    let is_refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
    if fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket())
        && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refused)
    {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    if mode != FileMode(0) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode.0))?;
    }
    Ok(listener)
}

impl Net for Os {
    type Stream = Stream;

    async fn accept(&self) -> io::Result<Socket<Stream>> {
        let network = &self.0.network;
        poll_fn(|cx| {
            if let Some((unix, _)) = &network.unix
                && let Poll::Ready((stream, _)) = unix.poll_accept(cx)?
            {
                let stream = Either::Right(stream);
                return Poll::Ready(Ok(Socket { stream, peer: UNIX_PEER, local: UNIX_PEER }));
            }
            let mut polls = network.listeners.iter().map(|each| each.poll_accept(cx));
            let accepted = polls.find(Poll::is_ready).unwrap_or(Poll::Pending)?;
            accepted.map(|(stream, peer)| network.adopt(stream, peer))
        })
        .await
    }

    async fn connect(&self, host: &str, port: u16) -> io::Result<Socket<Stream>> {
        let mut dialled = Err(ErrorKind::AddrNotAvailable.into());
        for peer in lookup_host((host, port)).await? {
            dialled = self.0.network.dial(peer).await;
            if dialled.is_ok() {
                break;
            }
        }
        dialled
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn keepalive_sends_three_probes_a_third_of_the_idle_time_apart() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let keepalive = Config::default().keepalive();
        let network = Network { listeners: Vec::new(), unix: None, keepalive, source: None };
        let Socket { stream, .. } = network.dial(listener.local_addr().unwrap()).await.unwrap();
        let Either::Left(stream) = stream else { panic!("it was dialled over TCP") };
        let socket = SockRef::from(&stream);
        assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(300));
        assert_eq!(socket.tcp_keepalive_interval().unwrap(), Duration::from_secs(100));
        assert_eq!(socket.tcp_keepalive_retries().unwrap(), 3);
    }
}
