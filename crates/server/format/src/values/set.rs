//! Sets: member by member, or packed in an intset or a listpack.

use lastwrite_resp::parse_i64;
use lastwrite_store::Str::Bytes;
use lastwrite_store::{Collection, Layout, Set};

use super::{is_written_packed, kind, size_hint, texts, unpack};
use crate::aof::{Batch, Commands};
use crate::packed::{intset, listpack};
use crate::rdb::{Cause, Input, Output};

pub(super) fn kind_of(set: &Set) -> u8 {
    match set.encoding() {
        _ if !is_written_packed(set) => kind::SET,
        "intset" => kind::SET_INTSET,
        _ => kind::SET_LISTPACK,
    }
}

pub(super) async fn write(set: &Set, out: &mut Output) {
    match kind_of(set) {
        kind::SET_INTSET => {
            let integers: Vec<_> = set.iter().filter_map(|member| parse_i64(&member)).collect();
            out.bytes(&intset::build(&integers)).await;
        }
        kind::SET_LISTPACK => out.bytes(&listpack::build(set.iter())).await,
        _ => {
            out.count(set.len());
            for member in set.iter() {
                out.bytes(&member).await;
            }
        }
    }
}

pub(super) async fn write_commands(key: &[u8], set: &Set, out: &mut Commands) {
    let batch = Batch { name: "SADD", key, len: set.len(), width: 1 };
    for (index, member) in set.iter().enumerate() {
        out.before_item(batch, index).await;
        out.argument(Bytes(&member)).await;
    }
}

pub(super) async fn read(kind: u8, input: &mut Input, layout: &Layout) -> Result<Set, Cause> {
    let (mut set, mut string) = (Set::default(), Vec::new());
    if kind == kind::SET {
        let count = input.number().await?;
        set.reserve(size_hint(count), layout);
        for _ in 0..count {
            input.string_into(&mut string).await?;
            add(&mut set, &string, layout)?;
        }
        return Ok(set);
    }
    input.string_into(&mut string).await?;
    let members = unpack(kind, &string)?;
    if kind == kind::SET_LISTPACK {
        if let Some(set) = Set::packed(&texts(&members), layout) {
            return Ok(set);
        }
        // As in Redis, it stays a listpack even if only integers are left in it.
        set = Set::suited_to(b"", members.len(), layout);
    }
    members.iter().try_for_each(|member| add(&mut set, &member.to_bytes(), layout))?;
    Ok(set)
}

fn add(set: &mut Set, member: &[u8], layout: &Layout) -> Result<(), Cause> {
    set.insert(member, layout).then_some(()).ok_or(Cause::Damaged("a member occurs twice"))
}
