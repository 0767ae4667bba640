//! Reads a command line in the style of `redis-server [redis.conf] [--directive value ...]`.

use std::io;
use std::path::Path;

use crate::Config;
use crate::error::{Error, Problem};
use crate::load::{Loader, words_of};

impl Config {
    /// Builds a configuration from the arguments that follow the program's name. Flags act as
    /// further lines of the file. `read` fetches that file and the ones it includes.
    pub fn from_args(
        args: &[String],
        read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self, Error> {
        let (file, flags) = match args.split_first() {
            Some((file, flags)) if !file.starts_with('-') => (Some(Path::new(file)), flags),
            _ => (None, args),
        };
        let mut lines = lines_of(flags)?;
        let is_sentinel = lines.extract_if(.., |words| is_mode_flag(words)).count() > 0;
        let mut config = if is_sentinel { Self::for_sentinel() } else { Self::default() };
        config.file = file.map(Path::to_owned);
        let mut loader = Loader::new(&mut config, read);
        if let Some(file) = file {
            let text = loader.fetch(file)?;
            loader.load(&text, file)?;
        }
        for words in lines {
            loader.apply(&words, |problem| problem.in_flag(&words))?;
        }
        if let Some(file) = &config.sentinel {
            file.check().map_err(Problem::refused)?;
        }
        config.check_lossless().map_err(Problem::refused)?;
        config.imply_lossless();
        Ok(config)
    }
}

/// With values, `--sentinel` is a line like any other.
fn is_mode_flag(words: &[Vec<u8>]) -> bool {
    matches!(words, [word] if word.eq_ignore_ascii_case(b"sentinel"))
}

/// Groups flags and their values into the words of one line each.
pub(crate) fn lines_of(flags: &[String]) -> Result<Vec<Vec<Vec<u8>>>, Error> {
    let mut lines = Vec::new();
    let mut flags = flags.iter().peekable();
    while let Some(flag) = flags.next() {
        let Some(name) = flag.strip_prefix("--").filter(|name| !name.trim().is_empty()) else {
            let problem = Problem::refused("expected a directive, such as --port 6379");
            return Err(problem.in_flag(&[flag.as_bytes().into()]));
        };
        // One argument may hold a whole line: "--port 6379".
        let mut words = words_of(name.as_bytes()).map_err(|it| it.in_flag(&[name.into()]))?;
        if name.eq_ignore_ascii_case("save") {
            // A bare --save means --save "", since shells and scripts often drop empty arguments.
            if flags.peek().is_none_or(|next| next.starts_with("--")) {
                words.push(Vec::new());
            }
        } else if words.len() == 1 && !is_mode_flag(&words) {
            // The first value is a value even if it looks like a flag, as a password may.
            words.extend(flags.next().map(|value| value.as_bytes().into()));
        }
        while let Some(value) = flags.next_if(|next| !next.starts_with("--")) {
            words.push(value.as_bytes().into());
        }
        lines.push(words);
    }
    Ok(lines)
}
