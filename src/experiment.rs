use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_driver::{Checked, Client, Pace, RunContext, WorkloadFactory};
use lastwrite_history::CallError;
use lastwrite_resp::Frame;
use lastwrite_scenario::Target;

use crate::error::Kind;
use crate::evidence::{Evidence, Exchange, Reply, Transcript};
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
    clients: Vec<UserClient>,
    checkers: Vec<(String, Checker)>,
}

struct UserClient {
    name: String,
    rate: u32,
    workload: Box<dyn Workload>,
    transcript: Rc<RefCell<Transcript>>,
}

impl Experiment {
    pub(crate) fn new(scenario: Scenario) -> Self {
        Self { scenario, clients: Vec::new(), checkers: Vec::new() }
    }

    /// Adds a client that sends up to `rate` commands a second, from 1 to 100,000.
    pub fn workload(mut self, name: &str, rate: u32, workload: impl Workload + 'static) -> Self {
        let (name, workload) = (name.to_owned(), Box::new(workload));
        self.clients.push(UserClient { name, rate, workload, transcript: Rc::default() });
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
        let mut transcripts = BTreeMap::new();
        for UserClient { name, rate, transcript, .. } in &self.clients {
            if !RATES.contains(rate) {
                return Err(Kind::WorkloadRate(name.clone(), RATES).into());
            }
            if transcripts.insert(name.clone(), transcript.clone()).is_some() {
                return Err(Kind::WorkloadName(name.clone()).into());
            }
        }
        let factory = |user: UserClient| -> WorkloadFactory {
            Box::new(move |context| Box::new(UserWorkload { context, user }))
        };
        let mut outcome =
            self.scenario.run_with(self.clients.into_iter().map(factory).collect())?;
        let evidence =
            Evidence(transcripts.into_iter().map(|(name, it)| (name, it.take())).collect());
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

/// A user's [`Workload`] as the driver runs it.
struct UserWorkload<'a> {
    context: &'a RunContext<'a>,
    user: UserClient,
}

#[async_trait(?Send)]
impl lastwrite_driver::Workload for UserWorkload<'_> {
    /// It connects as the applications do. A command that could not be sent is tried again.
    async fn run(&mut self) {
        let (context, UserClient { name, rate, workload, transcript }) =
            (self.context, &mut self.user);
        let apps = &context.scenario.apps;
        let mut client = Client::of_user(context, format!("guest {name}"), apps.target);
        let mut pace = Pace::new(Duration::ZERO, *rate);
        while let Some(due) = pace.next().filter(|due| context.now().max(*due) < apps.until) {
            context.sleep_until(due).await;
            let sent = context.now();
            let Some(command) = workload.next_command(&transcript.borrow().exchanges) else {
                return;
            };
            let mut result = Err(CallError::Unsent);
            while result == Err(CallError::Unsent) && context.now() < context.scenario.duration {
                result = client.call(command.clone()).await;
            }
            let (ended, reply) = (context.now(), reply(result).ok());
            transcript.borrow_mut().exchanges.push(Exchange { command, sent, ended, reply });
            pace.skip_to(ended);
        }
    }

    /// The checkers run later, because each may look at every workload's replies.
    async fn check(&mut self) -> Checked {
        let UserClient { workload, transcript, .. } = &mut self.user;
        let mut reader = Client::new(self.context, None, Target::Master);
        let reads = workload.final_reads(&transcript.borrow().exchanges);
        for command in reads {
            let reply = reply(reader.call(command).await)?;
            transcript.borrow_mut().final_replies.push(reply);
        }
        Ok(None)
    }
}

/// To a user's workload, an error from the node is a reply like any other.
fn reply(result: Result<Frame, CallError>) -> Result<Reply, CallError> {
    match result {
        Err(CallError::Rejected(error)) => Ok(Reply::Error(error)),
        other => other.map(Reply::of),
    }
}
