//! Makes `maxclients` fit the limit on open files, so that clients cannot starve a save.

use std::io;

use lastwrite_config::Config;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// These are for listeners, the link to a master, and the files of a save, a rewrite and a sync.
const RESERVED: u64 = 32;

/// Raises the limit as far as it goes. If that is too little, lowers `maxclients` and says so.
pub(super) fn fit(config: &mut Config) -> io::Result<Option<String>> {
    let wanted = config.maxclients as u64 + RESERVED;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // A system that has no maximum may still refuse an unlimited number.
    let raised = maximum.unwrap_or(wanted.max(current.unwrap_or(0)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum });
    match getrlimit(Resource::Nofile).current {
        Some(limit @ ..=RESERVED) => Err(io::Error::other(format!(
            "A 'ulimit -n' of {limit} is not enough to start. Raise it to {wanted}. Exiting."
        ))),
        Some(limit) if limit < wanted => {
            config.maxclients = (limit - RESERVED) as usize;
            Ok(Some(format!(
                "maxclients is lowered to {}, because 'ulimit -n' is {limit}",
                config.maxclients
            )))
        }
        _ => Ok(None),
    }
}
