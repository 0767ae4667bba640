//! `LOSSLESS`: what Sentinels and other members say to a member.

use lastwrite_commands::Error;
use lastwrite_config::{Epoch, Member, Membership};
use lastwrite_resp::Args;

use super::{Handled, keyword, ok, refuse, status};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::Context;
use crate::persistence::Aof;
use crate::replication::Replication;

pub(super) fn execute(
    clients: &mut Clients,
    id: ClientId,
    args: Args<'_>,
    replication: &mut Replication,
    aof: &Aof,
    is_booting: bool,
    cx: &mut Context,
) -> Handled {
    if !replication.is_member() {
        return refuse("ERR lossless is off");
    }
    let is_installing = replication.upstream().is_some_and(|link| link.is_installing());

    let epoch = || Epoch::parse(&args[2]).ok_or(Error::NotInteger);
    match (keyword(&args[1]).as_str(), args.len()) {
        ("fence", 3) if is_booting || is_installing => {
            return epoch().and(refuse("LOADING Redis is loading the dataset in memory"));
        }
        ("fence", 3) => replication.fence(epoch()?, aof, clients, cx)?,
        ("enrol", 3) => replication.enrol(epoch()?, cx)?,
        ("lead", 3) => replication.lead(epoch()?, clients, cx)?,
        ("join", 5) => {
            let text = |index| str::from_utf8(&args[index]).map_err(|_| Error::Syntax);
            let member = (Member::parse(text(2)?).ok_or(Error::Syntax)?, &args[3] == b"1");
            let members = Membership::parse(text(4)?).map_err(|_| Error::Syntax)?;
            let answer = replication.admit_member(id, member, &members, clients, cx)?;
            return status(clients, id, &answer);
        }
        _ => return Err(Error::Syntax),
    }
    ok(clients, id)
}
