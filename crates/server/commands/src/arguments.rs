//! Reading numbers and keywords from a command's arguments.

use lastwrite_resp::parse_i64;
use lastwrite_store::{DbIndex, Keyspace};

use crate::Error;

#[inline]
pub fn integer(argument: &[u8]) -> Result<i64, Error> {
    match parse_i64(argument) {
        Some(integer) => Ok(integer),
        None => Err(Error::NotInteger),
    }
}

pub(crate) fn small_integer(argument: &[u8]) -> Result<i32, Error> {
    integer(argument)?.try_into().map_err(|_| {
        Error::custom("ERR value is out of range, value must between -2147483648 and 2147483647")
    })
}

pub(crate) fn database(keyspace: &Keyspace, number: i32) -> Result<DbIndex, Error> {
    let number = u32::try_from(number).ok().filter(|&number| number < keyspace.databases());
    number.map(DbIndex).ok_or(Error::NoSuchDb)
}

/// An argument in upper case, to match against options. One too long to be an option is empty.
pub(crate) struct Keyword {
    bytes: [u8; 16],
    len: usize,
}

impl Keyword {
    #[inline]
    pub(crate) fn new(argument: &[u8]) -> Self {
        let mut keyword = Self { bytes: [0; 16], len: 0 };
        if let Some(bytes) = keyword.bytes.get_mut(..argument.len()) {
            bytes.copy_from_slice(argument);
            keyword.len = argument.len();
        }
        keyword.bytes.make_ascii_uppercase();
        keyword
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The argument after an option that needs one.
#[inline]
pub(crate) fn operand<'a>(rest: &mut impl Iterator<Item = &'a [u8]>) -> Result<&'a [u8], Error> {
    rest.next().ok_or(Error::Syntax)
}

/// A number of things, `least` or more. Anything else gets the complaint.
#[inline]
pub(crate) fn size(argument: &[u8], least: usize, complaint: &str) -> Result<usize, Error> {
    let size = parse_i64(argument).and_then(|size| usize::try_from(size).ok());
    size.filter(|&size| size >= least).ok_or_else(|| Error::custom(format!("ERR {complaint}")))
}

/// Any integer but the least, which has no opposite.
pub(crate) fn negatable(argument: &[u8]) -> Result<i64, Error> {
    match integer(argument)? {
        i64::MIN => Err(Error::custom(format!(
            "ERR value is out of range, value must between -{0} and {0}",
            i64::MAX
        ))),
        number => Ok(number),
    }
}
