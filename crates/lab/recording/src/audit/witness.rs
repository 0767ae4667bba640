//! The second witness: what the present master holds. It has the last word on each write.
//!
//! Only the last write to a string, a field or a member can be looked up. It also settles the earlier
//! ones that it has replaced. A write whose result depends on what was there is left to the history.

mod lookup;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use self::lookup::{Question, Reading};
use super::effects::{Change, Effect};
use super::load::{Recording, Status, Target, WriteId, Writes};
use super::presence::{History, Presence, Reason};
use super::{Masters, Present};
use crate::file::Error;
use crate::record::{Moment, StepKind};

/// A node's clock counts whole milliseconds, and a lookup takes time.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It was not acknowledged, or has changed nothing.
    Uncounted,
    Kept,
    /// The master never had it, but would hold the same now if it had.
    Superseded(Reason),
    Lost(Reason),
    Undecided(Reason),
}

/// One target of one write.
#[derive(Clone, Copy)]
struct Use<'a> {
    write: WriteId,
    target: &'a Target,
}

/// What the data says of a write, over all its targets.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// So many are as they would be with the write.
    settled: u32,
    is_missing: bool,
    is_migrated: bool,
}

/// What could have changed a key without a recorded write that names it.
struct Disturbance {
    /// When the last write was done that may touch any key.
    last_sweep: Option<Moment>,
    /// Nothing can be concluded from a value that differs.
    is_blind: bool,
    /// A key may have a deadline from before the recording.
    has_old_keys: bool,
    /// A key with an earlier deadline may be gone.
    now: Moment,
}

pub(super) fn decide(
    recording: &Recording<'_>,
    history: &History<'_>,
    present: &Present,
    masters: &mut dyn Masters,
) -> Result<Vec<Fate>, Error> {
    let writes = &recording.writes;
    let uses = writes
        .iter()
        .flat_map(|(write, it)| writes.targets(it).iter().map(move |target| Use { write, target }));
    let mut uses = Vec::from_iter(uses);
    // The sort is stable, so the uses of a key stay in the order in which they were sent.
    uses.sort_by_cached_key(|it| (it.target.db, it.target.key));
    let keys = || uses.chunk_by(|a, b| (a.target.db, a.target.key) == (b.target.db, b.target.key));
    let (mut questions, mut start) = (Vec::new(), 0);
    for key in keys().filter(|_| !present.masters.is_empty()) {
        let asked = last_uses(writes, key).map(|index| (start + index, key[index]));
        questions.extend(asked.map(|(index, it)| Question {
            index,
            write: it.write,
            target: it.target,
        }));
        start += key.len();
    }
    let (readings, meanwhile) = lookup::read(recording, questions, uses.len(), masters)?;
    let mut disturbance = Disturbance::of(recording, meanwhile.now);
    disturbance.is_blind |= meanwhile.is_sweeping;
    let (mut evidence, mut start) = (vec![Evidence::default(); writes.all.len()], 0);
    for key in keys() {
        let is_blind = meanwhile.keys.contains(&key[0].target.key);
        let judge = Judge { writes, history, disturbance: &disturbance, is_blind };
        judge.weigh(key, &readings[start..start + key.len()], &mut evidence);
        start += key.len();
    }
    Ok(writes.iter().map(|(id, _)| fate(writes, history, id, evidence[id.0])).collect())
}

/// Gives the index of each use of one key that nothing has followed on its part, if it can be looked up.
fn last_uses<'a>(writes: &'a Writes, key: &'a [Use<'a>]) -> impl Iterator<Item = usize> {
    let (mut parts, mut is_over) = (HashSet::new(), false);
    let changes =
        key.iter().enumerate().rev().filter(|(_, it)| it.target.change != Change::Expires);
    changes.filter_map(move |(index, it)| {
        let is_last =
            !is_over && it.target.part.map_or(parts.is_empty(), |part| parts.insert(part));
        is_over |= it.target.part.is_none();
        let can_tell =
            it.target.change != Change::Modifies && writes[it.write].status == Status::Acknowledged;
        (is_last && can_tell).then_some(index)
    })
}

