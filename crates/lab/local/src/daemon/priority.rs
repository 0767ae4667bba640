//! A node's own `replica-priority`, which a promotion replaces for a while.
//!
//! It is kept in a file meanwhile, since the node, or the supervisor, may die before it is put back.

use std::fs;
use std::path::PathBuf;

use super::cluster::Seat;
use super::folder::{replace, replace_directives};
use super::probe::Fields;
use super::problem::{Problem, Result};
use super::promote::tell;
use super::status::State;

const BEST: &str = "1";

pub(super) async fn raise(seat: &Seat) -> Result<()> {
    if own(seat).is_none() {
        let reply = Fields::of(&tell(seat, &["CONFIG", "GET", "replica-priority"]).await?);
        let note = note(seat);
        replace(&note, reply.text("replica-priority").as_bytes()).map_err(Problem::using(&note))?;
    }
    tell(seat, &["CONFIG", "SET", "replica-priority", BEST]).await.map(drop)
}

/// Does nothing unless the priority was raised. A paused node gets it back when it goes on.
pub(super) async fn restore(seat: &Seat) -> Result<()> {
    if let Some(own) = own(seat).filter(|_| seat.state() == State::Running) {
        // A Sentinel has had the node rewrite its file while the priority was ours.
        let told = async {
            tell(seat, &["CONFIG", "SET", "replica-priority", &own.to_string()]).await?;
            tell(seat, &["CONFIG", "REWRITE"]).await
        };
        match told.await {
            Ok(_) => return forget(seat),
            Err(problem) if seat.state() == State::Running => return Err(problem),
            Err(_) => {}
        }
    }
    restore_in_file(seat)
}

/// The same, for a node that is down.
pub(super) fn restore_in_file(seat: &Seat) -> Result<()> {
    let Some(own) = own(seat).filter(|_| !seat.state().has_process()) else { return Ok(()) };
    let line = format!("replica-priority {own}\n");
    replace_directives(&seat.file(), &["replica-priority", "slave-priority"], &line)?;
    forget(seat)
}

fn own(seat: &Seat) -> Option<u32> {
    fs::read_to_string(note(seat)).ok()?.parse().ok()
}

fn forget(seat: &Seat) -> Result<()> {
    fs::remove_file(note(seat)).map_err(Problem::using(&note(seat)))
}

fn note(seat: &Seat) -> PathBuf {
    seat.file().with_file_name("own-priority")
}
