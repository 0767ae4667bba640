//! The options that `XADD` and `XTRIM` share.

use lastwrite_resp::Args;
use lastwrite_store::Stream;
use lastwrite_store::stream::{Keep, Precision, StreamId};

use super::references::References;
use super::{ids, limit};
use crate::arguments::Keyword;
use crate::{Call, Error, Expiry, integer};

#[derive(Default)]
pub(super) struct Options {
    /// With the position of the argument that gave it.
    keep: Option<(Keep, usize)>,
    is_approximate: bool,
    limit: Option<i64>,
    references: Option<References>,
}

#[derive(Clone, Copy)]
pub(super) struct Trim {
    keep: Keep,
    precision: Precision,
    references: Option<References>,
    position: usize,
}

/// What a trim did.
#[derive(Default)]
pub(super) struct Trimmed {
    pub(super) count: usize,
    /// If it was approximate: the threshold that gives the same result exactly, and its position.
    exact: Option<(String, usize)>,
    /// It is there if the trim has named its references, which Redis 7.2 and Valkey would not follow.
    pub(super) rewording: Option<Rewording>,
}

pub(super) struct Rewording {
    /// Each entry comes with the group that no longer has it pending.
    released: Vec<(Vec<u8>, StreamId)>,
    /// The options of an `XTRIM` with the same result.
    options: Vec<String>,
    /// It has all the entries that were removed, if they have left a gap.
    gap: Vec<StreamId>,
}

impl Options {
    /// Reads the option at `position`, if it is one of these, and gives the position after it.
    pub(super) fn read(&mut self, args: Args, position: usize) -> Result<Option<usize>, Error> {
        if let (None, named @ Some(_)) = (self.references, References::named(&args[position])) {
            self.references = named;
            return Ok(Some(position + 1));
        }
        let Some(operand) = args.get(position + 1) else { return Ok(None) };
        let parse: fn(&[u8]) -> _ = match Keyword::new(&args[position]).as_bytes() {
            b"MAXLEN" => |text| Ok(Keep::Newest(not_negative(text, "MAXLEN")? as usize)),
            b"MINID" => |text| ids::exact(text).map(Keep::From),
            b"LIMIT" => {
                self.limit = Some(not_negative(operand, "LIMIT")?);
                return Ok(Some(position + 2));
            }
            _ => return Ok(None),
        };
        if self.keep.is_some() {
            return Err(syntax("MAXLEN and MINID options at the same time are not compatible"));
        }
        let has_sign = matches!(operand, b"~" | b"=") && position + 2 < args.len();
        let position = position + 1 + usize::from(has_sign);
        self.is_approximate = has_sign && operand == b"~";
        self.keep = Some((parse(&args[position])?, position));
        Ok(Some(position + 1))
    }

    pub(super) fn names_references(&self) -> bool {
        self.references.is_some()
    }

    pub(super) fn for_xadd(self, call: &Call) -> Result<Option<Trim>, Error> {
        if self.keep.is_none() && self.limit.is_some_and(|limit| limit > 0) {
            return Err(syntax("LIMIT cannot be used without specifying a trimming strategy"));
        }
        let precision = match (self.is_approximate, self.limit) {
            // A log keeps the `LIMIT` of a trim that it has made exact.
            (false, Some(_)) if call.expiry != Expiry::Ignore => {
                return Err(syntax("LIMIT cannot be used without the special ~ option"));
            }
            (false, _) => Precision::Exact,
            (true, given) => {
                Precision::WholeNodes { limit: given.map_or_else(|| default_limit(call), limit) }
            }
        };
        let references = self.references;
        Ok(self.keep.map(|(keep, position)| Trim { keep, precision, references, position }))
    }

    pub(super) fn for_xtrim(mut self, call: &Call) -> Result<Trim, Error> {
        self.limit.take_if(|limit| *limit == 0 && self.keep.is_none());
        self.for_xadd(call)?.ok_or_else(|| syntax("XTRIM must be called with a trimming strategy"))
    }
}

