//! The payload of `DUMP` and `RESTORE`: one value as an RDB holds it, a version and a checksum.

use crc64::crc64;
use lastwrite_store::{Layout, Object, Value};

use super::{Cause, Input, ModuleId, Output, VERSION, opcode};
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
    out.raw(&[values::kind_of(value)]);
    run_to_end(values::write(value, &mut out));
    out.raw(&VERSION.to_le_bytes());
    let mut payload = out.sink.into_bytes();
    payload.extend_from_slice(&crc64(0, &payload).to_le_bytes());
    payload
}

pub fn restore(payload: &[u8], layout: Layout) -> Result<Restored, RestoreError> {
    let mut input = Input::whole(verified(payload)?.into());
    let restored = run_to_end(async {
        Ok(match input.byte().await? {
            kind::STRING => Some(Restored::String(input.string().await?)),
            kind => values::read(kind, &mut input, layout).await?.map(Restored::Object),
        })
    });
    match restored {
        Ok(Some(restored)) => Ok(restored),
        Err(Cause::Module(id)) => Err(RestoreError::Module(id)),
        Ok(None) | Err(_) => Err(RestoreError::Malformed),
    }
}

/// The code of each library in a payload of `FUNCTION DUMP`.
pub fn libraries_in(payload: &[u8]) -> Result<Vec<Vec<u8>>, RestoreError> {
    let (mut input, mut codes) = (Input::whole(verified(payload)?.into()), Vec::new());
    run_to_end(async {
        while let Ok(opcode) = input.byte().await {
            let code = input.string().await.ok().filter(|_| opcode == opcode::FUNCTION);
            codes.push(code.ok_or(RestoreError::Malformed)?);
        }
        Ok(codes)
    })
}

/// The payload without its version and checksum, if both are right.
fn verified(payload: &[u8]) -> Result<&[u8], RestoreError> {
    if let Some((summed, checksum)) = payload.split_last_chunk()
        && let Some((body, version)) = summed.split_last_chunk()
        && u16::from_le_bytes(*version) <= VERSION
        && crc64(0, summed) == u64::from_le_bytes(*checksum)
    {
        return Ok(body);
    }
    Err(RestoreError::VersionOrChecksum)
}
