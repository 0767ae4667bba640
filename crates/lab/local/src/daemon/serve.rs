//! The process that `up` leaves behind. However it ends, the members end with it.

use std::os::fd::AsFd;
use std::os::unix::net;
use std::time::Duration;
use std::{fs, io};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;

use super::audit::not_recording;
use super::cluster::Cluster;
use super::folder::{Folder, Lock};
use super::message::{Reply, Request, Say, receive, send};
use super::plan::Plan;
use super::problem::{Problem, Result};
use super::{lifecycle, orders, present, watch};

const FOLDER_CHECK_PERIOD: Duration = Duration::from_secs(1);

/// Standard input is a socket, whose other end is the `up` that waits for the cluster.
pub fn supervise(folder: &Folder) -> io::Result<()> {
    // This takes it out of the terminal's reach. A process that has just been spawned leads no group.
    rustix::process::setsid()?;
    let socket = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut caller = Caller::new(socket)?;
        let plan = receive(&mut caller.reader).await?;
        let (say, mut byte) = (|sentence: &str| say(&caller.writer, sentence), [0]);
        let started = tokio::select! {
            started = Daemon::start(folder, plan, &say) => started,
            _ = caller.reader.read(&mut byte) => return Ok(()),
        };
        match started {
            Ok(daemon) => {
                send(&caller.writer, &Reply::Status(daemon.cluster.status().await))?;
                tokio::select! {
                    served = daemon.serve() => served,
                    never = watch::run(&daemon.cluster) => match never {},
                }
            }
            Err(problem) => send(&caller.writer, &Reply::Failed(problem)),
        }
    })
}

/// A connected command. Replies are few and short, so writing them need not wait.
struct Caller {
    reader: BufReader<UnixStream>,
    writer: net::UnixStream,
}

impl Caller {
    fn new(writer: net::UnixStream) -> io::Result<Self> {
        writer.set_nonblocking(true)?;
        Ok(Self { reader: BufReader::new(UnixStream::from_std(writer.try_clone()?)?), writer })
    }
}

fn say(writer: &net::UnixStream, sentence: &str) {
    // What was begun is finished, even if nobody listens any more.
    let _ = send(writer, &Reply::Said(sentence.to_owned()));
}

/// The fields are dropped in this order, so no member outlasts the socket or the lock.
struct Daemon {
    cluster: Cluster,
    socket: ControlSocket,
    busy: Mutex<()>,
}

/// A socket that is left in the folder tells of a daemon that was killed.
struct ControlSocket {
    listener: UnixListener,
    folder: Folder,
    lock: Lock,
}

impl ControlSocket {
    fn open(folder: &Folder, say: Say) -> Result<Self> {
        let lock = folder.lock()?;
        if fs::remove_file(folder.socket()).is_ok() {
            say("The last run was not ended by `down`, so the nodes start as after a crash.");
        }
        let listener = folder.with_socket(|path| UnixListener::bind(path));
        let listener = listener.map_err(Problem::using(folder.path()))?;
        Ok(Self { listener, folder: folder.clone(), lock })
    }

    fn is_reachable(&self) -> bool {
        self.folder.still_holds(&self.lock)
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        if self.is_reachable() {
            let _ = fs::remove_file(self.folder.socket());
        }
    }
}

impl Daemon {
    async fn start(folder: &Folder, mut plan: Plan, say: Say<'_>) -> Result<Self> {
        let socket = ControlSocket::open(folder, say)?;
        folder.store(&plan)?;
        let cluster = Cluster::new(folder, &plan)?;
        tokio::select! {
            booted = lifecycle::boot(&cluster, !plan.established, say) => booted?,
            never = watch::run(&cluster) => match never {},
        }
        plan.established = true;
        folder.store(&plan)?;
        Ok(Self { cluster, socket, busy: Mutex::new(()) })
    }

    async fn serve(&self) -> io::Result<()> {
        // A folder that it stood in could not be unmounted.
        std::env::set_current_dir("/")?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut check = tokio::time::interval(FOLDER_CHECK_PERIOD);
        let mut calls = FuturesUnordered::new();
        loop {
            tokio::select! {
                Ok((stream, _)) = self.socket.listener.accept() => calls.push(self.answer(stream)),
                Some(answered) = calls.next() => if let Ok(Some(last_caller)) = answered {
                    // It takes the end of the connection for the end of this process.
                    std::mem::forget(last_caller);
                    return Ok(());
                },
                _ = terminate.recv() => {
                    calls.clear();
                    return lifecycle::stop(&self.cluster, &|_| {}).await.map_err(io::Error::other);
                }
                _ = check.tick() => if !self.socket.is_reachable() {
                    return Ok(());
                },
            }
        }
    }

    /// Gives the connection back if it has brought the cluster down.
    async fn answer(&self, stream: UnixStream) -> io::Result<Option<net::UnixStream>> {
        let Caller { mut reader, writer } = Caller::new(stream.into_std()?)?;
        let say = |sentence: &str| say(&writer, sentence);
        let request = receive(&mut reader).await;
        let is_down = matches!(request, Ok(Request::Down));
        let reply = match request {
            Ok(Request::Status) => Ok(Reply::Status(self.cluster.status().await)),
            Ok(Request::Order(order)) => orders::carry_out(&self.cluster, &self.busy, order, &say)
                .await
                .map(|()| Reply::Done),
            Ok(Request::Present) => self.present(&say).await,
            Ok(Request::Cut) => self.cut(Default::default()),
            Ok(Request::Down) => {
                let _busy = self.busy.lock().await;
                lifecycle::stop(&self.cluster, &say).await.map(|()| Reply::Done)
            }
            Err(_) => Err(Problem::new(
                "the cluster was started by another version of Lastwrite",
                "restart it with `lastwrite cluster down` and `up`",
            )),
        };
        let has_ended = is_down && reply.is_ok();
        let _ = send(&writer, &reply.unwrap_or_else(Reply::Failed));
        Ok(has_ended.then_some(writer))
    }

    /// `masters` are those that the audit is to read.
    fn cut(&self, (masters, problem): (Vec<usize>, Option<String>)) -> Result<Reply> {
        let cut = self.cluster.supervisor.proxy.recorder().ok_or_else(not_recording)?.cut();
        Ok(Reply::Present { cut, masters, problem })
    }

    async fn present(&self, say: Say<'_>) -> Result<Reply> {
        self.cut(Default::default())?;
        let masters = present::masters(&self.cluster, say).await;
        watch::sample_all(&self.cluster).await;
        self.cut(masters)
    }
}
