//! When a client's writes got through, and when they did not.

use std::ops::Range;
use std::time::Duration;

/// What one client saw of one master, or in a Cluster of one shard's slots.
#[derive(Clone, Debug)]
pub struct Service {
    pub client: String,
    pub shard: usize,
    /// A wait that ends well within this time is only latency.
    pub grace: Duration,
    /// The times at which writes were acknowledged, in order.
    pub acknowledgements: Vec<Duration>,
    pub outages: Vec<Range<Duration>>,
    /// The last outage ended only because the client stopped.
    pub is_down: bool,
    waiting_since: Option<Duration>,
    has_failed: bool,
}

impl Service {
    pub fn new(client: &str, shard: usize, grace: Duration) -> Self {
        let (acknowledgements, outages, is_down, waiting_since, has_failed) = Default::default();
        let client = client.to_owned();
        Self { client, shard, grace, acknowledgements, outages, is_down, waiting_since, has_failed }
    }

    /// The client has had a write to make since this time.
    pub fn want(&mut self, since: Duration) {
        let last = self.acknowledgements.last().copied().unwrap_or_default();
        self.waiting_since.get_or_insert(since.max(last));
    }

    /// A write that was due then was rejected, got no answer or could not be sent.
    pub fn fail(&mut self, due: Duration) {
        self.want(due);
        self.has_failed = true;
    }

    pub fn acknowledge(&mut self, at: Duration) {
        self.end_wait(at);
        self.acknowledgements.push(at);
        self.is_down = false;
    }

    /// The wait is over without a write: the shard has said that it is another's, or none is left.
    pub fn pass_on(&mut self, at: Duration) {
        self.end_wait(at);
    }

    /// The client wants nothing more, for now or for good.
    pub fn stop(&mut self, at: Duration) {
        self.is_down |= self.end_wait(at);
    }

    /// The client sends nothing after `until`, and has waited for its last replies up to `now`.
    pub fn finish(&mut self, until: Duration, now: Duration) {
        // A write that fails behind the last acknowledgement must show, however soon after it.
        let failed_late = self.waiting_since.filter(|since| self.has_failed && until <= *since);
        self.stop(failed_late.map_or(until, |since| now.max(since + Duration::from_millis(1))));
    }

    fn end_wait(&mut self, at: Duration) -> bool {
        let has_failed = std::mem::take(&mut self.has_failed);
        let Some(since) = self.waiting_since.take().filter(|since| *since < at) else {
            return false;
        };
        let is_outage = has_failed || at - since > self.grace;
        self.outages.extend(is_outage.then_some(since..at));
        is_outage
    }
}
