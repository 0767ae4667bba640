//! One connection of an application, whose writes go into the history like any client's.

use lastwrite_commands::Flags;
use lastwrite_history::{Call, ConnectionId, Effect, Key, OperationId};
use lastwrite_resp::{Frame, OwnedArgs};
use lastwrite_scenario::NodeId;

use crate::client::Command;
use crate::connection::Connection;
use crate::context::RunContext;

pub(crate) struct Session<'a> {
    context: &'a RunContext<'a>,
    pub(crate) node: NodeId,
    pub(crate) connection: Connection,
    id: ConnectionId,
    db: u32,
    /// What the open transaction will write.
    queued: Option<Call>,
}

/// Whose commands a client sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Author {
    /// A built-in application, which keeps to its own keys.
    BuiltIn,
    /// A user of the library. The audit needs the words, since they can change anyone's keys.
    User,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        context: &'a RunContext<'a>,
        client: Option<&str>,
        node: NodeId,
        connection: Connection,
    ) -> Self {
        let mut history = context.history.borrow_mut();
        let id = history.connect(node, connection.address, connection.own_requests);
        client.into_iter().for_each(|client| history.assign(id, client));
        Self { context, node, connection, id, db: 0, queued: None }
    }

    /// Records a command as sent, and gives its operation if the history keeps it.
    pub(crate) fn record(&mut self, command: &Command, author: Author) -> Option<OperationId> {
        let words = (author == Author::User)
            .then(|| command.iter().map(|word| word.clone().into_bytes()).collect::<Vec<_>>());
        let effect = match self.call(command) {
            Some(call) => Some(Effect::Call(Call { words, ..call })),
            None => words.map(Effect::Command),
        };
        self.context.history.borrow_mut().record(self.id, effect, self.context.now())
    }

    pub(crate) fn record_reply(&mut self, command: &Command, reply: &Frame) {
        if let [name, db] = command.as_slice()
            && name.eq_ignore_ascii_case("select")
            && matches!(reply, Frame::Simple(_))
        {
            self.db = db.parse().unwrap_or(self.db);
        }
        // A poll that found nothing is no write, whichever way its reply says so.
        let is_idle_claim = command.first().is_some_and(|it| it.eq_ignore_ascii_case("xautoclaim"))
            && matches!(reply, Frame::Array(parts) if parts.get(1) == Some(&Frame::Array(vec![])));
        let reply = if is_idle_claim { Frame::Null } else { reply.clone() };
        self.context.history.borrow_mut().receive(self.id, reply, self.context.now());
    }

    /// What the command writes when it is answered. A transaction writes with its `EXEC`.
    fn call(&mut self, command: &Command) -> Option<Call> {
        let args: OwnedArgs = command.iter().map(String::as_bytes).collect();
        let spec = command.first().and_then(|_| lastwrite_commands::resolve(args.args()).ok())?;
        let is_script = matches!(spec.name, "eval" | "evalsha");
        match spec.name {
            "multi" => _ = self.queued.get_or_insert_default(),
            "discard" | "reset" => self.queued = None,
            "exec" => return self.queued.take().filter(|call| !call.keys.is_empty()),
            _ if is_script || spec.flags.contains(Flags::WRITE) => {
                let keys = lastwrite_commands::written_keys(args.args());
                let keys = keys.into_iter().map(|name| Key::named(self.db, name));
                let adds_data = is_script || spec.flags.contains(Flags::DENYOOM);
                let Some(queued) = &mut self.queued else {
                    return Some(Call { keys: keys.collect(), adds_data, ..Call::default() });
                };
                queued.keys.extend(keys);
                queued.adds_data |= adds_data;
            }
            _ => {}
        }
        None
    }
}

pub(crate) fn may_write(command: &Command) -> bool {
    let args: OwnedArgs = command.iter().map(String::as_bytes).collect();
    let spec = command.first().and_then(|_| lastwrite_commands::resolve(args.args()).ok());
    spec.is_some_and(|it| it.flags.contains(Flags::WRITE) || matches!(it.name, "eval" | "evalsha"))
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.context.history.borrow_mut().close(self.id, self.context.now());
    }
}
