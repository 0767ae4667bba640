//! Why real processes could not be set up, and what to do about it.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use lastwrite_scenario::{Release, printable};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("cannot run {}: {}", shown(.0), .1)]
    #[diagnostic(help(
        "give --server-bin the path of lastwrite-server, redis-server or valkey-server"
    ))]
    NoProgram(PathBuf, io::Error),
    #[error("{} is not Lastwrite, Redis or Valkey: --version says {:?}", shown(.0), .1)]
    #[diagnostic(help(
        "give --server-bin the path of lastwrite-server, redis-server or valkey-server"
    ))]
    WrongProgram(PathBuf, String),
    #[error("{0} cannot run as real processes here, which takes Redis 7 or later")]
    #[diagnostic(help("run it in the simulator, with `run --server-bin` and no --target"))]
    TooOld(Release),
    #[error("port {} is taken at {}", .0.port(), .0.ip())]
    #[diagnostic(help("`ss -ltnp` shows what listens there; stop that, or use another port"))]
    PortTaken(SocketAddr),
    #[error("cannot listen at {0}: {1}")]
    #[diagnostic(help("each process needs its own address in 127.0.0.0/8, which Linux provides"))]
    NoAddress(SocketAddr, io::Error),
    #[error("cannot write {}: {}", shown(.0), .1)]
    #[diagnostic(help("check the folder's permissions and the free space"))]
    Write(PathBuf, io::Error),
}

impl Error {
    pub(crate) fn listening(address: SocketAddr, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::AddrInUse => Self::PortTaken(address),
            _ => Self::NoAddress(address, cause),
        }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Write(path.to_owned(), cause)
    }
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
