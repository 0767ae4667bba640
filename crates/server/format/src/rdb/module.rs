//! A module's value: an id that names its type, fields that each say what they are, and an end.

use std::fmt;

use super::{Cause, Input, Output};

const NAME_LEN: usize = 9;
const VERSION_BITS: u32 = 10;
/// Each character of a name takes six bits.
const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

mod field {
    pub(super) const END: u64 = 0;
    pub(super) const UNSIGNED: u64 = 2;
    pub(super) const STRING: u64 = 5;
}

/// The name of a module's type, and the version of its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModuleId(u64);

impl ModuleId {
    pub(crate) const fn new(name: &[u8; NAME_LEN], version: u16) -> Self {
        let (mut id, mut index) = (0, 0);
        while index < NAME_LEN {
            let mut digit = 0;
            while ALPHABET[digit] != name[index] {
                digit += 1;
            }
            id = id << 6 | digit as u64;
            index += 1;
        }
        Self(id << VERSION_BITS | version as u64)
    }

    pub(crate) async fn read(input: &mut Input) -> Result<Self, Cause> {
        input.number().await.map(Self)
    }
}

impl fmt::Display for ModuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digit = |place: u32| (self.0 >> (VERSION_BITS + 6 * place)) as usize % ALPHABET.len();
        let name: String =
            (0..NAME_LEN as u32).rev().map(|place| char::from(ALPHABET[digit(place)])).collect();
        write!(f, "'{name}' (encoding {})", self.0 % (1 << VERSION_BITS))
    }
}

pub(crate) struct FieldWriter<'a>(&'a mut Output);

impl<'a> FieldWriter<'a> {
    pub(crate) fn begin(id: ModuleId, out: &'a mut Output) -> Self {
        out.number(id.0);
        Self(out)
    }

    pub(crate) fn unsigned(&mut self, value: u64) {
        self.0.number(field::UNSIGNED);
        self.0.number(value);
    }

    pub(crate) async fn bytes(&mut self, bytes: &[u8]) {
        self.0.number(field::STRING);
        self.0.bytes(bytes).await;
    }

    pub(crate) fn end(self) {
        self.0.number(field::END);
    }
}

/// Reads the fields that follow an id.
pub(crate) struct FieldReader<'a>(pub(crate) &'a mut Input);

impl FieldReader<'_> {
    pub(crate) async fn unsigned(&mut self) -> Result<u64, Cause> {
        self.expect(field::UNSIGNED).await?;
        self.0.number().await
    }

    pub(crate) async fn bytes(&mut self) -> Result<Vec<u8>, Cause> {
        self.expect(field::STRING).await?;
        self.0.string().await
    }

    pub(crate) async fn end(mut self) -> Result<(), Cause> {
        self.expect(field::END).await
    }

    async fn expect(&mut self, kind: u64) -> Result<(), Cause> {
        let is_right = self.0.number().await? == kind;
        is_right
            .then_some(())
            .ok_or(Cause::Damaged("a field is not of the kind that belongs there"))
    }
}
