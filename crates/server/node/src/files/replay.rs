//! Running the commands of an AOF.

use lastwrite_base::{Bug, Quirk, UnixMillis};
use lastwrite_commands::{
    Call, Command, Counters, Effects, Error, Expiry, Handler, PubSubCommand, ServerCommand,
    Settings,
};
use lastwrite_resp::{Args, Protocol, Reply};
use lastwrite_store::{DbIndex, Keyspace};

use super::Loaded;
use super::replay_scripts::ScriptReplay;
use crate::lookahead::Lookahead;

const NO_SUBSCRIBERS: &[u8] = b":0\r\n";

/// What the commands of an AOF run with.
pub(crate) struct Replay {
    pub(super) db: DbIndex,
    now: UnixMillis,
    pub(super) settings: Settings,
    reply: Vec<u8>,
    effects: Effects,
    counters: Counters,
    lookahead: Lookahead,
    /// Effects are logged in a form that draws nothing from this.
    rng: fastrand::Rng,
}

impl Replay {
    pub(crate) fn new(settings: Settings, now: UnixMillis) -> Self {
        let mut effects = Effects::default();
        effects.set_recording(false);
        Self {
            db: DbIndex(0),
            now,
            settings,
            reply: Vec::new(),
            effects,
            counters: Counters::default(),
            lookahead: Lookahead::default(),
            rng: fastrand::Rng::with_seed(0),
        }
    }

    pub(super) fn apply(
        &mut self,
        args: Args<'_>,
        scripts: &mut ScriptReplay,
        loaded: &mut Loaded,
    ) -> Result<(), String> {
        let command = lastwrite_commands::lookup_as(args, self.settings.refuses_later_releases)
            .map_err(|error| error.to_string().escape_debug().to_string())?;
        let skips_failures = self.settings.profile.has(Quirk::FailedCommandConfirmed);
        let succeeded = match command.handler {
            Handler::Server(ServerCommand::Script(which)) => {
                scripts.apply(which, args, self, loaded)?
            }
            _ => match self.call(command, args, Protocol::Resp2, &mut loaded.keyspace)? {
                // Going on would put the writes that follow into the wrong database.
                Err(error) if command.name == "select" => {
                    return Err(format!("{error}; raise 'databases'"));
                }
                // An option of a later server. Skipping the command would lose its write unnoticed.
                Err(error @ (Error::Syntax | Error::Unsupported(_))) if !skips_failures => {
                    return Err(format!("'{}': {error}", command.name));
                }
                reply => reply.is_ok(),
            },
        };
        loaded.failed_commands += u64::from(!succeeded);
        Ok(())
    }

    /// Gives the command's reply. The outer error is for a command that needs a running server.
    pub(super) fn call(
        &mut self,
        command: &Command,
        args: Args<'_>,
        protocol: Protocol,
        keyspace: &mut Keyspace,
    ) -> Result<Result<&[u8], Error>, String> {
        let handler = match command.handler {
            Handler::Data(handler) => handler,
            Handler::Server(ServerCommand::FlushAll) => lastwrite_commands::flush_all,
            Handler::Server(ServerCommand::PubSub(
                PubSubCommand::Publish | PubSubCommand::SPublish,
            )) => return Ok(Ok(NO_SUBSCRIBERS)),
            Handler::Server(_) => return Err(format!("'{}' has no place in an AOF", command.name)),
        };
        self.reply.clear();
        self.lookahead.pass(args, keyspace.db(self.db));
        let mut call = Call {
            keyspace,
            db: self.db,
            args,
            now: self.now,
            // A key that is due by now may have been alive when the next command was logged.
            expiry: match self.settings.bugs.has(Bug::ExpireWhileLoading) {
                true => Expiry::Delete,
                false => Expiry::Ignore,
            },
            reply: Reply::new(&mut self.reply, protocol),
            effects: &mut self.effects,
            counters: &mut self.counters,
            rng: &mut self.rng,
            settings: self.settings,
        };
        let result = handler(&mut call);
        self.db = call.db;
        self.effects.take_garbage();
        self.effects.clear();
        Ok(result.map(|()| self.reply.as_slice()))
    }
}
