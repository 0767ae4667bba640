//! The key that names a step's action, and whom that strikes.

use std::ops::Range;

use lastwrite_disk::DiskFault;

use super::{Key, RawStep, key};
use crate::action::Name;
use crate::load::error::Problem;
use crate::load::groups::{Cast, Subject};
use crate::load::quantity::{clock_step_ms, size, time, time_range};
use crate::load::raw::{self, Links, Located, Reply, Text};
use crate::{
    Action, ClientId, Damage, Direction, Expected, Impairment, NewAddress, NodeId, Party, Slowdown,
    Unsynced, limits,
};

/// The key of an action, and what it means if the step has it.
pub(super) type Candidate = (Key, Option<Result<Draft, Problem>>);

pub(super) struct Draft {
    pub(super) actions: Vec<Action>,
    pub(super) names: [Name; 2],
}

struct Reader<'a> {
    step: &'a RawStep,
    cast: &'a Cast<'a>,
    master: NodeId,
}

/// One row for each key that names an action. `master` is the node that "master" is taken for.
pub(super) fn candidates(step: &RawStep, cast: &Cast<'_>, master: NodeId) -> Vec<Candidate> {
    let read = Reader { step, cast, master };
    let disk_fault = |name: &Text, fault| {
        let span = step.span.as_ref().map(|span| time(span, limits::SPAN)).transpose()?;
        read.nodes(name, |node| Action::DiskFault { node, fault, span })
    };
    vec![
        row("kill", &step.kill, |name| read.stop(name, Action::Kill)),
        row("power-off", &step.power_off, |name| {
            let unsynced = if is_set(&step.tear) { Unsynced::Torn } else { Unsynced::Dropped };
            read.stop(name, |node| Action::PowerOff { node, unsynced })
        }),
        row("shutdown", &step.shutdown, |name| read.stop(name, Action::Shutdown)),
        row("start", &step.start, |name| {
            if step.config.is_some() {
                read.data_nodes(name, Action::start)?;
            }
            let address = new_address(step)?;
            read.revive(name, |node| Action::Start { node, config: None, program: None, address })
        }),
        row("pause", &step.pause, |name| read.stop(name, Action::Pause)),
        row("resume", &step.resume, |name| read.revive(name, Action::Resume)),
        row("kill-child", &step.kill_child, |name| read.data_nodes(name, Action::KillChild)),
        row("fail-fork", &step.fail_fork, |name| {
            read.data_nodes(name, |node| Action::Impair(node, Impairment::FailFork))
        }),
        row("clock", &step.clock, |name| {
            let by_ms =
                clock_step_ms(read.needs(&step.by, "`clock` needs `by`, such as \"-30s\"")?)?;
            read.nodes(name, |node| Action::Clock { node, by_ms })
        }),
        row("cut", &step.cut, |names| {
            let direction = if is_set(&step.one_way) { Direction::OneWay } else { Direction::Both };
            links(read.two(names)?, names.span(), |from, to| Action::Cut { from, to, direction })
        }),
        row("sever", &step.sever, |names| links(read.two(names)?, names.span(), Action::Sever)),
        row("isolate", &step.isolate, |name| read.isolate(name)),
        row("slow-link", &step.slow_link, |names| read.slow_link(names)),
        row("heal", &step.heal, |names| read.heal(names)),
        row("stall-fsync", &step.stall_fsync, |name| disk_fault(name, DiskFault::StallFsync)),
        row("fail-fsync", &step.fail_fsync, |name| disk_fault(name, DiskFault::FailFsync)),
        row("fill-disk", &step.fill_disk, |name| disk_fault(name, DiskFault::Full)),
        row("slow-disk", &step.slow_disk, |name| {
            let fsync = read.needs(&step.fsync, "`slow-disk` needs `fsync`, such as \"3s\"")?;
            let fsync = time_range(fsync, limits::FSYNC)?;
            read.nodes(name, |node| Action::Impair(node, Impairment::SlowDisk(fsync.clone())))
        }),
        row("corrupt", &step.corrupt, |name| {
            let file = **read
                .needs(&step.file, "`corrupt` needs `file`: \"aof\", \"rdb\" or \"manifest\"")?;
            let how = step.how.as_deref().copied().unwrap_or(Damage::FlipValue);
            read.data_nodes(name, |node| Action::Corrupt { node, file, how })
        }),
        row("wipe-disk", &step.wipe_disk, |name| read.nodes(name, Action::WipeDisk)),
        row("promote", &step.promote, |name| {
            read.one_data_node(name)?;
            read.data_nodes(name, Action::Promote)
        }),
        row("follow", &step.follow, |names| {
            read.toward(names, |replica, master| Action::Follow { replica, master })
        }),
        row("reshard", &step.reshard, |names| {
            let slots = **read.needs(&step.slots, "`reshard` needs `slots`, such as 100")?;
            read.one_data_node(&names[0])?;
            read.toward(names, |from, to| Action::Reshard { from, to, slots })
        }),
        row("on", &step.on, |name| {
            let command = command(read.needs(&step.send, "`on` needs `send`, such as \"GET k\"")?)?;
            let (command, expected) = (|| command.clone(), || expected(step));
            read.nodes(name, |node| Action::Send { node, command: command(), expected: expected() })
        }),
    ]
}

