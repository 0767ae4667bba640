//! `lossless`: its members, what it implies, and what conflicts with it.

use std::fmt;

use lastwrite_base::Endpoint;

use crate::{Config, EvictionPolicy, Fsync, table};

/// With fewer, no member could fail.
pub const FEWEST_MEMBERS: usize = 3;
const MAX_MEMBERS: usize = 32;
const MAX_HOST_LEN: usize = 255;

/// A member's address, which is also its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member(pub Endpoint);

impl Member {
    /// Reads `host:port`. An IPv6 address is in brackets.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(host);
        let is_host = |c: char| c.is_ascii_alphanumeric() || ".-_:".contains(c);
        let port = port.parse().ok().filter(|port| *port != 0)?;
        ((1..=MAX_HOST_LEN).contains(&host.len()) && host.chars().all(is_host))
            .then(|| Self(Endpoint { host: host.to_ascii_lowercase(), port }))
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Endpoint { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Endpoint { host, port } => write!(f, "{host}:{port}"),
        }
    }
}

/// The members are sorted, so that two lists of the same members are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership(Vec<Member>);

impl Membership {
    /// Reads members with spaces between them.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.split_whitespace().nth(MAX_MEMBERS).is_some() {
            return Err(format!("there may be {MAX_MEMBERS} members at most"));
        }
        let member = |word: &str| {
            Member::parse(word).ok_or_else(|| format!("'{}' is not host:port", word.escape_debug()))
        };
        let members: Self = text.split_whitespace().map(member).collect::<Result<_, _>>()?;
        match members.0.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(format!("{} is listed twice", pair[0])),
            None => Ok(members),
        }
    }

    pub fn all(&self) -> &[Member] {
        &self.0
    }

    pub fn majority(&self) -> usize {
        self.0.len() / 2 + 1
    }
}

impl FromIterator<Member> for Membership {
    fn from_iter<I: IntoIterator<Item = Member>>(members: I) -> Self {
        let mut members = Vec::from_iter(members);
        members.sort();
        Self(members)
    }
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Member::to_string).collect::<Vec<_>>().join(" "))
    }
}

impl Config {
    /// Makes this node the member at `own`, if it is `lossless`.
    pub fn enlist(&mut self, own: Endpoint, all: impl IntoIterator<Item = Endpoint>) {
        if self.lossless {
            self.lossless_self = Some(Member(own));
            self.lossless_members = all.into_iter().map(Member).collect();
        }
    }

    /// Overrides the settings that `lossless` decides.
    pub fn imply_lossless(&mut self) {
        if self.lossless {
            (self.appendfsync, self.no_appendfsync_on_rewrite) = (Fsync::Always, false);
            (self.aof_checksums, self.aof_replication_offsets) = (true, true);
            (self.aof_load_truncated, self.replica_read_only) = (true, true);
            self.replica_refuse_rollback = false;
            // The AOF keeps the promise, and the next save may be an hour away.
            self.stop_writes_on_bgsave_error = false;
            self.repl_backlog_ttl = Default::default();
            self.repl_diskless_sync_delay = Default::default();
        }
    }

    /// Gives a directive that conflicts with `lossless`, and why. It does not check the membership.
    pub fn lossless_conflict(&self) -> Option<(&'static str, &'static str)> {
        if self.lossless && !self.appendonly {
            Some(("appendonly", "lossless needs appendonly yes, since it promises an fsync"))
        } else if self.lossless && self.maxmemory_policy != EvictionPolicy::NoEviction {
            let why = "lossless needs maxmemory-policy noeviction, since an evicted write is lost";
            Some(("maxmemory-policy", why))
        } else {
            None
        }
    }

    pub(crate) fn check_lossless(&self) -> Result<(), String> {
        if let Some((_, why)) = self.lossless_conflict() {
            return Err(why.to_owned());
        }
        let members = self.lossless_members.all();
        match &self.lossless_self {
            _ if !self.lossless => Ok(()),
            _ if self.sentinel.is_some() => Err("lossless is for nodes, not for Sentinels".into()),
            _ if members.len() < FEWEST_MEMBERS => Err(format!(
                "lossless needs a membership: list {FEWEST_MEMBERS} or more addresses, each \
                 host:port, in lossless-members"
            )),
            Some(own) if members.contains(own) => Ok(()),
            _ => {
                Err("lossless needs lossless-self to say which of lossless-members this is".into())
            }
        }
    }

    /// What keeps a running member from taking this configuration: a directive, and why.
    pub(crate) fn lossless_objection(&self) -> Option<(&'static str, &'static str)> {
        let mut implied = self.lossless.then(|| self.clone())?;
        implied.imply_lossless();
        let decided = table::all().find(|directive| directive.get(self) != directive.get(&implied));
        self.lossless_conflict().or(decided.map(|it| (it.name, "lossless decides this setting")))
    }
}
