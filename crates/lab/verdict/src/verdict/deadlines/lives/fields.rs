//! The writes to fields that may have expired, from a hash that can still be there.

use std::collections::BTreeMap;

use lastwrite_scenario::Aging;

use super::{Certainty, Lives, Step, WallMs, is_script};

impl<'a> Step<'a> {
    /// A value that reads like a field counts too, which only leaves more undecided.
    fn fields(&self) -> &'a [Vec<u8>] {
        let keyword = self.words.iter().skip(2).position(|it| it.eq_ignore_ascii_case(b"fields"));
        self.words.get(keyword.map_or(2, |it| it + 4)..).unwrap_or_default()
    }
}

impl<'a> Lives<'a> {
    /// Says for each step whether it names a field that may have expired after it.
    pub(super) fn with_expired_fields(&self, steps: &[Step<'a>]) -> Vec<bool> {
        // The latest deadline of each field that may have come. A script does not say which field.
        let mut latest = BTreeMap::<Option<&[u8]>, WallMs>::new();
        for step in steps {
            let Some(Aging::MayDateFields(deadline)) = step.aging else { continue };
            let time = self.time_of(deadline, step.operation);
            if self.deadlines.is_past(*time.start(), step.operation) != Certainty::No {
                let named = step.fields().iter().map(|it| Some(&it[..]));
                for field in named.map(|it| it.filter(|_| deadline.is_some())) {
                    latest
                        .entry(field)
                        .and_modify(|it| *it = *time.end().max(it))
                        .or_insert(*time.end());
                }
            }
        }
        let may_have_expired = |step: &Step| {
            let named = step.fields().iter().map(|it| Some(&it[..])).chain([None]);
            let deadline = match is_script(step.words) {
                true => latest.values().max(),
                false => named.filter_map(|field| latest.get(&field)).max(),
            };
            deadline.is_some_and(|it| self.readings(step.operation, step.operation).start() <= it)
        };
        steps.iter().map(may_have_expired).collect()
    }
}
