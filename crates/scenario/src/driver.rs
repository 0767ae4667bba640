//! Carries a scenario out in a [`World`]: waits for time zero, fires the steps, runs the clients,
//! lets the replicas settle and reads the surviving master.
//!
//! All it learns about a node comes over RESP, so that it can drive any Redis-compatible server.

mod client;
mod connection;
mod console;
mod ending;
mod probe;
mod reply;
mod seed;
mod stage;
mod steps;
mod warm_up;
mod world;

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

pub use self::ending::Survivor;
pub use self::reply::show as show_reply;
pub use self::seed::Seed;
use self::stage::Stage;
pub use self::warm_up::NoTimeZero;
pub use self::world::{Caller, NodeStatus, World};
use crate::history::History;
use crate::model::{NodeId, Scenario};

/// What the driver saw of a run.
pub struct Record {
    pub history: History,
    /// Wrong replies, and steps that never fired or could not be carried out.
    pub failed_steps: Vec<String>,
    /// Replicas with an open path to a running master that did not catch up within `settle`.
    pub laggards: Vec<NodeId>,
    pub survivor: Survivor,
    /// How long after time zero the run ended.
    pub at: Duration,
}

pub async fn drive(world: &impl World, scenario: &Scenario) -> Result<Record, NoTimeZero> {
    warm_up::warm_up(&Stage::new(world, scenario)).await?;
    world.mark_time_zero();
    let stage = Stage::new(world, scenario);

    let clients = all((0..scenario.clients.len()).map(|index| client::run(&stage, index)));
    let duration = stage.sleep_until(scenario.duration);
    let (failed_steps, (), ()) = tokio::join!(biased; steps::run(&stage), clients, duration);

    let laggards = ending::settle(&stage).await;
    let survivor = ending::read_surviving_master(&stage).await;
    Ok(Record { history: stage.history.take(), failed_steps, laggards, survivor, at: stage.now() })
}

/// Runs the futures side by side, each in the order in which it is woken.
async fn all(futures: impl IntoIterator<Item = impl Future<Output = ()>>) {
    futures.into_iter().collect::<FuturesUnordered<_>>().collect().await
}
