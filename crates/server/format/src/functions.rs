//! Function libraries. They never run here, but files and masters bring them, and they are kept.

use lastwrite_resp::split_args;
use lastwrite_store::Libraries;

use crate::rdb::Cause;

/// Stores a library under the name in its first line, such as `#!lua name=tools`.
pub fn add_library(libraries: &mut Libraries, code: &[u8]) -> Result<(), Cause> {
    let name = name_of(code).ok_or(Cause::Damaged("a function library has no name"))?;
    libraries.insert(name, code);
    Ok(())
}

fn name_of(code: &[u8]) -> Option<Vec<u8>> {
    let first_line = code.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    split_args(first_line).ok()?.into_iter().find_map(|word| {
        let (key, name) = word.split_at_checked(b"name=".len())?;
        key.eq_ignore_ascii_case(b"name=").then(|| name.to_vec())
    })
}
