//! A client library in small: one request at a time, on a connection that it opens when needed.

use std::io;
use std::time::Duration;

use lastwrite_history::{CallError, OperationId, is_refusal};
use lastwrite_resp::{Frame, encode_command, parse_i64};
use lastwrite_scenario::{Confirm, NodeId, Seed, Target};

use crate::context::RunContext;
use crate::pace::RetryDelay;
use crate::route::Route;
use crate::session::{Author, Session, may_write};
use crate::world::Caller;

pub(crate) type Command = Vec<String>;

/// A call that fails ends only after a pause, so a loop may try again at once.
pub struct Client<'a> {
    context: &'a RunContext<'a>,
    /// The final reader has none, and uses the driver's links.
    name: Option<String>,
    author: Author,
    target: Target,
    route: Route,
    /// A call takes the session out, so that one which is cut short leaves no reply behind.
    open: Option<Session<'a>>,
    /// The last request that was answered, if the history keeps it.
    last_write: Option<OperationId>,
    retry_delay: RetryDelay,
}

impl<'a> Client<'a> {
    pub fn new(context: &'a RunContext<'a>, name: Option<String>, target: Target) -> Self {
        let retry_delay =
            RetryDelay::new(Seed(context.scenario.seed), name.as_deref().unwrap_or_default());
        let (author, route) = (Author::BuiltIn, Route::new(target));
        Self { context, name, author, target, route, open: None, last_write: None, retry_delay }
    }

    /// A client whose commands come from a user of the library, and may therefore change any key.
    pub fn of_user(context: &'a RunContext<'a>, name: String, target: Target) -> Self {
        Self { author: Author::User, ..Self::new(context, Some(name), target) }
    }

    pub(crate) fn last_write(&self) -> Option<OperationId> {
        self.last_write
    }

    pub async fn call(&mut self, command: Command) -> Result<Frame, CallError> {
        self.call_blocking(command, Duration::ZERO).await
    }

    /// Sends a command that may block for `blocks`, and waits that much longer.
    pub(crate) async fn call_blocking(
        &mut self,
        command: Command,
        blocks: Duration,
    ) -> Result<Frame, CallError> {
        self.pipeline(&[command], blocks).await
    }

    /// The replies to the commands, run between `MULTI` and `EXEC`.
    pub(crate) async fn transaction(
        &mut self,
        commands: impl IntoIterator<Item = Command>,
    ) -> Result<Vec<Frame>, CallError> {
        let commands: Vec<_> = [vec!["MULTI".to_owned()]]
            .into_iter()
            .chain(commands)
            .chain([vec!["EXEC".to_owned()]])
            .collect();
        Ok(items(self.pipeline(&commands, Duration::ZERO).await?))
    }

    /// Whether the scenario's `confirm`, if it has one, vouches for the write just made.
    pub(crate) async fn confirm(&mut self) -> bool {
        let Some(confirm) = self.context.scenario.apps.confirm else { return true };
        // On a new connection it would be about no write at all.
        if !self.is_connected() {
            return false;
        }
        let wanted = match confirm {
            Confirm::Wait { replicas, .. } => vec![replicas],
            Confirm::WaitAof { local, replicas, .. } => vec![local, replicas],
        };
        let now = self.context.now();
        let blocks = self.context.confirmed_by(confirm, now).saturating_sub(now);
        let command = confirm.to_string().split(' ').map(String::from).collect();
        let reply = self.exchange(&[command], blocks, self.last_write.zip(Some(confirm))).await;
        let counts = match self.conclude(reply).await {
            Ok(Frame::Array(counts)) => counts,
            Ok(count) => vec![count],
            Err(_) => return false,
        };
        counts.iter().zip(wanted).all(|(count, wanted)| number(count) >= Some(wanted.into()))
    }

    /// The next frame on a subscribed connection. After a silence it sends `PING`, whose reply
    /// comes as a frame too. An error means that the subscription is gone.
    pub(crate) async fn listen(&mut self) -> Result<Frame, CallError> {
        let (context, timeout) = (self.context, self.context.scenario.apps.timeout);
        let mut session = self.open.take().ok_or(CallError::Unsent)?;
        let (node, connection) = (session.node, &mut session.connection);
        let listening = async {
            match context.before(context.now() + timeout, connection.receive()).await {
                Some(frame) => frame,
                None => connection.call(&[b"PING"]).await,
            }
        };
        let attempt = attempt(context, self.target, node, timeout, listening);
        let frame = attempt.await.ok_or(CallError::Unanswered)?;
        self.open = Some(session);
        Ok(frame)
    }

