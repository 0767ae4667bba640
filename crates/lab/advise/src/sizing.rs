//! How large the backlog and a replica's buffer must be for a write rate.

use lastwrite_config::{BufferLimit, Config};
use serde::Serialize;

use crate::Deployment;
use crate::deployment::Work;
use crate::script::AWAY;

/// What `SET` and a short key add to a value in the replication stream.
pub(crate) const FRAMING_BYTES: u64 = 50;
const MB: u64 = 1 << 20;
const HEADROOM: u64 = 2;
/// What counts against `maxmemory` in an empty server with a few clients.
const IDLE_MEMORY: u64 = 2 * MB;

#[derive(Debug, Serialize)]
pub struct Sizing {
    pub stream_bytes_per_second: u64,
    /// `repl-backlog-size`, for a replica that is away.
    pub backlog: Size,
    /// `client-output-buffer-limit replica`, for a full sync.
    pub replica_buffer: Size,
}

#[derive(Debug, Serialize)]
pub struct Size {
    /// The time that it must cover, with headroom.
    pub seconds: u64,
    pub needed_bytes: u64,
    /// How much of the stream it holds at this rate. Absent if there is no limit.
    pub configured_bytes: Option<u64>,
    /// The line that makes it enough. Absent if it is, or if there is no room for more.
    pub recommended: Option<String>,
}

impl Sizing {
    pub(crate) fn of(config: &Config, deployment: &Deployment) -> Self {
        let per_second = deployment.stream_bytes_per_second();
        Self {
            stream_bytes_per_second: per_second,
            backlog: backlog(config, deployment, per_second),
            replica_buffer: replica_buffer(config, deployment, per_second),
        }
    }
}

/// The backlog counts against `maxmemory`, so a larger one would take the place of keys.
fn backlog(config: &Config, deployment: &Deployment, per_second: u64) -> Size {
    let size = Size::covering(AWAY.as_secs(), per_second, Some(config.repl_backlog_size));
    let mb = size.needed_bytes.div_ceil(MB);
    let has_room = has_room(config, deployment, mb * MB);
    let recommended = (has_room && !size.is_enough()).then(|| format!("repl-backlog-size {mb}mb"));
    Size { recommended, ..size }
}

/// The soft limit's period starts only once the buffer is above it. No limit is ever lowered.
fn replica_buffer(config: &Config, deployment: &Deployment, per_second: u64) -> Size {
    let BufferLimit { hard, soft, soft_period } = config.client_output_buffer_limit.replica;
    let in_period = soft_period.as_secs().saturating_mul(per_second);
    let by_hard = (hard > 0).then(|| hard.max(config.repl_backlog_size));
    let by_soft = (soft > 0).then(|| soft.saturating_add(in_period));
    let sync_seconds =
        Work::on(deployment.dataset_bytes, deployment).sync.as_secs_f64().ceil() as u64;
    let size = Size::covering(sync_seconds, per_second, by_hard.into_iter().chain(by_soft).min());
    let raised = |limit: u64, least: u64| match limit {
        0 => "0".to_owned(),
        _ => format!("{}mb", limit.max(least).div_ceil(MB)),
    };
    let hard = raised(hard, size.needed_bytes);
    let soft = raised(soft, size.needed_bytes.saturating_sub(in_period));
    let line =
        format!("client-output-buffer-limit replica {hard} {soft} {}", soft_period.as_secs());
    Size {
        recommended: (!size.is_enough() && has_room(config, deployment, size.needed_bytes))
            .then_some(line),
        ..size
    }
}

/// A buffer that is larger than the data costs more than the resync that it spares.
fn has_room(config: &Config, deployment: &Deployment, bytes: u64) -> bool {
    let memory = deployment.dataset_bytes.saturating_add(bytes) + IDLE_MEMORY;
    (config.maxmemory == 0 || memory <= config.maxmemory)
        && bytes <= deployment.dataset_bytes.max(1 << 30)
}

