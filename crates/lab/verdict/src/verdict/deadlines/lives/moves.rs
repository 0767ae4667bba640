//! Follows a value and its deadline through `RENAME`, `MOVE` and `COPY`.

use std::collections::BTreeMap;
use std::ops::Range;

use lastwrite_history::Key;
use lastwrite_scenario::Move;

use super::{Certainty, Expiry, Life, Lives, Step};

/// What some steps of one key wrote has become one step of another.
pub(super) struct Handover<'a> {
    from: (&'a Key, Range<usize>),
    to: (&'a Key, usize),
}

impl<'a> Handover<'a> {
    /// Those steps may have expired if that one has.
    pub(super) fn pass_back(self, fates: &mut BTreeMap<&'a Key, Vec<Certainty>>) {
        let Self { from: (source, steps), to: (target, step) } = self;
        let inherited = fates[target][step].min(Certainty::Maybe);
        let earlier = &mut fates.get_mut(source).expect("it has a life")[steps];
        earlier.iter_mut().for_each(|fate| *fate = inherited.max(*fate));
    }
}

impl<'a> Lives<'a> {
    /// Gives the target of a move the deadline that its source may have.
    pub(super) fn carry(
        &self,
        by_key: &mut BTreeMap<&'a Key, Life<'a>>,
        moved: &Move,
        step: Step<'a>,
    ) -> Option<Handover<'a>> {
        let find = |(db, name): &(u32, Vec<u8>)| {
            self.deadlines.read.dated.get_key_value(&Key::named(*db, name)).map(|(key, _)| key)
        };
        let (from, to) = find(&moved.from).zip(find(&moved.to))?;
        let source = by_key.get_mut(from)?;
        let mut steps = source.moved..source.moved;
        if moved.is_copy {
            self.age(source, source.steps.len(), step.operation, false);
        } else {
            self.add(source, step);
            if step.aging.is_some() {
                source.moved = source.steps.len();
                steps = steps.start.max(source.replaced)..source.moved;
            }
        }
        let carried = source.expiry.clone().filter(|_| step.aging.is_some());
        let target = by_key.get_mut(to)?;
        self.add(target, step);
        if let Some(carried) = carried {
            target.expiry = Some(Expiry { is_sure: false, ..carried }.or(target.expiry.take()));
        }
        Some(Handover { from: (from, steps), to: (to, target.steps.len() - 1) })
    }
}
