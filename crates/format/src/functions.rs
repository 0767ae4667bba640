//! Function libraries. They never run here, but files and masters bring them, and they are kept.

use lastwrite_resp::{Args, split_args};
use lastwrite_store::Libraries;

use crate::rdb::{Cause, payload};

/// Stores a library under the name in its first line, such as `#!lua name=tools`.
pub(crate) fn add(libraries: &mut Libraries, code: &[u8]) -> Result<(), Cause> {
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

/// Follows a `FUNCTION` command that Redis ran and logged, given whole.
pub fn replay_function_command(libraries: &mut Libraries, args: Args) -> Result<(), String> {
    let subcommand = args.get(1).unwrap_or_default().to_ascii_uppercase();
    let operands: Vec<_> = args.skip(2).iter().collect();
    match (subcommand.as_slice(), operands.as_slice()) {
        (b"LOAD", [.., code]) => return add(libraries, code).map_err(|cause| cause.to_string()),
        (b"DELETE", [name]) => libraries.remove(name),
        (b"FLUSH", _) => *libraries = Libraries::default(),
        (b"RESTORE", [payload, policy @ ..]) => {
            let codes = payload::libraries(payload).ok_or("a FUNCTION payload is damaged")?;
            if policy.iter().any(|word| word.eq_ignore_ascii_case(b"FLUSH")) {
                *libraries = Libraries::default();
            }
            for code in codes {
                add(libraries, &code).map_err(|cause| cause.to_string())?;
            }
        }
        _ => return Err("this FUNCTION command is not one that Redis logs".into()),
    }
    Ok(())
}
