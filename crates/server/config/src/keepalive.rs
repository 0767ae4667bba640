//! What `tcp-keepalive` asks of the kernel.

use std::time::Duration;

use crate::Config;

/// The kernel probes a connection that has been silent, and ends it if no probe is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keepalive {
    /// The silence before the first probe.
    pub idle: Duration,
    /// How long each probe waits for its answer.
    pub interval: Duration,
}

impl Keepalive {
    pub const PROBES: u32 = 3;
}

impl Config {
    /// As in Redis, a dead peer is noticed after about twice the idle time.
    pub fn keepalive(&self) -> Option<Keepalive> {
        let idle = self.tcp_keepalive;
        let interval = Duration::from_secs((idle.as_secs() / u64::from(Keepalive::PROBES)).max(1));
        (!idle.is_zero()).then_some(Keepalive { idle, interval })
    }
}
