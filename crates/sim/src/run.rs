//! Runs a scenario in a new world, and has the result audited.

use std::rc::Rc;
use std::time::Duration;

use lastwrite_audit::{Ending, Outcome, audit};
use lastwrite_scenario::driver::{NoTimeZero, Record, Survivor, drive};
use lastwrite_scenario::{AppReports, History, Scenario};

use crate::context::Program;
use crate::engine;
use crate::log::Log;
use crate::world::SimWorld;

/// A run that could not be carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct RunError(NoTimeZero);

/// Simulates a scenario on the calling thread. One seed always gives one outcome.
pub fn run(scenario: &Scenario) -> Result<Outcome, RunError> {
    run_with_log(scenario).0
}

/// Like [`run`], and also tells what the nodes logged, whether or not the run got to its end.
pub fn run_with_log(scenario: &Scenario) -> (Result<Outcome, RunError>, Log) {
    simulate(scenario, |machine, boot| Box::pin(lastwrite_runtime::serve(machine, boot)))
}

fn simulate(scenario: &Scenario, program: Program) -> (Result<Outcome, RunError>, Log) {
    let world = Rc::new(SimWorld::new(scenario.clone(), program));
    let (context, driven) = (&world.context, world.clone());
    let main = async move { drive(&*driven, &driven.scenario).await };
    let record = match engine::run(&context.timeline, &context.network, &world.hosts, main) {
        Ok(record) => Ok(record),
        // A panic is the node's fault and not the scenario's, however early it comes.
        Err(why) if world.hosts.iter().any(|host| host.has_panicked()) => Ok(cut_short(&why)),
        Err(why) => Err(RunError(why)),
    };
    let outcome = record.map(|Record { history, failed_steps, laggards, survivor, apps, at }| {
        let trace_hash = context.trace.hash();
        let ending = Ending { survivor, laggards, failures: failed_steps, apps, at, trace_hash };
        audit(scenario, &history, &context.ledger.borrow(), ending)
    });
    (outcome, context.log.take())
}

fn cut_short(why: &NoTimeZero) -> Record {
    Record {
        history: History::default(),
        failed_steps: Vec::new(),
        laggards: Vec::new(),
        survivor: Survivor::Down(why.to_string()),
        apps: AppReports::new(),
        at: Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use lastwrite_node::Uptime;
    use lastwrite_runtime::{Clock, serve};
    use lastwrite_scenario::{Overrides, Source, ViolationKind};

    use super::*;

    fn assert_panics_with(message: &str, program: Program) {
        let text = "format = 1\nabout = 'A node panics.'\nduration = '2s'\n[nodes.a]";
        let scenario = Source::text("panic", text).load(&Overrides::default()).unwrap();
        let outcome = simulate(&scenario, program).0.unwrap();
        assert!(!outcome.passed);
        let [violation] = &outcome.violations[..] else { panic!("{:?}", outcome.violations) };
        assert_eq!(violation.kind, ViolationKind::Panic);
        assert!(violation.detail.contains(message), "{}", violation.detail);
    }

    #[test]
    fn a_panic_before_time_zero_is_a_violation() {
        assert_panics_with("at boot", |_, _| Box::pin(async { panic!("at boot") }));
    }

    #[test]
    fn a_panic_in_a_background_task_is_a_violation() {
        assert_panics_with("after 1s", |machine, boot| {
            let clock = machine.clone();
            machine.spawn_future(async move {
                clock.sleep_until(Uptime(Duration::from_secs(1))).await;
                panic!("after {:?}", clock.now().uptime.0);
            });
            Box::pin(serve(machine, boot))
        });
    }
}
