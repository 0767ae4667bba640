//! Reads redis.conf: one directive on each line, with later lines overriding earlier ones.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use lastwrite_resp::split_args;

use crate::error::{Error, Problem};
use crate::syntax::Syntax;
use crate::{Config, lines, table};

/// Directives of older versions, which Redis 7.2 still skips in a file.
const RETIRED: [&[u8]; 3] =
    [b"list-max-ziplist-entries", b"list-max-ziplist-value", b"lua-replicate-commands"];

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

    /// Like `load`, for a file that is only studied. It passes over the directives that could not be
    /// honoured or are of a later Redis, and gives their names.
    pub fn load_leniently(
        &mut self,
        text: &[u8],
        origin: &Path,
        read: impl FnMut(&Path) -> io::Result<Vec<u8>>,
    ) -> Result<BTreeSet<String>, Error> {
        let mut loader = Loader { passed_over: Some(BTreeSet::new()), ..Loader::new(self, read) };
        loader.load(text, origin).map_err(Error::without_text)?;
        Ok(loader.passed_over.unwrap_or_default())
    }

    /// Applies one directive as a line of a file would, but its value needs no quotes.
    pub fn set_line(&mut self, name: &str, value: &str) -> Result<(), Error> {
        Ok(self.apply(name.as_bytes(), &[value.into()])?)
    }

    fn apply(&mut self, name: &[u8], arguments: &[Vec<u8>]) -> Result<(), Problem> {
        if let Some(file) = &mut self.sentinel
            && name.eq_ignore_ascii_case(b"sentinel")
        {
            return file.apply(arguments).map_err(Problem::refused);
        }
        let Some(directive) = table::find(name) else {
            return check_outside_table(name, arguments);
        };
        let value = match (directive.syntax, arguments) {
            (Syntax::List, [quoted]) => words_of(quoted)?.join(&b' '),
            (Syntax::List, [_, _, ..]) => arguments.join(&b' '),
            (_, [word]) => word.clone(),
            _ => return Err(Problem::refused("wrong number of arguments")),
        };
        let is_save = directive.name == "save";
        let adds_up = is_save && self.history.save_lines_add_up && !value.is_empty();
        let value = if adds_up && !self.save.is_empty() {
            [directive.get(self), value].join(&b' ')
        } else {
            value
        };
        directive.set(self, &value).map_err(Problem::Refused)?;
        self.history.save_lines_add_up |= is_save;
        Ok(())
    }
}

/// Judges the directives that only a file can give, and that `CONFIG` knows nothing of.
fn check_outside_table(name: &[u8], arguments: &[Vec<u8>]) -> Result<(), Problem> {
    let reason = match name.to_ascii_lowercase().as_slice() {
        name if RETIRED.contains(&name) => return Ok(()),
        b"user" if is_unrestricted_default_user(arguments) => return Ok(()),
        b"user" => table::NO_ACLS,
        b"rename-command" => "renaming is not supported, so the command would stay open to all",
        b"loadmodule" => "modules are not supported",
        b"sentinel" => "sentinel directive while not in sentinel mode",
        b"include" => "include works only in a configuration file or on the command line",
        _ => return Err(Problem::unknown(name)),
    };
    Err(Problem::refused(reason))
}

/// A misspelling must not be, since the file would be judged without the line. Nor must a stray word,
/// which could be a password.
fn may_pass_over(name: &[u8], arguments: &[Vec<u8>], problem: &Problem) -> bool {
    match problem {
        Problem::Unknown { .. } => {
            let is_name = name.iter().all(|it| it.is_ascii_alphabetic() || b"-_".contains(it));
            !problem.is_misspelling() && is_name && name.contains(&b'-') && !arguments.is_empty()
        }
        _ if name.eq_ignore_ascii_case(b"sentinel") => false,
        _ => table::find(name).is_none_or(|directive| directive.is_inert()),
    }
}

/// Redis's own `CONFIG REWRITE` adds this `user` line, which restricts nothing, to every file.
fn is_unrestricted_default_user(arguments: &[Vec<u8>]) -> bool {
    let rules = arguments.iter().map(Vec::as_slice);
    let rules = rules.filter(|&rule| rule != b"sanitize-payload" && rule != b"&*");
    rules.eq(["default", "on", "nopass", "~*", "+@all"].map(str::as_bytes))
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
    /// Present if what cannot be honoured is no error.
    passed_over: Option<BTreeSet<String>>,
}

impl<'a, R: FnMut(&Path) -> io::Result<Vec<u8>>> Loader<'a, R> {
    pub(crate) fn new(config: &'a mut Config, read: R) -> Self {
        Self { config, read, open: Vec::new(), passed_over: None }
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
            return match (self.config.apply(name, arguments), &mut self.passed_over) {
                (Err(problem), Some(names)) if may_pass_over(name, arguments, &problem) => {
                    names.insert(String::from_utf8_lossy(name).to_lowercase());
                    Ok(())
                }
                (result, _) => result.map_err(locate),
            };
        }
        let path = self.included_path(arguments).map_err(&locate)?;
        let text = self.fetch(&path).map_err(&locate)?;
        self.load(&text, &path)?;
        // As in Redis, a `save` line overrides an included file's save points.
        self.config.history.save_lines_add_up = false;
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
