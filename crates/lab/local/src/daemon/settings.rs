//! The files that `up` is given: a redis.conf, and a password.

use std::path::Path;

use lastwrite_config::Config;
use lastwrite_scenario::read_at_most;

use super::message::Say;
use super::plan::Options;
use super::problem::{Problem, Result};

const LARGEST_FILE: u64 = 1 << 20;
/// Redis reads no longer one before a client has logged in.
const LONGEST_PASSWORD: u64 = 16 << 10;

#[derive(Default)]
pub(super) struct Settings {
    /// These are the file's directives, without its addresses, paths, roles and passwords.
    pub(super) directives: Option<String>,
    pub(super) is_sharded: bool,
    pub(super) password: Option<Vec<u8>>,
}

impl Settings {
    pub(super) fn read(options: &Options, say: Say) -> Result<Self> {
        let given = options.password_file.as_deref().map(read_password).transpose()?;
        let Some(path) = &options.config_file else {
            return Ok(Self { password: given, ..Self::default() });
        };
        let mut config = read_config(path)?;
        for (name, risk) in
            config.withheld().map(|name| (name, config.left_out().find(|it| it.0 == name)))
        {
            let risk = risk.and_then(|it| it.1).map_or(String::new(), |why| format!(": {why}"));
            say(&format!("Leaving out {name} of {}{risk}.", path.display()));
        }
        let password = given.or(config.requirepass.clone());
        if password.is_none() && config.needs_password() {
            return Err(Problem::new(
                format_args!("{} has only the hash of a password", path.display()),
                "give the password itself with --password-file",
            ));
        }
        config.drop_passwords();
        config.replicaof = None;
        let lines = [config.portable_file(true), config.lines_of_other_releases()].concat();
        let directives = Some(String::from_utf8_lossy(&lines).into_owned());
        Ok(Self { directives, is_sharded: config.is_sharded(), password })
    }
}

fn read_config(path: &Path) -> Result<Config> {
    let text = read_at_most(path, LARGEST_FILE).map_err(unreadable(path))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let include = |included: &Path| read_at_most(&folder.join(included), LARGEST_FILE);
    let config = Config::from_any_form(&text, path, include);
    let config =
        config.map_err(|error| Problem::new(error, "give --config-file a node's redis.conf"))?;
    if config.sentinel.is_some() {
        let cause = format!("{} is a Sentinel's file", path.display());
        return Err(Problem::new(
            cause,
            "give --config-file a node's redis.conf, and use SENTINEL SET on the running Sentinels",
        ));
    }
    Ok(config)
}

/// Editors add a line's end, and some a mark at the start.
fn read_password(path: &Path) -> Result<Vec<u8>> {
    let text = read_at_most(path, LONGEST_PASSWORD).map_err(unreadable(path))?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let mut lines = text.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
    match (lines.next(), lines.next()) {
        (Some(password), None) => Ok(password.to_vec()),
        (first, _) => Err(Problem::new(
            format_args!(
                "{} has {}",
                path.display(),
                first.map_or("no password", |_| "several lines")
            ),
            "give --password-file a file whose only line is the password",
        )),
    }
}

fn unreadable(path: &Path) -> impl FnOnce(std::io::Error) -> Problem {
    move |cause| {
        Problem::new(
            format_args!("cannot read {}: {cause}", path.display()),
            "check the path; nothing was started",
        )
    }
}
