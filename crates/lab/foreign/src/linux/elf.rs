//! Whether a library can be preloaded into a program.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::Error;

/// The program headers and the loader's name lie in the first page.
const HEAD_LEN: u64 = 4096;
const MAGIC_AND_64_BITS: &[u8] = b"\x7fELF\x02";
const HEADER_LEN: usize = 56;

pub fn check(program: &Path) -> Result<(), Error> {
    let mut head = Vec::new();
    let read = File::open(program).and_then(|file| file.take(HEAD_LEN).read_to_end(&mut head));
    read.map_err(|why| Error::Unreadable(why.to_string()))?;
    check_head(&head)
}

fn check_head(head: &[u8]) -> Result<(), Error> {
    let number = |at: usize, len: usize| {
        let bytes = head.get(at..at.checked_add(len)?)?;
        Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    };
    let (true, Some(machine), Some(first), Some(count)) =
        (head.starts_with(&MAGIC_AND_64_BITS[..4]), number(18, 2), number(32, 4), number(56, 2))
    else {
        return Err(Error::NotElf);
    };
    if !head.starts_with(MAGIC_AND_64_BITS) || machine != usize::from(libc::EM_X86_64) {
        return Err(Error::Architecture);
    }
    let mut headers = (0..count).map(|index| first + index * HEADER_LEN);
    let loader = headers.find(|at| number(*at, 4) == Some(libc::PT_INTERP as usize));
    let name = number(loader.ok_or(Error::Static)? + 8, 4).and_then(|at| head.get(at..));
    let name = name.unwrap_or_default().split(|byte| *byte == 0).next().unwrap_or_default();
    if name.windows(4).any(|part| part == b"musl") { Err(Error::OtherLibc) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(machine: u16, loader: Option<&str>) -> Vec<u8> {
        let mut head = vec![0; 120];
        head[..5].copy_from_slice(MAGIC_AND_64_BITS);
        head[18..20].copy_from_slice(&machine.to_le_bytes());
        (head[32], head[56], head[72]) = (64, 1, 120);
        head[64] = if loader.is_some() { libc::PT_INTERP } else { libc::PT_LOAD } as u8;
        head.extend(loader.unwrap_or_default().bytes());
        head
    }

    #[test]
    fn only_a_dynamic_program_for_glibc_on_x86_64_passes() {
        let (glibc, musl) = (Some("/lib64/ld-linux-x86-64.so.2"), Some("/lib/ld-musl-x86_64.so.1"));
        assert_eq!(check_head(&program(libc::EM_X86_64, glibc)), Ok(()));
        assert_eq!(check_head(&program(libc::EM_X86_64, musl)), Err(Error::OtherLibc));
        assert_eq!(check_head(&program(libc::EM_X86_64, None)), Err(Error::Static));
        assert_eq!(check_head(&program(libc::EM_AARCH64, glibc)), Err(Error::Architecture));
        assert_eq!(check_head(b"#!/bin/sh\nexec redis-server \"$@\"\n"), Err(Error::NotElf));
        assert_eq!(check_head(b"\x7fELF"), Err(Error::NotElf));
    }
}
