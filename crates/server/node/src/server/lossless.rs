//! `LOSSLESS`: what Sentinels and other members say to a member.

use lastwrite_commands::Error;
use lastwrite_config::{Epoch, Member, Membership};
use lastwrite_resp::Args;

use super::{Outcome, keyword, ok, refuse, status};
use crate::clients::ClientId;
use crate::lossless;
use crate::node::Node;

pub(super) fn execute(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    if node.lossless.is_none() {
        return refuse("ERR lossless is off");
    }
    let step = match (keyword(&args[1]).as_str(), args.len()) {
        ("fence", 3) => lossless::fence,
        ("enrol", 3) => lossless::enrol,
        ("lead", 3) => lossless::lead,
        ("join", 5) => return join(node, id, args),
        _ => return Err(Error::Syntax),
    };
    step(node, Epoch::parse(&args[2]).ok_or(Error::NotInteger)?)?;
    ok(node, id)
}

fn join(node: &mut Node, id: ClientId, args: Args<'_>) -> Outcome {
    let text = |index| str::from_utf8(&args[index]).map_err(|_| Error::Syntax);
    let name = Member::parse(text(2)?).ok_or(Error::Syntax)?;
    let members = Membership::parse(text(4)?).map_err(|_| Error::Syntax)?;
    let answer = lossless::admit(node, id, (name, &args[3] == b"1"), &members)?;
    status(node, id, &answer)
}
