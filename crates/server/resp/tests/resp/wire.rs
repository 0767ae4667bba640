//! What the codec accepts, refuses and writes.

use lastwrite_resp::{
    Frame, FrameError, Limits, Protocol, ProtocolError, Reply, RequestParser, encode_command,
    glob_matches, parse_i64, quote, split_args,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Command = Vec<Vec<u8>>;

const LIMITS: Limits = Limits { max_bulk_len: 1 << 20, authenticated: true };

fn encoded(command: &Command) -> Vec<u8> {
    let mut out = Vec::new();
    encode_command(&mut out, &command.iter().map(Vec::as_slice).collect::<Vec<_>>());
    out
}

fn inline(command: &Command) -> Vec<u8> {
    let words: Vec<_> = command.iter().map(|word| quote(word)).collect();
    (words.join(" ") + "\r\n").into_bytes()
}

/// Parses a stream that arrives `step` bytes at a time.
fn parse_stream(stream: &[u8], step: usize) -> Result<Vec<Command>, ProtocolError> {
    let (mut parser, mut pending, mut commands) = (RequestParser::default(), vec![], vec![]);
    for piece in stream.chunks(step) {
        pending.extend_from_slice(piece);
        while let Some(request) = parser.parse(&pending, &LIMITS)? {
            commands.push(request.args.iter().map(<[u8]>::to_vec).collect());
            pending.drain(..request.len);
        }
    }
    Ok(commands)
}

fn refusal(input: &[u8], limits: &Limits) -> String {
    RequestParser::default().parse(input, limits).unwrap_err().to_string()
}

fn write_frame(reply: &mut Reply, frame: &Frame) {
    match frame {
        Frame::Simple(text) => reply.simple(text),
        Frame::Error(text) => reply.error(text),
        Frame::Integer(value) => reply.integer(*value),
        Frame::Bulk(bytes) => reply.bulk(bytes),
        Frame::Null => reply.null(),
        Frame::Double(value) => reply.double(*value),
        Frame::Verbatim(text) => reply.verbatim(text),
        Frame::Array(items) => {
            reply.array(items.len());
            items.iter().for_each(|item| write_frame(reply, item));
        }
        Frame::Set(items) => {
            reply.set(items.len());
            items.iter().for_each(|item| write_frame(reply, item));
        }
        Frame::Map(pairs) => {
            reply.map(pairs.len());
            pairs.iter().flat_map(|(k, v)| [k, v]).for_each(|item| write_frame(reply, item));
        }
        other => unreachable!("{other:?} is not generated"),
    }
}

fn commands() -> impl Strategy<Value = Command> {
    vec(vec(any::<u8>(), 0..120), 1..5)
}

fn frames() -> impl Strategy<Value = Frame> {
    let leaf = prop_oneof![
        "[ -~]{0,9}".prop_map(Frame::Simple),
        "[ -~]{0,9}".prop_map(Frame::Error),
        "[a\r\né]{0,9}".prop_map(Frame::Verbatim),
        any::<i64>().prop_map(Frame::Integer),
        (-1e9..1e9).prop_map(Frame::Double),
        vec(any::<u8>(), 0..20).prop_map(Frame::Bulk),
        Just(Frame::Null),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Frame::Array),
            vec(inner.clone(), 0..4).prop_map(Frame::Set),
            vec((inner.clone(), inner), 0..3).prop_map(Frame::Map),
        ]
    })
}

