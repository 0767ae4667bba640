//! Running the commands of an AOF.

use lastwrite_bugs::Bug;
use lastwrite_commands::{Call, Counters, Effects, Expiry, Handler, ServerCommand, Settings};
use lastwrite_resp::{Args, Protocol, Reply};
use lastwrite_store::{DbIndex, UnixMillis};

use super::Loaded;
use crate::lookahead::Lookahead;

/// What the commands of an AOF run with.
pub(super) struct Replay {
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
    pub(super) fn new(settings: Settings, now: UnixMillis) -> Self {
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

    pub(super) fn apply(&mut self, args: Args<'_>, loaded: &mut Loaded) -> Result<(), String> {
        let command = lastwrite_commands::lookup(args)
            .map_err(|error| error.to_string().escape_debug().to_string())?;
        let handler = match command.handler {
            Handler::Data(handler) => handler,
            Handler::Server(ServerCommand::FlushAll) => lastwrite_commands::flush_all,
            Handler::Server(_) => return Err(format!("'{}' has no place in an AOF", command.name)),
        };
        self.lookahead.pass(args, loaded.keyspace.db(self.db));
        let mut call = Call {
            keyspace: &mut loaded.keyspace,
            db: self.db,
            args,
            now: self.now,
            // A key that is due by now may have been alive when the next command was logged.
            expiry: match self.settings.bugs.has(Bug::ExpireWhileLoading) {
                true => Expiry::Delete,
                false => Expiry::Ignore,
            },
            reply: Reply::new(&mut self.reply, Protocol::Resp2),
            effects: &mut self.effects,
            counters: &mut self.counters,
            rng: &mut self.rng,
            settings: self.settings,
        };
        let result = handler(&mut call);
        self.db = call.db;
        self.reply.clear();
        self.effects.take_garbage();
        self.effects.clear();
        match result {
            // Going on would put the writes that follow into the wrong database.
            Err(error) if command.name == "select" => {
                return Err(format!("{error}; raise 'databases'"));
            }
            Err(_) => loaded.failed_commands += 1,
            Ok(()) => {}
        }
        Ok(())
    }
}
