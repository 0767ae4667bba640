//! All that moves a figure and that no file has said, with the flag that sets it.

use serde::Serialize;

use crate::Failure;
use crate::script::time;
use crate::setup::Setup;

#[derive(Debug, Serialize)]
pub struct Assumption {
    pub flag: &'static str,
    /// As the flag takes it.
    pub value: String,
    pub what: String,
}

pub(crate) fn of(setup: &Setup, skipped: &[Failure]) -> Vec<Assumption> {
    let (it, mut all) = (&setup.deployment, Vec::new());
    // The value takes the place of the underscore.
    let mut add = |flag, value: String, what: &str| {
        all.push(Assumption { flag, what: what.replacen('_', &value, 1), value });
    };
    let shards = it.shards.unwrap_or(1) as u64;
    match (it.shards, it.sentinels) {
        (Some(shards), _) => add("--shards", shards.to_string(), "_ shards share the load evenly"),
        (_, 0) => add("--sentinels", "0".into(), "A person promotes a replica"),
        (_, count) => add("--sentinels", count.to_string(), "Sentinels that watch the master: _"),
    }
    add("--replicas", it.replicas.to_string(), "Replicas of each master: _");
    add("--rate", (it.rate * shards).to_string(), "Writes a second: _");
    add("--value-size", size(it.value_bytes), "Bytes in each write: _");
    let (seen, unseen) = (setup.work(), setup.unseen_work());
    let [save, load] =
        [seen.save + unseen.save, seen.load + unseen.load].map(|it| it.as_secs_f64());
    let what = format!("The data is _: a save takes {save:.1} s, and a load {load:.1} s");
    add("--dataset", size(it.dataset_bytes * shards), &what);
    add("--restart-time", time(it.restart_time), "A node starts _ after a stop or a power cut");
    if it.replicas > 0 {
        let what =
            format!("A master is replaced after _, and cut off for {}", time(it.partition()));
        add("--down-after", time(it.watch.down_after), &what);
        add("--replica-lag", time(it.replica_lag), "The replicas are _ behind when a host dies");
    }
    add("--fsync", time(it.fsync), "An fsync takes _");
    add("--latency", time(it.latency), "A message takes _");
    if let Some(confirm) = &it.confirm {
        add("--confirm", format!("'{confirm}'"), "Only the writes that _ confirms count");
    }
    skipped.iter().for_each(|it| add("--skip", it.name().to_owned(), "_ was not tried"));
    all
}

fn size(bytes: u64) -> String {
    let units = [(30, "gb"), (20, "mb"), (10, "kb"), (0, "")];
    let (shift, unit) =
        units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift).unwrap_or_default();
    format!("{}{unit}", bytes >> shift)
}
