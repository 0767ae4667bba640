//! The members, as the supervisor holds them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;

use futures_util::future::join_all;
use lastwrite_base::Endpoint;

use super::folder::{Folder, replace_directives, replace_master};
use super::plan::Plan;
use super::problem::{Problem, Result};
use super::status::{MemberStatus, State, Status};
use super::{priority, probe};
use crate::{Address, Error, Member, Process, Proxy, Server};

pub(super) struct Cluster {
    /// The nodes, and then the Sentinels.
    pub(super) seats: Vec<Seat>,
    pub(super) server: Server,
    pub(super) proxy: Proxy,
    pub(super) is_lossless: bool,
    /// Pairs of indexes, the lower first.
    pub(super) cuts: RefCell<BTreeSet<(usize, usize)>>,
}

/// A member, and what has become of its process.
pub(super) struct Seat {
    pub(super) index: usize,
    pub(super) member: Member,
    pub(super) is_sentinel: bool,
    life: RefCell<Life>,
}

enum Life {
    Alive { process: Process, log_start: u64, is_paused: bool },
    Over { state: State, last_words: Option<String> },
}

impl Cluster {
    /// Takes the addresses and readies the files. No process runs yet.
    pub(super) fn new(folder: &Folder, plan: &Plan) -> Result<Self> {
        let server = Server::find(plan.server_bin.as_deref())?;
        let addresses: Vec<_> =
            (0..plan.names().count()).map(|index| Address::new(plan.port, index)).collect();
        let proxy = Proxy::listen(&addresses, None)
            .and_then(|proxy| addresses.iter().try_for_each(|it| it.check_vacant()).map(|()| proxy))
            .map_err(|error| explain_address(error, plan))?;
        let seats = plan.names().zip(addresses).enumerate().map(|(index, (name, address))| {
            Ok(Seat {
                index,
                member: Member::new(folder.path(), &name, address)?,
                is_sentinel: index >= plan.node_count(),
                life: Life::Over { state: State::Exited, last_words: None }.into(),
            })
        });
        let seats = seats.collect::<Result<_>>()?;
        let config = plan.node_config()?;
        (0..plan.node_count()).for_each(|node| proxy.set_keepalive(node, config.keepalive()));
        let is_lossless = config.lossless;
        let cluster = Self { seats, server, proxy, is_lossless, cuts: RefCell::default() };
        for seat in &cluster.seats {
            if plan.established { seat.reuse_file() } else { cluster.configure(seat, plan) }?;
        }
        Ok(cluster)
    }

    fn configure(&self, seat: &Seat, plan: &Plan) -> Result<()> {
        if seat.is_sentinel {
            // A first `up` that failed may have left one, with other addresses.
            let _ = std::fs::remove_file(seat.file());
            return Ok(seat
                .member
                .configure_sentinel(&self.server, &plan.sentinel_directives())?);
        }
        let mut config = plan.node_config()?;
        config.replicaof = (seat.index > 0).then(|| self.seats[0].endpoint());
        config.enlist(seat.endpoint(), self.nodes().map(Seat::endpoint));
        Ok(seat.member.configure_node(&self.server, &config)?)
    }

    pub(super) fn find(&self, name: &str) -> Result<&Seat> {
        let found = self.seats.iter().find(|seat| seat.name() == name);
        found.ok_or_else(|| no_such_member(name, self.seats.iter().map(Seat::name)))
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| !seat.is_sentinel)
    }

    pub(super) fn sentinels(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| seat.is_sentinel)
    }

    /// The name of the member at this address, or else the address.
    pub(super) fn name_at(&self, host: &str, port: &str) -> String {
        let address = format!("{host}:{port}");
        let found = self.seats.iter().find(|seat| seat.address().to_string() == address);
        found.map_or(address, |seat| seat.name().to_owned())
    }

    pub(super) fn launch(&self, seat: &Seat) -> Result<()> {
        priority::restore_in_file(seat)?;
        let (member, log_start) = (&seat.member, seat.member.log_position());
        let start = if seat.is_sentinel { Member::start_sentinel } else { Member::start_node };
        let process = start(member, &self.server)?;
        seat.life.replace(Life::Alive { process, log_start, is_paused: false });
        self.proxy.power_on(seat.index);
        Ok(())
    }

    pub(super) async fn status(&self) -> Status {
        let nodes = self.nodes().map(|seat| seat.status(probe::node(self, seat)));
        let sentinels = self.sentinels().map(|seat| seat.status(probe::sentinel(self, seat)));
        let (nodes, sentinels) = tokio::join!(join_all(nodes), join_all(sentinels));
        let names = |&(a, b): &(usize, usize)| [a, b].map(|end| self.seats[end].name().to_owned());
        let cuts = self.cuts.borrow().iter().map(names).collect();
        Status::new(self.server.to_string(), nodes, sentinels, cuts)
    }
}

