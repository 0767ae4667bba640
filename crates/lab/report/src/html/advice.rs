//! The page of `advise`: the answer and one table for a manager, and the rest for an operator.

use lastwrite_advise::{Advice, Change, Finding};
use minijinja::{Value, context};

use crate::advice::words;

pub(super) fn context(file: &str, advice: &Advice) -> Value {
    let recommended = advice.recommended.as_ref().map(|it| &it.failures[..]);
    let all = advice.failures.iter().chain(recommended.unwrap_or_default());
    let known = all.filter_map(|it| it.figures.as_ref().ok()).filter(|it| !it.worst.everything);
    let longest = known.map(|it| it.worst.seconds).fold(f64::MIN_POSITIVE, f64::max);
    let cell = |finding: &Finding| {
        let [loss, outage] = words::loss_and_outage(finding);
        let worst = finding.figures.as_ref().ok().map(|it| it.worst);
        let percent = worst.filter(|it| it.is_something()).map(|it| match it.everything {
            true => 100.0,
            false => (it.seconds / longest * 80.0).ceil(),
        });
        let is_grave = worst.is_none_or(|it| it.everything);
        context! { title => finding.failure.title(), loss, outage, percent, is_grave }
    };
    let row = |(index, now)| {
        context! { now => cell(now), then => recommended.map(|then| cell(&then[index])) }
    };
    let trial = |change: &Change| {
        context! {
            lines => words::instructions(change),
            why => change.why,
            cost => words::cost(change),
            failures => Vec::from_iter(change.failures.iter().map(cell)),
        }
    };
    let safeguards = advice.safeguards.iter();
    let safeguards = safeguards.map(|it| context! { servers => it.servers, ..trial(&it.trial) });
    context! {
        title => file,
        setting => words::setting(advice),
        answer => words::answer(advice),
        has_change => recommended.is_some(),
        rows => Vec::from_iter(advice.failures.iter().enumerate().map(row)),
        assumptions => &advice.assumptions,
        not_simulated => &advice.not_simulated,
        passed_over => words::passed_over(advice),
        changes => Vec::from_iter(advice.changes.iter().map(trial)),
        safeguards => Vec::from_iter(safeguards),
        buffers => advice.sizing.as_ref().map(words::buffers),
    }
}
