//! Where each reply ends, found without keeping more of it than its start.

use lastwrite_resp::parse_i64;

/// A line that gives a length is shorter than this.
const LINE_BYTES: usize = 24;

/// The bytes are not RESP.
#[derive(Debug, PartialEq, Eq)]
pub struct Garbled;

#[derive(Default)]
pub struct Replies {
    /// The present reply lacks so many items, at any depth. It is 0 between replies.
    wanted: u64,
    blob_left: u64,
    line: Vec<u8>,
    head: Vec<u8>,
}

impl Replies {
    pub const HEAD_BYTES: usize = 512;

    /// Takes bytes up to the end of the next reply, and gives the first bytes of that.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Result<Option<&[u8]>, Garbled> {
        if self.wanted == 0 {
            self.head.clear();
            self.wanted = 1;
        }
        while !bytes.is_empty() {
            let len = match self.blob_left {
                0 => memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1),
                left => bytes.len().min(usize::try_from(left).unwrap_or(usize::MAX)),
            };
            let piece = bytes.split_off(..len).expect("it is no longer than they are");
            append(&mut self.head, piece, Self::HEAD_BYTES);
            if self.blob_left > 0 {
                self.blob_left -= len as u64;
                self.wanted -= u64::from(self.blob_left == 0);
            } else {
                append(&mut self.line, piece, LINE_BYTES);
                if piece.ends_with(b"\n") {
                    self.end_line()?;
                }
            }
            if self.wanted == 0 {
                return Ok(Some(&self.head));
            }
        }
        Ok(None)
    }

    fn end_line(&mut self) -> Result<(), Garbled> {
        let (marker, text) = self.line.trim_ascii_end().split_first().ok_or(Garbled)?;
        let count = || parse_i64(text).and_then(|it| u32::try_from(it).ok()).ok_or(Garbled);
        let items = match (marker, text) {
            (b'+' | b'-' | b':' | b'_' | b'#' | b',' | b'(', _) | (b'$' | b'*', b"-1") => 0,
            (b'$' | b'!' | b'=', _) => {
                self.blob_left = u64::from(count()?) + 2;
                1
            }
            (b'*' | b'~' | b'>', _) => u64::from(count()?),
            (b'%', _) => u64::from(count()?) * 2,
            // Attributes come before the reply that they belong to.
            (b'|', _) => u64::from(count()?) * 2 + 1,
            _ => return Err(Garbled),
        };
        self.wanted = self.wanted.saturating_add(items) - 1;
        self.line.clear();
        Ok(())
    }
}

fn append(kept: &mut Vec<u8>, piece: &[u8], most: usize) {
    kept.extend_from_slice(&piece[..piece.len().min(most - kept.len())]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_end_in_the_same_places_however_they_are_split() {
        let long = format!("$2000\r\n{}\r\n", "\r\n".repeat(1000));
        let all = [
            "+OK\r\n",
            "$-1\r\n",
            "$0\r\n\r\n",
            "*0\r\n",
            &long,
            "*2\r\n*1\r\n:1\r\n%1\r\n+a\r\n_\r\n",
            "|1\r\n+a\r\n#t\r\n,1.5\r\n",
            ">2\r\n$1\r\n*\r\n=5\r\ntxt:a\r\n",
            "-ERR a line that is longer than any which gives a length\r\n",
        ];
        let heads = all.map(|it| &it.as_bytes()[..it.len().min(Replies::HEAD_BYTES)]);
        for size in 1..70 {
            let (mut replies, mut found) = (Replies::default(), Vec::new());
            for mut piece in all.concat().as_bytes().chunks(size) {
                while let Some(head) = replies.next(&mut piece).unwrap() {
                    found.push(head.to_vec());
                }
            }
            assert_eq!(found, heads, "{size}");
        }
    }

    #[test]
    fn other_bytes_are_refused() {
        for mut bytes in [&b"HTTP/1.1\r\n"[..], b"\n", b"*x\r\n", b"$-2\r\n"] {
            assert_eq!(Replies::default().next(&mut bytes), Err(Garbled));
        }
    }
}
