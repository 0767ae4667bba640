//! The payload of `DUMP` and `RESTORE`: one value as an RDB holds it, a version and a checksum.

use std::borrow::Cow;

use crc64::crc64;
use lastwrite_store::Value;

use super::cause::unsupported_kind;
use super::read::Cursor;
use super::write::StringWriter;
use super::{TYPE_STRING, VERSION};

/// Why a payload was refused. It displays as the whole error reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error("ERR DUMP payload version or checksum are wrong")]
    VersionOrChecksum,
    #[error("ERR Bad data format")]
    Malformed,
    #[error("ERR Bad data format: the payload holds a {0}, and only strings are supported")]
    Unsupported(&'static str),
}

/// The value that a payload held.
#[derive(Debug)]
pub struct Restored<'a>(Cow<'a, [u8]>);

impl Restored<'_> {
    pub fn value(&self) -> Value<'_> {
        Value::from(&*self.0)
    }
}

pub fn dump(value: Value, compress: bool) -> Vec<u8> {
    let string = match value {
        Value::String(string) => string,
        Value::Object(object) => match *object {},
    };
    let mut payload = vec![TYPE_STRING];
    StringWriter::new(compress).write(string, &mut payload);
    payload.extend_from_slice(&VERSION.to_le_bytes());
    payload.extend_from_slice(&crc64(0, &payload).to_le_bytes());
    payload
}

pub fn restore(payload: &[u8]) -> Result<Restored<'_>, RestoreError> {
    match verified(payload).ok_or(RestoreError::VersionOrChecksum)? {
        [TYPE_STRING, rest @ ..] => {
            let string = Cursor::new(rest).string().ok().and_then(|string| string.decode().ok());
            string.map(Restored).ok_or(RestoreError::Malformed)
        }
        [other, ..] => {
            Err(unsupported_kind(*other).map_or(RestoreError::Malformed, RestoreError::Unsupported))
        }
        [] => Err(RestoreError::Malformed),
    }
}

/// The payload without its version and checksum, if both are right.
fn verified(payload: &[u8]) -> Option<&[u8]> {
    let (summed, checksum) = payload.split_last_chunk()?;
    let (body, version) = summed.split_last_chunk()?;
    let is_known = u16::from_le_bytes(*version) <= VERSION;
    (is_known && crc64(0, summed) == u64::from_le_bytes(*checksum)).then_some(body)
}
