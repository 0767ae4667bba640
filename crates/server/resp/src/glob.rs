//! The patterns of `KEYS`, `SCAN MATCH` and `CONFIG GET`: `*`, `?`, `[a-z]`, `[^a]` and `\*`.

/// The most bytes from one `*` to the next, or to the end. Only these are ever matched twice.
const MAX_RUN_AFTER_STAR: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("ERR the pattern has more than {MAX_RUN_AFTER_STAR} bytes in a row after a '*'")]
pub struct SlowPattern;

/// Refuses a pattern that could hold up the server, if it met a long text.
pub fn check_glob(pattern: &[u8]) -> Result<&[u8], SlowPattern> {
    let (mut rest, mut after_star) = (pattern, None);
    while let [first, tail @ ..] = rest {
        rest = if *first == b'*' { *after_star.insert(tail) } else { after_element(rest) };
        if after_star.is_some_and(|run| run.len() - rest.len() > MAX_RUN_AFTER_STAR) {
            return Err(SlowPattern);
        }
    }
    Ok(pattern)
}

fn after_element(pattern: &[u8]) -> &[u8] {
    match pattern {
        [b'[', b'^', class @ ..] | [b'[', class @ ..] => class_lists(class, 0, |byte| byte).1,
        [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
        [] => pattern,
    }
}

/// Whether all of `text` matches, in time at most proportional to the product of the two lengths.
pub fn glob_matches(pattern: &[u8], text: &[u8], ignore_case: bool) -> bool {
    let fold = |byte: u8| if ignore_case { byte.to_ascii_lowercase() } else { byte };
    let (mut pattern, mut text) = (pattern, text);
    // Only the latest star ever needs to take more: it can absorb whatever an earlier one would.
    let mut after_star: Option<(&[u8], &[u8])> = None;
    while let [byte, text_rest @ ..] = text {
        if let [b'*', rest @ ..] = pattern {
            pattern = rest;
            after_star = Some((pattern, text_rest));
        } else if let Some(rest) = match_one(pattern, fold(*byte), fold) {
            (pattern, text) = (rest, text_rest);
        } else if let Some(retry) = after_star {
            (pattern, text) = retry;
            after_star = text.split_first().map(|(_, rest)| (pattern, rest));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The rest of the pattern, if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (listed, rest) = class_lists(class, byte, fold);
            (!listed, rest)
        }
        [b'[', class @ ..] => class_lists(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == byte, rest),
    };
    matched.then_some(rest)
}

/// Whether the class lists `byte`, and the pattern after it. An unclosed class runs to the end.
fn class_lists(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut listed = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (listed, class),
            [b']', rest @ ..] => return (listed, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        listed |= (fold(*from)..=fold(*to)).contains(&byte);
        class = rest;
    }
}
