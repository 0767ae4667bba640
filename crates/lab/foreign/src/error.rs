use std::time::Duration;

/// Why a binary cannot be simulated, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("that needs Linux on x86-64; use --target local, or leave out --server-bin")]
    Platform,
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    #[error("it is not an ELF program; if it is a script, name the program that it starts")]
    NotElf,
    #[error("it is built for another architecture; use a build for x86-64")]
    Architecture,
    #[error("it is linked statically, so no library can be preloaded; use a dynamic build")]
    Static,
    #[error("it is linked with a C library other than glibc; use a build for glibc")]
    OtherLibc,
    #[error(
        "it ran without the simulator's library; check that it is not setuid, and that /proc is \
         mounted"
    )]
    NotPreloaded,
    #[error(
        "this machine refuses {what}: {why}; it takes Linux 5.5 or later and, in Docker, \
         --security-opt seccomp=unconfined"
    )]
    Refused { what: &'static str, why: String },
    #[error("{what} failed: {why}; check the limits on processes, memory and open files")]
    Resources { what: &'static str, why: String },
    #[error(
        "something outside the simulation killed it; check that this machine has enough memory"
    )]
    Killed,
    #[error("it made a system call that is not simulated: {0}; use --target local for this run")]
    UnknownCall(String),
    #[error(
        "it spun for {} s of CPU without a system call; look for io-threads above 1, or for a \
         script that never ends",
        .0.as_secs()
    )]
    Spins(Duration),
}
