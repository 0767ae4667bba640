//! What a node says of itself in `INFO`.

use lastwrite_base::Endpoint;
use lastwrite_config::plain_word;

use crate::hello::endpoint;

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

/// What only a replica reports. It is remembered when the node turns master, so a replica whose
/// promotion nobody finished keeps its place in the next choice.
#[derive(Clone)]
pub(crate) struct Standing {
    pub(crate) master: Option<Endpoint>,
    pub(crate) is_link_up: bool,
    pub(crate) priority: u64,
    pub(crate) offset: u64,
    pub(crate) is_announced: bool,
}

impl Default for Standing {
    fn default() -> Self {
        Self { master: None, is_link_up: false, priority: 100, offset: 0, is_announced: true }
    }
}

pub(crate) struct Report(pub(crate) String);

impl Report {
    fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.fields().find(|field| field.0 == name).map(|field| field.1)
    }

    pub(crate) fn number<N: std::str::FromStr>(&self, name: &str) -> Option<N> {
        self.get(name)?.parse().ok()
    }

    pub(crate) fn run_id(&self) -> Option<String> {
        plain_word(self.get("run_id")?.as_bytes())
    }

    pub(crate) fn role(&self) -> Option<Role> {
        [Role::Master, Role::Replica].into_iter().find(|it| self.get("role") == Some(it.name()))
    }

    /// Zero while the link is up, and -1 if it never was.
    pub(crate) fn link_down_seconds(&self) -> i64 {
        self.number("master_link_down_since_seconds").unwrap_or(0)
    }

    /// `replica-refuse-rollback`: its master has come back with less than it had.
    pub(crate) fn refuses_rollback(&self) -> bool {
        self.get("master_rollback_refused") == Some("1")
    }

    pub(crate) fn standing(&self) -> Standing {
        let usual = Standing::default();
        let master = self.get("master_host").zip(self.get("master_port"));
        Standing {
            master: master.and_then(|(host, port)| endpoint(host.as_bytes(), port.as_bytes())),
            is_link_up: self.get("master_link_status") == Some("up"),
            priority: self.number("slave_priority").unwrap_or(usual.priority),
            offset: self.number("slave_repl_offset").unwrap_or(usual.offset),
            is_announced: self.get("replica_announced") != Some("0"),
        }
    }

    /// From lines such as `slave0:ip=10.0.0.2,port=6379,state=online`.
    pub(crate) fn replicas(&self) -> impl Iterator<Item = Endpoint> {
        self.fields().filter_map(|(name, value)| {
            name.strip_prefix("slave")?.parse::<u32>().ok()?;
            let part = |key| value.split(',').find_map(|part| part.strip_prefix(key));
            endpoint(part("ip=")?.as_bytes(), part("port=")?.as_bytes())
        })
    }
}
