//! The seccomp filter. A call reaches the real kernel only if it is listed here.

use lastwrite_shim::{CHANNEL, FILTER_CAPACITY};
use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_USER_NOTIF,
};
use syscalls::Sysno;

/// These concern nothing but the process's own memory and signal handlers.
const PRIVATE: [Sysno; 10] = [
    Sysno::brk,
    Sysno::madvise,
    Sysno::mprotect,
    Sysno::mremap,
    Sysno::munmap,
    Sysno::rseq,
    Sysno::rt_sigaction,
    Sysno::rt_sigprocmask,
    Sysno::rt_sigreturn,
    Sysno::sigaltstack,
];

/// These pass if the argument with that index is equal to the value, or has its bit.
const CONDITIONAL: [(Sysno, u32, u32, u32); 3] = [
    (Sysno::mmap, 3, BPF_JSET, libc::MAP_ANONYMOUS as u32),
    (Sysno::prctl, 0, BPF_JEQ, libc::PR_SET_PDEATHSIG as u32),
    // The simulator closes its end once it has the listener.
    (Sysno::sendmsg, 0, BPF_JEQ, CHANNEL),
];

const AUDIT_ARCH_X86_64: u32 = 0xC000_003E;
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

pub(super) fn program() -> Vec<u8> {
    let encode = |code: u32, yes: u8, no: u8, value: u32| {
        u64::from(code) | u64::from(yes) << 16 | u64::from(no) << 24 | u64::from(value) << 32
    };
    let load = |at| encode(BPF_LD | BPF_W | BPF_ABS, 0, 0, at);
    let skip_unless = |test, value, count| encode(BPF_JMP | test, 0, count, value);
    let give = |verdict| encode(BPF_RET, 0, 0, verdict);

    let mut program = vec![
        load(ARCHITECTURE_AT),
        encode(BPF_JMP | BPF_JEQ, 1, 0, AUDIT_ARCH_X86_64),
        give(SECCOMP_RET_KILL_PROCESS),
        load(NUMBER_AT),
    ];
    for call in PRIVATE {
        program.extend([skip_unless(BPF_JEQ, call as u32, 1), give(SECCOMP_RET_ALLOW)]);
    }
    for (call, index, test, value) in CONDITIONAL {
        program.extend([
            skip_unless(BPF_JEQ, call as u32, 4),
            load(ARGUMENTS_AT + 8 * index),
            skip_unless(test, value, 1),
            give(SECCOMP_RET_ALLOW),
            give(SECCOMP_RET_USER_NOTIF),
        ]);
    }
    program.push(give(SECCOMP_RET_USER_NOTIF));
    assert!(program.len() <= FILTER_CAPACITY, "the shim must have room for the filter");
    program.into_iter().flat_map(u64::to_le_bytes).collect()
}
