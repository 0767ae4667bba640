//! Lua's side of the interpreter: all that runs on its stack.

use std::cell::{Cell, RefCell};
use std::fmt::Display;

use corosensei::Yielder;
use lastwrite_resp::{Frame, Protocol};
use mlua::chunk::ChunkMode;
use mlua::{Function, HookTriggers, Lua, LuaOptions, StdLib, Table, Value, VmState};

use crate::interpreter::{Invocation, Order, Pause, Resume, TICK_INSTRUCTIONS};
use crate::source::ScriptId;
use crate::{convert, library};

/// For all loaded scripts and the one that runs, together.
const MEMORY_LIMIT: usize = 256 << 20;
const CHUNK_NAME: &str = "@user_script";
const KILLED: &str = "ERR Script killed by user with SCRIPT KILL...";

/// An error that the host raises in a script: the whole text of a reply.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Raised(String);

/// An error of a library. A script that catches it sees no `ERR`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Failed(String);

pub(crate) fn raise<T>(text: impl Into<String>) -> mlua::Result<T> {
    Err(mlua::Error::external(Raised(text.into())))
}

/// The error says where the script is, unless `pcall` has called the library for it.
pub(crate) fn fail<T>(lua: &Lua, why: impl Display) -> mlua::Result<T> {
    let place = line_at(lua, 1).flatten().map(|line| format!("user_script:{line}: "));
    Err(mlua::Error::external(Failed(format!("{}{why}", place.unwrap_or_default()))))
}

pub(crate) fn bad_argument<T>(
    lua: &Lua,
    function: &str,
    position: usize,
    why: &str,
) -> mlua::Result<T> {
    fail(lua, format_args!("bad argument #{position} to '{function}' ({why})"))
}

pub(crate) fn error_text(error: &mlua::Error) -> String {
    match error {
        mlua::Error::CallbackError { cause, .. } => error_text(cause),
        mlua::Error::MemoryError(_) => "ERR not enough memory".to_owned(),
        _ => {
            error.downcast_ref::<Raised>().map_or_else(|| format!("ERR {error}"), Raised::to_string)
        }
    }
}

/// The line of the script that is being run, however deep in library functions.
pub(crate) fn current_line(lua: &Lua) -> Option<usize> {
    (0..).map_while(|level| line_at(lua, level)).flatten().next()
}

/// Gives `None` beyond the stack, and no line for a function that is not the script's.
fn line_at(lua: &Lua, level: usize) -> Option<Option<usize>> {
    lua.inspect_stack(level, |frame| {
        frame.current_line().filter(|_| frame.source().source.as_deref() == Some(CHUNK_NAME))
    })
}

/// The way back to the node, and the state of the script that is running.
pub(crate) struct Host<'a> {
    node: &'a Yielder<Order, Pause>,
    killed: Cell<bool>,
    pub(crate) hides_heap: Cell<bool>,
    pub(crate) protocol: Cell<Protocol>,
    pub(crate) rng: RefCell<fastrand::Rng>,
}

impl Host<'_> {
    /// Hands control to the node, and returns the reply if it brings one.
    pub(crate) fn pause(&self, pause: Pause) -> mlua::Result<Option<Frame>> {
        self.check_alive()?;
        match self.node.suspend(pause) {
            Order::Resume(Resume::Reply(reply)) => Ok(Some(reply)),
            Order::Resume(Resume::Continue) => Ok(None),
            _ => {
                self.killed.set(true);
                raise(KILLED)
            }
        }
    }

    pub(crate) fn check_alive(&self) -> mlua::Result<()> {
        if self.killed.get() { raise(KILLED) } else { Ok(()) }
    }
}

/// `memory` is told what Lua uses after each order.
pub(crate) fn run(node: &Yielder<Order, Pause>, first: Order, memory: &Cell<usize>) {
    let rng = fastrand::Rng::with_seed(0).into();
    let host = Host {
        node,
        killed: false.into(),
        hides_heap: false.into(),
        protocol: Protocol::Resp2.into(),
        rng,
    };
    serve(&host, first, memory).expect("setting Lua up needs only a little memory");
}

