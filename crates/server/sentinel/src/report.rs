//! What a node has said of itself in `INFO`.

use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::{Epoch, Member, Membership, plain_word};
use lastwrite_resp::Info;

use crate::hello::endpoint;
use crate::time::Moment;

const DEFAULT_PRIORITY: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Master,
    Replica,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Replica => "slave",
        }
    }
}

/// An instance lends its report out only to be read.
pub(crate) struct Report {
    pub(crate) info: Info,
    pub(crate) received_at: Option<Moment>,
    pub(crate) run_id: Option<String>,
    pub(crate) role: Role,
    pub(crate) role_since: Moment,
    /// This is kept when the node turns master, so a replica whose promotion nobody finished keeps
    /// its place in the next selection.
    pub(crate) replica: ReplicaInfo,
    /// The node has named its present master since then.
    pub(crate) following_since: Moment,
    /// Only a `lossless` member has this.
    pub(crate) member: Option<MemberInfo>,
}

impl Report {
    /// Until its first `INFO`, a node is taken to have the role that the configuration gives it.
    pub(crate) fn new(role: Role, now: Moment) -> Self {
        Self {
            info: Info::default(),
            received_at: None,
            run_id: None,
            role,
            role_since: now,
            replica: ReplicaInfo::parse(&Info::default()),
            following_since: now,
            member: None,
        }
    }

    pub(crate) fn update(&mut self, info: Info, now: Moment) {
        let run_id = info.get("run_id").and_then(|id| plain_word(id.as_bytes()));
        self.run_id = run_id.or(self.run_id.take());
        let is_reported = |role: &Role| info.get("role") == Some(role.name());
        let role = [Role::Master, Role::Replica].into_iter().find(is_reported).unwrap_or(self.role);
        if role == Role::Replica {
            let former = std::mem::replace(&mut self.replica, ReplicaInfo::parse(&info));
            if role != self.role || former.master != self.replica.master {
                self.following_since = now;
            }
        }
        if role != self.role {
            (self.role, self.role_since) = (role, now);
        }
        self.member = MemberInfo::parse(&info);
        (self.info, self.received_at) = (info, Some(now));
    }

    pub(crate) fn follows(&self, master: &Endpoint) -> bool {
        self.role == Role::Replica && self.replica.master.as_ref() == Some(master)
    }

    pub(crate) fn is_failing_over(&self) -> bool {
        self.info.get("master_failover_state").is_some_and(|state| state != "no-failover")
    }

    /// This is zero while the link is up, and -1 if it never was.
    pub(crate) fn link_down_seconds(&self) -> i64 {
        self.info.number("master_link_down_since_seconds").unwrap_or(0)
    }

    /// Reads lines such as `slave0:ip=10.0.0.2,port=6379,state=online`.
    pub(crate) fn replicas(&self) -> impl Iterator<Item = Endpoint> {
        self.info.fields().filter_map(|(name, value)| {
            name.strip_prefix("slave")?.parse::<u32>().ok()?;
            let part = |key| value.split(',').find_map(|part| part.strip_prefix(key));
            endpoint(part("ip=")?.as_bytes(), part("port=")?.as_bytes())
        })
    }
}

pub(crate) struct ReplicaInfo {
    pub(crate) master: Option<Endpoint>,
    pub(crate) is_link_up: bool,
    pub(crate) priority: u64,
    pub(crate) offset: u64,
    pub(crate) is_announced: bool,
}

impl ReplicaInfo {
    fn parse(info: &Info) -> Self {
        let master = info.get("master_host").zip(info.get("master_port"));
        Self {
            master: master.and_then(|(host, port)| endpoint(host.as_bytes(), port.as_bytes())),
            is_link_up: info.is_link_up(),
            priority: info.number("slave_priority").unwrap_or(DEFAULT_PRIORITY),
            offset: info.number("slave_repl_offset").unwrap_or(0),
            is_announced: info.get("replica_announced") != Some("0"),
        }
    }
}

pub(crate) struct MemberInfo {
    pub(crate) name: Member,
    pub(crate) members: Membership,
    /// The member takes nothing from the leader of an earlier epoch.
    pub(crate) promised_epoch: Epoch,
    pub(crate) log_epoch: Epoch,
    pub(crate) log_offset: u64,
    /// A member with a blank disk is no voter, since it may have forgotten a promise.
    pub(crate) is_voter: bool,
    /// The member leads its promised epoch.
    pub(crate) is_leader: bool,
    pub(crate) without_majority_for: Duration,
}

impl MemberInfo {
    fn parse(info: &Info) -> Option<Self> {
        let epoch = |name| Epoch::parse(info.get(name)?.as_bytes());
        let cut_off_ms = || info.number("lossless_cut_off_ms").unwrap_or(0);
        Some(Self {
            name: Member::parse(info.get("lossless_self")?)?,
            members: Membership::parse(info.get("lossless_members")?).ok()?,
            promised_epoch: epoch("lossless_fence")?,
            log_epoch: epoch("lossless_epoch")?,
            log_offset: info.number("lossless_offset")?,
            is_voter: info.get("lossless_counts")? == "1",
            is_leader: info.get("lossless_state")? == "leading",
            without_majority_for: Duration::from_millis(cut_off_ms()),
        })
    }

    pub(crate) fn has_log(&self) -> bool {
        self.log_epoch > Epoch::default()
    }
}
