//! `LOSSLESS`: what Sentinels and other members say to a member.

use lastwrite_commands::Error;
use lastwrite_config::{Epoch, Member, Membership};
use lastwrite_resp::Args;

use super::{Handled, keyword, ok, refuse, status};
use crate::action::ClientId;
use crate::node::Node;

pub(super) fn execute(node: &mut Node, id: ClientId, args: Args<'_>) -> Handled {
    if !node.replication.is_member() {
        return refuse("ERR lossless is off");
    }
    let is_installing = node.replication.upstream().is_some_and(|link| link.is_installing());
    let Node { replication, persistence, clients, cx, is_booting, .. } = node;
    let epoch = || Epoch::parse(&args[2]).ok_or(Error::NotInteger);
    match (keyword(&args[1]).as_str(), args.len()) {
        ("fence", 3) if *is_booting || is_installing => {
            return epoch().and(refuse("LOADING Redis is loading the dataset in memory"));
        }
        ("fence", 3) => replication.fence(epoch()?, persistence.aof(), clients, cx)?,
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
