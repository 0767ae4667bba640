//! The part of Linux that a Redis server uses, on a simulated computer.
//!
//! Each thread of the server is a future here, which carries out the thread's present system call
//! and then lets the real thread run until its next. They all share one task of the simulator.

mod descriptor;
mod dispatch;
mod files;
mod memory;
mod polling;
mod process;
mod signals;
mod sockets;
mod streams;
mod system;
mod thread;
mod time;

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, ready};

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;

use self::descriptor::{Description, Table};
use self::process::Process;
use self::thread::Thread;
use self::time::Lateness;
use crate::linux::{self, Call, Listener};
use crate::{Computer, Ended, Error, Launch, Pid};

/// Why a call does not return a result.
enum Failure {
    Errno(i32),
    /// The thread is to run the handler of this signal.
    Interrupted(i32),
    ThreadEnded,
    ProcessEnded(Ended),
    /// The run cannot go on.
    Fatal(Error),
}

type Result<T = i64> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

fn errno<T>(number: i32) -> Result<T> {
    Err(Failure::Errno(number))
}

fn unknown<T>(call: impl ToString) -> Result<T> {
    Err(Error::UnknownCall(call.to_string()).into())
}

struct Kernel<C: Computer> {
    computer: C,
    listener: Listener,
    server: Rc<Process<C>>,
    /// The processes that the server has forked, and not yet waited for.
    children: RefCell<Vec<Rc<Process<C>>>>,
    new_threads: RefCell<Vec<(Thread<C>, Call)>>,
    /// The sockets whose handshake goes on, whether or not a thread waits for it.
    connecting: RefCell<Vec<Weak<Description<C>>>>,
    directory: RefCell<PathBuf>,
    last_pid: Cell<u32>,
    last_socket: Cell<u64>,
    unfinished_line: RefCell<Vec<u8>>,
    entropy: RefCell<Rng>,
    order: RefCell<Rng>,
    lateness: Lateness,
    /// A thread has done something that another may be waiting for.
    has_progressed: Cell<bool>,
    do_forks_fail: Cell<bool>,
    error: Cell<Option<Error>>,
}

/// The threads hold the kernel, so they are kept apart from it.
struct Scheduler<C: Computer> {
    kernel: Rc<Kernel<C>>,
    threads: Vec<(Rc<Process<C>>, LocalBoxFuture<'static, ()>)>,
}

/// Runs a server until it ends. Dropping the future kills the server and its children.
pub async fn run<C: Computer>(
    computer: C,
    launch: Launch<'_>,
) -> std::result::Result<Ended, Error> {
    let Launch { program, arguments, directory, pid, mut rng } = launch;
    let (tracee, listener, hello) = linux::spawn(program, arguments)?;
    let server = Rc::new(Process::new(pid, tracee, Table::standard()));
    let kernel = Rc::new(Kernel {
        computer: computer.clone(),
        listener,
        server: server.clone(),
        children: RefCell::default(),
        new_threads: RefCell::default(),
        connecting: RefCell::default(),
        directory: directory.to_owned().into(),
        last_pid: Cell::new(pid.0),
        last_socket: Cell::new(0),
        unfinished_line: RefCell::default(),
        entropy: rng.fork().into(),
        lateness: Lateness::draw(&mut rng),
        order: rng.into(),
        has_progressed: Cell::new(false),
        do_forks_fail: Cell::new(false),
        error: Cell::new(None),
    });
    kernel.add_thread(server.clone(), pid, None, hello);
    let mut scheduler = Scheduler { kernel: kernel.clone(), threads: Vec::new() };
    let mut signals = pin!(async {
        loop {
            kernel.take_signal(computer.signalled().await);
        }
    });
    poll_fn(|cx| {
        let _: Poll<()> = signals.as_mut().poll(cx);
        let poll = scheduler.poll(cx);
        computer.note_child(kernel.children.borrow().iter().any(|child| child.is_alive()));
        poll
    })
    .await
}

impl<C: Computer> Scheduler<C> {
    /// Goes round the threads, from one that the seed picks, until none of them can go on.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<std::result::Result<Ended, Error>> {
        let kernel = &*self.kernel;
        loop {
            ready!(kernel.computer.poll_running(cx));
            kernel.poll_handshakes(cx);
            for (thread, call) in kernel.new_threads.take() {
                self.threads.push((thread.process.clone(), Box::pin(thread.run(call))));
            }
            let first = kernel.order.borrow_mut().usize(..self.threads.len().max(1));
            self.threads.rotate_left(first);
            self.threads.retain_mut(|(process, thread)| {
                process.is_alive() && thread.as_mut().poll(cx).is_pending()
            });
            if let Some(error) = kernel.error.take() {
                return Poll::Ready(Err(error));
            }
            if let Some(ended) = kernel.server.ended.get() {
                return Poll::Ready(Ok(ended));
            }
            if !kernel.has_progressed.take() {
                return Poll::Pending;
            }
        }
    }
}

impl<C: Computer> Drop for Scheduler<C> {
    /// The children go first, so that their parent is still there for the real kernel to reap them.
    fn drop(&mut self) {
        self.kernel.new_threads.take();
        self.kernel.children.take().iter().for_each(|child| _ = child.tracee.kill());
    }
}

impl<C: Computer> Kernel<C> {
    fn new_pid(&self) -> Pid {
        self.last_pid.update(|last| last + 1);
        Pid(self.last_pid.get())
    }
}
