//! Carries a scenario out in a [`World`]: waits for time zero, fires the steps, runs the clients,
//! lets the replicas settle and reads the surviving master.
//!
//! All it learns about a node comes over RESP, so that it can drive any Redis-compatible server.

mod client;
mod connection;
mod console;
mod context;
mod ending;
mod failover;
mod pace;
mod probe;
mod reply;
mod route;
mod seed;
mod sentinels;
mod steps;
mod survivor;
mod topology;
mod warm_up;
mod world;

use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

pub(crate) use self::connection::Connection;
pub(crate) use self::context::RunContext;
use self::ending::Settled;
pub(crate) use self::pace::{Pace, RetryDelay};
pub use self::reply::show as show_reply;
pub(crate) use self::route::Route;
pub use self::seed::Seed;
pub use self::steps::FailedStep;
pub use self::survivor::Survivor;
pub use self::warm_up::NoTimeZero;
pub use self::world::{Caller, NodeStatus, Stream, World};
use crate::apps::guest::{self, Guest};
use crate::apps::{AppReports, Inquiry};
use crate::history::{FinalRead, History};
use crate::model::{NodeId, Scenario};
use crate::preload::Preload;
use crate::step::seconds;

/// What the driver saw of a run.
pub struct RunRecord {
    pub history: History,
    /// Wrong replies, and steps that never fired or could not be carried out.
    pub failed_steps: Vec<FailedStep>,
    /// Replicas with an open path to a running master that did not catch up within `settle`.
    pub laggards: Vec<NodeId>,
    /// If a `lossless` group took no write within `settle`, the processes that were running.
    pub leaderless: Option<Vec<NodeId>>,
    pub survivor: Survivor,
    /// Empty if the surviving master could not be read.
    pub apps: AppReports,
    /// How long after time zero the run ended.
    pub at: Duration,
}

pub async fn drive(
    world: &dyn World,
    scenario: &Scenario,
    guests: &[Rc<dyn Guest>],
) -> Result<RunRecord, NoTimeZero> {
    warm_up::warm_up(&RunContext::new(world, scenario)).await?;
    world.mark_time_zero();
    let context = RunContext::new(world, scenario);
    if let Some(Preload { node, keys: Ok(keys) }) = &scenario.preload {
        context.history.borrow_mut().preload(*node, keys);
    }

    let clients = all(scenario.clients.iter().map(|client| client::run(&context, client)));
    let apps = join_all(
        scenario.apps.chosen.iter().map(async |app| (app.name(), app.run(&context).await)),
    );
    let visitors = all(guests.iter().map(|it| guest::run(&context, &**it)));
    let duration = context.sleep_until(scenario.duration);
    let (failed_steps, (), inquiries, (), ()) =
        tokio::join!(biased; steps::run(&context), clients, apps, visitors, duration);

    let (mut laggards, mut leaderless) = (Vec::new(), None);
    let mut survivor = match ending::settle(&context).await {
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
            Survivor::Absent(survivor::cannot_read(&context, "no majority confirms that it leads"))
        }
        Settled::FailoverPending(waited) => {
            let (waited, master) = (seconds(waited), context.name(context.master()));
            Survivor::Unread(format!("after {waited}, the Sentinels have yet to replace {master}"))
        }
    };
    let mut apps = AppReports::new();
    if let Survivor::Read(_) = survivor {
        match inquire(&context, inquiries, guests).await {
            Ok(reports) => apps = reports,
            Err(why) => survivor = Survivor::Unread(survivor::cannot_read(&context, &why)),
        }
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

async fn inquire(
    context: &RunContext<'_>,
    inquiries: Vec<(&'static str, Inquiry<'_>)>,
    guests: &[Rc<dyn Guest>],
) -> Result<AppReports, String> {
    for guest in guests {
        guest::read(context, &**guest).await?;
    }
    let mut reports = AppReports::new();
    for (name, inquiry) in inquiries {
        reports.insert(name, inquiry.await?);
    }
    Ok(reports)
}

/// Runs the futures side by side, each in the order in which it is woken.
pub(crate) async fn all(futures: impl IntoIterator<Item = impl Future<Output = ()>>) {
    futures.into_iter().collect::<FuturesUnordered<_>>().collect().await
}
