//! The commands' side: starting a daemon, and asking one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::folder::Folder;
use super::message::{Order, Reply, Request, Say, send};
use super::plan::{Options, Plan};
use super::problem::{Problem, Result};
use super::settings::Settings;
use super::status::Status;

/// Returns once the cluster is in sync. `supervisor` must run [`super::supervise`] on the folder.
///
/// The daemon gives up if its input ends before then, so Ctrl-C needs no handler here.
pub fn up(folder: &Folder, options: Options, mut supervisor: Command, say: Say) -> Result<Status> {
    if connect(folder)?.is_some() {
        return Err(folder.already_up());
    }
    let (settings, stored) = (Settings::read(&options, say)?, folder.stored_plan()?);
    let stored = stored.filter(|plan| plan.established);
    if let Some(stored) = &stored
        && settings.password.is_some()
        && settings.password != folder.password(stored)?
    {
        let cause = "this cluster was made with another password, or with none";
        return Err(Problem::new(
            cause,
            "leave the option out, or make another cluster with --dir",
        ));
    }
    let plan = Plan::new(options, &settings, stored)?;
    folder.create()?;
    settings.password.iter().try_for_each(|password| folder.store_password(password))?;
    let spawn = move || {
        let log = File::options().create(true).append(true).open(folder.supervisor_log())?;
        let (ours, theirs) = UnixStream::pair()?;
        supervisor.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(log);
        io::Result::Ok((supervisor.spawn()?, ours))
    };
    let (mut child, stream) = { spawn }().map_err(|cause| no_answer(folder, &cause))?;
    let result = exchange(folder, &stream, &plan, say).and_then(|reply| into_status(folder, reply));
    if result.is_err() {
        drop(stream);
        // It ends its own children first. The problem in hand says more than its status.
        let _ = child.wait();
    }
    result
}

pub fn status(folder: &Folder) -> Result<Status> {
    into_status(folder, ask(folder, &Request::Status, &|_| {})?)
}

pub fn order(folder: &Folder, order: Order, say: Say) -> Result<()> {
    ask(folder, &Request::Order(order), say).map(drop)
}

pub(super) fn ask(folder: &Folder, request: &Request, say: Say) -> Result<Reply> {
    exchange(folder, &running(folder)?, request, say)
}

/// Returns once every process has ended.
pub fn down(folder: &Folder, delete: bool, say: Say) -> Result<()> {
    match connect(folder)? {
        Some(mut stream) => {
            exchange(folder, &stream, &Request::Down, say)?;
            // The daemon leaves it to the kernel to close this.
            let _ = stream.read(&mut [0]);
        }
        None => folder.plan().map(|_| say("The cluster is not running."))?,
    }
    let path = folder.path().display();
    if delete {
        folder.delete(&folder.plan()?, folder.lock()?)?;
        say(&format!("Deleted the cluster in {path}."));
    } else {
        say(&format!("Its data is in {path}; `up` starts it again."));
    }
    Ok(())
}

fn running(folder: &Folder) -> Result<UnixStream> {
    if let Some(stream) = connect(folder)? {
        return Ok(stream);
    }
    folder.plan()?;
    let why = if folder.socket().exists() { ": its supervisor was killed" } else { "" };
    Err(Problem::new(
        format_args!("the cluster in {} is not running{why}", folder.path().display()),
        "`lastwrite cluster up` starts it again, with its data",
    ))
}

fn connect(folder: &Folder) -> Result<Option<UnixStream>> {
    match folder.with_socket(|path| UnixStream::connect(path)) {
        Err(cause)
            if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            Ok(None)
        }
        stream => stream.map(Some).map_err(Problem::using(folder.path())),
    }
}

fn exchange(
    folder: &Folder,
    stream: &UnixStream,
    request: &impl serde::Serialize,
    say: Say,
) -> Result<Reply> {
    /// This is longer than the daemon waits for anything without a word.
    const REPLY_TIMEOUT: Duration = Duration::from_secs(600);
    let last_reply = || {
        stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
        send(stream, request)?;
        for line in BufReader::new(stream).lines() {
            match serde_json::from_str(&line?)? {
                Reply::Said(sentence) => say(&sentence),
                reply => return Ok(reply),
            }
        }
        Err(io::Error::other("it has ended"))
    };
    match last_reply().map_err(|cause| no_answer(folder, &cause))? {
        Reply::Failed(problem) => Err(problem),
        reply => Ok(reply),
    }
}

fn into_status(folder: &Folder, reply: Reply) -> Result<Status> {
    match reply {
        Reply::Status(status) => Ok(status),
        _ => Err(no_answer(folder, &io::Error::other("it sent no status"))),
    }
}

fn no_answer(folder: &Folder, cause: &io::Error) -> Problem {
    Problem::new(
        format_args!("no answer from the cluster's supervisor: {cause}"),
        format_args!(
            "{} may say why; `lastwrite cluster up` starts the cluster again",
            folder.supervisor_log().display()
        ),
    )
}
