//! When Linux sends a dropped packet again, and when it gives up.
//!
//! The simulator and the proxy both follow this schedule, and the driver and the audit allow for it.
//! Times count from any origin that the caller keeps to.

mod outages;

use std::time::Duration;

pub use self::outages::Outages;

/// What a packet carries on Ethernet.
pub const PACKET_BYTES: usize = 1460;
/// The first timeout is this, and a round trip.
const MIN_RTO: Duration = Duration::from_millis(200);
const MAX_RTO: Duration = Duration::from_mins(2);
/// The initial congestion window. It does not grow while a sender has little to send.
const WINDOW_PACKETS: usize = 10;
/// `tcp_retries2`.
const RETRIES: u32 = 15;
/// What `tcp_orphan_retries` allows a socket that its process has closed.
const ORPHAN_RETRIES: u32 = 8;
/// The waits after each SYN, in seconds, by `tcp_syn_retries` and `tcp_syn_linear_timeouts`.
const SYN_WAITS: [u64; 11] = [1, 1, 1, 1, 1, 2, 4, 8, 16, 32, 64];

/// A retransmission timer fires up to an eighth late. This takes the mean, so that every world agrees.
fn timer(span: Duration) -> Duration {
    span + span / 16
}

/// When a caller that gets no answer sends its SYN again, counted from the first. At the last of
/// these times it gives up instead.
pub fn syn_timeouts() -> impl Iterator<Item = Duration> {
    SYN_WAITS.into_iter().scan(Duration::ZERO, |elapsed, wait| {
        *elapsed += Duration::from_secs(wait);
        Some(*elapsed)
    })
}

/// The longest that a connection or a caller stays quiet after a silence of this length is over.
pub fn longest_wait(silence: Duration, round_trip: Duration) -> Duration {
    // Each wait is as long as all those before it and one more first timeout.
    let first = timer((MIN_RTO + round_trip).max(Duration::from_secs(SYN_WAITS[0])));
    silence.saturating_add(first).min(timer(MAX_RTO))
}

/// One direction of a connection, from the loss of a packet or of its ACK until an ACK arrives.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    due: Duration,
    rto: Duration,
    retries: u32,
    /// The packets that have arrived, though their ACKs have not.
    unacknowledged: usize,
}

impl Backoff {
    /// `sent` is when the first packet without an ACK left.
    pub fn new(sent: Duration, round_trip: Duration) -> Self {
        let rto = MIN_RTO + round_trip;
        Self { due: sent + timer(rto), rto, retries: 0, unacknowledged: 0 }
    }

    /// The time of the next retransmission.
    pub fn due(&self) -> Duration {
        self.due
    }

    /// Notes that the retransmission got no ACK. Returns false if the kernel gives up.
    #[must_use]
    pub fn retry(&mut self, is_orphan: bool) -> bool {
        self.retries += 1;
        self.rto = MAX_RTO.min(self.rto * 2);
        self.due += timer(self.rto);
        self.retries <= if is_orphan { ORPHAN_RETRIES } else { RETRIES }
    }

    /// While only ACKs are dropped, new bytes leave until the window is full or the timer fires.
    pub fn may_send(&self) -> bool {
        self.retries == 0 && self.unacknowledged < WINDOW_PACKETS
    }

    /// Notes that these bytes arrived, and that their ACK was dropped.
    pub fn lose_ack(&mut self, bytes: usize) {
        self.unacknowledged += bytes.div_ceil(PACKET_BYTES).max(1);
    }

    /// If so, any packet from the peer carries the missing ACK, and ends the wait.
    pub fn lacks_ack(&self) -> bool {
        self.unacknowledged > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUND_TRIP: Duration = Duration::from_millis(4);

    fn retransmissions(is_orphan: bool) -> Vec<Duration> {
        let mut backoff = Backoff::new(Duration::ZERO, ROUND_TRIP);
        let mut times = vec![backoff.due()];
        while backoff.retry(is_orphan) {
            times.push(backoff.due());
        }
        times
    }

    #[test]
    fn a_stream_resumes_when_it_did_on_linux() {
        for (cut, seen) in [(8.0, 13.7), (30.0, 55.2)] {
            let mut times = retransmissions(false).into_iter().map(|time| time.as_secs_f64());
            let resumed = times.find(|time| *time >= cut).unwrap();
            assert!((resumed - seen).abs() < 0.1, "{resumed} after a cut of {cut} s");
        }
    }

    #[test]
    fn the_kernel_gives_up_after_a_quarter_of_an_hour_and_on_an_orphan_sooner() {
        assert_eq!(retransmissions(false).pop().unwrap().as_secs() / 60, 16);
        assert_eq!(retransmissions(true).pop().unwrap().as_secs(), 110);
        assert_eq!(syn_timeouts().last().unwrap().as_secs(), 131);
    }

    #[test]
    fn no_wait_is_longer_than_the_longest() {
        for times in [retransmissions(false), syn_timeouts().collect()] {
            let mut dropped = Duration::ZERO;
            for next in times {
                assert!(next - dropped <= longest_wait(dropped, ROUND_TRIP), "{next:?}");
                dropped = next;
            }
        }
    }
}
