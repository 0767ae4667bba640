//! Commands in a stream of bytes.

use lastwrite_resp::{Args, Limits, RequestParser};

/// Takes the bytes of one direction of a connection, or of one file.
#[derive(Default)]
pub struct Commands {
    parser: RequestParser,
    unparsed: Vec<u8>,
    is_garbled: bool,
}

impl Commands {
    /// Calls `take` with each whole command and its bytes. Nothing follows bytes that are not RESP.
    pub fn feed(&mut self, bytes: &[u8], mut take: impl FnMut(Args<'_>, &[u8])) {
        if self.is_garbled {
            return;
        }
        let is_continued = !self.unparsed.is_empty();
        if is_continued {
            self.unparsed.extend_from_slice(bytes);
        }
        let mut rest = if is_continued { &self.unparsed } else { bytes };
        loop {
            match self.parser.parse(rest, &Limits::NONE) {
                Ok(Some(request)) => {
                    take(request.args, &rest[..request.len]);
                    rest = &rest[request.len..];
                }
                Ok(None) => break,
                Err(_) => return self.is_garbled = true,
            }
        }
        // A large command that is still arriving must not be copied again for each piece.
        if !is_continued || rest.len() < self.unparsed.len() {
            self.unparsed = rest.to_vec();
        }
    }

    pub fn unparsed_len(&self) -> usize {
        self.unparsed.len()
    }

    pub fn is_garbled(&self) -> bool {
        self.is_garbled
    }
}

/// Whether the command begins with these words, in any case.
pub fn is(args: Args<'_>, words: &[&str]) -> bool {
    let is_there = |(index, word): (usize, &&str)| {
        args.get(index).is_some_and(|arg| arg.eq_ignore_ascii_case(word.as_bytes()))
    };
    words.iter().enumerate().all(is_there)
}
