//! What the recording needs beside the traffic: each node's role and offset, its starts and its ends.
//!
//! The daemon asks each node for `INFO` on one connection, as a Sentinel does. It is no replica.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use lastwrite_config::Config;
use lastwrite_recording::{Ending, Header, MemberId, Moment, Record, Recorder, Sample, StepKind};
use lastwrite_resp::{Frame, Info};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::cluster::Cluster;
use super::folder::Folder;
use super::plan::Plan;
use super::probe::{Link, count_keys, fields_of, request};
use super::problem::{Problem, Result};
use super::stored;
use crate::supervisor::{self, Member, Supervisor};

const SAMPLE_PERIOD: Duration = Duration::from_millis(100);
/// A node that has just started, or changed its role, is sampled within this time.
const PROMPT_PERIOD: Duration = Duration::from_millis(10);
/// An order does not wait longer for a node that is busy.
const SAMPLE_TIMEOUT: Duration = Duration::from_millis(100);
const INFO: [&str; 5] = ["INFO", "replication", "persistence", "stats", "keyspace"];
const MOST_TAIL_BYTES: u64 = 4 << 20;
const FINAL_SAVE: [&str; 2] = ["Saving the final RDB snapshot", "DB saved on disk"];

/// There is one for each member.
#[derive(Default)]
pub(super) struct Watch {
    /// A call takes it out, so that one which is cut short leaves no reply behind.
    link: Mutex<Option<Link>>,
    /// The process names its files by this.
    config: RefCell<Config>,
    /// Its lines begin here in the log.
    log_start: Cell<u64>,
    noted_endings: Cell<usize>,
}

pub(super) fn begin(supervisor: &Supervisor, folder: &Folder, plan: &Plan) -> Result<()> {
    let path = folder.recording();
    let header = Header {
        unix_micros: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros()
            as u64,
        server: supervisor.server.to_string(),
        members: plan.names().collect(),
        nodes: plan.node_count(),
        nodes_per_shard: plan.nodes_per_shard(),
        is_fresh: !plan.established,
    };
    if !plan.established && path.exists() {
        // A first `up` that failed may have had other members.
        std::fs::remove_dir_all(&path).map_err(Problem::using(&path))?;
    }
    let begun = match plan.no_record {
        true if path.exists() => Recorder::mark_unrecorded(&path, &header),
        true => Ok(()),
        false => Recorder::create(&path, &header, plan.record_limit())
            .map(|it| supervisor.proxy.record(it)),
    };
    begun.map_err(Problem::using(&path))
}

pub(super) fn end(cluster: &Cluster) {
    cluster.members().iter().for_each(|member| note_endings(cluster, member));
    note(cluster, &Record::Ended);
    cluster.supervisor.proxy.recorder().map(|mut recorder| recorder.cut());
}

/// Samples the nodes, and writes the recording out, for as long as it is polled.
pub(super) async fn run(cluster: &Cluster) -> std::convert::Infallible {
    let recorder = || cluster.supervisor.proxy.recorder();
    let follow = async |member: &Member| {
        let mut last = None::<Instant>;
        loop {
            let is_wanted = !member.folder.is_sentinel
                && recorder().is_some_and(|mut it| it.take_wish_for_sample(MemberId(member.index)));
            if is_wanted || last.is_none_or(|last| last.elapsed() >= SAMPLE_PERIOD) {
                let is_booting = !sample(cluster, member).await
                    && member.is_running()
                    && !member.folder.is_sentinel;
                last = (!is_booting).then(Instant::now);
            }
            sleep(PROMPT_PERIOD).await;
        }
    };
    let flush = async {
        while recorder().map(|mut it| it.cut()).is_some() {
            sleep(SAMPLE_PERIOD).await;
        }
    };
    tokio::select! {
        () = flush => {}
        _ = join_all(cluster.members().iter().map(follow)) => {}
    }
    std::future::pending().await
}

/// A later server has write commands that ours lacks.
pub(super) async fn learn_commands(cluster: &Cluster, node: &Member) {
    let Ok(Frame::Array(names)) =
        request(node, &["COMMAND", "LIST", "FILTERBY", "ACLCAT", "write"]).await
    else {
        return;
    };
    let names = names.into_iter().filter_map(|it| {
        if let Frame::Bulk(name) = it { Some(name.to_ascii_lowercase()) } else { None }
    });
    if let Some(mut recorder) = cluster.supervisor.proxy.recorder() {
        recorder.learn(names.collect());
    }
}

