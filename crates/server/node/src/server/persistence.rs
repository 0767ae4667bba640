//! `SAVE`, `BGSAVE`, `BGREWRITEAOF`, `LASTSAVE`, `FLUSHALL` and `SHUTDOWN`.

use lastwrite_commands::Error;
use lastwrite_config::ShutdownFlags;
use lastwrite_resp::Args;

use super::{Outcome, integer_reply, keyword, ok, refuse, status};
use crate::clients::ClientId;
use crate::dispatch::{self, Context};
use crate::event::Purpose;
use crate::node::Node;
use crate::{admission, persistence, shutdown};

pub(super) fn save(node: &mut Node, id: ClientId) -> Outcome {
    refuse_if_saving(node)?;
    persistence::save_now(node, move |node, saved| match saved {
        true => node.clients.reply(id).ok(),
        false => dispatch::reply_error(node, id, &Error::custom("ERR")),
    });
    Ok(())
}

fn refuse_if_saving(node: &Node) -> Outcome {
    match node.snapshots.purpose() {
        Some(Purpose::Save | Purpose::DisklessSync) => {
            refuse("ERR Background save already in progress")
        }
        Some(Purpose::Rewrite) | None => Ok(()),
    }
}

pub(super) fn bgsave(node: &mut Node, id: ClientId, args: Args<'_>, context: Context) -> Outcome {
    let may_schedule = match args.len() {
        1 => false,
        2 if keyword(&args[1]) == "schedule" => true,
        _ => return Err(Error::Syntax),
    };
    refuse_if_saving(node)?;
    let busy = node.snapshots.purpose().is_some();
    if context == Context::Nested || (busy && may_schedule) {
        node.saves.scheduled = true;
        return status(node, id, "Background saving scheduled");
    }
    if busy {
        return refuse(
            "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE \
             SCHEDULE in order to schedule a BGSAVE whenever possible.",
        );
    }
    node.snapshots.begin(Purpose::Save, node.env.now);
    status(node, id, "Background saving started")
}

pub(super) fn bgrewriteaof(node: &mut Node, id: ClientId, context: Context) -> Outcome {
    match (node.snapshots.purpose(), context) {
        (Some(Purpose::Rewrite), _) => {
            refuse("ERR Background append only file rewriting already in progress")
        }
        (None, Context::Alone) => {
            node.snapshots.begin(Purpose::Rewrite, node.env.now);
            status(node, id, "Background append only file rewriting started")
        }
        _ => {
            node.rewrites.scheduled = true;
            node.rewrites.retry_at_once();
            status(node, id, "Background append only file rewriting scheduled")
        }
    }
}

pub(super) fn lastsave(node: &mut Node, id: ClientId) -> Outcome {
    integer_reply(node, id, node.saves.last_success.0)
}

pub(super) fn flushall(node: &mut Node, id: ClientId, args: Args<'_>, context: Context) -> Outcome {
    dispatch::call(node, id, args, context, lastwrite_commands::flush_all)?;
    node.saves.after_flush = true;
    Ok(())
}

pub(super) fn shutdown(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    let mut options = ShutdownFlags::default();
    for option in args.skip(1).iter() {
        match keyword(option).as_str() {
            "abort" if args.len() == 2 => return shutdown::abort(node).and_then(|()| ok(node, id)),
            "save" if options.save != Some(false) => options.save = Some(true),
            "nosave" if options.save != Some(true) => options.save = Some(false),
            "now" => options.now = true,
            "force" => options.force = true,
            _ => return Err(Error::Syntax),
        }
    }
    if node.scripts.is_suspended() && options.save != Some(false) {
        return Err(admission::busy());
    }
    shutdown::request(node, id, options);
    Ok(())
}
