//! Runs a scenario in a new world, and has the result audited.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lastwrite_driver::memory::{self, TooBig};
use lastwrite_driver::{NoTimeZero, WorkloadFactory, drive};
use lastwrite_history::{ReadError, RunRecord, Survivor};
use lastwrite_ledger::{FinishedRun, Observer, audit};
use lastwrite_scenario::{Footprint, Scenario};
use lastwrite_verdict::Outcome;

use crate::context::{OwnProgram, SharedObserver};
use crate::engine;
use crate::world::SimWorld;

/// A run that could not be carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    NoTimeZero(NoTimeZero),
    #[error(transparent)]
    TooBig(TooBig),
    #[error("{server} cannot be simulated: {why}")]
    Binary { server: String, why: lastwrite_foreign::Error },
    #[error("it was cancelled")]
    Cancelled,
}

/// What a run has besides its scenario.
#[derive(Default)]
pub struct Options {
    pub observers: Vec<SharedObserver>,
    pub workloads: Vec<WorkloadFactory>,
    /// Another thread may set it, to end the run.
    pub cancelled: Arc<AtomicBool>,
    /// It is set while the run waits for memory that other runs hold.
    pub queued: Arc<AtomicBool>,
}

impl Options {
    /// Adds an observer, and gives the handle by which to read it afterwards.
    pub fn observer<O: Observer + 'static>(&mut self, observer: O) -> Rc<RefCell<O>> {
        let shared = Rc::new(RefCell::new(observer));
        self.observers.push(shared.clone());
        shared
    }
}

/// Simulates a scenario on the calling thread. One seed always gives one outcome.
pub fn run(scenario: &Scenario) -> Result<Outcome, RunError> {
    run_with(scenario, Options::default())
}

pub fn run_with(scenario: &Scenario, options: Options) -> Result<Outcome, RunError> {
    simulate(scenario, options, |machine, boot| Box::pin(lastwrite_runtime::serve(machine, boot)))
}

fn simulate(
    scenario: &Scenario,
    options: Options,
    program: OwnProgram,
) -> Result<Outcome, RunError> {
    let Options { observers, workloads, cancelled, queued } = options;
    let Footprint { run, disks, trace, .. } = scenario.footprint();
    let needed =
        run.saturating_add(disks).saturating_add(if observers.is_empty() { 0 } else { trace });
    queued.store(true, Ordering::Relaxed);
    let reserved = memory::reserve(needed);
    queued.store(false, Ordering::Relaxed);
    let _reserved = reserved.map_err(RunError::TooBig)?;
    let world = Rc::new(SimWorld::new(scenario.clone(), program, observers));
    let (context, driven) = (&world.context, world.clone());
    let main = async move {
        tokio::select! {
            biased;
            error = driven.context.failure.wait() => Err(error.clone()),
            ended = drive(&*driven, &driven.context.scenario, workloads) => Ok(ended),
        }
    };
    let ended = engine::run(&context.clock, &context.network, &world.hosts, cancelled, main);
    let record = match ended.ok_or(RunError::Cancelled)?? {
        Ok(record) => record,
        // A panic is the node's fault and not the scenario's, however early it comes.
        Err(why) if world.hosts.iter().any(|host| host.has_panicked()) => {
            RunRecord::new(Survivor::Unread(ReadError::NoTimeZero(why.to_string())), Duration::ZERO)
        }
        Err(why) => return Err(RunError::NoTimeZero(why)),
    };
    let (scenario, history, ledger) =
        (&context.scenario, &record.history, &*context.ledger.borrow());
    let outcome = audit(scenario, &record, ledger, context.trace.hash());
    for observer in &context.observers {
        observer.borrow_mut().finish(&FinishedRun { scenario, history, ledger, outcome: &outcome });
    }
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use lastwrite_base::Uptime;
    use lastwrite_runtime::{Clock, serve};
    use lastwrite_scenario::{Overrides, Source, ViolationKind};

    use super::*;

    fn assert_panics_with(message: &str, program: OwnProgram) {
        let text = "format = 1\nabout = 'A node panics.'\nduration = '2s'\n[nodes.a]";
        let scenario = Source::text("panic", text).load(&Overrides::default()).unwrap();
        let outcome = simulate(&scenario, Options::default(), program).unwrap();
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
