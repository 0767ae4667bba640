//! Requests, replies, quoted words and patterns.

use lastwrite_resp::{
    Frame, Limits, ProtocolError, RequestParser, check_glob, glob_matches, quote, split_args,
};

pub fn seeds() -> Vec<Vec<u8>> {
    let others = [
        "SET \"a\\x41\\n\" 'b\\'c'\r\nPING\n",
        "%1\r\n+k\r\n~3\r\n,1.5\r\n#t\r\n_\r\n",
        ">3\r\n=7\r\ntxt:abc\r\n!3\r\nERR\r\n(123\r\n",
        "a*[^b-d]?\\*aefg*",
    ];
    crate::samples::logs().into_iter().step_by(20).chain(others.map(Vec::from)).collect()
}

pub fn check(input: &[u8]) {
    for authenticated in [true, false] {
        let limits = Limits { max_bulk_len: 512 << 20, authenticated };
        let whole = requests(input, usize::MAX, &limits);
        assert_eq!(whole, requests(input, 1 + input.len() % 7, &limits));
    }
    if let Ok(Some((_, len))) = Frame::parse(input) {
        assert!(matches!(Frame::parse(&input[..len - 1]), Ok(None)));
    }
    _ = split_args(input);
    assert_eq!(split_args(quote(input).as_bytes()).unwrap(), [input]);
    let (pattern, text) = input.split_at(input.len() / 2);
    _ = check_glob(pattern).map(|pattern| glob_matches(pattern, text, true));
}

/// What the input says, when it arrives `step` bytes at a time.
fn requests(
    input: &[u8],
    step: usize,
    limits: &Limits,
) -> Vec<Result<Vec<Vec<u8>>, ProtocolError>> {
    let (mut parser, mut found) = (RequestParser::default(), Vec::new());
    let (mut start, mut end) = (0, 0);
    loop {
        match parser.parse(&input[start..end], limits) {
            Ok(Some(request)) => {
                found.push(Ok(request.args.iter().map(Vec::from).collect()));
                start += request.len;
            }
            Ok(None) if end < input.len() => end = end.saturating_add(step).min(input.len()),
            Ok(None) => return found,
            Err(error) => return found.into_iter().chain([Err(error)]).collect(),
        }
    }
}
