//! Reads `sentinel ...` lines.

use lastwrite_base::Endpoint;

use super::{BadOption, Epoch, GroupRecord, SentinelFile, SentinelId, number, plain_word};

const UNKNOWN: &str = "Unrecognized sentinel configuration statement.";
const NO_SCRIPTS: &str = "scripts are not run; subscribe to the Sentinel's events instead";

impl SentinelFile {
    /// Applies the words that follow `sentinel`.
    pub(crate) fn apply(&mut self, words: &[Vec<u8>]) -> Result<(), &'static str> {
        let (name, values) = words.split_first().ok_or(UNKNOWN)?;
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        match (name.as_str(), values) {
            ("myid", [text]) => self.id = Some(id(text)?),
            ("current-epoch", [text]) => self.current_epoch = self.current_epoch.max(epoch(text)?),
            ("notification-script" | "client-reconfig-script", _) => return Err(NO_SCRIPTS),
            // Without scripts there is nothing for it to allow.
            ("deny-scripts-reconfig", [value]) => _ = super::switch(value).map_err(explain)?,
            (name, [value]) => self.options.set(name, value).map_err(explain)?,
            (name, [group, values @ ..]) => {
                let group = plain_word(group).ok_or("a master's name has no spaces or commas")?;
                let group = self.groups.entry(group).or_default();
                group.apply(name, values)?;
                self.current_epoch = self.current_epoch.max(group.config_epoch);
            }
            (_, []) => return Err(UNKNOWN),
        }
        Ok(())
    }

    /// Makes the checks that must wait for the last line.
    pub(crate) fn check(&self) -> Result<(), String> {
        for (name, group) in &self.groups {
            let Some(master) = &group.master else {
                return Err(format!(
                    "No such master with specified name: no line says 'sentinel monitor {name} ...'"
                ));
            };
            let mut all =
                [master].into_iter().chain(&group.replicas).chain(group.sentinels.values());
            if let Some(named) = all.find(|endpoint| !self.options.admits(&endpoint.host)) {
                return Err(format!(
                    "Can't resolve instance hostname '{}': give an IP address, or add 'sentinel \
                     resolve-hostnames yes'",
                    named.host
                ));
            }
        }
        Ok(())
    }
}

impl GroupRecord {
    fn apply(&mut self, name: &str, values: &[Vec<u8>]) -> Result<(), &'static str> {
        match (name, values) {
            ("monitor", [_, _, _]) if self.master.is_some() => {
                return Err("Duplicate master name.");
            }
            ("monitor", [host, port, quorum]) => {
                self.options.quorum =
                    number(quorum, 1).map_err(|_| "Quorum must be 1 or greater.")?;
                self.master = Some(endpoint(host, port)?);
            }
            ("config-epoch", [text]) => self.config_epoch = epoch(text)?,
            ("leader-epoch", [text]) => self.leader_epoch = epoch(text)?,
            ("known-replica" | "known-slave", [host, port]) => {
                self.replicas.insert(endpoint(host, port)?);
            }
            ("known-sentinel", [host, port, text]) => {
                self.sentinels.insert(id(text)?, endpoint(host, port)?);
            }
            // Old releases wrote it without an id. Its next hello brings it back.
            ("known-sentinel", [_, _]) => {}
            ("primary-reboot-down-after-period", [value]) => {
                self.options.set("master-reboot-down-after-period", value).map_err(explain)?;
            }
            ("rename-command", [usual, actual]) => self.options.rename(usual, actual),
            (name, [value]) => self.options.set(name, value).map_err(explain)?,
            _ => return Err(UNKNOWN),
        }
        Ok(())
    }
}

fn explain(bad: BadOption) -> &'static str {
    match bad {
        BadOption::Name => UNKNOWN,
        BadOption::Value => "the value is out of range, or not of the kind that this setting takes",
    }
}

fn id(text: &[u8]) -> Result<SentinelId, &'static str> {
    SentinelId::parse(text).ok_or("Malformed Sentinel id: it has 40 letters and digits")
}

fn epoch(text: &[u8]) -> Result<Epoch, &'static str> {
    Epoch::parse(text).ok_or("an epoch is a whole number, from 0 up")
}

fn endpoint(host: &[u8], port: &[u8]) -> Result<Endpoint, &'static str> {
    Ok(Endpoint {
        host: plain_word(host).ok_or("Can't resolve instance hostname.")?,
        port: number(port, 0).map_err(|_| "Invalid port number.")?,
    })
}
