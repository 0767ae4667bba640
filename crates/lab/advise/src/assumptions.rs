//! All that moves a figure and that no file has said, with the flag that sets it.

use std::time::Duration;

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
    let mut add = |flag, value: String, what: &str| {
        all.push(Assumption { flag, value, what: what.to_owned() })
    };
    let (shards, has_replicas) = (it.shards.unwrap_or(1) as u64, it.replicas > 0);
    match it.shards {
        Some(shards) => add(
            "--shards",
            shards.to_string(),
            "Masters, which share the writes and the data evenly",
        ),
        None => {
            add("--sentinels", it.sentinels.to_string(), "With none, a replica is promoted by hand")
        }
    }
    add("--replicas", it.replicas.to_string(), "Replicas of each master");
    add("--rate", (it.rate * shards).to_string(), "Writes a second");
    add("--value-size", size(it.value_bytes), "Bytes in each write");
    let (save, load) = (
        setup.work().save + setup.unseen_work().save,
        setup.work().load + setup.unseen_work().load,
    );
    let whole = |span: Duration| span.as_secs_f64().ceil();
    let how = if setup.unseen_work().save.is_zero() { "" } else { ", in part calculated" };
    let what = format!("A save takes {} s and a load {} s{how}", whole(save), whole(load));
    add("--dataset", size(it.dataset_bytes * shards), &what);
    add(
        "--restart-time",
        time(it.restart_time),
        "A node starts again this long after a stop or a power cut",
    );
    if has_replicas {
        let what = format!(
            "A silent master is replaced after this. A partition lasts {}",
            time(it.partition())
        );
        add("--down-after", time(it.watch.down_after), &what);
        add(
            "--replica-lag",
            time(it.replica_lag),
            "The replicas are this far behind when a host dies",
        );
    }
    add("--fsync", time(it.fsync), "Each fsync takes this long");
    add("--latency", time(it.latency), "One way, between any two hosts");
    if let Some(confirm) = &it.confirm {
        add("--confirm", format!("'{confirm}'"), "Only the writes that this confirms count");
    }
    skipped.iter().for_each(|it| add("--skip", it.name().to_owned(), "This failure was not tried"));
    all
}

fn size(bytes: u64) -> String {
    let units = [(30, "gb"), (20, "mb"), (10, "kb"), (0, "")];
    let (shift, unit) =
        units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift).unwrap_or_default();
    format!("{}{unit}", bytes >> shift)
}
