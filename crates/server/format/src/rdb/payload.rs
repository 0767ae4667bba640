//! The payload of `DUMP` and `RESTORE`: one value as an RDB holds it, a version and a checksum.

use crc64::crc64;
use lastwrite_store::{Layout, Object, Value};

use super::{Cause, Input, ModuleId, Output, Version, opcode};
use crate::coroutine::run_to_end;
use crate::sink::Sink;
use crate::values::{self, kind};

/// Why a payload was refused. It displays as the whole error reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error("ERR DUMP payload version or checksum are wrong")]
    VersionOrChecksum,
    #[error("ERR Bad data format")]
    Malformed,
    #[error("ERR Bad data format: the module type {0} is not supported")]
    Module(ModuleId),
    #[error("ERR Bad data format: it holds {0}, which this server cannot keep")]
    Unsupported(&'static str),
}

/// The value that a payload held.
#[derive(Debug)]
pub enum Restored {
    String(Vec<u8>),
    Object(Object),
}

impl Restored {
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::String(bytes) => bytes.as_slice().into(),
            Self::Object(object) => Value::Object(object),
        }
    }
}

pub fn dump(value: Value, compress: bool) -> Vec<u8> {
    let mut out = Output::new(Sink::unbounded(), compress);
    let kind = values::kind_of(value);
    out.raw(&[kind]);
    run_to_end(values::write(value, &mut out));
    out.raw(&Version::to_write(kind == kind::HASH_WITH_DEADLINES).0.to_le_bytes());
    let mut payload = out.sink.into_bytes();
    payload.extend_from_slice(&crc64(0, &payload).to_le_bytes());
    payload
}

pub fn restore(payload: &[u8], layout: Layout) -> Result<Restored, RestoreError> {
    let (body, version) = verified(payload)?;
    let mut input = Input::whole(body.into());
    let restored = run_to_end(async {
        Ok(match input.byte().await? {
            kind::STRING => Some(Restored::String(input.string().await?)),
            kind if !version.has_kind(kind) => None,
            kind => values::read(kind, version, &mut input, layout).await?.map(Restored::Object),
        })
    });
    match restored {
        Ok(Some(restored)) => Ok(restored),
        Err(Cause::Module(id)) => Err(RestoreError::Module(id)),
        Err(Cause::Unsupported(what)) => Err(RestoreError::Unsupported(what)),
        Ok(None) | Err(_) => Err(RestoreError::Malformed),
    }
}

/// The code of each library in a payload of `FUNCTION DUMP`.
pub fn libraries_in(payload: &[u8]) -> Result<Vec<Vec<u8>>, RestoreError> {
    let (mut input, mut codes) = (Input::whole(verified(payload)?.0.into()), Vec::new());
    run_to_end(async {
        while let Ok(opcode) = input.byte().await {
            let code = input.string().await.ok().filter(|_| opcode == opcode::FUNCTION);
            codes.push(code.ok_or(RestoreError::Malformed)?);
        }
        Ok(codes)
    })
}

/// The body of a payload and its version, if that is known and the checksum is right.
fn verified(payload: &[u8]) -> Result<(&[u8], Version), RestoreError> {
    if let Some((summed, checksum)) = payload.split_last_chunk()
        && let Some((body, version)) = summed.split_last_chunk()
        && let Some(version) = Version::known(u16::from_le_bytes(*version))
        && crc64(0, summed) == u64::from_le_bytes(*checksum)
    {
        return Ok((body, version));
    }
    Err(RestoreError::VersionOrChecksum)
}
