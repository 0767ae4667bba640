//! The parsers that a script can reach: `cmsgpack.unpack`, `struct.unpack` and `cjson.decode`.

use std::cell::RefCell;

use lastwrite_resp::Frame;
use lastwrite_script::{Interpreter, Invocation, Pause, Resume};

/// What is before the first `|` is the format of a struct.
const SCRIPT: &[u8] = b"
    local input = ARGV[1]
    pcall(struct.unpack, input:match('^([^|]*)|?(.*)$'))
    for _, codec in ipairs({{cmsgpack.unpack, cmsgpack.pack}, {cjson.decode, cjson.encode}}) do
      local is_read, value = pcall(codec[1], input)
      local is_written, again = pcall(codec[2], value)
      -- A key that lies too deep is packed as nil, which Redis does not read back either.
      if is_read and is_written and not input:find('[\\128-\\143\\222\\223]') then codec[1](again) end
    end
    return 1";

thread_local! {
    static INTERPRETER: RefCell<Interpreter> = Interpreter::new().unwrap().into();
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds: [&[u8]; _] = [
        b"\x82\xa1a\x93\x01\xd1\xff\x38\xca\x3f\xc0\x00\x00\xd9\x01b\xc3",
        b"!4>Bc0si3dx|\x02abcd\x00\x00\x00\x01\x02\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00",
        br#"{"a": [1.5e3, null, true, "\u00e9\n"]}"#,
    ];
    seeds.map(<[u8]>::to_vec).into()
}

pub fn check(input: &[u8]) {
    INTERPRETER.with_borrow_mut(|interpreter| {
        let (script, args) = (interpreter.load(SCRIPT).unwrap(), [input].into_iter().collect());
        let mut pause = interpreter.start(Invocation { script, args, key_count: 0, seed: 0 });
        while matches!(pause, Pause::Tick) {
            pause = interpreter.resume(Resume::Continue);
        }
        assert!(matches!(pause, Pause::Done(Frame::Integer(1))), "{pause:?}");
    });
}