impl Size {
    fn covering(seconds: u64, per_second: u64, configured_bytes: Option<u64>) -> Self {
        let seconds = seconds * HEADROOM;
        let needed_bytes = seconds.saturating_mul(per_second);
        Self { seconds, needed_bytes, configured_bytes, recommended: None }
    }

    pub fn is_enough(&self) -> bool {
        self.configured_bytes.is_none_or(|configured| configured >= self.needed_bytes)
    }
}

impl Deployment {
    pub(crate) fn stream_bytes_per_second(&self) -> u64 {
        self.rate * (self.value_bytes + FRAMING_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use lastwrite_scenario::{Overrides, Source};

    use super::*;

    fn deployment(rate: u64, value_bytes: u64, dataset_bytes: u64) -> Deployment {
        Deployment::of(1, 0, rate, [value_bytes, dataset_bytes])
    }

    fn with_line(mut config: Config, line: &str) -> Config {
        let (name, value) = line.split_once(' ').unwrap();
        config.set_line(name, value).unwrap();
        config
    }

    #[test]
    fn a_recommended_buffer_is_enough_and_lowers_no_limit() {
        let limits = ["256mb 64mb 60", "256mb 0 0", "0 8mb 10", "1000 100 0"];
        for (limit, rate) in limits.iter().flat_map(|it| [6000, 50_000].map(|rate| (it, rate))) {
            let line = format!("client-output-buffer-limit replica {limit}");
            let (before, deployment) =
                (with_line(Config::default(), &line), deployment(rate, 100, 16 << 30));
            let line = Sizing::of(&before, &deployment).replica_buffer.recommended.unwrap();
            let after = with_line(before.clone(), &line);
            assert!(Sizing::of(&after, &deployment).replica_buffer.is_enough(), "{line}");
            let [old, new] = [before, after].map(|it| it.client_output_buffer_limit.replica);
            let keeps = |old, new| new >= old && (old == 0) == (new == 0);
            assert!(keeps(old.hard, new.hard) && keeps(old.soft, new.soft), "{line}");
            assert_eq!(old.soft_period, new.soft_period);
        }
    }

    /// At 100 kB a second the soft limit is reached after 1 s, and closes the link 2 s later. The
    /// snapshot of the hundred keys that are there by then takes 5 s.
    #[test]
    fn a_recommended_buffer_lasts_through_a_sync_that_the_old_one_does_not() {
        let old = "client-output-buffer-limit replica 8mb 100kb 2";
        let sizing =
            Sizing::of(&with_line(Config::default(), old), &deployment(100, 950, 260 * MB));
        assert_eq!(sizing.replica_buffer.seconds, 5 * HEADROOM);
        let full_syncs = |line: &str| {
            let text = format!(
                "format = 1\nduration = '8s'\nsettle = '1s'\nnodes.a = {{}}\nnodes.b = {{}}
                 steps = [{{ at = '1s', follow = ['b', 'a'] }}]
                 clients.w = {{ to = 'a', rate = 100, value-size = 950 }}
                 [config]\nsave = ''\nrepl-diskless-sync-delay = 0\nrepl-backlog-size = '16kb'
                 rdb-key-save-delay = 50000\n{}'",
                line.replacen(' ', " = '", 1)
            );
            let scenario = Source::text("sync", &text).load(&Overrides::default()).unwrap();
            lastwrite_sim::run(&scenario).unwrap().syncs.full
        };
        assert!(full_syncs(old) > 1);
        assert_eq!(full_syncs(&sizing.replica_buffer.recommended.unwrap()), 1);
    }

    #[test]
    fn a_backlog_is_recommended_only_if_it_fits_beside_the_data() {
        let config = with_line(Config::default(), "maxmemory 48mb");
        let backlog = |dataset| Sizing::of(&config, &deployment(5000, 100, dataset)).backlog;
        assert_eq!(backlog(MB).recommended.as_deref(), Some("repl-backlog-size 43mb"));
        assert_eq!(backlog(4 * MB).recommended, None);
    }
}
