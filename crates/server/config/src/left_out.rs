//! The lines that a simulation can do without, and whether that may change its result.

use crate::Config;
use crate::error::Problem;
use crate::table::{self, Ignoring};

const CLUSTER: &str = "this is a node of a Redis Cluster, which a scenario describes with \
                       [cluster]; without this line, the file is for a master and its replicas";
const COMMAND_LINE: &str = "this is a command line, not a configuration file; write each \
                            --directive on a line of its own, without the dashes";

/// Replicas and Sentinels send these.
const REPLICATION_COMMANDS: [&str; 14] = [
    "client",
    "config",
    "exec",
    "info",
    "multi",
    "ping",
    "psync",
    "publish",
    "replconf",
    "replicaof",
    "select",
    "slaveof",
    "subscribe",
    "sync",
];

impl Config {
    /// The directives of a file that were not applied, in alphabetical order. One that can change
    /// which writes survive comes with the reason.
    pub fn left_out(&self) -> impl Iterator<Item = (&str, Option<&'static str>)> {
        self.provenance.left_out.iter().map(|(name, risk)| (name.as_str(), *risk))
    }

    pub(crate) fn leave_out(&mut self, name: String, risk: Option<&'static str>) {
        let known = self.provenance.left_out.entry(name).or_default();
        *known = known.or(risk);
    }

    /// Leaves out a line that the server would refuse for `problem`, unless the file would then be
    /// taken for something that it is not.
    pub(crate) fn tolerate(
        &mut self,
        name: &[u8],
        arguments: &[Vec<u8>],
        problem: Problem,
    ) -> Result<(), Problem> {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        let first = arguments.first().map_or(&[][..], Vec::as_slice);
        let risk = match (name.as_str(), &problem) {
            ("cluster-enabled", _) if first.eq_ignore_ascii_case(b"yes") => {
                return Err(Problem::refused(CLUSTER));
            }
            ("sentinel" | "cluster-enabled", _) => return Err(problem),
            (_, Problem::Unknown { .. }) if is_command_line(&name, arguments) => {
                return Err(Problem::refused(COMMAND_LINE));
            }
            // A stray word could be a password, and must not be listed.
            (_, Problem::Unknown { .. })
                if problem.is_misspelling() || !is_name(&name) || arguments.is_empty() =>
            {
                return Err(problem);
            }
            (_, Problem::Unknown { .. }) => {
                self.keep_for_other_releases(&name, arguments);
                Some("what it does is not known here")
            }
            ("loadmodule", _) => Some("a module's data and commands are not simulated"),
            ("rename-command", _) => (REPLICATION_COMMANDS.iter())
                .any(|command| first.eq_ignore_ascii_case(command.as_bytes()))
                .then_some("it renames a command that replicas or Sentinels need"),
            _ => match (table::find(name.as_bytes()), table::ignoring(&name, first)) {
                (Some(directive), _) if !directive.is_inert() => return Err(problem),
                (_, Some(Ignoring::Unsafe(why))) => Some(why),
                _ => None,
            },
        };
        self.leave_out(name, risk);
        Ok(())
    }
}

/// A module's own directives have a dot after its name.
fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.contains(['-', '.'])
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_command_line(first_word: &str, arguments: &[Vec<u8>]) -> bool {
    first_word.starts_with("--")
        || ["-server", "-sentinel"].iter().any(|ending| first_word.ends_with(ending))
        || arguments.iter().any(|word| word.starts_with(b"--"))
}
