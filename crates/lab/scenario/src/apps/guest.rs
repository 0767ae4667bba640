//! A client whose commands come from a user of the library.

use std::time::Duration;

use lastwrite_resp::Frame;

use super::client::{Client, Failure};
use crate::driver::{Pace, RunContext};
use crate::model::Target;

pub trait Guest {
    fn name(&self) -> &str;
    /// At most this many commands a second. Never zero.
    fn rate(&self) -> u32;
    /// It is not asked again after `None`.
    fn next_command(&self, at: Duration) -> Option<Vec<String>>;
    /// The reply to the last command, or `None` if it may or may not have taken effect.
    fn receive(&self, at: Duration, reply: Option<Frame>);
    /// The commands to send to the surviving master.
    fn final_reads(&self) -> Vec<Vec<String>>;
    fn receive_final(&self, reply: Frame);
}

/// It connects as the applications do. A command that could not be sent is tried again.
pub(crate) async fn run(context: &RunContext<'_>, guest: &dyn Guest) {
    let apps = &context.scenario.apps;
    let mut client = Client::of_guest(context, format!("guest {}", guest.name()), apps.target);
    let mut pace = Pace::new(Duration::ZERO, guest.rate());
    while let Some(due) = pace.next().filter(|due| context.now().max(*due) < apps.until) {
        context.sleep_until(due).await;
        let Some(command) = guest.next_command(context.now()) else { return };
        let mut result = Err(Failure::Unsent);
        while result == Err(Failure::Unsent) && context.now() < context.scenario.duration {
            result = client.call(command.clone()).await;
        }
        guest.receive(context.now(), reply(result).ok());
        pace.skip_to(context.now());
    }
}

/// The error says why the surviving master could not be read.
pub(crate) async fn read(context: &RunContext<'_>, guest: &dyn Guest) -> Result<(), String> {
    let mut reader = Client::new(context, None, Target::Master);
    for command in guest.final_reads() {
        guest.receive_final(reply(reader.call(command).await).map_err(|why| why.to_string())?);
    }
    Ok(())
}

fn reply(result: Result<Frame, Failure>) -> Result<Frame, Failure> {
    match result {
        Err(Failure::Rejected(error)) => Ok(Frame::Error(error)),
        other => other,
    }
}
