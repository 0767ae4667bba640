//! A client whose commands come from a user of the library.

use std::time::Duration;

use lastwrite_resp::Frame;

use super::client::{Client, Failure};
use crate::driver::{Pace, Stage, World};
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
pub(crate) async fn run<W: World>(stage: &Stage<'_, W>, guest: &dyn Guest) {
    let apps = &stage.scenario.apps;
    let mut client = Client::of_guest(stage, format!("guest {}", guest.name()), apps.target);
    let mut pace = Pace::new(Duration::ZERO, guest.rate());
    while let Some(due) = pace.next().filter(|due| stage.now().max(*due) < apps.until) {
        stage.sleep_until(due).await;
        let Some(command) = guest.next_command(stage.now()) else { return };
        let mut result = Err(Failure::Unsent);
        while result == Err(Failure::Unsent) && stage.now() < stage.scenario.duration {
            result = client.call(command.clone()).await;
        }
        guest.receive(stage.now(), reply(result).ok());
        pace.skip_to(stage.now());
    }
}

/// The error says why the surviving master could not be read.
pub(crate) async fn read<W: World>(stage: &Stage<'_, W>, guest: &dyn Guest) -> Result<(), String> {
    let mut reader = Client::new(stage, None, Target::Master);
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
