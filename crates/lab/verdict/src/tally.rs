//! The part of an outcome that every target can give: the counts of writes, or why there are none.

use std::time::Duration;

use lastwrite_history::{FinalRead, History, Operation, RunRecord, Status, Survivor};
use lastwrite_scenario::{Preload, Scenario};

use crate::attempts::Attempts;
use crate::breakdown::Breakdown;
use crate::outcome::Writes;
use crate::verdict::{Survival, Verdict};

/// The final read, or why no write can be checked against one.
pub fn checkable<'a>(scenario: &Scenario, record: &'a RunRecord) -> Result<&'a FinalRead, String> {
    let read = match &record.survivor {
        Survivor::Read(read) => read,
        Survivor::Refused(node) => {
            return Err(format!("{} refused to boot", scenario.node(*node).name));
        }
        Survivor::Absent(why) | Survivor::Unread(why) => return Err(why.to_string()),
    };
    if let Some(Preload { node, keys: Err(why) }) = &scenario.preload {
        return Err(format!(
            "the keys in the rdb of {} are not known: {why}",
            scenario.node(*node).name
        ));
    }
    match record.history.operations().iter().any(Operation::is_acknowledged_write) {
        true => Ok(read),
        false => Err("no write was acknowledged".to_owned()),
    }
}

pub struct Tally<'a> {
    pub writes: Writes,
    /// The writes are in the order they were acknowledged.
    pub lost: Vec<&'a Operation>,
    pub(crate) replayed: Option<Breakdown>,
}

impl<'a> Tally<'a> {
    pub fn of(history: &'a History, checked: Option<(&Verdict, &FinalRead)>) -> Self {
        let all = history.operations().iter().filter(|it| it.is_write() && !it.is_superseded);
        let checked = checked.map(|(verdict, read)| (verdict, Attempts::of(history, read)));
        let count = |status| all.clone().filter(|write| write.status() == status).count() as u64;
        let acknowledged = all.clone().filter(|write| write.status() == Status::Acknowledged);
        let confirmed =
            |writes: &[&Operation]| writes.iter().filter(|it| it.is_confirmed()).count() as u64;
        let (lost, undecided) = match &checked {
            Some((verdict, attempts)) => [Survival::Lost, Survival::Undecided]
                .map(|answer| verdict.writes(history, answer).into_iter())
                .map(|writes| writes.filter(|it| !attempts.has_earlier_survivor(it)).collect())
                .into(),
            None => (Vec::new(), Vec::from_iter(acknowledged.clone())),
        };
        let retried = all.clone().filter(|write| write.retry_of.is_some()).count() as u64;
        let writes = Writes {
            acknowledged: count(Status::Acknowledged),
            lost: checked.as_ref().map(|_| lost.len() as u64),
            confirmed_lost: checked.as_ref().map(|_| confirmed(&lost)),
            undecided: undecided.len() as u64,
            rejected: count(Status::Rejected),
            unknown: count(Status::Unknown),
            unsent: history.unsent,
            retried,
            duplicated: checked.as_ref().map(|(_, attempts)| attempts.count_duplicates()),
            confirmed: acknowledged.clone().filter(|write| write.is_confirmed()).count() as u64,
            confirmed_undecided: confirmed(&undecided),
        };
        let replayed = checked.and_then(|_| Breakdown::of(acknowledged, &lost, &undecided));
        Self { writes, lost, replayed }
    }

    /// The first and the last lost acknowledgement.
    pub(crate) fn window(&self) -> Option<(Duration, Duration)> {
        Some((self.lost.first()?.answered()?.at, self.lost.last()?.answered()?.at))
    }

    pub(crate) fn window_ms(&self) -> Option<u64> {
        let ms =
            |(first, last): (Duration, Duration)| (last.as_millis() - first.as_millis()) as u64;
        self.writes.lost.map(|_| self.window().map_or(0, ms))
    }
}
