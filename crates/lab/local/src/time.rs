//! Waiting in real time.

use std::time::{Duration, Instant};

/// The most by which tokio's timers, which count whole milliseconds, fire late.
const COARSE: Duration = Duration::from_millis(2);

/// Exact to about a tenth of a millisecond, or a link of 1 ms would take twice that.
pub(crate) async fn sleep_until(deadline: Instant) {
    if deadline > Instant::now() + COARSE {
        tokio::time::sleep_until((deadline - COARSE).into()).await;
    }
    if let Some(rest) = deadline.checked_duration_since(Instant::now()) {
        futures_timer::Delay::new(rest).await;
    }
}
