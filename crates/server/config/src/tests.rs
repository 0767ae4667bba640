//! Expected replies and defaults are those of Redis 7.2.11.

mod command;
mod forms;
mod load;
mod other_servers;
mod rewrite;
mod sentinel;

use std::io;
use std::path::Path;

use crate::{Config, Error};

/// Starts from `args`, on a disk that holds only `files`.
fn start(args: &[&str], files: &[(&str, &[u8])]) -> Result<Config, Error> {
    let args: Vec<_> = args.iter().map(|&arg| arg.to_owned()).collect();
    Config::from_args(&args, |path| {
        let file = files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| text.to_vec()).ok_or(io::ErrorKind::NotFound.into())
    })
}

fn load(text: impl AsRef<[u8]>) -> Result<Config, Error> {
    start(&["redis.conf"], &[("redis.conf", text.as_ref())])
}

fn value(config: &Config, name: &str) -> String {
    let (_, value) = config.get([name.as_bytes()].into_iter()).remove(0);
    String::from_utf8(value).unwrap()
}

fn set(config: &Config, pairs: &[(&str, &str)]) -> Result<Config, String> {
    let pairs: Vec<_> = pairs.iter().map(|(name, to)| (name.as_bytes(), to.as_bytes())).collect();
    config.with_changes(&pairs, false).map_err(|error| error.to_string())
}
