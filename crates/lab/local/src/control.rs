//! The faults that only our own server takes, through its control plane.

use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_control::{Armed, Client, Status};
use lastwrite_disk::DiskFault;

use crate::process::POLL_PERIOD;
use crate::supervisor::Member;

/// Keeps a process at a crash point until it is dropped.
pub(crate) struct Hold {
    client: Client,
    _armed: Armed,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let client = self.client.clone();
        // It fails if a step has killed the process, as most do.
        tokio::spawn(async move { client.release().await });
    }
}

pub(crate) async fn impair(
    member: &Member,
    fault: DiskFault,
    span: Option<Duration>,
) -> Result<(), String> {
    let fault = match fault {
        DiskFault::StallFsync => lastwrite_proto::DiskFault::StallFsync,
        DiskFault::FailFsync => lastwrite_proto::DiskFault::FailFsync,
        DiskFault::Full => lastwrite_proto::DiskFault::Full,
    };
    connect(member).await?.impair_disk(fault, span).await.map_err(sentence)
}

pub(crate) async fn delay_fsync(member: &Member, delay: Duration) -> Result<(), String> {
    connect(member).await?.delay_fsync(delay).await.map_err(sentence)
}

pub(crate) async fn step_clock(member: &Member, by_ms: i64) -> Result<(), String> {
    connect(member).await?.step_clock(by_ms).await.map_err(sentence)
}

/// Arms the point in each process of the member, until one of them reaches it.
pub(crate) async fn stop_at(member: &Member, point: CrashPoint) -> Hold {
    loop {
        if let Ok(client) = connect(member).await
            && let Ok(mut armed) = client.stop_at(point).await
            && armed.reached().await.is_ok()
        {
            return Hold { client, _armed: armed };
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

/// Waits for a process that has only just started.
async fn connect(member: &Member) -> Result<Client, String> {
    while member.has_process() {
        match Client::connect(
            member.folder.address.control(),
            member.folder.control_token().as_deref(),
        )
        .await
        {
            Ok(client) => return Ok(client),
            Err(_) => tokio::time::sleep(POLL_PERIOD).await,
        }
    }
    Err("it has no process to take the fault".to_owned())
}

fn sentence(status: Status) -> String {
    status.message().to_owned()
}
