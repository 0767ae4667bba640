//! The files that `advise` reads.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lastwrite_advise::Watch;
use lastwrite_config::{Config, GroupOptions, GroupRecord};
use lastwrite_scenario::read_at_most;

use super::Options;
use crate::Error;
use crate::error::{Kind, shown};

const LARGEST_FILE: u64 = 1 << 20;
const USUAL_SENTINELS: usize = 3;

pub(super) struct Inputs {
    /// What a report calls the master's settings.
    pub(super) name: String,
    pub(super) master: Config,
    pub(super) replica: Config,
    group: Option<GroupRecord>,
    /// Every file that was read, so that none is written over.
    pub(super) paths: Vec<PathBuf>,
}

impl Inputs {
    pub(super) fn read(file: &Path, options: &Options) -> Result<Self, Error> {
        let mut paths = Vec::new();
        let (mut master, mut name) = (read(file, &mut paths)?, shown(origin(file)));
        let mut group = None;
        if file.metadata().is_ok_and(|it| it.is_file() && it.len() == 0) {
            name += " (empty, so all defaults)";
        }
        if master.sentinel.is_some() && options.sentinel_conf.is_none() {
            group = Some(slowest_group(&master, file)?);
            (master, name) = (Config::of_redis(), format!("Redis's default file under {name}"));
        }
        if let Some(path) = &options.sentinel_conf {
            group = Some(slowest_group(&read(path, &mut paths)?, path)?);
        }
        let replica = options.replica_conf.as_ref().map(|path| read(path, &mut paths));
        let replica = replica.transpose()?.unwrap_or_else(|| master.clone());
        if master.sentinel.is_some() || replica.sentinel.is_some() {
            return Err(Kind::SentinelForNode.into());
        }
        Ok(Self { name, master, replica, group, paths })
    }

    pub(super) fn sentinel_count(&self, options: &Options) -> usize {
        match (options.sentinels, &self.group) {
            (0, Some(group)) if group.sentinels.is_empty() => {
                USUAL_SENTINELS.max(group.options.quorum).min(9)
            }
            (0, Some(group)) => (group.sentinels.len() + 1).min(9),
            (count, _) => count.into(),
        }
    }

    pub(super) fn watch(&self, options: &Options, is_cluster: bool) -> Watch {
        let of_file = self.group.as_ref().map(|group| &group.options);
        let usual = match is_cluster {
            true => self.master.cluster_node_timeout(),
            false => of_file.unwrap_or(&GroupOptions::default()).down_after,
        };
        Watch {
            down_after: options.down_after.unwrap_or(usual).min(Duration::from_hours(1)),
            quorum: of_file.map(|it| it.quorum),
            failover_timeout: of_file.map(|it| it.failover_timeout.min(Duration::from_hours(1))),
            parallel_syncs: of_file.map(|it| it.parallel_syncs.min(options.replicas.into())),
            reboot_down_after: of_file.map(|it| it.reboot_down_after).filter(|it| !it.is_zero()),
            is_locked_out: of_file.is_some_and(|it| {
                let is_admitted = |password: &Vec<u8>| self.master.admits(b"default", password);
                self.master.needs_password()
                    && it.auth_user.is_none()
                    && !it.auth_pass.as_ref().is_some_and(is_admitted)
            }),
            is_coordinated: false,
        }
    }
}

fn origin(path: &Path) -> &Path {
    if path == "-" { Path::new("standard input") } else { path }
}

fn read(path: &Path, paths: &mut Vec<PathBuf>) -> Result<Config, Error> {
    let text = if path == "-" { standard_input() } else { read_at_most(path, LARGEST_FILE) };
    let text = text.map_err(Error::reading(origin(path)))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    paths.push(path.to_owned());
    let include = |included: &Path| {
        paths.push(folder.join(included));
        read_at_most(&folder.join(included), LARGEST_FILE)
    };
    Ok(Config::from_any_form(&text, origin(path), include)?)
}

/// A command that has failed leaves nothing in a pipe, and that must not pass for the defaults.
fn standard_input() -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    io::stdin().take(LARGEST_FILE + 1).read_to_end(&mut text)?;
    match text.len() as u64 {
        _ if text.trim_ascii().is_empty() => Err(io::Error::other("it is empty")),
        ..=LARGEST_FILE => Ok(text),
        _ => Err(io::Error::other("larger than the limit of 1 MiB")),
    }
}

/// Of several masters, the one that is missed last has the most to lose.
fn slowest_group(config: &Config, path: &Path) -> Result<GroupRecord, Kind> {
    let groups = config.sentinel.iter().flat_map(|file| file.groups.values());
    let groups = groups.filter(|group| group.master.is_some());
    let slowest = groups.max_by_key(|group| group.options.down_after).cloned();
    slowest.ok_or_else(|| Kind::NothingMonitored(origin(path).to_owned()))
}
