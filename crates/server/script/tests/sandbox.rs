//! What a script cannot do, however it tries.

use lastwrite_resp::{Frame, OwnedArgs};
use lastwrite_script::{Interpreter, Invocation, Pause, Resume};

fn start(interpreter: &mut Interpreter, source: &str, seed: u64) -> Pause {
    let script = interpreter.load(source.as_bytes()).unwrap();
    interpreter.start(Invocation {
        script,
        args: OwnedArgs::default(),
        key_count: 0,
        seed,
        hides_heap: false,
    })
}

fn run_in(interpreter: &mut Interpreter, source: &str, seed: u64) -> Frame {
    let mut pause = start(interpreter, source, seed);
    loop {
        match pause {
            Pause::Done(reply) => return reply,
            _ => pause = interpreter.resume(Resume::Continue),
        }
    }
}

/// The script must fail like this, and leave the interpreter in working order.
#[track_caller]
fn assert_fails(source: &str, expected: &str) {
    let mut interpreter = Interpreter::new().unwrap();
    let reply = run_in(&mut interpreter, source, 0);
    assert!(matches!(&reply, Frame::Error(text) if text.contains(expected)), "{source}: {reply:?}");
    assert_eq!(
        run_in(&mut interpreter, "return #string.rep('x', 1e6)", 0),
        Frame::Integer(1_000_000)
    );
}

#[test]
fn memory_is_bounded() {
    assert_fails(
        "local s = string.rep('x', 1e6) while true do s = s .. s end",
        "not enough memory",
    );
    assert_fails(
        "local t = {string.rep('x', 1e6)} for i = 1, 40 do t = {t, t} end return t",
        "512 MB",
    );
}

#[test]
fn depth_is_bounded() {
    assert_fails("local function f() return 1 + f() end return f()", "stack overflow");
    assert_fails("local t = {} t[1] = t return t", "stack limit");
    assert_fails("local t = {} t[1] = t return cjson.encode(t)", "excessive nesting");
    assert_fails("return cjson.decode(string.rep('[', 1e6))", "too many nested");
    assert_fails("return cmsgpack.unpack(string.rep('\\145', 1e6))", "excessive nesting");
    assert_fails("return cmsgpack.unpack(string.rep('\\160', 1e6))", "too many");
    assert_fails("return struct.unpack(string.rep('s', 1e6), string.rep('\\0', 1e6))", "too many");
    assert_fails("return string.rep('a', 1e6):find(string.rep('a?', 1e6))", "pattern too complex");
    assert_fails("return unpack({}, -2^31, 2^31 - 1)", "too many results");
}

#[test]
fn the_longest_pattern_that_is_allowed_fits_the_stack() {
    let source = "return (select(2, string.rep('a', 5e4):find(string.rep('a?', 5e4))))";
    assert_eq!(run_in(&mut Interpreter::new().unwrap(), source, 0), Frame::Integer(50_000));
}

#[test]
fn bytecode_is_never_loaded() {
    assert!(
        Interpreter::new()
            .unwrap()
            .load(b"\x1bLuaQ\0\x01\x04\x08\x04\x08\0")
            .unwrap_err()
            .contains("binary")
    );
    assert_fails(r"assert(loadstring('\27Lua'))", "bytecode is not allowed");
}

#[test]
fn the_libraries_cannot_be_changed() {
    assert_fails("table.insert(string, 1)", "readonly table");
    assert_fails("setmetatable(_G, nil)", "protected metatable");
    assert_fails("getmetatable('').__index.rep = nil", "attempt to index");
}

#[test]
fn an_error_without_a_text_is_still_a_reply() {
    assert_fails("error({})", "ERR table");
    assert_fails("error()", "ERR nil");
}

