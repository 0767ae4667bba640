//! Reads a client's `commands`.
//!
//! Only commands on data are taken. So none can configure a server, or change what a reply means.

use lastwrite_commands::{Command, Handler, PubSubCommand, ScriptCommand, ServerCommand, resolve};
use lastwrite_resp::{OwnedArgs, split_args};

use super::lines::selection;
use super::{Block, RecordedWrite, Traffic, Words};

pub(crate) struct Listing {
    databases: u32,
    db: u32,
    writes: Vec<RecordedWrite>,
    text: Vec<u8>,
}

impl Listing {
    pub(crate) fn new(databases: u32) -> Self {
        Self { databases, db: 0, writes: Vec::new(), text: Vec::new() }
    }

    pub(crate) fn add_command(&mut self, line: &str) -> Result<(), &'static str> {
        let (command, words) = self.parse(line)?;
        let block = Block::of(command, &words, self.db);
        let name = command.name.split('|').next().unwrap_or_default();
        self.add(RecordedWrite { block, ..RecordedWrite::new(name, self.db, vec![words], false) });
        Ok(())
    }

    pub(crate) fn add_transaction(&mut self, lines: &[String]) -> Result<(), &'static str> {
        let commands = lines.iter().map(|line| self.parse(line).map(|(_, words)| words));
        let commands = commands.collect::<Result<Vec<_>, _>>()?;
        // A transaction that is refused would leave the connection in another database than we think.
        if commands.iter().rev().find_map(selection).is_some_and(|db| db != self.db) {
            return Err("a transaction must end in the database in which it began");
        }
        self.add(RecordedWrite::new("multi", self.db, commands, true));
        Ok(())
    }

    pub(crate) fn finish(self) -> Traffic {
        Traffic::of(self.writes, None, &self.text, None)
    }

    fn add(&mut self, write: RecordedWrite) {
        self.db = write.dbs[1];
        self.writes.push(write);
    }

    /// The cause never repeats the line, which may hold a password.
    fn parse(&mut self, line: &str) -> Result<(&'static Command, Words), &'static str> {
        self.text.extend(line.bytes().chain(*b"\n"));
        let words = split_args(line.as_bytes()).map_err(|_| "its quotes are not balanced")?;
        let command = resolve(OwnedArgs::from_iter(&words).args())
            .map_err(|_| "its command is unknown to our node")?;
        if !command.accepts(words.len()) {
            return Err("it has the wrong number of arguments");
        }
        if command.name == "select" && selection(&words).is_none_or(|db| db >= self.databases) {
            return Err("not every node has that database");
        }
        match command.handler {
            Handler::Data(_)
            | Handler::Server(
                ServerCommand::FlushAll
                | ServerCommand::Watch
                | ServerCommand::Unwatch
                | ServerCommand::Script(ScriptCommand::Eval | ScriptCommand::EvalRo)
                | ServerCommand::PubSub(PubSubCommand::Publish | PubSubCommand::SPublish),
            ) => Ok((command, words)),
            Handler::Server(ServerCommand::Multi | ServerCommand::Exec) => {
                Err("write a transaction as an array of its commands")
            }
            Handler::Server(ServerCommand::Wait | ServerCommand::WaitAof) => {
                Err("give WAIT and WAITAOF as the client's `confirm`")
            }
            Handler::Server(_) => Err("it is no command on data, and so is for a step to send"),
        }
    }
}
