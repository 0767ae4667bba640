//! Counts resyncs by reading the start of what a master sends to a replica. Unlike `INFO`, that
//! needs no password, and loses nothing when the master dies.

const FULL: &[u8] = b"+FULLRESYNC";
const PARTIAL: &[u8] = b"+CONTINUE";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Resyncs {
    pub(crate) full: u64,
    pub(crate) partial: u64,
}

/// Before its answer to `PSYNC`, a master sends only statuses and errors. A bare newline says that
/// it has granted a full resync and is yet to begin it.
#[derive(Default)]
pub(super) struct Handshake {
    /// The start of the current line.
    line: Vec<u8>,
    is_over: bool,
}

impl Handshake {
    pub(super) fn read(&mut self, bytes: &[u8], resyncs: &mut Resyncs) {
        for &byte in bytes {
            match (byte, self.line.as_slice()) {
                _ if self.is_over => return,
                (b'\n', []) => self.line.extend(FULL),
                (b'\n', _) => self.line.clear(),
                (b'+' | b'-', []) => self.line.push(byte),
                (_, []) => self.is_over = true,
                (_, line) if line.len() < FULL.len() => self.line.push(byte),
                _ => {}
            }
            match self.line.as_slice() {
                FULL => resyncs.full += 1,
                PARTIAL => resyncs.partial += 1,
                _ => continue,
            }
            self.is_over = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(stream: &str) -> (u64, u64) {
        let (mut handshake, mut resyncs) = (Handshake::default(), Resyncs::default());
        stream.as_bytes().chunks(3).for_each(|bytes| handshake.read(bytes, &mut resyncs));
        (resyncs.full, resyncs.partial)
    }

    #[test]
    fn only_the_answer_to_psync_counts() {
        assert_eq!(count("-NOAUTH no\r\n+OK\r\n\n\n+FULLRESYNC 1 0\r\n+CONTINUE\r\n"), (1, 0));
        assert_eq!(count("+OK\r\n+FULLRESYNC 1 0\r\n\n"), (1, 0));
        assert_eq!(count("+PONG\r\n+OK\r\n+CONTINUE 1\r\n+FULLRESYNC\r\n"), (0, 1));
        assert_eq!(count("+PONG\r\n$11\r\n+FULLRESYNC\r\n"), (0, 0));
        assert_eq!(count("-ERR +CONTINUE\r\n"), (0, 0));
    }
}
