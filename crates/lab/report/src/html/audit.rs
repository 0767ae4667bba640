//! A cluster's audit, in the form of a run's report.

use std::time::Duration;

use lastwrite_recording::{Audit, Happening, HappeningKind, StepKind};
use minijinja::{Value, context};

use super::drawing::Drawing;
use super::lanes::{Fault, Lane, Mark};

/// The JSON has them all.
const MOST_LOSSES: usize = 200;

pub(super) fn context(audit: &Audit) -> Value {
    let shown = &audit.losses[..audit.losses.len().min(MOST_LOSSES)];
    let ms = Duration::from_millis;
    let (end, lanes) = (ms(audit.now_ms), lanes(audit));
    let steps = audit.timeline.iter().filter(|it| matches!(it.kind, HappeningKind::Step(_)));
    let clients = audit
        .outage
        .iter()
        .map(|it| ("clients", ms(audit.since_ms)..end, it.of_all.periods.clone()));
    let drawing = Drawing {
        end,
        steps: steps.map(|it| (it.text.clone(), Vec::from_iter([it.at..it.at]))).collect(),
        lanes: audit.members.iter().map(String::as_str).zip(&lanes).collect(),
        clients: clients.collect(),
        losses: shown.iter().map(|it| (ms(it.from_ms)..ms(it.to_ms), it.count)).collect(),
        unit: "bytes",
        copies: (0..audit.members.len()).filter_map(|member| copy(audit, member, end)).collect(),
        ..Drawing::default()
    };
    let losses = Vec::from_iter(shown.iter().map(|it| context! {
        count => it.count, confirmed => it.confirmed, from_ms => it.from_ms, to_ms => it.to_ms,
        client => it.client, node => it.node, first_key => it.first_key, last_key => it.last_key,
        cause => it.cause, why => it.why, copies => it.copies,
    }));
    context! {
        name => "Audit",
        about => crate::audit::about(audit),
        replay => "lastwrite cluster audit --json",
        passed => audit.passed,
        complaints => Vec::<String>::new(),
        sentences => audit.sentences(),
        outcome => context! { losses },
        chart => drawing.draw(),
        timeline => super::timeline(&crate::audit::timeline(audit)),
    }
}

fn lanes(audit: &Audit) -> Vec<Lane> {
    let mut lanes = Vec::from_iter(audit.members.iter().map(|_| Lane::default()));
    for Happening { at, members, kind, text } in &audit.timeline {
        for member in members {
            let (lane, at, text) = (&mut lanes[member.0], *at, text.clone());
            let symbol = match kind {
                HappeningKind::Role(role) => {
                    lane.roles.push((at, role));
                    continue;
                }
                HappeningKind::Step(StepKind::Impairs) => {
                    lane.faults.push(Fault { from: at, until: Duration::MAX, text, cause: None });
                    continue;
                }
                HappeningKind::Step(StepKind::Lifts) => {
                    lane.faults.iter_mut().for_each(|fault| fault.until = fault.until.min(at));
                    continue;
                }
                HappeningKind::Step(StepKind::Other) | HappeningKind::Offset(..) => continue,
                HappeningKind::Step(_) => "blow",
                HappeningKind::Save => "save",
                HappeningKind::FullResync => "full",
                HappeningKind::PartialResync => "partial",
            };
            let text = if text.is_empty() {
                format!("{} stores a snapshot", audit.members[member.0])
            } else {
                text
            };
            lane.marks.push(Mark { at, symbol, text });
        }
    }
    lanes
}

/// Gives `None` for a member that has never had an offset.
fn copy(audit: &Audit, member: usize, end: Duration) -> Option<(&str, [Vec<Option<u64>>; 3])> {
    let own =
        audit.timeline.iter().filter(|it| it.members.first().is_some_and(|it| it.0 == member));
    let states = Vec::from_iter(own.filter_map(|it| match it.kind {
        HappeningKind::Offset(offset, is_master) => Some((it.at, Some((offset, is_master)))),
        HappeningKind::Role("down") => Some((it.at, None)),
        _ => None,
    }));
    states.iter().find(|(_, state)| state.is_some())?;
    let state = |at| states[..states.partition_point(|it| it.0 <= at)].last()?.1;
    let states = Vec::from_iter(Drawing::times(end).into_iter().map(state));
    let acknowledged = states.iter().map(|it| it.filter(|it| it.1).map(|it| it.0)).collect();
    let held = states.iter().map(|it| it.map(|it| it.0)).collect();
    Some((&audit.members[member], [acknowledged, held, Vec::new()]))
}
