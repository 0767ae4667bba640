//! The members, as the daemon sees them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures_util::future::join_all;
use lastwrite_config::Config;
use lastwrite_scenario::ClusterSpec;

use super::folder::{Folder, replace_directives, replace_master};
use super::links;
use super::plan::Plan;
use super::probe::{self, RequestError};
use super::problem::{Problem, Result};
use super::status::{MemberStatus, State, Status};
use super::watch::{self, Watch};
use crate::supervisor::{Ending, Member, ProcessState, Supervisor};
use crate::{Address, Error, Proxy, Server};

pub(super) struct Cluster {
    /// Its members are the nodes, and then the Sentinels.
    pub(super) supervisor: Supervisor,
    pub(super) is_lossless: bool,
    /// It is set for a Redis Cluster.
    pub(super) shards: Option<ClusterSpec>,
    /// The nodes' files were first written from this.
    pub(super) config: Config,
    pub(super) watches: Vec<Watch>,
    /// Those with a fault of the disk, by their indexes.
    pub(super) impaired_disks: RefCell<BTreeSet<usize>>,
    pub(super) record_limit: u64,
}

impl Drop for Cluster {
    fn drop(&mut self) {
        watch::end(self);
    }
}

impl Cluster {
    /// Takes the addresses and readies the files. No process runs yet.
    pub(super) fn new(folder: &Folder, plan: &Plan) -> Result<Self> {
        let server = Server::find(plan.server_bin.as_deref())?;
        let addresses: Vec<_> =
            (0..plan.names().count()).map(|index| Address::new(plan.port, index)).collect();
        let proxy = Proxy::listen(&addresses, None)
            .and_then(|proxy| addresses.iter().try_for_each(|it| it.check_vacant()).map(|()| proxy))
            .and_then(|proxy| {
                plan.shards().map_or(Ok(()), |_| proxy.listen_to_bus()).map(|()| proxy)
            })
            .map_err(|error| explain_address(error, plan))?;
        let config = plan.node_config()?;
        (0..plan.node_count()).for_each(|node| proxy.set_keepalive(node, config.keepalive()));
        let names = plan.names().enumerate().map(|(at, name)| (name, at >= plan.node_count()));
        let password = folder.password(plan)?;
        let supervisor = Supervisor::new(
            server,
            proxy,
            folder.path(),
            names.zip(addresses),
            password.as_deref(),
        )?;
        watch::begin(&supervisor, folder, plan)?;
        let cluster = Self {
            watches: plan.names().map(|_| Watch::default()).collect(),
            supervisor,
            is_lossless: config.lossless,
            shards: plan.shards(),
            config,
            impaired_disks: RefCell::default(),
            record_limit: plan.record_limit(),
        };
        for member in cluster.members() {
            if plan.established { reuse_file(member) } else { cluster.configure(member, plan) }?;
        }
        Ok(cluster)
    }

    fn configure(&self, member: &Member, plan: &Plan) -> Result<()> {
        let (folder, server) = (&member.folder, &self.supervisor.server);
        if folder.is_sentinel {
            // A first `up` that failed may have left a file, with other addresses.
            let _ = std::fs::remove_file(folder.config_file());
            let directives = plan.sentinel_directives(folder.password.as_deref());
            return Ok(folder.configure_sentinel(server, &directives)?);
        }
        let mut config = self.config.clone();
        (config.requirepass, config.masterauth) =
            (folder.password.clone(), folder.password.clone());
        if self.shards.is_none() {
            config.replicaof = (member.index > 0).then(|| self.members()[0].endpoint());
            config.enlist(member.endpoint(), self.nodes().map(Member::endpoint));
        }
        folder.configure_node(server, &config)?;
        if !server.is_ours() {
            folder.add_lines(&config.lines_of_other_releases())?;
        }
        if self.shards.is_some() {
            let _ = std::fs::remove_file(folder.data().join("nodes.conf"));
            folder.enable_cluster()?;
        }
        Ok(())
    }

