//! Lists: element by element, or as a chain of packed nodes.

use lastwrite_store::Str::Bytes;
use lastwrite_store::{End, Layout, List};

use super::{is_written_packed, kind, texts, unpack};
use crate::aof::{Batch, Commands};
use crate::packed::listpack;
use crate::rdb::{Cause, Input, Output};

/// A node that is one large element.
const PLAIN_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;

pub(super) fn kind_of(list: &List) -> u8 {
    if is_written_packed(list) { kind::LIST_OF_LISTPACKS } else { kind::LIST }
}

pub(super) async fn write(list: &List, out: &mut Output) {
    if is_written_packed(list) {
        out.count(1);
        out.number(PACKED_NODE);
        return out.bytes(&listpack::build(list.iter())).await;
    }
    out.count(list.len());
    for item in list.iter() {
        out.bytes(item).await;
    }
}

pub(super) async fn write_commands(key: &[u8], list: &List, out: &mut Commands) {
    let batch = Batch { name: "RPUSH", key, len: list.len(), width: 1 };
    for (index, item) in list.iter().enumerate() {
        out.before_item(batch, index).await;
        out.argument(Bytes(item)).await;
    }
}

pub(super) async fn read(kind: u8, input: &mut Input, layout: &Layout) -> Result<List, Cause> {
    let (mut list, mut node) = (List::default(), Vec::new());
    let nodes = if kind == kind::LIST_ZIPLIST { 1 } else { input.number().await? };
    for _ in 0..nodes {
        let form = match kind {
            kind::LIST => PLAIN_NODE,
            kind::LIST_OF_LISTPACKS => input.number().await?,
            _ => PACKED_NODE,
        };
        input.string_into(&mut node).await?;
        if (nodes, form) == (1, PACKED_NODE)
            && let Some(list) = List::packed(&texts(&unpack(kind, &node)?), &layout.packing)
        {
            return Ok(list);
        }
        let mut push = |item: &[u8]| list.push(End::Back, [item], &layout.packing);
        match form {
            PLAIN_NODE => push(&node),
            PACKED_NODE => unpack(kind, &node)?.iter().for_each(|item| push(&item.to_bytes())),
            _ => return Err(Cause::Damaged("a node of a list is neither plain nor packed")),
        }
    }
    Ok(list)
}
