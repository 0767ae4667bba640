//! The message by which Sentinels find one another, and spread a new configuration.

use std::fmt;

use lastwrite_base::Endpoint;
use lastwrite_config::{Epoch, SentinelId, plain_word};

pub(crate) const CHANNEL: &str = "__sentinel__:hello";

pub(crate) struct Hello {
    pub(crate) address: Endpoint,
    pub(crate) id: SentinelId,
    pub(crate) epoch: Epoch,
    pub(crate) group: String,
    pub(crate) master: Endpoint,
    pub(crate) config_epoch: Epoch,
}

impl Hello {
    pub(crate) fn parse(message: &[u8]) -> Option<Self> {
        let fields: Vec<_> = message.splitn(9, |byte| *byte == b',').collect();
        let [host, port, id, epoch, group, master_host, master_port, config_epoch] = fields[..]
        else {
            return None;
        };
        Some(Self {
            address: endpoint(host, port)?,
            id: SentinelId::parse(id)?,
            epoch: Epoch::parse(epoch)?,
            group: plain_word(group)?,
            master: endpoint(master_host, master_port)?,
            config_epoch: Epoch::parse(config_epoch)?,
        })
    }
}

impl fmt::Display for Hello {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, id, epoch, group, master, config_epoch } = self;
        write!(f, "{},{},{id},{epoch},", address.host, address.port)?;
        write!(f, "{group},{},{},{config_epoch}", master.host, master.port)
    }
}

pub(crate) fn endpoint(host: &[u8], port: &[u8]) -> Option<Endpoint> {
    Some(Endpoint { host: plain_word(host)?, port: str::from_utf8(port).ok()?.parse().ok()? })
}
