//! Hashes: each field and then its value, one by one or packed.

use lastwrite_store::Str::Bytes;
use lastwrite_store::{Hash, Layout};

use super::{is_written_packed, kind, pairs, size_hint, unpack};
use crate::aof::{Batch, Commands};
use crate::packed::listpack;
use crate::rdb::{Cause, Input, Output};

pub(super) fn kind_of(hash: &Hash) -> u8 {
    if is_written_packed(hash) { kind::HASH_LISTPACK } else { kind::HASH }
}

pub(super) async fn write(hash: &Hash, out: &mut Output) {
    if is_written_packed(hash) {
        let packed = listpack::build(hash.iter().flat_map(|(field, value)| [field, value]));
        return out.bytes(&packed).await;
    }
    out.count(hash.len());
    for (field, value) in hash.iter() {
        out.bytes(field).await;
        out.bytes(value).await;
    }
}

pub(super) async fn write_commands(key: &[u8], hash: &Hash, out: &mut Commands) {
    let batch = Batch { name: "HMSET", key, len: hash.len(), width: 2 };
    for (index, (field, value)) in hash.iter().enumerate() {
        out.before_item(batch, index).await;
        out.argument(Bytes(field)).await;
        out.argument(Bytes(value)).await;
    }
}

pub(super) async fn read(kind: u8, input: &mut Input, layout: &Layout) -> Result<Hash, Cause> {
    let mut hash = Hash::default();
    if kind != kind::HASH {
        let packed = input.string().await?;
        for [field, value] in pairs(&unpack(kind, &packed)?)? {
            add(&mut hash, &field.to_bytes(), &value.to_bytes(), layout)?;
        }
        return Ok(hash);
    }
    let (count, mut field, mut value) = (input.number().await?, Vec::new(), Vec::new());
    hash.reserve(size_hint(count), layout);
    for _ in 0..count {
        input.string_into(&mut field).await?;
        input.string_into(&mut value).await?;
        add(&mut hash, &field, &value, layout)?;
    }
    Ok(hash)
}

fn add(hash: &mut Hash, field: &[u8], value: &[u8], layout: &Layout) -> Result<(), Cause> {
    hash.insert(field, value, layout).then_some(()).ok_or(Cause::Damaged("a field occurs twice"))
}