    pub(super) fn members(&self) -> &[Member] {
        self.supervisor.members()
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Member> {
        self.members().iter().filter(|member| !member.folder.is_sentinel)
    }

    pub(super) fn sentinels(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members().iter().filter(|member| member.folder.is_sentinel)
    }

    pub(super) fn find(&self, name: &str) -> Result<&Member> {
        let found = self.members().iter().find(|member| member.name == name);
        found.ok_or_else(|| no_such_member(name, self.members().iter().map(|it| &*it.name)))
    }

    pub(super) async fn status(&self) -> Status {
        let nodes = self.nodes().map(|it| status_of(it, probe::node(self, it)));
        let sentinels = self.sentinels().map(|it| status_of(it, probe::sentinel(self, it)));
        let (nodes, sentinels) = tokio::join!(join_all(nodes), join_all(sentinels));
        let cuts = links::broken(self);
        let mut status = Status::new(self.supervisor.server.to_string(), nodes, sentinels, cuts);
        if let Some(ClusterSpec { shards, .. }) = self.shards {
            (status.shards, status.master) = (Some(shards), None);
        }
        status
    }
}

pub(super) fn no_such_member<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Problem {
    Problem::new(
        format_args!("the cluster has no member named {name:?}"),
        format_args!("its members are {}", names.collect::<Vec<_>>().join(", ")),
    )
}

fn explain_address(error: Error, plan: &Plan) -> Problem {
    let remedy = match error {
        Error::PortTaken(_) if plan.established => "stop that, since a cluster keeps its ports",
        Error::PortTaken(_) => "stop that, or choose another first port with --port",
        _ => return error.into(),
    };
    Problem::new(error, format_args!("`ss -ltnp` shows what listens there; {remedy}"))
}

fn reuse_file(member: &Member) -> Result<()> {
    let file = member.folder.config_file();
    // A new file might make a master of an empty node, which would empty the others.
    if !file.exists() {
        return Err(Problem::new(
            format_args!("{} is missing, and with it {}'s role", file.display(), member.name),
            "put it back, or delete the cluster with `lastwrite cluster down --delete`",
        ));
    }
    // Redis stores its folder's whole path, so a copy would write into the original.
    replace_directives(&file, &["dir"], "")
}

/// Tells a member that is down whom to take for the master when it starts.
pub(super) fn store_role(member: &Member, master: &Member) -> Result<()> {
    let (file, address) = (member.folder.config_file(), master.address());
    if member.folder.is_sentinel {
        return replace_master(&file, address);
    }
    let line = format!("replicaof {} {}\n", address.ip(), address.port());
    let line = if member.index == master.index { "" } else { &line };
    replace_directives(&file, &["replicaof", "slaveof"], line)
}

/// Also gives the reason, if the process has ended by itself and not cleanly.
pub(super) fn state_of(member: &Member) -> (State, Option<String>) {
    match member.state() {
        ProcessState::Running => (State::Running, None),
        ProcessState::Paused => (State::Paused, None),
        ProcessState::NotStarted => (State::Exited, None),
        ProcessState::Ended(ending) => match ending {
            Ending::Killed => (State::Killed, None),
            Ending::PoweredOff => (State::PoweredOff, None),
            Ending::ShutDown => (State::Exited, None),
            Ending::RefusedToBoot(why) | Ending::Failed(why) => (State::Exited, Some(why)),
            Ending::Crashed(how) => (State::Exited, Some(how.to_string())),
        },
    }
}

async fn status_of<R>(
    member: &Member,
    probe: impl Future<Output = Result<R, RequestError>>,
) -> MemberStatus<R> {
    let answer = if member.is_running() { Some(probe.await) } else { None };
    let (state, exit_message) = state_of(member);
    let (report, problem) = match answer.filter(|_| state == State::Running) {
        Some(Ok(report)) => (Some(report), None),
        Some(Err(why)) => (None, Some(why.to_string())),
        None => (None, exit_message),
    };
    let (name, address, pid) = (member.name.clone(), member.address(), member.pid());
    MemberStatus { name, address, state, pid, problem, report }
}
