use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use lastwrite_resp::Frame;
use lastwrite_scenario::Guest;

use crate::evidence::{Evidence, Exchange, Record, Reply};
use crate::{Error, Outcome, Scenario};

const RATES: std::ops::RangeInclusive<u32> = 1..=100_000;

/// A client of your own. It sends one command at a time, and connects as the scenario's `[apps]` says.
///
/// If it draws on nothing but its arguments, one seed still gives one run.
pub trait Workload {
    /// The words of the next command, or `None` to stop. `so_far` holds all its earlier commands.
    fn next_command(&mut self, so_far: &[Exchange]) -> Option<Vec<String>>;

    /// The commands to send to the surviving master, once the replicas have settled.
    fn final_reads(&mut self, so_far: &[Exchange]) -> Vec<Vec<String>>;
}

type Checker = Box<dyn FnOnce(&Evidence) -> Result<(), String>>;

/// A scenario with workloads and checkers of your own, for one run.
///
/// Their write commands count in the outcome, like those of the scenario's own clients.
#[must_use]
pub struct Experiment {
    scenario: Scenario,
    visitors: Vec<Rc<Visitor>>,
    checkers: Vec<(String, Checker)>,
}

struct Visitor {
    name: String,
    rate: u32,
    workload: RefCell<Box<dyn Workload>>,
    record: RefCell<Record>,
}

impl Experiment {
    pub(crate) fn new(scenario: Scenario) -> Self {
        Self { scenario, visitors: Vec::new(), checkers: Vec::new() }
    }

    /// Adds a client that sends up to `rate` commands a second, from 1 to 100,000.
    pub fn workload(mut self, name: &str, rate: u32, workload: impl Workload + 'static) -> Self {
        let (workload, record) = (RefCell::new(Box::new(workload) as _), RefCell::default());
        self.visitors.push(Rc::new(Visitor { name: name.to_owned(), rate, workload, record }));
        self
    }

    /// Adds a check, made at the end if the surviving master could be read. Its error becomes a
    /// failed expectation.
    pub fn checker(
        mut self,
        name: &str,
        check: impl FnOnce(&Evidence) -> Result<(), String> + 'static,
    ) -> Self {
        self.checkers.push((name.to_owned(), Box::new(check)));
        self
    }

    /// Like [`Scenario::run`].
    pub fn run(self) -> Result<Outcome, Error> {
        for (index, Visitor { name, rate, .. }) in self.visitors.iter().map(|it| &**it).enumerate()
        {
            if !RATES.contains(rate) {
                return Err(Error::new(format!("the rate of {name:?} is outside {RATES:?}")));
            }
            if self.visitors[..index].iter().any(|other| other.name == *name) {
                return Err(Error::new(format!("two workloads are named {name:?}")));
            }
        }
        let mut outcome =
            self.scenario.run_with(self.visitors.iter().map(|it| it.clone() as _).collect())?;
        let evidence =
            Evidence(self.visitors.iter().map(|it| (it.name.clone(), it.record.take())).collect());
        for (name, check) in self.checkers {
            let verdict = match (&outcome.0.master, &outcome.0.unchecked) {
                (None, Some(why)) => Err(format!("not checked: {why}")),
                _ => check(&evidence),
            };
            outcome.0.failed_expectations.extend(verdict.err().map(|why| format!("{name}: {why}")));
        }
        outcome.0.passed = outcome.0.failed_expectations.is_empty();
        Ok(outcome)
    }
}

impl Guest for Visitor {
    fn name(&self) -> &str {
        &self.name
    }

    fn rate(&self) -> u32 {
        self.rate
    }

    fn next_command(&self, at: Duration) -> Option<Vec<String>> {
        let exchanges = &mut self.record.borrow_mut().exchanges;
        let command = self.workload.borrow_mut().next_command(exchanges)?;
        exchanges.push(Exchange { command: command.clone(), sent: at, ended: at, reply: None });
        Some(command)
    }

    fn receive(&self, at: Duration, reply: Option<Frame>) {
        if let Some(last) = self.record.borrow_mut().exchanges.last_mut() {
            (last.ended, last.reply) = (at, reply.map(Reply::of));
        }
    }

    fn final_reads(&self) -> Vec<Vec<String>> {
        self.workload.borrow_mut().final_reads(&self.record.borrow().exchanges)
    }

    fn receive_final(&self, reply: Frame) {
        self.record.borrow_mut().final_replies.push(Reply::of(reply));
    }
}
