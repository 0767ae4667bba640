//! The `groups` table, and whom a name in a step stands for.

use std::ops::Range;

use super::error::{Problem, did_you_mean, quoted};
use super::nodes;
use super::raw::{self, Text};
use crate::action::Name;
use crate::{ClientId, ClientSpec, NodeId, NodeSpec, Party, limits};

/// Everyone that a step can name.
pub(super) struct Cast<'a> {
    pub(super) nodes: &'a [NodeSpec],
    pub(super) is_cluster: bool,
    clients: &'a [ClientSpec],
    groups: Vec<(&'a str, Vec<Party>)>,
}

/// Those that one name stands for, the nodes first.
pub(super) struct Subject {
    pub(super) members: Vec<Party>,
    pub(super) name: Name,
}

impl<'a> Cast<'a> {
    pub(super) fn new(
        raw: &'a raw::Scenario,
        nodes: &'a [NodeSpec],
        clients: &'a [ClientSpec],
    ) -> Result<Self, Problem> {
        let is_cluster = raw.cluster.is_some();
        let mut cast = Self { nodes, is_cluster, clients, groups: Vec::new() };
        let Some(entries) = &raw.groups else { return Ok(cast) };
        nodes::check_names(entries, "group", limits::GROUPS)?;
        for (name, members) in &entries.0 {
            if nodes::RESERVED.contains(&name.as_str()) || cast.named(name).next().is_some() {
                let problem = name.problem(format!("{} cannot name a group", quoted(name)));
                return Err(problem.help("the word means something else in a step; choose another"));
            }
            if members.is_empty() {
                let problem = members.problem(format!("the group {} is empty", quoted(name)));
                return Err(problem.help("list its nodes, Sentinels and clients"));
            }
            let members = members.iter().map(|member| cast.member(member));
            let mut members = members.collect::<Result<Vec<_>, _>>()?;
            members.sort();
            members.dedup();
            cast.groups.push((name, members));
        }
        Ok(cast)
    }

    /// `master` is the node that the word "master" is taken for.
    pub(super) fn find(
        &self,
        name: &str,
        span: Range<usize>,
        master: Option<NodeId>,
    ) -> Result<Subject, Problem> {
        let group = self.groups.iter().find(|(group, _)| *group == name);
        let (members, name) = match (master.filter(|_| name == "master"), group) {
            (Some(_), _) if self.is_cluster => {
                let problem = Problem::new(span, "a Cluster has a master for each shard");
                return Err(problem.help("name the node, such as \"a1\""));
            }
            (Some(master), _) => (vec![master.into()], Name::Master),
            (_, Some((_, members))) => (members.clone(), Name::Given(name.to_owned())),
            _ => {
                (vec![self.named(name).next().ok_or_else(|| self.unknown(name, span))?], Name::Own)
            }
        };
        Ok(Subject { members, name })
    }

    /// Gives all the nodes and clients outside the subject.
    pub(super) fn rest(&self, subject: &Subject) -> Subject {
        let members = self.everyone().map(|it| it.1).filter(|it| !subject.members.contains(it));
        Subject { members: members.collect(), name: Name::Given("the rest".to_owned()) }
    }

    /// A client that is in no group has no place, and so is on neither side of an `isolate`.
    pub(super) fn has_place(&self, party: Party) -> bool {
        party.node().is_some() || self.groups.iter().any(|(_, members)| members.contains(&party))
    }

    pub(super) fn into_groups(self) -> Vec<(String, Vec<Party>)> {
        self.groups.into_iter().map(|(name, members)| (name.to_owned(), members)).collect()
    }

    pub(super) fn data_nodes(&self) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len()).map(NodeId).filter(|node| !self.nodes[node.0].is_sentinel())
    }

    fn member(&self, name: &Text) -> Result<Party, Problem> {
        match Vec::from_iter(self.named(name))[..] {
            [only] => Ok(only),
            [] => {
                let valid = self.everyone().map(|(name, _)| name);
                Err(Problem::unknown(name.span(), "node or client", name, valid))
            }
            _ => {
                let cause = format!("{} names both a node and a client", quoted(name));
                Err(name.problem(cause).help("rename the client"))
            }
        }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = Party> {
        self.everyone().filter(move |(known, _)| *known == name).map(|(_, party)| party)
    }

    fn everyone(&self) -> impl Iterator<Item = (&str, Party)> {
        let nodes = self.nodes.iter().zip((0..).map(NodeId));
        let clients = self.clients.iter().zip((0..).map(ClientId));
        let clients = clients.map(|(client, id)| (client.name.as_str(), Party::Client(id)));
        nodes.map(|(node, id)| (node.name.as_str(), id.into())).chain(clients)
    }

    fn unknown(&self, name: &str, span: Range<usize>) -> Problem {
        let nodes = self.nodes.iter().map(|node| node.name.as_str());
        let valid = Vec::from_iter(nodes.chain(self.groups.iter().map(|(name, _)| *name)));
        let help = did_you_mean(name, valid.iter().copied()).unwrap_or_else(|| {
            let (first, valid) = (valid[0], valid.join(", "));
            format!(
                "choose from {valid}, or define a group at the top: groups.NAME = [\"{first}\"]"
            )
        });
        Problem::new(span, format!("unknown node or group {}", quoted(name))).help(help)
    }
}
