//! What the runs of one failure come to.

use lastwrite_search::Spread;
use serde::Serialize;

use crate::Failure;
use crate::setup::Moment;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub failure: Failure,
    pub typical: Loss,
    pub worst: Loss,
    /// In the typical run: writes that were refused, or not confirmed, or could not be sent.
    pub rejected: u64,
    /// In the typical run.
    pub full_syncs: u64,
    #[serde(skip)]
    pub(crate) latency_ms: f64,
    #[serde(skip)]
    pub(crate) worst_moment: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Loss {
    /// Nothing is stored, so the whole dataset goes and the other figures are only those of the run.
    pub everything: bool,
    /// The loss goes on for longer than a run can last.
    pub at_least: bool,
    /// Of writing at the full rate.
    pub seconds: f64,
    pub writes: u64,
}

/// What one run showed, at full scale.
pub(crate) struct Sample {
    pub(crate) moment: Moment,
    pub(crate) loss: Loss,
    pub(crate) rejected: u64,
    pub(crate) full_syncs: u64,
    pub(crate) latency_ms: f64,
}

impl Finding {
    /// A rewrite is rare, so the runs that strike during one count for the worst loss only.
    pub(crate) fn of(failure: Failure, mut samples: Vec<Sample>) -> Self {
        samples.sort_by(|a, b| a.loss.seconds.total_cmp(&b.loss.seconds));
        let Sample { loss: worst, moment: worst_moment, .. } = samples[samples.len() - 1];
        if samples.iter().any(|sample| !sample.moment.is_in_rewrite) {
            samples.retain(|sample| !sample.moment.is_in_rewrite);
        }
        let typical = |count: fn(&Sample) -> u64| {
            Spread::of(samples.iter().map(count)).expect("a failure has a run").p50
        };
        Self {
            failure,
            typical: samples[(samples.len() - 1) / 2].loss,
            worst,
            rejected: typical(|sample| sample.rejected),
            full_syncs: typical(|sample| sample.full_syncs),
            latency_ms: samples.iter().map(|it| it.latency_ms).sum::<f64>() / samples.len() as f64,
            worst_moment,
        }
    }

    pub fn is_worst_in_rewrite(&self) -> bool {
        self.worst_moment.is_in_rewrite && self.worst.writes > 0
    }

    /// The finding about the same failure.
    pub fn counterpart<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        others.iter().find(|other| other.failure == self.failure)
    }

    /// By more than the seeds' own scatter.
    pub(crate) fn improves_on(&self, old: &Self) -> bool {
        let is_spared = self.failure == Failure::ReplicaAway && self.full_syncs < old.full_syncs;
        is_spared || self.worst < Loss { seconds: old.worst.seconds * 0.9, writes: 0, ..old.worst }
    }

    /// Likewise. A server's timers tick once a second, which moves any loss by as much.
    pub(crate) fn is_worse_than(&self, old: &Self) -> bool {
        let seconds = if old.worst.writes == 0 { 0.05 } else { old.worst.seconds * 1.1 + 1.0 };
        self.worst > Loss { seconds, writes: u64::MAX, ..old.worst }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn losing(seconds: f64) -> Finding {
        let writes = (seconds * 100.0) as u64;
        let loss = Loss { everything: false, at_least: false, seconds, writes };
        let moment = Moment { seed: 1, is_in_rewrite: false };
        let sample = Sample { moment, loss, rejected: 0, full_syncs: 0, latency_ms: 0.0 };
        Finding::of(Failure::Kill, vec![sample])
    }

    #[test]
    fn a_new_loss_is_worse_and_so_is_a_longer_one_beyond_the_scatter() {
        for (old, new, is_worse) in [(0.0, 0.5, true), (2.5, 3.0, false), (2.5, 4.0, true)] {
            assert_eq!(losing(new).is_worse_than(&losing(old)), is_worse, "{old} to {new}");
        }
    }
}