fn has_same_value(one: &Target, other: &Target) -> bool {
    matches!((one.change, other.change), (Change::Sets { value: a, .. }, Change::Sets { value: b, .. }) if a == b)
}

fn fate(writes: &Writes, history: &History<'_>, id: WriteId, evidence: Evidence) -> Fate {
    let write = &writes[id];
    let targets = writes.targets(write).len();
    let is_settled = targets > 0 && evidence.settled as usize == targets && !write.is_sweeping;
    let suspicion = match () {
        () if history.may_be_evicted(write) => Some(Reason::Evicted),
        () if evidence.is_migrated => Some(Reason::Migrated),
        () => None,
    };
    match (history.presences[id.0], suspicion) {
        _ if write.status != Status::Acknowledged || write.effect == Effect::None => {
            Fate::Uncounted
        }
        (Presence::Idle, _) => Fate::Uncounted,
        (Presence::Dropped(reason), _) if is_settled => Fate::Superseded(reason),
        (Presence::Dropped(reason), _) => Fate::Lost(reason),
        // It stands for the key that it has moved, whose own writes are counted.
        _ if write.is_migration => Fate::Uncounted,
        (Presence::Unknown(reason), _) if evidence.is_missing => Fate::Lost(reason),
        (Presence::Held, reason) if evidence.is_missing => {
            Fate::Lost(reason.unwrap_or(Reason::Unexplained))
        }
        _ if is_settled => Fate::Kept,
        (Presence::Held, Some(_)) if targets == 0 => Fate::Kept,
        (Presence::Unknown(reason), _) | (Presence::Held, Some(reason)) => Fate::Undecided(reason),
        (Presence::Held, None) => Fate::Kept,
    }
}

impl Disturbance {
    fn of(recording: &Recording<'_>, now: Moment) -> Self {
        let sweeps = recording.writes.all.iter().filter(|it| it.is_sweeping);
        let has_moved_clock = recording.steps.iter().any(|it| it.kind == StepKind::MovesClock);
        Self {
            last_sweep: sweeps.map(|it| it.done).max(),
            is_blind: !recording.unseen.is_empty(),
            has_old_keys: !recording.header.is_fresh,
            now: if has_moved_clock { Moment(u64::MAX - 1) } else { now.after(CLOCK_SLACK) },
        }
    }
}

/// Weighs the uses of one key.
struct Judge<'a> {
    writes: &'a Writes,
    history: &'a History<'a>,
    disturbance: &'a Disturbance,
    /// The key has been written while it was read.
    is_blind: bool,
}