/// The obvious, exponential matcher, for patterns of literals, `?` and `*`.
fn matches_by_backtracking(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([b'*', rest @ ..], _) => {
            (0..=text.len()).any(|n| matches_by_backtracking(rest, &text[n..]))
        }
        ([p, rest @ ..], [t, text @ ..]) => {
            (p == t || *p == b'?') && matches_by_backtracking(rest, text)
        }
        _ => pattern.is_empty() && text.is_empty(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn requests_survive_being_split_at_any_byte(
        requests in vec((commands(), any::<bool>()), 1..4),
        step in 2..200usize,
    ) {
        let encode = |(command, typed): &_| if *typed { inline(command) } else { encoded(command) };
        let stream: Vec<u8> = requests.iter().flat_map(encode).collect();
        let expected: Vec<_> = requests.into_iter().map(|(command, _)| command).collect();
        prop_assert_eq!(&parse_stream(&stream, 1)?, &expected);
        prop_assert_eq!(&parse_stream(&stream, step)?, &expected);
    }

    #[test]
    fn garbage_gives_one_outcome_however_it_is_split(stream in "([*$]-?[0-2]|\r\n|[a\"' \r\n]){1,20}") {
        let stream = stream.as_bytes();
        prop_assert_eq!(parse_stream(stream, 1), parse_stream(stream, stream.len()));
    }

    #[test]
    fn a_command_cut_short_in_a_file_is_incomplete_not_invalid(command in commands()) {
        let bytes = encoded(&command);
        let mut parser = RequestParser::default();
        for cut in 0..bytes.len() {
            prop_assert!(parser.parse_strict(&bytes[..cut])?.is_none());
        }
        prop_assert_eq!(parser.parse_strict(&bytes)?.map(|request| request.len), Some(bytes.len()));
    }

    #[test]
    fn replies_survive_being_split_at_any_byte(frame in frames()) {
        let mut bytes = Vec::new();
        write_frame(&mut Reply::new(&mut bytes, Protocol::Resp3), &frame);
        let len = bytes.len();
        for cut in 0..len {
            prop_assert_eq!(Frame::parse(&bytes[..cut]), Ok(None));
        }
        bytes.extend_from_slice(b"+next");
        prop_assert_eq!(Frame::parse(&bytes), Ok(Some((frame, len))));
    }

    #[test]
    fn wildcards_agree_with_a_backtracking_matcher(pattern in "[ab*?]{0,6}", text in "[ab]{0,6}") {
        let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
        prop_assert_eq!(glob_matches(pattern, text, false), matches_by_backtracking(pattern, text));
    }
}

#[test]
fn blank_lines_and_empty_arrays_are_requests_without_arguments() {
    let empty: Command = Vec::new();
    assert_eq!(parse_stream(b"\n \r\n*0\r\n*-1\r\n", 3), Ok(vec![empty; 4]));
}

#[test]
fn malformed_requests_get_the_errors_of_redis() {
    let long = |start: &str| format!("{start}{}", "1".repeat(70_000));
    for (input, expected) in [
        ("*x\r\n".to_owned(), "invalid multibulk length"),
        ("*2147483648\r\n".to_owned(), "invalid multibulk length"),
        ("*1\r\n$-1\r\n".to_owned(), "invalid bulk length"),
        ("*1\r\n$1048577\r\n".to_owned(), "invalid bulk length"),
        ("*1\r\nfoo\r\n".to_owned(), "expected '$', got 'f'"),
        ("get \"a\"b\r\n".to_owned(), "unbalanced quotes in request"),
        (long(""), "too big inline request"),
        (long("*"), "too big mbulk count string"),
        (long("*1\r\n$"), "too big bulk count string"),
    ] {
        assert_eq!(refusal(input.as_bytes(), &LIMITS), format!("Protocol error: {expected}"));
    }
}

#[test]
fn only_small_requests_are_allowed_before_auth() {
    let limits = Limits { authenticated: false, ..LIMITS };
    assert!(refusal(b"*11\r\n", &limits).ends_with("unauthenticated multibulk length"));
    assert!(refusal(b"*1\r\n$16385\r\n", &limits).ends_with("unauthenticated bulk length"));
}

#[test]
fn a_file_may_hold_only_well_formed_arrays() {
    let error = |input: &[u8]| RequestParser::default().parse_strict(input).unwrap_err();
    assert_eq!(error(b"\0"), ProtocolError::Unexpected { expected: b'*', got: 0 });
    assert_eq!(error(b"*0\r\n"), ProtocolError::InvalidCount);
    assert_eq!(error(b"*1\r\n$1\r\nab\r\n"), ProtocolError::MissingCrlf);
}

#[test]
fn a_damaged_length_at_the_end_of_a_file_is_not_taken_for_a_tear() {
    let error = |input: &[u8]| RequestParser::default().parse_strict(input).unwrap_err();
    assert_eq!(error(b"*3\0\0\0"), ProtocolError::InvalidCount);
    assert_eq!(error(b"*-1"), ProtocolError::InvalidCount);
    assert_eq!(error(b"*1\r\n$5xx"), ProtocolError::InvalidLength);
}

#[test]
fn claimed_lengths_are_not_allocated() {
    let mut parser = RequestParser::default();
    assert!(parser.parse_strict(b"*2147483647\r\n$9223372036854775807\r\n").unwrap().is_none());
    assert_eq!(Frame::parse(b"*9223372036854775807\r\n$9223372036854775807\r\n"), Ok(None));
}

#[test]
fn a_reply_nested_without_end_is_refused() {
    assert_eq!(Frame::parse(&b"*1\r\n".repeat(100_000)), Err(FrameError::TooDeep));
}

#[test]
fn resp2_has_stand_ins_for_the_newer_types() {
    let mut out = Vec::new();
    let mut reply = Reply::new(&mut out, Protocol::Resp2);
    reply.map(1);
    reply.double(1.5);
    reply.null();
    reply.null_array();
    reply.verbatim("hi");
    assert_eq!(out, b"*2\r\n$3\r\n1.5\r\n$-1\r\n*-1\r\n$2\r\nhi\r\n");
}

#[test]
fn an_error_cannot_forge_a_second_reply() {
    let mut out = Vec::new();
    Reply::new(&mut out, Protocol::Resp2).error("ERR a\r\n+OK");
    assert_eq!(out, b"-ERR a  +OK\r\n");
}

#[test]
fn quotes_group_words_and_carry_escapes() {
    let words = split_args(br#" a	"b \x41\n\q" 'it\'s \n' x"y z" "" "#).unwrap();
    assert_eq!(words, [&b"a"[..], b"b A\nq", br"it's \n", b"xy z", b""]);
    assert!(split_args(b"'open").is_err());
}

#[test]
fn integers_have_one_spelling() {
    for value in [0, -1, 7, i64::MAX, i64::MIN] {
        assert_eq!(parse_i64(value.to_string().as_bytes()), Some(value));
    }
    for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808"] {
        assert_eq!(parse_i64(text.as_bytes()), None, "{text:?}");
    }
}

#[test]
fn patterns_have_classes_and_escapes() {
    for (pattern, text, expected) in [
        ("h[ae]llo", "hallo", true),
        ("h[^e]llo", "hello", false),
        ("[z-a]", "m", true),
        (r"[\]]", "]", true),
        (r"a\*", "a*", true),
        (r"a\*", "ab", false),
        ("[ab", "b", true),
        ("A", "a", false),
    ] {
        assert_eq!(glob_matches(pattern.as_bytes(), text.as_bytes(), false), expected, "{pattern}");
    }
    assert!(glob_matches(b"MAX[L-N]*", b"maxmemory", true));
}

#[test]
fn many_stars_take_neither_exponential_time_nor_stack() {
    let pattern = "a*".repeat(50_000) + "b";
    assert!(!glob_matches(pattern.as_bytes(), "a".repeat(100_000).as_bytes(), false));
}

#[test]
fn a_damaged_length_in_a_file_has_one_cause_however_much_has_been_read() {
    let zero_filled = [&b"*1\r\n$3"[..], &[0; 70_000]].concat();
    for damaged in [&b"*1\r\n$3x\r\rfoo\r\n"[..], &zero_filled] {
        for len in [7, 9, damaged.len()] {
            let error = RequestParser::default().parse_strict(&damaged[..len]).err();
            assert_eq!(error, Some(ProtocolError::InvalidLength), "after {len} bytes");
        }
    }
}
