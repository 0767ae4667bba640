//! What the final read shows of each write. One that a later write has covered has no trace.

use std::collections::BTreeSet;

use lastwrite_history::{Effect, FinalRead, History, Key, Operation, Part, Status};
use lastwrite_resp::{Frame, parse_i64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trace {
    /// No other write can have left what is there.
    Present,
    Missing,
    /// The final read would be the same with it and without it.
    Unclear,
}

type Traces<'a> = Vec<(&'a Operation, Trace)>;

/// A deletion, a `PERSIST` or an `SADD` that was answered with 0 did nothing, and so has nothing to lose.
pub fn has_effect(write: &Operation) -> bool {
    let is_conditional = matches!(
        write.effect,
        Effect::Delete(_)
            | Effect::Persist(_)
            | Effect::Set { key: Key { part: Part::Member(_), .. }, .. }
    );
    write.is_acknowledged_write() && !(is_conditional && write.reply() == Some(&Frame::Integer(0)))
}

/// Traces the applications' writes and the preloaded keys, each of which stands by itself.
pub(super) fn of_unkeyed_writes<'a>(
    history: &'a History,
    read: &FinalRead,
    may_be_damaged: bool,
) -> Traces<'a> {
    let trace = |write: &'a Operation| {
        let is_there = match &write.effect {
            Effect::Call(_) => write.was_found,
            Effect::Preloaded(key, stored) => match read.dumps.get(key) {
                Some(None) => (!may_be_damaged).then_some(true),
                Some(Some(found)) => Some(stored.digest.is_kept_in(found, read.wall_clock)),
                None => Some(false),
            },
            _ => return None,
        };
        Some((write, is_there.map_or(Trace::Unclear, Trace::of)))
    };
    history.operations().iter().filter_map(trace).collect()
}

/// `is_shared` says that a command can have written the key too.
pub(super) fn of_key<'a>(
    key: &Key,
    writes: &[&'a Operation],
    read: &FinalRead,
    is_shared: bool,
    traces: &mut Traces<'a>,
) {
    let value = read.values.get(key).map(Vec::as_slice);
    if !matches!(writes[0].effect, Effect::SetExpiring { .. } | Effect::Persist(_)) {
        return of_register(key, writes, value, is_shared, traces);
    }
    for write in writes {
        let is_there = value.is_some_and(|value| match write.effect {
            Effect::SetExpiring { value: ours, .. } => ours.is(value),
            _ => !read.expiring.contains(key),
        });
        traces.push((write, Trace::of(is_there)));
    }
}

/// The final value names the last write that survived. Those after it are missing.
fn of_register<'a>(
    key: &Key,
    writes: &[&'a Operation],
    value: Option<&[u8]>,
    is_shared: bool,
    traces: &mut Traces<'a>,
) {
    let leaves_value = |write: &&Operation| match (&write.effect, value) {
        (Effect::Set { value: ours, .. } | Effect::Transfer { value: ours, .. }, Some(value)) => {
            ours.is(value)
        }
        (effect, value) => matches!(effect, Effect::Delete(_)) && value.is_none(),
    };
    let first_missing = match (writes.iter().rposition(leaves_value), value) {
        (Some(last), value) => {
            // Any deletion, and any `SADD` of the member, leaves the same trace.
            let is_telling = value.is_some() && !matches!(key.part, Part::Member(_));
            traces.extend(is_telling.then_some((writes[last], Trace::Present)));
            last + 1
        }
        // Nobody wrote this value, so it is damage, and stands where the last write's should.
        (None, Some(_)) if !is_shared => writes.iter().rposition(|it| has_effect(it)).unwrap_or(0),
        (None, _) => 0,
    };
    traces.extend(writes[first_missing..].iter().map(|write| (*write, Trace::Missing)));
}

/// Each reply is the count so far, so one write survives for each count up to the final value.
///
/// A counter that starts again gives its replies twice. The later of two is then taken for the
/// survivor, which gets their number right. `is_blurred` says that the value need not be the
/// sum of these writes.
pub(super) fn of_counter<'a>(
    writes: &[&'a Operation],
    value: Option<&Vec<u8>>,
    may_evict: bool,
    is_blurred: bool,
    traces: &mut Traces<'a>,
) {
    let replies = writes.iter().filter_map(|write| match write.reply() {
        Some(Frame::Integer(count)) => Some((*write, *count)),
        _ => None,
    });
    let value = value.and_then(|digits| parse_i64(digits)).unwrap_or(0);
    let unanswered = writes.iter().filter(|write| write.status() == Status::Unknown).count() as i64;
    // Unanswered writes can have counted it up from the last reply, or from nothing.
    let surely_counted = match replies.clone().next_back() {
        _ if is_blurred || (may_evict && value <= unanswered) => 0,
        Some((_, last)) if (last..=last.saturating_add(unanswered)).contains(&value) => last,
        _ => value,
    };
    let mut counted = BTreeSet::new();
    for (write, count) in replies.rev() {
        if count > value || !counted.insert(count) {
            traces.push((write, Trace::Missing));
        } else if count > surely_counted {
            traces.push((write, Trace::Unclear));
        }
    }
}

impl Trace {
    fn of(is_there: bool) -> Self {
        if is_there { Self::Present } else { Self::Missing }
    }
}
