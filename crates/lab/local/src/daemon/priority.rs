//! A node's own `replica-priority`, which a promotion replaces for a while.
//!
//! It is kept in a file meanwhile, since the node, or the daemon, may die before it is put back.

use std::fs;
use std::path::PathBuf;

use super::folder::{replace, replace_directives};
use super::probe::fields_of;
use super::problem::{Problem, Result};
use super::promote::run_command;
use crate::supervisor::Member;

const BEST: &str = "1";

pub(super) async fn raise(member: &Member) -> Result<()> {
    if own(member).is_none() {
        let reply = fields_of(&run_command(member, &["CONFIG", "GET", "replica-priority"]).await?);
        let (note, own) = (note(member), reply.get("replica-priority").unwrap_or_default());
        replace(&note, own.as_bytes()).map_err(Problem::using(&note))?;
    }
    run_command(member, &["CONFIG", "SET", "replica-priority", BEST]).await.map(drop)
}

/// Does nothing unless the priority was raised. A paused node gets it back when it goes on.
pub(super) async fn restore(member: &Member) -> Result<()> {
    if let Some(own) = own(member).filter(|_| member.is_running()) {
        // A Sentinel has had the node rewrite its file while the priority was ours.
        let told = async {
            run_command(member, &["CONFIG", "SET", "replica-priority", &own.to_string()]).await?;
            run_command(member, &["CONFIG", "REWRITE"]).await
        };
        match told.await {
            Ok(_) => return forget(member),
            Err(problem) if member.is_running() => return Err(problem),
            Err(_) => {}
        }
    }
    restore_in_file(member)
}

/// Does the same for a node that is down.
pub(super) fn restore_in_file(member: &Member) -> Result<()> {
    let Some(own) = own(member).filter(|_| !member.has_process()) else { return Ok(()) };
    let line = format!("replica-priority {own}\n");
    replace_directives(
        &member.folder.config_file(),
        &["replica-priority", "slave-priority"],
        &line,
    )?;
    forget(member)
}

fn own(member: &Member) -> Option<u32> {
    fs::read_to_string(note(member)).ok()?.parse().ok()
}

fn forget(member: &Member) -> Result<()> {
    fs::remove_file(note(member)).map_err(Problem::using(&note(member)))
}

fn note(member: &Member) -> PathBuf {
    member.folder.config_file().with_file_name("own-priority")
}
