//! A configuration file as lines, whichever editor saved it.

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// The lines without their ends, which may be LF, CRLF or CR.
pub(crate) fn split(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = file.strip_prefix(BOM).unwrap_or(file).split_inclusive(|&byte| byte == b'\n');
    lines.flat_map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r')
    })
}

/// The text that takes the place of `old_file`, with CRLF if that had it.
pub(crate) fn join(lines: &[Vec<u8>], old_file: &[u8]) -> Vec<u8> {
    let is_crlf = old_file.windows(2).any(|pair| pair == b"\r\n");
    let line_end: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
    lines.iter().flat_map(|line| [line.as_slice(), line_end]).flatten().copied().collect()
}