fn serve(host: &Host<'_>, mut order: Order, memory: &Cell<usize>) -> mlua::Result<()> {
    let lua = Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH, LuaOptions::new())?;
    lua.scope(|scope| {
        let sandbox = lua.load(include_str!("sandbox.lua")).set_name("=sandbox");
        let (environment, invoke): (Table, Function) =
            sandbox.call(library::functions(&lua, scope, host)?)?;
        // A hook cannot borrow the host, but it can call a function that does.
        let tick = scope.create_function(|_, ()| host.pause(Pause::Tick).map(drop))?;
        let triggers = HookTriggers::new().every_nth_instruction(TICK_INSTRUCTIONS);
        lua.set_global_hook(triggers, move |_, _| tick.call(()).map(|()| VmState::Continue))?;
        lua.set_memory_limit(MEMORY_LIMIT)?;

        let scripts = lua.create_table()?;
        loop {
            let result = match order {
                Order::Load(id, code) => compile(&lua, &code, &environment)
                    .and_then(|script| scripts.raw_set(id.to_string(), script))
                    .map(|()| Frame::Null),
                Order::Start(invocation) => (scripts.raw_get(invocation.script.to_string()))
                    .and_then(|script| execute(&lua, host, &invoke, &script, &invocation)),
                Order::Resume(_) | Order::Quit => break,
            };
            let reply = result.unwrap_or_else(|error| Frame::Error(error_text(&error)));
            // Lua 5.1 does not collect by itself when an allocation fails.
            if matches!(reply, Frame::Error(_)) && lua.used_memory() > MEMORY_LIMIT / 4 {
                lua.gc_collect()?;
            }
            memory.set(lua.used_memory());
            order = host.node.suspend(Pause::Done(reply));
        }
        lua.remove_global_hook();
        lua.set_memory_limit(0).map(drop)
    })
}

/// Takes only text: Lua does not check bytecode, so that could do anything.
fn compile(lua: &Lua, code: &[u8], environment: &Table) -> mlua::Result<Function> {
    let chunk = lua.load(code).set_name(CHUNK_NAME).set_mode(ChunkMode::Text);
    match chunk.set_environment(environment.clone()).into_function() {
        Err(mlua::Error::SyntaxError { message, .. }) => {
            raise(format!("ERR Error compiling script (new function): {message}"))
        }
        other => other,
    }
}

fn execute(
    lua: &Lua,
    host: &Host<'_>,
    invoke: &Function,
    script: &Function,
    invocation: &Invocation,
) -> mlua::Result<Frame> {
    host.killed.set(false);
    host.hides_heap.set(invocation.hides_heap);
    host.protocol.set(Protocol::Resp2);
    host.rng.borrow_mut().seed(invocation.seed);
    let mut strings = invocation.args.args().iter().map(|arg| lua.create_string(arg));
    let keys = convert::sequence(lua, strings.by_ref().take(invocation.key_count))?;
    let others = convert::sequence(lua, strings)?;
    match invoke.call((script, keys, others))? {
        (true, value) => convert::to_reply(&value, host.protocol.get()),
        (false, failure) => failure_reply(invocation.script, &failure),
    }
}

/// `failure` is what `library::describe_failure` made, unless that could not run.
fn failure_reply(script: ScriptId, failure: &Value) -> mlua::Result<Frame> {
    let Value::Table(failure) = failure else {
        return raise(format!("ERR {}", failure.to_string()?));
    };
    let place = failure
        .raw_get::<Option<usize>>(2)?
        .map(|line| format!(" script: {script}, on {CHUNK_NAME}:{line}."));
    Ok(Frame::Error(failure.raw_get::<String>(1)? + &place.unwrap_or_default()))
}
