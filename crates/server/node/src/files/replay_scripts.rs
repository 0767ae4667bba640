//! Running the scripts in an AOF. Before version 7, Redis could log `EVAL` and `SCRIPT LOAD`
//! themselves, and not their effects.

use lastwrite_commands::{Flags, ScriptCommand};
use lastwrite_resp::{Args, Frame, Protocol, parse_i64};
use lastwrite_script::{Interpreter, Invocation, Pause, Resume, ScriptId};
use lastwrite_store::Keyspace;

use super::Loaded;
use super::replay::Replay;

/// This is minutes of work. Nobody could stop a script that damage has made endless.
const MOST_TICKS: u64 = 100_000;

/// Lua cannot move between threads as a loader does, so this lasts for one block of a file. The
/// sources last for the whole load.
#[derive(Default)]
pub(super) struct ScriptReplay {
    interpreter: Option<Interpreter>,
}

impl ScriptReplay {
    /// Returns whether the command succeeded. After an error, the load cannot go on.
    pub(super) fn apply(
        &mut self,
        which: ScriptCommand,
        args: Args<'_>,
        replay: &mut Replay,
        loaded: &mut Loaded,
    ) -> Result<bool, String> {
        let mut keep = |source: &[u8]| {
            let script = ScriptId::of(source);
            loaded.scripts.entry(script).or_insert_with(|| source.to_vec());
            script
        };
        let script = match which {
            ScriptCommand::Eval | ScriptCommand::EvalRo => Some(keep(&args[1])),
            ScriptCommand::EvalSha | ScriptCommand::EvalShaRo => ScriptId::parse(&args[1]),
            ScriptCommand::Load => {
                keep(&args[2]);
                return Ok(true);
            }
            ScriptCommand::Flush => {
                loaded.scripts.clear();
                return Ok(true);
            }
            ScriptCommand::Exists | ScriptCommand::Kill => return Ok(true),
        };
        let rest = args.skip(3);
        let key_count = parse_i64(&args[2]).and_then(|count| usize::try_from(count).ok());
        let (Some(source), Some(key_count)) = (
            script.and_then(|script| loaded.scripts.get(&script)),
            key_count.filter(|count| *count <= rest.len()),
        ) else {
            return Ok(false);
        };
        let interpreter = self.interpreter.take().map_or_else(Interpreter::new, Ok);
        let interpreter = interpreter.map_err(|error| format!("Lua cannot start: {error}"))?;
        let interpreter = self.interpreter.insert(interpreter);
        let Ok(script) = interpreter.load(source) else { return Ok(false) };
        // Those versions gave each script the same random numbers, so that it could be replayed.
        let invocation =
            Invocation { script, args: rest.into(), key_count, seed: 0, hides_heap: true };
        let db = replay.db;
        let succeeded = run(interpreter, invocation, replay, &mut loaded.keyspace);
        replay.db = db;
        succeeded
    }
}

fn run(
    interpreter: &mut Interpreter,
    invocation: Invocation,
    replay: &mut Replay,
    keyspace: &mut Keyspace,
) -> Result<bool, String> {
    let (mut pause, mut ticks) = (interpreter.start(invocation), 0);
    loop {
        pause = interpreter.resume(match pause {
            Pause::Done(reply) => return Ok(!matches!(reply, Frame::Error(_))),
            Pause::Call(args, protocol) => {
                Resume::Reply(call(args.args(), protocol, replay, keyspace)?)
            }
            Pause::Log(..) | Pause::Propagate { .. } => Resume::Continue,
            Pause::Tick if ticks == MOST_TICKS => return Err("a script does not end".to_owned()),
            Pause::Tick => {
                ticks += 1;
                Resume::Continue
            }
        });
    }
}

fn call(
    args: Args<'_>,
    protocol: Protocol,
    replay: &mut Replay,
    keyspace: &mut Keyspace,
) -> Result<Frame, String> {
    let refusal = |text: &str| Frame::Error(text.to_owned());
    let command = match lastwrite_commands::lookup(args) {
        Ok(command) if command.flags.contains(Flags::NOSCRIPT) => {
            return Ok(refusal("ERR This Redis command is not allowed from script"));
        }
        Ok(command) => command,
        Err(error) => return Ok(refusal(&error.to_string())),
    };
    Ok(match replay.call(command, args, protocol, keyspace)?.map(Frame::parse) {
        Ok(Ok(Some((reply, _)))) => reply,
        Ok(_) => refusal("ERR the command's reply cannot be given to a script"),
        Err(error) => refusal(&error.to_string()),
    })
}
