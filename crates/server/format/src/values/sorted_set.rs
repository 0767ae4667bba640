//! Sorted sets: each member and then its score, one by one or packed.

use lastwrite_resp::DoubleText;
use lastwrite_store::Str::{self, Bytes};
use lastwrite_store::{Layout, SortedSet};

use super::{is_written_packed, kind, pairs, size_hint, unpack};
use crate::aof::{Batch, Commands};
use crate::packed::listpack;
use crate::rdb::{Cause, Input, Output};

pub(super) fn kind_of(set: &SortedSet) -> u8 {
    if is_written_packed(set) { kind::ZSET_LISTPACK } else { kind::ZSET }
}

pub(super) async fn write(set: &SortedSet, out: &mut Output) {
    if is_written_packed(set) {
        let mut packed = listpack::Builder::new();
        for (member, score) in set.iter() {
            packed.push(Bytes(member));
            packed.push(Bytes(DoubleText::new(score).as_ref()));
        }
        return out.bytes(&packed.finish()).await;
    }
    out.count(set.len());
    // Highest first, which lets Redis add each member at the head of its skip list.
    for (member, score) in set.iter().rev() {
        out.bytes(member).await;
        out.raw(&score.to_le_bytes());
    }
}

pub(super) async fn write_commands(key: &[u8], set: &SortedSet, out: &mut Commands) {
    let batch = Batch { name: "ZADD", key, len: set.len(), width: 2 };
    for (index, (member, score)) in set.iter().enumerate() {
        out.before_item(batch, index).await;
        out.argument(Bytes(DoubleText::new(score).as_ref())).await;
        out.argument(Bytes(member)).await;
    }
}

pub(super) async fn read(kind: u8, input: &mut Input, layout: &Layout) -> Result<SortedSet, Cause> {
    let mut set = SortedSet::default();
    if !matches!(kind, kind::ZSET | kind::ZSET_TEXT_SCORES) {
        let packed = input.string().await?;
        let elements = unpack(kind, &packed)?;
        let owned = Vec::from_iter(pairs(&elements)?.iter().map(|[member, score]| match score {
            Str::Integer(score) => (member.to_bytes(), *score as f64),
            text => (member.to_bytes(), parse_score(&text.to_bytes())),
        }));
        let members = Vec::from_iter(owned.iter().map(|(member, score)| (&**member, *score)));
        if let Some(set) = SortedSet::packed(&members, layout) {
            return Ok(set);
        }
        members.iter().try_for_each(|&(member, score)| add(&mut set, member, score, layout))?;
        return Ok(set);
    }
    let (count, mut member) = (input.number().await?, Vec::new());
    set.expect(size_hint(count), layout);
    for _ in 0..count {
        input.string_into(&mut member).await?;
        let score = match kind {
            kind::ZSET => f64::from_le_bytes(input.array().await?),
            _ => read_text_score(input).await?,
        };
        add(&mut set, &member, score, layout)?;
    }
    Ok(set)
}

/// The score has one byte of length, whose three highest values stand for themselves.
async fn read_text_score(input: &mut Input) -> Result<f64, Cause> {
    Ok(match input.byte().await? {
        253 => f64::NAN,
        254 => f64::INFINITY,
        255 => f64::NEG_INFINITY,
        len => {
            let mut text = Vec::new();
            input.raw(len.into(), &mut text).await?;
            parse_score(&text)
        }
    })
}

fn parse_score(text: &[u8]) -> f64 {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

fn add(set: &mut SortedSet, member: &[u8], score: f64, layout: &Layout) -> Result<(), Cause> {
    if score.is_nan() {
        return Err(Cause::Damaged("a score is not a number"));
    }
    set.insert(member, score, layout)
        .map_or(Ok(()), |_| Err(Cause::Damaged("a member occurs twice")))
}
