//! `SAVE`, `BGSAVE`, `BGREWRITEAOF` and `SHUTDOWN`.

use lastwrite_commands::Error;
use lastwrite_config::ShutdownFlags;
use lastwrite_resp::Args;

use super::{Handled, Unanswered, keyword, ok, refuse};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::Context;
use crate::event::Purpose;
use crate::node::dispatch::Nesting;
use crate::node::jobs::Caller;
use crate::node::scripts::Scripts;
use crate::node::shutdown::Shutdown;
use crate::node::{Node, admission, snapshots};
use crate::persistence::Persistence;

pub(super) fn save(node: &mut Node, id: ClientId) -> Handled {
    refuse_if_saving(&node.persistence)?;
    snapshots::save_now(node, Some(Caller::Command(id, Unanswered::Save)));
    Ok(())
}

fn refuse_if_saving(persistence: &Persistence) -> Handled {
    match persistence.snapshot_purpose() {
        Some(Purpose::Save | Purpose::DisklessSync) => {
            refuse("ERR Background save already in progress")
        }
        Some(Purpose::Rewrite) | None => Ok(()),
    }
}

pub(super) fn bgsave(
    persistence: &mut Persistence,
    args: Args<'_>,
    nesting: Nesting,
    cx: &Context,
) -> Result<&'static str, Error> {
    let may_schedule = match args.len() {
        1 => false,
        2 if keyword(&args[1]) == "schedule" => true,
        _ => return Err(Error::Syntax),
    };
    refuse_if_saving(persistence)?;
    let busy = persistence.snapshot_purpose().is_some();
    if nesting == Nesting::Nested || (busy && may_schedule) {
        persistence.schedule_save();
        return Ok("Background saving scheduled");
    }
    if busy {
        return refuse(
            "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE \
             SCHEDULE in order to schedule a BGSAVE whenever possible.",
        );
    }
    persistence.begin_snapshot(Purpose::Save, cx.now);
    if cx.do_forks_fail { refuse("ERR") } else { Ok("Background saving started") }
}

pub(super) fn bgrewriteaof(
    persistence: &mut Persistence,
    nesting: Nesting,
    cx: &Context,
) -> Result<&'static str, Error> {
    match (persistence.snapshot_purpose(), nesting) {
        (Some(Purpose::Rewrite), _) => {
            refuse("ERR Background append only file rewriting already in progress")
        }
        (None, Nesting::Alone) => {
            persistence.begin_snapshot(Purpose::Rewrite, cx.now);
            if cx.do_forks_fail {
                return refuse(
                    "ERR Can't execute an AOF background rewriting. Please check the server logs \
                     for more information.",
                );
            }
            Ok("Background append only file rewriting started")
        }
        _ => {
            persistence.schedule_rewrite();
            Ok("Background append only file rewriting scheduled")
        }
    }
}

pub(super) fn shutdown(
    clients: &mut Clients,
    id: ClientId,
    args: Args<'_>,
    shutdown: &mut Shutdown,
    scripts: &Scripts,
    cx: &mut Context,
) -> Handled {
    let mut options = ShutdownFlags::default();
    for option in args.skip(1).iter() {
        match keyword(option).as_str() {
            "abort" if args.len() == 2 => {
                return shutdown.abort(clients, cx).and_then(|()| ok(clients, id));
            }
            "save" if options.save != Some(false) => options.save = Some(true),
            "nosave" if options.save != Some(true) => options.save = Some(false),
            "now" => options.now = true,
            "force" => options.force = true,
            _ => return Err(Error::Syntax),
        }
    }
    if scripts.is_suspended() && options.save != Some(false) {
        return Err(admission::busy());
    }
    shutdown.request(id, options, clients);
    Ok(())
}