pub(super) async fn note_start(cluster: &Cluster, member: &Member) {
    if cluster.supervisor.proxy.recorder().is_none() {
        return;
    }
    note_endings(cluster, member);
    let (watch, config) = (&cluster.watches[member.index], stored::config(cluster, member));
    watch.config.replace(config.clone());
    watch.log_start.set(member.folder.log_len());
    let (rdb, most) = (stored::rdb(&config), MOST_TAIL_BYTES.min(cluster.record_limit / 64));
    let aof = tokio::task::spawn_blocking(move || stored::aof_tail(&config, most)).await;
    let aof = aof.expect("it does not panic");
    note(cluster, &Record::Started { member: MemberId(member.index), rdb, aof });
}

pub(super) fn note_step(cluster: &Cluster, text: &str, kind: StepKind, members: &[&Member]) {
    let members = members.iter().map(|member| MemberId(member.index)).collect();
    note(cluster, &Record::Step { text: text.to_owned(), kind, members });
}

pub(super) async fn sample_all(cluster: &Cluster) {
    join_all(cluster.members().iter().map(|it| timeout(SAMPLE_TIMEOUT, sample(cluster, it)))).await;
}

/// Returns whether the member is a node that has answered, and is not loading.
pub(super) async fn sample(cluster: &Cluster, member: &Member) -> bool {
    note_endings(cluster, member);
    let take = async {
        member.is_running().then_some(()).filter(|()| !member.folder.is_sentinel)?;
        let (watch, pid) = (&cluster.watches[member.index], member.pid());
        let mut slot = watch.link.lock().await;
        let asked = cluster.supervisor.proxy.recorder()?.now();
        let mut link = match slot.take() {
            Some(link) => link,
            None => Link::open(member).await.ok()?,
        };
        let info = fields_of(&link.call(&INFO).await.ok()?);
        *slot = Some(link);
        // The reply may have waited here while its process was replaced.
        let sample =
            read(&info, member, asked, &watch.config.borrow()).filter(|_| member.pid() == pid)?;
        cluster.supervisor.proxy.recorder().map(|mut recorder| recorder.sample(sample))
    };
    take.await.is_some()
}

fn read(info: &Info, member: &Member, asked: Moment, config: &Config) -> Option<Sample> {
    let number = |name| info.number::<u64>(name);
    let former = info.get("master_replid2").zip(number("second_repl_offset"));
    let is_rewriting =
        info.is_set("aof_rewrite_in_progress") || info.is_set("aof_rewrite_scheduled");
    let aof_bytes =
        number("aof_current_size").zip(number("aof_buffer_length")).filter(|_| !is_rewriting);
    Some(Sample {
        node: MemberId(member.index),
        asked,
        is_master: info.get("role")? == "master",
        is_read_only: info.is_set("slave_read_only"),
        id: info.get("master_replid").filter(|_| !info.is_set("loading"))?.to_owned(),
        offset: number("master_repl_offset")?,
        has_backlog: info.is_set("repl_backlog_active"),
        former: former.map(|(id, next)| (id.to_owned(), next.saturating_sub(1))),
        keys: count_keys(info),
        evicted_keys: number("evicted_keys")?,
        rdb: stored::rdb(config),
        is_saving: info.is_set("rdb_bgsave_in_progress"),
        has_aof: info.is_set("aof_enabled"),
        aof_end: aof_bytes
            .and_then(|(written, buffered)| stored::aof_end(config, written + buffered)),
    })
}

fn note_endings(cluster: &Cluster, member: &Member) {
    let watch = &cluster.watches[member.index];
    // This reaps a process that has ended.
    member.has_process();
    let endings = member.endings();
    for ending in &endings[watch.noted_endings.replace(endings.len())..] {
        let ending = match ending {
            supervisor::Ending::PoweredOff => Ending::PoweredOff,
            supervisor::Ending::ShutDown => {
                let log = member.folder.log_since(watch.log_start.get());
                let since_save = log.rsplit_once(FINAL_SAVE[0]).unwrap_or_default().1;
                Ending::ShutDown { has_saved: since_save.contains(FINAL_SAVE[1]) }
            }
            _ => Ending::Killed,
        };
        note(cluster, &Record::Stopped { member: MemberId(member.index), ending });
    }
}

fn note(cluster: &Cluster, record: &Record<'_>) {
    if let Some(mut recorder) = cluster.supervisor.proxy.recorder() {
        recorder.note(record);
    }
}