#[test]
fn nothing_catches_a_kill() {
    let forever = "function() while true do end end";
    for catch in [
        "pcall(F)",
        "xpcall(F, F)",
        "coroutine.resume(coroutine.create(F))",
        "pcall(coroutine.wrap(F))",
    ] {
        let mut interpreter = Interpreter::new().unwrap();
        let source = format!("while true do {} end", catch.replace('F', forever));
        assert!(matches!(start(&mut interpreter, &source, 0), Pause::Tick));
        let end = interpreter.resume(Resume::Kill);
        assert!(
            matches!(&end, Pause::Done(Frame::Error(text)) if text.contains("killed")),
            "{catch}: {end:?}"
        );
    }
}

#[test]
fn one_seed_gives_one_result() {
    let source = "return {math.random(1e9), tostring({}), tostring(tostring)}";
    let mut interpreters = [(); 3].map(|()| Interpreter::new().unwrap());
    let results: Vec<_> = interpreters
        .iter_mut()
        .zip([1, 1, 2])
        .map(|(each, seed)| run_in(each, source, seed))
        .collect();
    assert_eq!(results[0], results[1]);
    assert_ne!(results[0], results[2]);
}

#[test]
fn interpreters_on_one_thread_take_turns_and_can_be_dropped_halfway() {
    let mut interpreters = [(); 2].map(|()| Interpreter::new().unwrap());
    for interpreter in &mut interpreters {
        let pause = start(interpreter, "return redis.call('get', 'k') + 1", 0);
        assert!(matches!(pause, Pause::Call(..)));
    }
    let end = interpreters[0].resume(Resume::Reply(Frame::Integer(6)));
    assert!(matches!(end, Pause::Done(Frame::Integer(7))));
}

#[test]
fn the_number_of_scripts_and_of_strings_has_no_limit_of_its_own() {
    let mut interpreter = Interpreter::new().unwrap();
    for number in 0..20_000 {
        assert_eq!(
            run_in(&mut interpreter, &format!("return {number}"), 0),
            Frame::Integer(number)
        );
    }
    let script = interpreter.load(b"return #KEYS + #ARGV + #redis.call('any')").unwrap();
    let args = (0..40_000).map(|number| number.to_string()).collect();
    interpreter.start(Invocation { script, args, key_count: 20_000, seed: 0, hides_heap: false });
    let reply = Frame::Array(vec![Frame::Bulk(b"item".into()); 50_000]);
    let pause = interpreter.resume(Resume::Reply(reply));
    assert!(matches!(pause, Pause::Done(Frame::Integer(90_000))), "{pause:?}");
}

#[test]
fn any_bytes_unpack_to_an_error_or_to_what_packs_and_unpacks_alike() {
    let source = "
        local whole = 0
        for _ = 1, 20000 do
          local bytes = ''
          for _ = 1, math.random(8) do bytes = bytes .. string.char(math.random(0, 255)) end
          pcall(cjson.decode, bytes)
          pcall(struct.unpack, ('!>ic0sdIh9'):sub(math.random(10)), bytes, math.random(9))
          local ok, _, value = pcall(cmsgpack.unpack_one, bytes)
          if ok and type(value) ~= 'table' and value == value then
            assert(cmsgpack.unpack(cmsgpack.pack(value)) == value)
            whole = whole + 1
          end
        end
        return whole";
    let reply = run_in(&mut Interpreter::new().unwrap(), source, 1);
    assert!(matches!(reply, Frame::Integer(10_000..)), "{reply:?}");
}

#[test]
fn the_size_of_the_heap_can_be_hidden() {
    let sizes = |hides_heap| {
        let mut interpreter = Interpreter::new().unwrap();
        let script = interpreter.load(b"return collectgarbage('count') + gcinfo()").unwrap();
        let args = OwnedArgs::default();
        interpreter.start(Invocation { script, args, key_count: 0, seed: 0, hides_heap })
    };
    assert!(matches!(sizes(true), Pause::Done(Frame::Integer(0))));
    assert!(matches!(sizes(false), Pause::Done(Frame::Integer(1..))));
}
