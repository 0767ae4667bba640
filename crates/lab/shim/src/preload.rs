//! What runs inside the server. It has no allocator, since it runs before the server's own.

#![expect(unsafe_code, reason = "it makes system calls, and implements functions of the C library")]
#![expect(clippy::missing_safety_doc, reason = "each has the contract of its C namesake")]

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI64, AtomicU32};

use crate::{CHANNEL, CHILD_ID, FILTER_CAPACITY, HELLO, MAKE_TEMPORARY, READINGS_PER_SPIN, SPIN};

const READ: u32 = 0;
const CLOSE: u32 = 3;
const RT_SIGACTION: u32 = 13;
const SENDMSG: u32 = 46;
const PRCTL: u32 = 157;
const EXIT_GROUP: u32 = 231;
const SECCOMP: u32 = 317;

const SIGILL: usize = 4;
const SIGKILL: usize = 9;
const SIGCHLD: usize = 17;
const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;
const PR_SET_PDEATHSIG: usize = 1;
const PR_SET_NO_NEW_PRIVS: usize = 38;
const SET_MODE_FILTER: usize = 1;
/// The second flag keeps the kernel from slowing the process down with defences against Spectre.
const NEW_LISTENER_AND_SPEC_ALLOW: usize = 8 | 4;
const CLOCK_REALTIME: i32 = 0;
const CLOCK_REALTIME_COARSE: i32 = 5;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

static CLOCK: [AtomicI64; 2] = [const { AtomicI64::new(0) }; 2];
static READINGS: AtomicU32 = AtomicU32::new(0);

/// The library is linked with `-z initfirst`, so this runs before any code of the server.
#[cfg_attr(preload, used, unsafe(link_section = ".init_array"))]
pub static CONSTRUCTOR: unsafe extern "C" fn() = confine;

unsafe extern "C" {
    fn __fork() -> i32;
    fn __errno_location() -> *mut i32;
}

unsafe fn syscall(number: u32, [a, b, c, d]: [usize; 4]) -> isize {
    let result;
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") 0usize,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// If the kernel refuses the filter, the process exits with that error's number.
unsafe extern "C" fn confine() {
    let mut filter = [0u64; FILTER_CAPACITY];
    unsafe {
        syscall(PRCTL, [PR_SET_PDEATHSIG, SIGKILL, 0, 0]);
        // The simulator answers `wait`, so the kernel must reap the children by itself.
        set_disposition(SIGCHLD, SIG_IGN);
        let len =
            syscall(READ, [CHANNEL as usize, &raw mut filter as usize, size_of_val(&filter), 0]);
        let program = [len as usize / size_of::<u64>(), &raw const filter as usize];
        syscall(PRCTL, [PR_SET_NO_NEW_PRIVS, 1, 0, 0]);
        let listener = syscall(
            SECCOMP,
            [SET_MODE_FILTER, NEW_LISTENER_AND_SPEC_ALLOW, &raw const program as usize, 0],
        );
        if listener < 0 {
            syscall(EXIT_GROUP, [listener.unsigned_abs(), 0, 0, 0]);
        }
        send_descriptor(listener as usize);
        syscall(CLOSE, [listener as usize, 0, 0, 0]);
        greet();
    }
}

unsafe fn send_descriptor(descriptor: usize) {
    const SOL_SOCKET_AND_SCM_RIGHTS: usize = 1 | 1 << 32;
    const CONTROL_LEN: usize = 20;
    let control = [CONTROL_LEN, SOL_SOCKET_AND_SCM_RIGHTS, descriptor];
    let one_byte = [&raw const control as usize, 1];
    let message =
        [0, 0, &raw const one_byte as usize, 1, &raw const control as usize, CONTROL_LEN, 0];
    unsafe { syscall(SENDMSG, [CHANNEL as usize, &raw const message as usize, 0, 0]) };
}

unsafe fn set_disposition(signal: usize, disposition: usize) {
    let action = [disposition, 0, 0, 0];
    unsafe { syscall(RT_SIGACTION, [signal, &raw const action as usize, 0, size_of::<u64>()]) };
}

/// If the simulator has gone, every call fails, `exit` too. Only a fault can end the process then.
unsafe fn greet() {
    unsafe {
        if syscall(HELLO, [&raw const CLOCK as usize, 0, 0, 0]) < 0 {
            set_disposition(SIGILL, SIG_DFL);
            asm!("ud2", options(noreturn));
        }
    }
}

/// The real id of a child differs from run to run, and Redis puts it in the names of files.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn fork() -> i32 {
    unsafe {
        match __fork() {
            0 => {
                syscall(PRCTL, [PR_SET_PDEATHSIG, SIGKILL, 0, 0]);
                greet();
                0
            }
            1.. => syscall(CHILD_ID, [0; 4]) as i32,
            error => error,
        }
    }
}

/// The C library draws the name from the real clock.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn mkostemp(template: *mut u8, flags: i32) -> i32 {
    unsafe {
        let result = syscall(MAKE_TEMPORARY, [template as usize, flags as usize, 0, 0]) as i32;
        if result < 0 {
            *__errno_location() = -result;
        }
        result.max(-1)
    }
}

#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn mkostemp64(template: *mut u8, flags: i32) -> i32 {
    unsafe { mkostemp(template, flags) }
}

#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn mkstemp(template: *mut u8) -> i32 {
    unsafe { mkostemp(template, 0) }
}

#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn mkstemp64(template: *mut u8) -> i32 {
    unsafe { mkostemp(template, 0) }
}

/// Returns seconds and nanoseconds. The C library would read the real clock without a system call.
fn read_clock(clock: i32) -> [i64; 2] {
    if READINGS.fetch_add(1, Relaxed) % READINGS_PER_SPIN == READINGS_PER_SPIN - 1 {
        unsafe { syscall(SPIN, [0; 4]) };
    }
    let is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    let nanos = CLOCK[usize::from(is_wall)].load(Relaxed);
    [nanos.div_euclid(NANOS_PER_SECOND), nanos.rem_euclid(NANOS_PER_SECOND)]
}

#[cfg_attr(preload, unsafe(no_mangle))]
pub extern "C" fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32 {
    *time = read_clock(clock);
    0
}

#[cfg_attr(preload, unsafe(no_mangle))]
pub extern "C" fn gettimeofday(time: Option<&mut [i64; 2]>, zone: Option<&mut [i32; 2]>) -> i32 {
    let [seconds, nanos] = read_clock(CLOCK_REALTIME);
    time.into_iter().for_each(|time| *time = [seconds, nanos / 1000]);
    zone.into_iter().for_each(|zone| *zone = [0, 0]);
    0
}

#[cfg_attr(preload, unsafe(no_mangle))]
pub extern "C" fn time(copy: Option<&mut i64>) -> i64 {
    let [seconds, _] = read_clock(CLOCK_REALTIME);
    copy.into_iter().for_each(|copy| *copy = seconds);
    seconds
}

#[cfg(preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { asm!("ud2", options(noreturn)) }
}