pub(super) fn new_address(step: &raw::Step) -> Result<Option<NewAddress>, Problem> {
    let resolves_after = match &step.resolves {
        Some(text) if !is_set(&step.new_address) => {
            return Err(text.problem("`resolves` goes only with `new-address = true`"));
        }
        Some(text) if **text == "never" => None,
        Some(text) => Some(time(text, limits::OFFSET)?),
        None => Some(Default::default()),
    };
    Ok(is_set(&step.new_address).then_some(NewAddress { resolves_after }))
}

impl Reader<'_> {
    fn needs<'a, T>(&self, option: &'a Option<T>, cause: &str) -> Result<&'a T, Problem> {
        option.as_ref().ok_or_else(|| self.step.problem(cause))
    }

    fn find(&self, name: &str, span: Range<usize>) -> Result<Subject, Problem> {
        self.cast.find(name, span, Some(self.master))
    }

    fn two(&self, names: &[Text; 2]) -> Result<[Subject; 2], Problem> {
        Ok([self.find(&names[0], names[0].span())?, self.find(&names[1], names[1].span())?])
    }

    /// A group's members that the action does not suit are passed over. `needs` says who it suits.
    fn each(
        &self,
        name: &Text,
        needs: &str,
        action: impl Fn(Party) -> Option<Action>,
    ) -> Result<Draft, Problem> {
        let subject = self.find(name, name.span())?;
        let actions = Vec::from_iter(subject.members.iter().copied().filter_map(action));
        if actions.is_empty() {
            let what = match (subject.name, subject.members[0]) {
                (Name::Given(_), _) => "is a group of others",
                (_, Party::Node(_)) => "is a Sentinel",
                (_, Party::Client(_)) => "is a client",
            };
            return Err(name.problem(format!("{} {what}, and this needs {needs}", **name)));
        }
        Ok(Draft { actions, names: [subject.name, Name::Own] })
    }

    fn nodes(&self, name: &Text, action: impl Fn(NodeId) -> Action) -> Result<Draft, Problem> {
        self.each(name, "a node", |party| party.node().map(&action))
    }

    fn data_nodes(&self, name: &Text, action: impl Fn(NodeId) -> Action) -> Result<Draft, Problem> {
        self.each(name, "a master or a replica", |party| self.data_node(party).map(&action))
    }

    fn data_node(&self, party: Party) -> Option<NodeId> {
        party.node().filter(|node| !self.cast.nodes[node.0].is_sentinel())
    }

    fn one_data_node(&self, name: &Text) -> Result<(), Problem> {
        match self.data_nodes(name, Action::start)?.actions.len() {
            1 => Ok(()),
            count => Err(name.problem(format!("{} has {count} nodes, and this needs one", **name))),
        }
    }

    fn processes(
        &self,
        name: &Text,
        of_node: impl Fn(NodeId) -> Action,
        of_client: fn(ClientId) -> Action,
    ) -> Result<Draft, Problem> {
        self.each(name, "a process", |party| match party {
            Party::Node(node) => Some(of_node(node)),
            Party::Client(client) => Some(of_client(client)),
        })
    }

    fn stop(&self, name: &Text, action: impl Fn(NodeId) -> Action) -> Result<Draft, Problem> {
        self.processes(name, action, Action::StopClient)
    }

    fn revive(&self, name: &Text, action: impl Fn(NodeId) -> Action) -> Result<Draft, Problem> {
        if **name == "master" {
            let problem = name.problem("\"master\" may be another node by then");
            return Err(problem.help("give the step that stops the master a `for` instead"));
        }
        self.processes(name, action, Action::StartClient)
    }

    /// The action goes from each of the first name's nodes to the one node of the second.
    fn toward(
        &self,
        names: &Located<[Text; 2]>,
        action: impl Fn(NodeId, NodeId) -> Action,
    ) -> Result<Draft, Problem> {
        self.data_nodes(&names[0], Action::start)?;
        self.one_data_node(&names[1])?;
        pairs(self.two(names)?, names.span(), |a, b| {
            Some(action(self.data_node(a)?, self.data_node(b)?))
        })
    }

    fn isolate(&self, name: &Text) -> Result<Draft, Problem> {
        let subject = self.find(name, name.span())?;
        let mut rest = self.cast.rest(&subject);
        if let (Name::Own | Name::Master, Party::Node(node)) = (&subject.name, subject.members[0]) {
            return Ok(Draft {
                actions: vec![Action::Isolate(node)],
                names: [subject.name, rest.name],
            });
        }
        rest.members.retain(|party| self.cast.has_place(*party));
        let direction = Direction::Both;
        links([subject, rest], name.span(), |from, to| Action::Cut { from, to, direction })
    }

    fn slow_link(&self, names: &Located<Links>) -> Result<Draft, Problem> {
        let raw::Step { latency, bandwidth, .. } = &**self.step;
        if latency.is_none() {
            self.needs(bandwidth, "`slow-link` needs `latency`, such as \"80ms\", or `bandwidth`")?;
        }
        let slowdown = Slowdown {
            latency: latency.as_ref().map(|it| time_range(it, limits::LATENCY)).transpose()?,
            bytes_per_second: bandwidth
                .as_ref()
                .map(|it| size(it, limits::BANDWIDTH))
                .transpose()?,
        };
        links(self.ends(names)?, names.span(), |a, b| Action::SlowLink(a, b, slowdown.clone()))
    }

    fn heal(&self, names: &Located<Links>) -> Result<Draft, Problem> {
        match &**names {
            Links::Of(word) if word == "all" => {
                Ok(Draft { actions: vec![Action::HealAll], names: Default::default() })
            }
            _ => links(self.ends(names)?, names.span(), Action::Heal),
        }
    }

    /// One name alone stands for all of its links.
    fn ends(&self, names: &Located<Links>) -> Result<[Subject; 2], Problem> {
        let find = |name: &str| self.find(name, names.span());
        match &**names {
            Links::Of(name) => Ok([find(name)?, self.cast.rest(&find(name)?)]),
            Links::Between([a, b]) => Ok([find(a)?, find(b)?]),
        }
    }
}