impl Trim {
    pub(super) fn apply(self, stream: &mut Stream) -> Trimmed {
        if self.references.is_some_and(|it| it != References::Keep) {
            return self.apply_to_each(stream);
        }
        let entries = &mut stream.entries;
        let count = entries.trim(self.keep, self.precision);
        let threshold = match (self.precision, self.keep) {
            (Precision::Exact, _) => None,
            (_, Keep::Newest(_)) => Some(entries.len().to_string()),
            (_, Keep::From(_)) => {
                Some(entries.nodes().next().map_or(StreamId::MAX, |(start, _)| start).to_string())
            }
        };
        let rewording = self.references.map(|_| Rewording::of_oldest(Vec::new(), stream));
        Trimmed { count, exact: threshold.map(|threshold| (threshold, self.position)), rewording }
    }

    /// Looks at the entries one by one, and so is always exact.
    fn apply_to_each(self, stream: &mut Stream) -> Trimmed {
        let respects = self.references == Some(References::Respect);
        let (most, first_kept, strategy, threshold) = match self.keep {
            Keep::Newest(count) => {
                (stream.entries.len().saturating_sub(count), None, "MAXLEN", count.to_string())
            }
            Keep::From(id) => (usize::MAX, Some(id), "MINID", id.to_string()),
        };
        let last_read = stream.groups().map(|(_, group)| group.progress.last_id).min();
        let ids: Vec<_> = (stream.entries.iter().map(|entry| entry.id))
            .take_while(|&id| first_kept.is_none_or(|first| id < first))
            .take_while(|&id| !respects || last_read.is_none_or(|last| id <= last))
            .filter(|&id| !(respects && stream.is_awaited(id)))
            .take(most)
            .collect();
        // A trim does not count as a deletion.
        let history = stream.entries.history();
        let mut released = Vec::new();
        for &id in &ids {
            released.extend(stream.acknowledge_everywhere(id).into_iter().map(|it| (it, id)));
            stream.entries.delete(id);
        }
        stream.entries.set_history(history);
        let mut rewording = Rewording::of_oldest(released, stream);
        // `XDEL` alone would count as a deletion, so it only follows for a replica that skips the trim.
        if stream.entries.iter().next().zip(ids.last()).is_some_and(|(kept, gone)| kept.id < *gone)
        {
            rewording.options = vec![strategy.into(), threshold, "ACKED".into()];
            rewording.gap.clone_from(&ids);
        }
        Trimmed { count: ids.len(), exact: None, rewording: Some(rewording) }
    }
}

impl Rewording {
    fn of_oldest(released: Vec<(Vec<u8>, StreamId)>, left: &Stream) -> Self {
        Self {
            released,
            options: vec!["MAXLEN".into(), left.entries.len().to_string()],
            gap: Vec::new(),
        }
    }

    pub(super) fn log(&self, call: &mut Call, key: &[u8]) {
        for (group, id) in &self.released {
            call.log_as(&[b"XACK", key, group, id.text().as_ref()]);
        }
        let options = self.options.iter().map(String::as_bytes);
        call.effects.log(call.db, [b"XTRIM", key].into_iter().chain(options));
        let ids = Vec::from_iter(self.gap.iter().map(|id| id.text()));
        if !ids.is_empty() {
            call.effects
                .log(call.db, [b"XDEL", key].into_iter().chain(ids.iter().map(AsRef::as_ref)));
        }
    }
}

impl Trimmed {
    /// The argument to log at a position. A replica's nodes may end elsewhere, so `~` will not do.
    pub(super) fn logged<'a>(&'a self, position: usize, sent: &'a [u8]) -> &'a [u8] {
        match &self.exact {
            Some((threshold, at)) if position == *at => threshold.as_bytes(),
            Some((_, at)) if position + 1 == *at => b"=",
            _ => sent,
        }
    }
}

/// A hundred nodes, so that one command never takes long.
fn default_limit(call: &Call) -> usize {
    match call.keyspace.layout().packing.stream_node_max_entries {
        0 => 10_000,
        entries => entries.saturating_mul(100).min(1_000_000),
    }
}

fn not_negative(text: &[u8], option: &str) -> Result<i64, Error> {
    match integer(text)? {
        number @ 0.. => Ok(number),
        _ => Err(Error::custom(format!("ERR The {option} argument must be >= 0."))),
    }
}

fn syntax(reason: &str) -> Error {
    Error::custom(format!("ERR syntax error, {reason}"))
}
