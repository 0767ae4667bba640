//! Carries a scenario out in a [`World`]: waits for time zero, fires the steps, runs the clients,
//! lets the replicas settle and reads the surviving master.
//!
//! All it learns about a node comes over RESP, so that it can drive any Redis-compatible server.
//!
//! Internal to Lastwrite: this interface may change in any release.

mod announcements;
mod apps;
mod client;
mod cluster;
mod connection;
mod console;
mod context;
mod dataset;
mod ending;
mod failover;
mod generator;
pub mod memory;
mod pace;
mod probe;
mod replay;
mod reply;
mod route;
mod sentinels;
mod session;
mod steps;
mod survivor;
mod topology;
mod warm_up;
mod workload;
mod world;
mod writer;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use lastwrite_history::{AppReports, CallError, FinalRead, ReadError, RunRecord, Survivor};
use lastwrite_scenario::{ClientId, NodeId, Preload, Scenario};

pub use self::client::Client;
use self::cluster::ClusterWriter;
pub use self::context::RunContext;
use self::ending::Settled;
pub use self::pace::Pace;
pub use self::warm_up::{NoTimeZero, NotReady};
pub use self::workload::{Checked, Workload, WorkloadFactory};
pub use self::world::{Caller, NO_CHILD, NodeStatus, Stream, World};
use self::writer::Writer;

pub async fn drive(
    world: &dyn World,
    scenario: &Scenario,
    extra: Vec<WorkloadFactory>,
) -> Result<RunRecord, NoTimeZero> {
    let before = RunContext::new(world, scenario);
    warm_up::warm_up(&before).await?;
    world.mark_time_zero();
    let context = RunContext::new(world, scenario);
    context.history.swap(&before.history);
    context.history.borrow_mut().reserve(scenario.expected_writes());
    if let Some(Preload { node, keys: Ok(keys) }) = &scenario.preload {
        context.history.borrow_mut().preload(*node, keys);
    }

    let writer = |id| match scenario.cluster {
        Some(spec) => Box::new(ClusterWriter::new(&context, id, spec)) as Box<dyn Workload + '_>,
        None => Box::new(Writer::new(&context, id)),
    };
    let mut writers: Vec<_> = (0..scenario.clients.len()).map(ClientId).map(writer).collect();
    let mut apps: Vec<_> =
        scenario.apps.chosen.iter().map(|app| apps::start(&context, app)).collect();
    let mut extra: Vec<_> = extra.into_iter().map(|make| make(&context)).collect();
    // The order in which these are polled is part of what a seed's run is.
    let (failed_steps, ..) = tokio::join!(
        biased;
        steps::run(&context),
        all(writers.iter_mut().map(|it| it.run())),
        join_all(apps.iter_mut().map(|it| it.run())),
        all(extra.iter_mut().map(|it| it.run())),
        context.sleep_until(scenario.duration),
    );
    let mut service_of_apps = context.service_of_apps.borrow().clone();
    service_of_apps.stop(scenario.apps.until);
    context.history.borrow_mut().services.push(service_of_apps);
    let workloads = writers.into_iter().chain(extra).chain(apps);

    let (mut laggards, mut leaderless) = (Vec::new(), None);
    let master = || context.name(context.master()).to_owned();
    let mut survivor = match ending::settle(&context).await {
        Settled::Done { laggards: behind, .. } if scenario.cluster.is_some() => {
            laggards = behind;
            cluster::read(&context).await
        }
        Settled::MasterMoved => Survivor::Absent(ReadError::Moved(master())),
        Settled::Done { laggards: behind, has_failed_over } => {
            laggards = behind;
            match survivor::find_and_read(&context).await {
                Survivor::Read(read) => Survivor::Read(FinalRead { has_failed_over, ..read }),
                other => other,
            }
        }
        Settled::Leaderless => {
            let is_running = |node: &NodeId| world.status(*node) == NodeStatus::Running;
            leaderless = Some(scenario.node_ids().filter(is_running).collect());
            Survivor::Absent(ReadError::Leaderless(master()))
        }
        Settled::FailoverPending(waited) => {
            Survivor::Unread(ReadError::FailoverPending { master: master(), waited })
        }
    };
    let mut apps = AppReports::new();
    if let Survivor::Read(_) = survivor {
        match check(workloads).await {
            Ok(reports) => apps = reports,
            Err(why) => survivor = Survivor::Unread(survivor::cannot_read(&context, why)),
        }
    }
    if scenario.has_binaries() {
        ending::ask_for_digests(&context).await;
    }
    Ok(RunRecord {
        history: context.history.take(),
        failed_steps,
        laggards,
        leaderless,
        survivor,
        apps,
        at: context.now(),
    })
}

async fn check<'a>(
    workloads: impl Iterator<Item = Box<dyn Workload + 'a>>,
) -> Result<AppReports, CallError> {
    let mut reports = AppReports::new();
    for mut workload in workloads {
        reports.extend(workload.check().await?.map(|report| (report.name, report)));
    }
    Ok(reports)
}

/// Runs the futures side by side, each in the order in which it is woken.
pub(crate) async fn all(futures: impl IntoIterator<Item = impl Future<Output = ()>>) {
    futures.into_iter().collect::<FuturesUnordered<_>>().collect().await
}