    /// Closes the connection, as a crash of the application does.
    pub(crate) fn disconnect(&mut self) {
        self.open = None;
    }

    /// Gives the last reply.
    async fn pipeline(
        &mut self,
        commands: &[Command],
        blocks: Duration,
    ) -> Result<Frame, CallError> {
        let began = self.context.now();
        let reply = self.exchange(commands, blocks, None).await;
        if self.name.is_some() && commands.iter().any(may_write) {
            self.note_service(&reply, began, blocks);
        }
        self.conclude(reply).await
    }

    /// A call that blocks on purpose was not held up, and an error such as `WRONGTYPE` is an answer.
    fn note_service(&self, reply: &Result<Frame, CallError>, began: Duration, blocks: Duration) {
        let (mut service, now) = (self.context.service_of_apps.borrow_mut(), self.context.now());
        match reply {
            Ok(Frame::Error(error)) if !is_refusal(error) => {}
            Ok(Frame::Error(_)) | Err(_) => service.fail((began + blocks).min(now)),
            Ok(_) => {
                service.want((began + blocks).min(now));
                service.acknowledge(now);
            }
        }
    }

    /// Takes an error for a failure, and pauses after any failure.
    async fn conclude(&mut self, reply: Result<Frame, CallError>) -> Result<Frame, CallError> {
        let result = match reply {
            Ok(Frame::Error(error)) => Err(CallError::Rejected(error)),
            other => other,
        };
        match result {
            Ok(_) => self.retry_delay.reset(),
            Err(_) => self.context.sleep(self.retry_delay.next()).await,
        }
        result
    }

    /// `confirms` is set if the one command is the confirmation of an earlier write.
    async fn exchange(
        &mut self,
        commands: &[Command],
        blocks: Duration,
        confirms: Option<(OperationId, Confirm)>,
    ) -> Result<Frame, CallError> {
        let mut session = self.session().await.ok_or(CallError::Unsent)?;
        let (node, mut last) = (session.node, None);
        for command in commands {
            let words: Vec<_> = command.iter().map(String::as_bytes).collect();
            encode_command(session.connection.output(), &words);
            match confirms {
                Some((write, asked)) => {
                    self.context.history.borrow_mut().record_confirmation(write, asked)
                }
                None => last = session.record(command, self.author),
            }
        }
        let mut is_redirected = false;
        let last_reply = async {
            let mut reply = Frame::Null;
            for command in commands {
                reply = session.connection.receive().await?;
                session.record_reply(command, &reply);
                is_redirected |= self.route.is_redirected_by(&reply);
            }
            Ok(reply)
        };
        let attempt = attempt(self.context, self.target, node, blocks, last_reply);
        let reply = attempt.await.ok_or(CallError::Unanswered)?;
        self.last_write = last;
        self.open = (!is_redirected).then_some(session);
        Ok(reply)
    }

    fn is_connected(&self) -> bool {
        self.open.as_ref().is_some_and(|open| !self.context.has_moved(self.target, open.node))
    }

    async fn session(&mut self) -> Option<Session<'a>> {
        if self.is_connected() {
            return self.open.take();
        }
        self.disconnect();
        let (context, caller) =
            (self.context, self.name.as_deref().map_or(Caller::Driver, Caller::Client));
        let node = self.route.find(context, caller).await?;
        let handshake = self.route.handshake(context);
        let connecting = self.route.connect(context, caller, node);
        let connection = attempt(context, self.target, node, handshake, connecting).await?;
        Some(Session::new(context, self.name.as_deref(), node, connection))
    }
}

/// Gives up after the timeout and `extra`, or when a promotion moves the client.
async fn attempt<T>(
    context: &RunContext<'_>,
    target: Target,
    node: NodeId,
    extra: Duration,
    io: impl Future<Output = io::Result<T>>,
) -> Option<T> {
    tokio::select! {
        biased;
        result = context.within(extra + context.scenario.apps.timeout, io) => result.ok(),
        () = context.moved(target, node) => None,
    }
}

/// An integer, or a string that spells one.
pub(crate) fn number(frame: &Frame) -> Option<u64> {
    match frame {
        Frame::Integer(number) => (*number).try_into().ok(),
        Frame::Bulk(digits) => parse_i64(digits)?.try_into().ok(),
        _ => None,
    }
}

/// The items of an array. Any other frame has none.
pub(crate) fn items(frame: Frame) -> Vec<Frame> {
    match frame {
        Frame::Array(items) => items,
        _ => Vec::new(),
    }
}
