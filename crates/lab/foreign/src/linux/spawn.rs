//! Starts a program with the shim in it, and takes over its system calls.

use std::fs::File;
use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use nix::sys::personality::{self, Persona};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::{Answer, Call, Listener, Tracee, failed, filter, refused};
use crate::{Ended, Error};

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// The process stands still in the call that is returned, and has run no code of its own.
pub(crate) fn spawn(program: &Path, arguments: &[&str]) -> Result<(Tracee, Listener, Call), Error> {
    let (mut channel, far_end) = UnixStream::pair().map_err(failed("making a socket"))?;
    channel.write_all(&filter::program()).map_err(failed("sending the filter"))?;
    let tracee = Tracee::of_child(start(program, arguments, far_end.into())?)?;
    let Some(listener) = receive_descriptor(&channel).map(Listener::new) else {
        return Err(match tracee.kill() {
            Ended::Exited(errno @ 1..127) if errno as i32 != libc::EPERM => {
                refused("a seccomp listener")(io::Error::from_raw_os_error(errno.into()))
            }
            _ => Error::NotPreloaded,
        });
    };
    // The shim closes its own copy of the listener, and then greets.
    let close = listener.next(&tracee)?.ok_or(Error::NotPreloaded)?;
    listener.answer(close, Answer::Native)?;
    let hello = listener.next(&tracee)?.ok_or(Error::NotPreloaded)?;
    tracee.read(hello.arguments[0], &mut [0]).map_err(refused("access to a child's memory"))?;
    Ok((tracee, listener, hello))
}

fn start(program: &Path, arguments: &[&str], channel: OwnedFd) -> Result<Child, Error> {
    let mut command = Command::new(program);
    command.arg0(arguments[0]).args(&arguments[1..]).env_clear();
    command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.env("LD_PRELOAD", "/proc/self/fd/1").env("TZ", "UTC0");
    command.stdin(channel).stdout(shim().map_err(failed("making a memfd"))?).stderr(Stdio::null());
    // Should the shim not be loaded, the server finds no configuration file here, and exits. In a
    // group of its own, it gets no signal from the terminal.
    command.current_dir("/proc").process_group(0);

    // Addresses show in the allocator's figures. A child inherits the personality of this thread.
    let usual = personality::get().map_err(refused("a personality"))?;
    personality::set(usual | Persona::ADDR_NO_RANDOMIZE)
        .map_err(refused("to turn off address randomisation"))?;
    let child = command.spawn().map_err(failed("starting it"));
    let _ = personality::set(usual);
    child
}

fn shim() -> io::Result<File> {
    static FILE: OnceLock<File> = OnceLock::new();
    if let Some(file) = FILE.get() {
        return file.try_clone();
    }
    let mut file = File::from(memfd_create("lastwrite-shim", MemfdFlags::CLOEXEC)?);
    file.write_all(lastwrite_shim::LIBRARY)?;
    // A server that runs without the shim must not be able to write its log there.
    let read_only = File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    FILE.get_or_init(|| read_only).try_clone()
}

fn receive_descriptor(channel: &UnixStream) -> Option<OwnedFd> {
    channel.set_read_timeout(Some(START_TIMEOUT)).ok()?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    retry_on_intr(|| recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, flags))
        .ok()?;
    control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    })
}
