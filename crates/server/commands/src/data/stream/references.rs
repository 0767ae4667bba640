//! Redis 8.2's ways to delete an entry that groups may still refer to: `XDELEX` and `XACKDEL`.
//!
//! They are logged as `XACK` and `XDEL`, which every release knows.

use lastwrite_resp::{Args, parse_i64};
use lastwrite_store::Stream;
use lastwrite_store::stream::StreamId;

use super::ids;
use crate::arguments::Keyword;
use crate::{Call, Error, Topic};

const NOT_FOUND: i64 = -1;
const DELETED: i64 = 1;
const AWAITED: i64 = 2;

/// What a deletion does about the groups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum References {
    /// The entry stays pending, as after `XDEL`.
    Keep,
    Delete,
    /// It goes only if every group has acknowledged it.
    Respect,
}

impl References {
    pub(super) fn named(word: &[u8]) -> Option<Self> {
        match Keyword::new(word).as_bytes() {
            b"KEEPREF" => Some(Self::Keep),
            b"DELREF" => Some(Self::Delete),
            b"ACKED" => Some(Self::Respect),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Changes {
    deleted: Vec<StreamId>,
    /// Each entry comes with the group that no longer has it pending.
    released: Vec<(Vec<u8>, StreamId)>,
    /// How many entries the command's own group has acknowledged.
    acknowledged: usize,
}

impl Changes {
    fn delete(&mut self, stream: &mut Stream, id: StreamId, references: References) -> i64 {
        match references {
            References::Respect if stream.is_awaited(id) => return AWAITED,
            References::Delete => {
                self.released
                    .extend(stream.acknowledge_everywhere(id).into_iter().map(|it| (it, id)));
            }
            _ => {}
        }
        let found = stream.entries.delete(id);
        self.deleted.extend(found.then_some(id));
        if found { DELETED } else { NOT_FOUND }
    }

    fn log(self, call: &mut Call, key: &[u8]) {
        call.effects.note_changes(self.acknowledged.saturating_sub(self.deleted.len()));
        for (group, id) in self.released {
            call.effects.note_key_quietly(call.db, key);
            call.log_as(&[b"XACK", key, &group, id.text().as_ref()]);
        }
        if !self.deleted.is_empty() {
            call.wrote(key, Topic::STREAM, "xdel", self.deleted.len());
            let ids: Vec<_> = self.deleted.iter().map(|id| id.text()).collect();
            call.effects
                .log(call.db, [b"XDEL", key].into_iter().chain(ids.iter().map(AsRef::as_ref)));
        }
    }
}

pub(crate) fn xdelex(call: &mut Call) -> Result<(), Error> {
    run(call, call.args.skip(2), Changes::delete)
}

pub(crate) fn xackdel(call: &mut Call) -> Result<(), Error> {
    let group = call.args.at(2);
    call.read_as::<Stream>(call.args.at(1))?;
    run(call, call.args.skip(3), |changes, stream, id, references| {
        if stream.edit_group(group, |group, _| group.acknowledge(id)) != Some(true) {
            return NOT_FOUND;
        }
        changes.acknowledged += 1;
        changes.released.push((group.to_vec(), id));
        changes.delete(stream, id, references).max(DELETED)
    })
}

fn run(
    call: &mut Call,
    options: Args,
    act: impl Fn(&mut Changes, &mut Stream, StreamId, References) -> i64,
) -> Result<(), Error> {
    let (key, (references, words), mut changes) =
        (call.args.at(1), parse(options)?, Changes::default());
    let answers = call.edit(key, |stream: &mut Stream, _| {
        let ids: Vec<_> = words.iter().map(|id| ids::exact(id)).collect::<Result<_, _>>()?;
        Ok::<_, Error>(
            ids.into_iter().map(|id| act(&mut changes, stream, id, references)).collect(),
        )
    })?;
    let answers = answers.unwrap_or_else(|| Ok(vec![NOT_FOUND; words.len()]))?;
    changes.log(call, key);
    call.reply.array(answers.len());
    answers.into_iter().for_each(|answer| call.reply.integer(answer));
    Ok(())
}

fn parse(args: Args<'_>) -> Result<(References, Vec<&[u8]>), Error> {
    let (mut references, mut ids, mut rest) = (None, Vec::new(), args.iter());
    while let Some(word) = rest.next() {
        if let (None, named @ Some(_)) = (references, References::named(word)) {
            references = named;
            continue;
        } else if !word.eq_ignore_ascii_case(b"IDS") || rest.len() == 0 {
            return Err(Error::Syntax);
        }
        let Some(count @ 1..) = rest.next().and_then(parse_i64) else {
            return Err(Error::custom("ERR Number of IDs must be a positive integer"));
        };
        ids = rest.by_ref().take(count as usize).collect();
        if ids.len() < count as usize {
            return Err(Error::custom(
                "ERR The `numids` parameter must match the number of arguments",
            ));
        }
    }
    if ids.is_empty() {
        Err(Error::Syntax)
    } else {
        Ok((references.unwrap_or(References::Keep), ids))
    }
}