pub(super) fn no_such_member<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Problem {
    Problem::new(
        format_args!("the cluster has no member named {name:?}"),
        format_args!("its members are {}", names.collect::<Vec<_>>().join(", ")),
    )
}

fn explain_address(error: Error, plan: &Plan) -> Problem {
    let way_out = match error {
        Error::PortTaken(_) if plan.established => "stop that, since a cluster keeps its ports",
        Error::PortTaken(_) => "stop that, or choose another first port with --port",
        _ => return error.into(),
    };
    Problem::from(error)
        .with_next_step(format_args!("`ss -ltnp` shows what listens there; {way_out}"))
}

impl Seat {
    pub(super) fn name(&self) -> &str {
        &self.member.name
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.member.address.public()
    }

    fn endpoint(&self) -> Endpoint {
        Endpoint { host: self.address().ip().to_string(), port: self.address().port() }
    }

    pub(super) fn file(&self) -> PathBuf {
        if self.is_sentinel { self.member.sentinel_file() } else { self.member.node_file() }
    }

    fn reuse_file(&self) -> Result<()> {
        // A new file might make a master of an empty node, which would empty the others.
        if !self.file().exists() {
            return Err(Problem::new(
                format_args!(
                    "{} is missing, and with it {}'s role",
                    self.file().display(),
                    self.name()
                ),
                "put it back, or delete the cluster with `lastwrite cluster down --delete`",
            ));
        }
        // Redis stores its folder's whole path, so a copy would write into the original.
        replace_directives(&self.file(), &["dir"], "")
    }

    /// For a member that is down: whom it will take for the master when it starts.
    pub(super) fn store_role(&self, master: &Seat) -> Result<()> {
        let address = master.address();
        if self.is_sentinel {
            return replace_master(&self.file(), address);
        }
        let line = match self.index == master.index {
            true => String::new(),
            false => format!("replicaof {} {}\n", address.ip(), address.port()),
        };
        replace_directives(&self.file(), &["replicaof", "slaveof"], &line)
    }

    pub(super) fn state(&self) -> State {
        let mut life = self.life.borrow_mut();
        if let Life::Alive { process, log_start, .. } = &mut *life
            && let Some(status) = process.exit_status()
        {
            let last_words =
                (!status.success()).then(|| self.member.last_words(*log_start, status));
            *life = Life::Over { state: State::Exited, last_words };
        }
        match *life {
            Life::Alive { is_paused: true, .. } => State::Paused,
            Life::Alive { .. } => State::Running,
            Life::Over { state, .. } => state,
        }
    }

    /// Why it has ended, if it did so by itself and not cleanly.
    pub(super) fn last_words(&self) -> Option<String> {
        match &*self.life.borrow() {
            Life::Alive { .. } => None,
            Life::Over { last_words, .. } => last_words.clone(),
        }
    }

    /// Kills and reaps its process, if it has one.
    pub(super) fn end(&self, state: State) {
        self.life.replace(Life::Over { state, last_words: None });
    }

    pub(super) fn terminate(&self) {
        if let Life::Alive { process, .. } = &mut *self.life.borrow_mut() {
            process.terminate();
        }
    }

    pub(super) fn set_paused(&self, wanted: bool) {
        if let Life::Alive { process, is_paused, .. } = &mut *self.life.borrow_mut() {
            if wanted {
                process.pause()
            } else {
                process.resume()
            }
            *is_paused = wanted;
        }
    }

    async fn status<R>(&self, ask: impl Future<Output = probe::Answer<R>>) -> MemberStatus<R> {
        let answer = if self.state() == State::Running { Some(ask.await) } else { None };
        let (state, report, problem) = match (self.state(), answer) {
            (State::Running, Some(Ok(report))) => (State::Running, Some(report), None),
            (State::Running, Some(Err(why))) => (State::Running, None, Some(why)),
            (state, _) => (state, None, self.last_words()),
        };
        let pid = match &*self.life.borrow() {
            Life::Alive { process, .. } => Some(process.id()),
            Life::Over { .. } => None,
        };
        let name = self.name().to_owned();
        MemberStatus { name, address: self.address(), state, pid, problem, report }
    }
}
