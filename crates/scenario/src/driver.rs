//! Carries a scenario out in a [`World`]: waits for time zero, fires the steps, runs the clients,
//! lets the replicas settle and reads the surviving master.
//!
//! All it learns about a node comes over RESP, so that it can drive any Redis-compatible server.

mod client;
mod connection;
mod console;
mod ending;
mod pace;
mod probe;
mod reply;
mod route;
mod seed;
mod sentinels;
mod stage;
mod steps;
mod warm_up;
mod world;

use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

pub(crate) use self::connection::Connection;
pub use self::ending::Survivor;
pub(crate) use self::pace::{BackOff, Pace};
pub use self::reply::show as show_reply;
pub(crate) use self::route::Route;
pub use self::seed::Seed;
pub(crate) use self::stage::Stage;
pub use self::warm_up::NoTimeZero;
pub use self::world::{Caller, NodeStatus, World};
use crate::apps::guest::{self, Guest};
use crate::apps::{AppReports, Inquiry};
use crate::history::History;
use crate::model::{NodeId, Scenario};

/// What the driver saw of a run.
pub struct Record {
    pub history: History,
    /// Wrong replies, and steps that never fired or could not be carried out.
    pub failed_steps: Vec<String>,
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
    world: &impl World,
    scenario: &Scenario,
    guests: &[Rc<dyn Guest>],
) -> Result<Record, NoTimeZero> {
    warm_up::warm_up(&Stage::new(world, scenario)).await?;
    world.mark_time_zero();
    let stage = Stage::new(world, scenario);

    let clients = all(scenario.clients.iter().map(|client| client::run(&stage, client)));
    let apps =
        join_all(scenario.apps.chosen.iter().map(async |app| (app.name(), app.run(&stage).await)));
    let visitors = all(guests.iter().map(|it| guest::run(&stage, &**it)));
    let duration = stage.sleep_until(scenario.duration);
    let (failed_steps, (), inquiries, (), ()) =
        tokio::join!(biased; steps::run(&stage), clients, apps, visitors, duration);

    let laggards = ending::settle(&stage).await;
    let running = scenario.node_ids().filter(|node| world.status(*node) == NodeStatus::Running);
    let leaderless = laggards.is_none().then(|| running.collect());
    let mut survivor = match laggards {
        Some(_) => ending::read_surviving_master(&stage).await,
        None => ending::unreadable(&stage, "no majority confirms that it leads"),
    };
    let mut apps = AppReports::new();
    if let Survivor::Read(_) = survivor {
        match inquire(&stage, inquiries, guests).await {
            Ok(reports) => apps = reports,
            Err(why) => survivor = ending::unreadable(&stage, &why),
        }
    }
    Ok(Record {
        history: stage.history.take(),
        failed_steps,
        laggards: laggards.unwrap_or_default(),
        leaderless,
        survivor,
        apps,
        at: stage.now(),
    })
}

async fn inquire(
    stage: &Stage<'_, impl World>,
    inquiries: Vec<(&'static str, Inquiry<'_>)>,
    guests: &[Rc<dyn Guest>],
) -> Result<AppReports, String> {
    for guest in guests {
        guest::read(stage, &**guest).await?;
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
