//! The commands that steps send, as an operator would type them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;

use lastwrite_history::{ConnectionId, Effect, StepError, show_reply};
use lastwrite_resp::Frame;
use lastwrite_scenario::NodeId;

use crate::connection::Connection;
use crate::context::RunContext;
use crate::probe::POLL_INTERVAL;
use crate::world::Caller;

pub(crate) struct Console<'a> {
    context: &'a RunContext<'a>,
    /// `send` steps take turns on one connection to each node, so `SELECT` and `WAIT` make sense.
    idle: RefCell<BTreeMap<NodeId, Session>>,
}

struct Session {
    id: ConnectionId,
    connection: Connection,
}

impl<'a> Console<'a> {
    pub(crate) fn new(context: &'a RunContext<'a>) -> Self {
        Self { context, idle: RefCell::default() }
    }

    /// Ends when the node has taken the role, or is not running and will take it at its next start.
    pub(crate) async fn replica_of(
        &self,
        node: NodeId,
        master: [&str; 2],
    ) -> Result<(), StepError> {
        let context = self.context;
        let command = ["REPLICAOF", master[0], master[1]].map(str::as_bytes);
        let call = async |command: &[&[u8]]| {
            context.connect(Caller::Driver, node).await?.call(command).await
        };
        let retry = async {
            loop {
                match call(&command).await {
                    Ok(Frame::Simple(_)) => break,
                    Ok(Frame::Error(error)) if error.starts_with("LOADING") => {}
                    Ok(other) => return Err(StepError::RoleRefused(show_reply(&other))),
                    Err(_) => {}
                }
                context.sleep(POLL_INTERVAL).await;
            }
            // Beside Sentinels, a node's file is what remembers its role.
            if context.scenario.sentinel.is_some()
                && let Ok(Frame::Simple(_)) = call(&[b"CONFIG", b"REWRITE"]).await
            {
                context.note_role_stored(node);
            }
            Ok(())
        };
        tokio::select! {
            biased;
            () = context.world.stopped(node) => Ok(()),
            result = retry => result,
        }
    }

    pub(crate) async fn send(&self, node: NodeId, command: &[Vec<u8>]) -> io::Result<Frame> {
        let (context, history) = (self.context, &self.context.history);
        let Session { id, mut connection } = self.session(node).await?;
        let effect = Effect::Command(command.to_vec());
        history.borrow_mut().send(id, effect, None, context.now(), connection.output());
        let reply = tokio::select! {
            biased;
            reply = connection.receive() => reply,
            error = self.fallen_silent(node) => Err(error),
        };
        let reply = reply.inspect_err(|_| self.close(id))?;
        history.borrow_mut().receive(id, reply.clone(), context.now());
        if let (Some(password), Frame::Simple(_)) = (new_password(command), &reply) {
            context.set_password(node, Some(password));
        }
        self.disconnect(node);
        self.idle.borrow_mut().insert(node, Session { id, connection });
        Ok(reply)
    }

    /// Closes the idle connection to a node, if there is one.
    pub(crate) fn disconnect(&self, node: NodeId) {
        if let Some(session) = self.idle.borrow_mut().remove(&node) {
            self.close(session.id);
        }
    }

    /// A host without power never closes its connections. A last reply may still be on its way.
    async fn fallen_silent(&self, node: NodeId) -> io::Error {
        self.context.world.stopped(node).await;
        self.context.sleep(POLL_INTERVAL).await;
        io::Error::other("the node stopped")
    }

    async fn session(&self, node: NodeId) -> io::Result<Session> {
        let status = self.context.world.status(node);
        if let Some(obstacle) = status.obstacle().filter(|_| !status.has_process()) {
            return Err(io::Error::other(obstacle));
        }
        if let Some(mut session) = self.idle.borrow_mut().remove(&node) {
            if session.connection.is_idle() {
                return Ok(session);
            }
            self.close(session.id);
        }
        let connection = self.context.connect(Caller::Driver, node).await?;
        let mut history = self.context.history.borrow_mut();
        let id = history.connect(node, connection.address, connection.own_requests);
        Ok(Session { id, connection })
    }

    fn close(&self, id: ConnectionId) {
        self.context.history.borrow_mut().close(id, self.context.now());
    }
}

/// The value that a `CONFIG SET` gives to `requirepass`.
fn new_password(command: &[Vec<u8>]) -> Option<&[u8]> {
    let is = |word: &[u8], name: &str| word.eq_ignore_ascii_case(name.as_bytes());
    let (head, settings) = command.as_chunks::<2>().0.split_first()?;
    let [_, password] = settings.iter().find(|[name, _]| is(name, "requirepass"))?;
    (is(&head[0], "config") && is(&head[1], "set")).then_some(password)
}