/// Clients have no links among themselves.
fn links(
    ends: [Subject; 2],
    span: Range<usize>,
    action: impl Fn(Party, Party) -> Action,
) -> Result<Draft, Problem> {
    pairs(ends, span, |a, b| a.node().or(b.node()).map(|_| action(a, b)))
}

fn pairs(
    [first, second]: [Subject; 2],
    span: Range<usize>,
    action: impl Fn(Party, Party) -> Option<Action>,
) -> Result<Draft, Problem> {
    let pairs = first.members.iter().flat_map(|a| second.members.iter().map(move |b| (*a, *b)));
    let actions = Vec::from_iter(pairs.filter(|(a, b)| a != b).filter_map(|(a, b)| action(a, b)));
    if actions.is_empty() {
        return Err(Problem::new(span, "the step needs two different nodes"));
    }
    Ok(Draft { actions, names: [first.name, second.name] })
}

fn row<T>(
    name: &'static str,
    value: &Option<Located<T>>,
    parse: impl FnOnce(&Located<T>) -> Result<Draft, Problem>,
) -> Candidate {
    (key(name, value), value.as_ref().map(parse))
}

fn is_set(switch: &Option<Located<bool>>) -> bool {
    switch.as_deref() == Some(&true)
}

fn command(text: &Text) -> Result<Vec<Vec<u8>>, Problem> {
    let words = lastwrite_resp::split_args(text.as_bytes()).map_err(|cause| text.problem(cause))?;
    if words.is_empty() {
        return Err(text.problem("`send` is empty"));
    }
    Ok(words)
}

fn expected(step: &raw::Step) -> Option<Expected> {
    let error = step.error.as_ref().map(|prefix| Expected::Error(prefix.to_string()));
    error.or(step.reply.as_deref().map(expected_reply))
}

fn expected_reply(reply: &Reply) -> Expected {
    match reply {
        Reply::Integer(number) => Expected::Integer(*number),
        Reply::Text(text) if text == "(nil)" => Expected::Nil,
        Reply::Text(text) => Expected::Text(text.clone()),
        Reply::Array(items) => Expected::Array(items.iter().map(expected_reply).collect()),
    }
}