impl Judge<'_> {
    fn weigh(&self, key: &[Use<'_>], readings: &[Reading], evidence: &mut [Evidence]) {
        let writes = self.writes;
        // A whole new value, or none, sheds the deadlines before it.
        let is_whole = |it: &Use| {
            it.target.part.is_none()
                && !matches!(it.target.change, Change::Expires | Change::Modifies)
        };
        let life = &key[key.iter().rposition(is_whole).unwrap_or(0)..];
        let may_have_expired = life.iter().any(|it| it.target.deadline <= self.disturbance.now);
        let is_migrated = key
            .iter()
            .any(|it| writes[it.write].is_migration && self.history.has_break(&writes[it.write]));
        let has_deadlines = self.disturbance.has_old_keys
            || self.disturbance.last_sweep.is_some()
            || key.iter().any(|it| {
                it.target.deadline < Moment::NEVER || it.target.change == Change::Modifies
            });
        let is_gone = may_have_expired && readings.contains(&Reading::Absent);
        let flushes = writes.flushes.iter().filter(|(id, db)| {
            db.is_none_or(|db| db == key[0].target.db)
                && self.history.presences[id.0] == Presence::Held
        });
        let flush = flushes.map(|(id, _)| *id).next_back();
        let contested = self.contested(key, readings);
        // For the key and for each part, this is the last write that has replaced it for good.
        let mut replacements = HashMap::new();
        for (index, (&Use { write, target }, reading)) in key.iter().zip(readings).enumerate().rev()
        {
            // The same value may be there from another write, with another deadline.
            let presence = self.history.presences[write.0];
            let is_its_own = match presence {
                Presence::Held => true,
                Presence::Unknown(_) if *reading == Reading::AsWritten && target.part.is_none() => {
                    !has_deadlines
                        || key.iter().filter(|it| has_same_value(it.target, target)).count() == 1
                }
                _ => !has_deadlines || target.part.is_some() || target.change == Change::Removes,
            };
            let is_as_written = (*reading == Reading::AsWritten && is_its_own)
                || (*reading == Reading::Absent && may_have_expired);
            let later = [None, target.part].map(|part| replacements.get(&part).copied());
            let is_replaced =
                later.into_iter().chain([flush]).flatten().any(|it| writes.precedes(write, it));
            let is_held = presence == Presence::Held;
            let is_settled = match target.change {
                Change::Modifies => false,
                Change::Expires => {
                    is_replaced || is_gone || (is_held && readings.contains(&Reading::AsWritten))
                }
                Change::Removes => is_as_written || is_replaced || is_held,
                Change::Sets { .. } => is_as_written || is_replaced,
            };
            let replaces =
                matches!(target.change, Change::Removes | Change::Sets { is_blind: true, .. });
            if replaces && (is_held || is_as_written) && index > 0 {
                replacements.entry(target.part).or_insert(write);
            }
            let differs = matches!(reading, Reading::Absent | Reading::Different)
                && !is_as_written
                && !is_replaced;
            let evidence = &mut evidence[write.0];
            evidence.settled += u32::from(is_settled);
            evidence.is_migrated |= is_migrated;
            evidence.is_missing |=
                differs && !contested.contains(&index) && self.is_undisturbed(life, key[index]);
        }
    }

    /// Lists the uses that were looked up, though another on the same part may have run after them.
    fn contested(&self, key: &[Use<'_>], readings: &[Reading]) -> HashSet<usize> {
        let mut contested = HashSet::new();
        if !readings.iter().any(|it| matches!(it, Reading::Absent | Reading::Different)) {
            return contested;
        }
        // Each is the write that was done last, of those so far on the whole key or on one part.
        let (mut latest, mut of_any_part) = (HashMap::<_, WriteId>::new(), None::<WriteId>);
        for (index, Use { write, target }) in key.iter().enumerate() {
            let own =
                if target.part.is_some() { latest.get(&target.part).copied() } else { of_any_part };
            let mut rivals = [latest.get(&None).copied(), own].into_iter().flatten();
            let overlaps = |it: WriteId| {
                !self.writes.precedes(it, *write)
                    || self.writes[it].done == self.writes[*write].done
            };
            contested.extend(rivals.any(overlaps).then_some(index));
            for last in
                [latest.entry(target.part).or_insert(*write), of_any_part.get_or_insert(*write)]
            {
                *last = std::cmp::max_by_key(*last, *write, |it| self.writes[*it].done);
            }
        }
        contested
    }

    /// `life` has the key's uses since it was last replaced as a whole.
    fn is_undisturbed(&self, life: &[Use<'_>], Use { write, target }: Use<'_>) -> bool {
        let Disturbance { last_sweep, is_blind, has_old_keys, .. } = *self.disturbance;
        let is_swept = last_sweep.is_some_and(|last| self.writes[write].sent <= last);
        // A field goes with its key, which may have got a deadline in ways that are not followed.
        let may_have_deadline = || {
            has_old_keys
                || last_sweep.is_some()
                || life.iter().any(|it| it.target.change == Change::Modifies)
        };
        !(is_blind || self.is_blind || is_swept || (target.part.is_some() && may_have_deadline()))
    }
}
