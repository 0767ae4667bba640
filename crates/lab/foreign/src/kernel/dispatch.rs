//! The table of the system calls that are simulated. Any other ends the run.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use lastwrite_shim::{CHILD_ID, HELLO, MAKE_TEMPORARY, READINGS_PER_SPIN, SPIN};
use syscalls::Sysno;

use super::descriptor::Object;
use super::{Failure, Result, Thread, errno, unknown};
use crate::linux::Call;
use crate::{Computer, Ended};

/// A command reads the clock about four times, and takes about a microsecond.
const READING: Duration = Duration::from_nanos(250);
const YIELD: Duration = Duration::from_micros(100);

impl<C: Computer> Thread<C> {
    pub(super) async fn dispatch(&self, Call { number, arguments, .. }: Call) -> Result {
        let [a, b, c, d, ..] = arguments;
        let call = match (number, Sysno::new(number as usize)) {
            (HELLO, _) => return self.greet(a).await,
            (CHILD_ID, _) => return self.last_child(),
            (MAKE_TEMPORARY, _) => return self.make_temporary(a, b).await,
            (SPIN, _) => {
                self.spend(READING * READINGS_PER_SPIN).await;
                return Ok(0);
            }
            (_, Some(call)) => call,
            (_, None) => return unknown(format!("number {number}")),
        };
        match call {
            Sysno::read => self.read(a, [b, c]).await,
            Sysno::recvfrom if d == 0 => self.read(a, [b, c]).await,
            Sysno::write | Sysno::sendto => self.write(a, &[[b, c]]).await,
            Sysno::writev => self.write(a, &self.read_buffer_list(b, c)?).await,
            Sysno::close => self.close(a),
            Sysno::dup => self.share(self.description(a)?),
            Sysno::fcntl => self.control(a, b, c),
            Sysno::ioctl if b == libc::TCGETS => errno(libc::ENOTTY),
            Sysno::pipe => self.make_pipe(a, 0),
            Sysno::pipe2 => self.make_pipe(a, b),
            Sysno::eventfd2 => self.install(Object::EventCounter(Cell::new(a)), b),

            Sysno::epoll_create | Sysno::epoll_create1 => {
                self.install(Object::Epoll(RefCell::default()), 0)
            }
            Sysno::epoll_ctl => self.change_epoll(arguments),
            Sysno::epoll_wait | Sysno::epoll_pwait => self.wait_for_epoll(arguments).await,
            Sysno::poll => self.poll(a, b, c).await,

            Sysno::socket => self.make_socket(a, b),
            Sysno::bind => self.bind(a, b),
            Sysno::listen => self.listen(a),
            Sysno::accept => self.accept(a, [b, c], 0).await,
            Sysno::accept4 => self.accept(a, [b, c], d).await,
            Sysno::connect => self.connect(a, b).await,
            Sysno::shutdown => self.shut_down(a),
            Sysno::getsockname => self.name_of(a, [b, c], false),
            Sysno::getpeername => self.name_of(a, [b, c], true),
            Sysno::setsockopt => self.set_option(arguments),
            Sysno::getsockopt => self.get_option(arguments),

            Sysno::open => self.open(self.read_path(a)?, b).await,
            Sysno::openat => self.open(self.read_path_at(a, b)?, c).await,
            Sysno::lseek => self.seek(a, b, c).await,
            Sysno::fsync | Sysno::fdatasync => self.sync(a).await,
            Sysno::ftruncate => self.truncate_descriptor(a, b).await,
            Sysno::truncate => self.truncate_path(&self.read_path(a)?, b).await,
            Sysno::rename => self.rename(&self.read_path(a)?, &self.read_path(b)?).await,
            Sysno::unlink => self.remove(&self.read_path(a)?).await,
            Sysno::mkdir => self.make_directory(&self.read_path(a)?).await,
            Sysno::chdir => self.enter_directory(self.read_path(a)?),
            Sysno::getcwd => self.name_directory(a, b),
            Sysno::access => self.stat_path(&self.read_path(a)?, 0).await,
            Sysno::stat | Sysno::lstat => self.stat_path(&self.read_path(a)?, b).await,
            Sysno::fstat => self.stat(&self.description(a)?.object, b).await,
            Sysno::newfstatat if d as i32 & libc::AT_EMPTY_PATH != 0 => {
                self.stat(&self.description(a)?.object, c).await
            }
            Sysno::newfstatat => self.stat_path(&self.read_path_at(a, b)?, c).await,
            Sysno::readlink => errno(libc::ENOENT),
            // These promise nothing about what a power cut leaves.
            Sysno::sync_file_range | Sysno::fadvise64 | Sysno::fchmod | Sysno::flock => Ok(0),

            Sysno::futex => self.futex(arguments).await,
            Sysno::nanosleep => self.sleep(0, 0, a).await,
            Sysno::clock_nanosleep => self.sleep(a, b, c).await,
            Sysno::sched_yield => {
                self.let_others_run().await;
                self.spend(YIELD).await;
                Ok(0)
            }
            Sysno::exit => self.exit_thread(),
            Sysno::exit_group => Err(Failure::ProcessEnded(Ended::Exited(a as u8))),
            Sysno::wait4 => self.wait_for_child(a as i32, b, c as i32).await,
            Sysno::kill => self.kill(a, b),
            Sysno::tgkill => self.kill_thread(c),
            Sysno::getpid => Ok(self.process.pid.0.into()),
            Sysno::gettid => Ok(self.id.0.into()),
            Sysno::getppid if self.is_in_child() => Ok(self.kernel.server.pid.0.into()),
            Sysno::getppid => Ok(1),
            // The C library then falls back on `clone`, whose flags are not in memory.
            Sysno::clone3 => errno(libc::ENOSYS),
            Sysno::clone if self.kernel.do_forks_fail.get() => errno(libc::ENOMEM),
            // No program is run, and no module or other file is mapped.
            Sysno::clone | Sysno::vfork | Sysno::execve | Sysno::mmap => errno(libc::EPERM),

            Sysno::getrandom => self.get_random(a, b),
            Sysno::uname => self.name_system(a),
            Sysno::sysinfo => self.describe_system(a),
            Sysno::getrusage => self.write_words(b, &[0; size_of::<libc::rusage>() / 8]),
            Sysno::prlimit64 => self.get_limit(b, d),
            Sysno::getrlimit => self.get_limit(a, b),
            Sysno::clock_getres => self.write_words(b, &[0, 1]),
            Sysno::sched_getaffinity => self.write_words(c, &[1]).map(|_| 8),
            Sysno::umask => Ok(0o022),
            Sysno::getuid | Sysno::geteuid | Sysno::getgid | Sysno::getegid => Ok(1000),
            Sysno::prctl
            | Sysno::set_robust_list
            | Sysno::setitimer
            | Sysno::setrlimit
            | Sysno::sched_setaffinity => Ok(0),
            other => unknown(other),
        }
    }
}
