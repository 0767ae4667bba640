//! The node's side of the interpreter: loading scripts, and stepping through one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use lastwrite_resp::{Frame, OwnedArgs, Protocol};

use crate::fiber;
use crate::source::{self, Declaration, ScriptId};

/// How many of Lua's instructions lie between two `Pause::Tick`s.
pub const TICK_INSTRUCTIONS: u32 = 100_000;
/// Only the part that is used takes memory. It must hold the deepest pattern match.
const STACK_LEN: usize = 32 << 20;

pub struct Interpreter {
    fiber: Coroutine<Order, Pause, ()>,
    loaded: BTreeMap<ScriptId, Option<Declaration>>,
    is_running: bool,
    memory: Rc<Cell<usize>>,
}

pub struct Invocation {
    pub script: ScriptId,
    /// The keys, and then the other arguments.
    pub args: OwnedArgs,
    pub key_count: usize,
    /// For `math.random`.
    pub seed: u64,
    /// The script is told that Lua's heap is empty, since its size depends on addresses.
    pub hides_heap: bool,
}

/// Why a script has handed control back.
#[derive(Debug)]
pub enum Pause {
    /// It awaits this command's reply, in this protocol.
    Call(OwnedArgs, Protocol),
    /// `redis.log`, at a level from 0 (debug) to 3 (warning).
    Log(u8, String),
    /// `redis.set_repl`: which logs get the commands that follow.
    Propagate {
        to_aof: bool,
        to_replicas: bool,
    },
    Tick,
    Done(Frame),
}

pub enum Resume {
    Reply(Frame),
    Continue,
    /// The script ends with an error that it cannot catch.
    Kill,
}

pub(crate) enum Order {
    Load(ScriptId, Vec<u8>),
    Start(Invocation),
    Resume(Resume),
    Quit,
}

impl Interpreter {
    pub fn new() -> std::io::Result<Self> {
        let (memory, stack) = (Rc::<Cell<usize>>::default(), DefaultStack::new(STACK_LEN)?);
        let told = Rc::clone(&memory);
        let fiber = Coroutine::with_stack(stack, move |node, first| fiber::run(node, first, &told));
        Ok(Self { fiber, loaded: BTreeMap::new(), is_running: false, memory })
    }

    /// The bytes that Lua held when the last script ended.
    pub fn memory(&self) -> usize {
        self.memory.get()
    }

    pub fn script_count(&self) -> usize {
        self.loaded.len()
    }

    /// `None` if the script is not loaded, and otherwise its declaration if it has one.
    pub fn find(&self, script: ScriptId) -> Option<Option<Declaration>> {
        self.loaded.get(&script).copied()
    }

    /// Compiles a script and keeps it. An error is the whole text of the reply.
    pub fn load(&mut self, source: &[u8]) -> Result<ScriptId, String> {
        let script = ScriptId::of(source);
        if self.find(script).is_none() {
            let (declaration, code) = source::split(source)?;
            if let Pause::Done(Frame::Error(error)) = self.order(Order::Load(script, code.to_vec()))
            {
                return Err(error);
            }
            self.loaded.insert(script, declaration);
        }
        Ok(script)
    }

    /// The script must be loaded, and the one before it done.
    pub fn start(&mut self, invocation: Invocation) -> Pause {
        self.order(Order::Start(invocation))
    }

    pub fn resume(&mut self, resume: Resume) -> Pause {
        self.order(Order::Resume(resume))
    }

    fn order(&mut self, order: Order) -> Pause {
        let CoroutineResult::Yield(pause) = self.fiber.resume(order) else {
            unreachable!("the fiber ends only when told to");
        };
        self.is_running = !matches!(pause, Pause::Done(_));
        pause
    }
}

/// Lua's frames cannot be unwound from outside, so it is asked to leave them.
impl Drop for Interpreter {
    fn drop(&mut self) {
        while self.is_running && !self.fiber.done() {
            self.resume(Resume::Kill);
        }
        if !self.fiber.done() {
            self.fiber.resume(Order::Quit);
        }
    }
}
