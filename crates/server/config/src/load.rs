//! Reads redis.conf: one directive on each line, with later lines overriding earlier ones.

use std::io;
use std::path::{Path, PathBuf};

use lastwrite_resp::split_args;

use crate::error::{Error, Problem};
use crate::syntax::Syntax;
use crate::table::Ignoring;
use crate::{Config, default_user, forms, lines, table};

/// Directives of older versions, which Redis 7.2 still skips in a file.
const RETIRED: [&str; 3] =
    ["list-max-ziplist-entries", "list-max-ziplist-value", "lua-replicate-commands"];

impl Config {
    /// Applies one more file. `origin` names it in errors, and `read` fetches what it includes.
    pub fn load(
        &mut self,
        text: &[u8],
        origin: &Path,
        read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<(), Error> {
        Loader::new(self, read).load(text, origin)
    }

    /// Like `load`, for a file that is only simulated. It skips the directives that the server would
    /// refuse or does not know, and `left_out` then names them.
    pub fn load_leniently(
        &mut self,
        text: &[u8],
        origin: &Path,
        read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<(), Error> {
        let mut loader = Loader { is_lenient: true, ..Loader::new(self, read) };
        loader.load(text, origin).map_err(Error::without_text)
    }

    /// Like `load_leniently`, for a sentinel.conf too, the output of `CONFIG GET *`, or a command
    /// line. `is_sharded` then tells whether it turns on cluster mode.
    pub fn from_any_form(
        text: &[u8],
        origin: &Path,
        read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<Self, Error> {
        let first_word = |line| words_of_line(line).ok()?.into_iter().next();
        let mut names = lines::split(text).filter_map(first_word);
        let is_sentinel = names.any(|name| name.eq_ignore_ascii_case(b"sentinel"));
        let mut config = if is_sentinel { Self::for_sentinel() } else { Self::of_redis() };
        config.provenance.is_sharded = Some(false);
        let mut loader = Loader { is_lenient: true, ..Loader::new(&mut config, read) };
        let loaded = match forms::directives(text) {
            None => loader.load(text, origin),
            Some(Err((number, problem))) => Err(problem.in_file(origin, number, b"")),
            Some(Ok(directives)) => directives.iter().try_for_each(|(number, words)| {
                loader.apply(words, |problem| problem.in_file(origin, *number, &words[0]))
            }),
        };
        loaded.map_err(Error::without_text).map(|()| config)
    }

    pub fn is_sharded(&self) -> bool {
        self.provenance.is_sharded == Some(true)
    }

    /// Applies one directive as a line of a file would, but its value needs no quotes, and a new
    /// `requirepass` replaces the hashes of a `user` line.
    pub fn set_line(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let former = self.requirepass.clone();
        self.apply(name.as_bytes(), &[value.into()])?;
        self.drop_hashes_unless_requirepass_is(former.as_deref());
        Ok(())
    }

    fn apply(&mut self, name: &[u8], arguments: &[Vec<u8>]) -> Result<(), Problem> {
        if let Some(file) = &mut self.sentinel
            && name.eq_ignore_ascii_case(b"sentinel")
        {
            return file.apply(arguments).map_err(Problem::refused);
        }
        if let (Some(is_sharded), [value]) = (&mut self.provenance.is_sharded, arguments)
            && name.eq_ignore_ascii_case(b"cluster-enabled")
        {
            *is_sharded = value.eq_ignore_ascii_case(b"yes");
            if *is_sharded {
                return Ok(());
            }
        }
        let Some(directive) = table::find(name) else {
            return self.apply_outside_table(name, arguments);
        };
        let value = match (directive.syntax, arguments) {
            (Syntax::List, []) if directive.name == "save" => Vec::new(),
            (Syntax::List, [quoted]) => words_of(quoted)?.join(&b' '),
            (Syntax::List, [_, _, ..]) => arguments.join(&b' '),
            (_, [word]) => word.clone(),
            _ => return Err(Problem::refused("wrong number of arguments")),
        };
        let value = table::without_cluster_options(directive.name, value);
        let is_save = directive.name == "save";
        let adds_up = is_save && self.provenance.save_lines_add_up && !value.is_empty();
        let value = if adds_up && !self.save.is_empty() {
            [directive.get(self), value].join(&b' ')
        } else {
            value
        };
        directive.set(self, &value).map_err(Problem::Refused)?;
        self.provenance.save_lines_add_up |= is_save;
        Ok(())
    }

    /// Judges the directives that only a file can give, and that `CONFIG` knows nothing of.
    fn apply_outside_table(&mut self, name: &[u8], arguments: &[Vec<u8>]) -> Result<(), Problem> {
        let lower = String::from_utf8_lossy(name).to_ascii_lowercase();
        let reason = match lower.as_str() {
            name if RETIRED.contains(&name) => return Ok(()),
            "user" => {
                self.password_hashes = default_user::parse(arguments).map_err(Problem::refused)?;
                self.provenance.given.insert("user");
                return Ok(());
            }
            "rename-command" => "renaming is not supported, so the command would stay open to all",
            "loadmodule" => "modules are not supported",
            "sentinel" => "sentinel directive while not in sentinel mode",
            "include" => "include works only in a configuration file or on the command line",
            _ => {
                let risk = match table::ignoring(&lower, &arguments.join(&b' ')) {
                    None => return Err(Problem::unknown(name)),
                    Some(Ignoring::Unsafe(why)) => return Err(Problem::refused(why)),
                    Some(Ignoring::Skews(why)) => Some(why),
                    Some(Ignoring::Harmless) => None,
                };
                self.keep_for_other_releases(&lower, arguments);
                self.leave_out(lower, risk);
                return Ok(());
            }
        };
        Err(Problem::refused(reason))
    }
}

/// The words of a line of a file; a comment has none.
pub(crate) fn words_of_line(line: &[u8]) -> Result<Vec<Vec<u8>>, Problem> {
    let line = line.trim_ascii();
    if line.starts_with(b"#") { Ok(Vec::new()) } else { words_of(line) }
}

pub(crate) fn words_of(text: &[u8]) -> Result<Vec<Vec<u8>>, Problem> {
    if text.contains(&0) {
        return Err(Problem::refused("a zero byte is not text; save the file as UTF-8"));
    }
    split_args(text).map_err(|_| Problem::refused("Unbalanced quotes in configuration line"))
}

/// Applies lines to a configuration, following `include`.
pub(crate) struct Loader<'a, R> {
    config: &'a mut Config,
    read: R,
    /// The files being read, outermost first.
    open: Vec<PathBuf>,
    /// Whether what cannot be honoured is no error.
    is_lenient: bool,
}

impl<'a, R: FnMut(&Path) -> io::Result<Vec<u8>>> Loader<'a, R> {
    pub(crate) fn new(config: &'a mut Config, read: R) -> Self {
        Self { config, read, open: Vec::new(), is_lenient: false }
    }

    pub(crate) fn fetch(&mut self, path: &Path) -> Result<Vec<u8>, Problem> {
        (self.read)(path).map_err(|cause| Problem::Unreadable { path: path.into(), cause })
    }

    pub(crate) fn load(&mut self, text: &[u8], origin: &Path) -> Result<(), Error> {
        self.open.push(origin.into());
        for (line, number) in lines::split(text).zip(1..) {
            let locate = |problem: Problem| problem.in_file(origin, number, line);
            self.apply(&words_of_line(line).map_err(locate)?, locate)?;
        }
        self.open.pop();
        Ok(())
    }

    /// Applies the words of one line. `locate` says where that line is, should it be at fault.
    pub(crate) fn apply(
        &mut self,
        words: &[Vec<u8>],
        locate: impl Fn(Problem) -> Error,
    ) -> Result<(), Error> {
        let Some((name, arguments)) = words.split_first() else { return Ok(()) };
        if !name.eq_ignore_ascii_case(b"include") {
            let applied = match self.config.apply(name, arguments) {
                Err(problem) if self.is_lenient => self.config.tolerate(name, arguments, problem),
                result => result,
            };
            return applied.map_err(locate);
        }
        let path = self.included_path(arguments).map_err(&locate)?;
        let text = self.fetch(&path).map_err(&locate)?;
        self.load(&text, &path)?;
        // As in Redis, a `save` line overrides an included file's save points.
        self.config.provenance.save_lines_add_up = false;
        Ok(())
    }

    fn included_path(&self, arguments: &[Vec<u8>]) -> Result<PathBuf, Problem> {
        let [name] = arguments else { return Err(Problem::refused("wrong number of arguments")) };
        let name = String::from_utf8_lossy(name);
        if name.contains(['*', '?', '[']) {
            return Err(Problem::refused("wildcards are not supported; include each file by name"));
        }
        // Redis enters `dir` as soon as it reads that line, so later paths start there.
        let dir = &self.config.dir;
        let path = if dir == Path::new(".") { PathBuf::from(&*name) } else { dir.join(&*name) };
        if self.open.contains(&path) {
            return Err(Problem::refused("this file includes itself, directly or through another"));
        }
        Ok(path)
    }
}
