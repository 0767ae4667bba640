//! What happened to the members, in the order of time.

use std::time::Duration;

use super::load::Recording;
use crate::record::{Ending, MemberId, Moment, StepKind};

pub struct Happening {
    pub at: Duration,
    pub members: Vec<MemberId>,
    pub kind: HappeningKind,
    /// It is empty for what goes without saying.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HappeningKind {
    Step(StepKind),
    /// The member is `master`, `replica`, `sentinel` or `down` from now on.
    Role(&'static str),
    Save,
    FullResync,
    PartialResync,
    /// The node is at this offset of its stream, and is a master or not.
    Offset(u64, bool),
}

pub(super) fn of(recording: &Recording<'_>) -> Vec<Happening> {
    let mut all = Vec::new();
    let mut add = |at: Moment, members: &[MemberId], kind, text: String| {
        all.push(Happening { at: at.since_start(), members: members.to_vec(), kind, text });
    };
    for step in &recording.steps {
        add(step.at, &step.members, HappeningKind::Step(step.kind), step.text.clone());
    }
    for process in &recording.processes {
        let member = process.member;
        if recording.header.nodes <= member.0 {
            add(process.started, &[member], HappeningKind::Role("sentinel"), String::new());
        }
        let Some((at, ending)) = process.ended else { continue };
        let is_ordered = |it: &super::load::Step| {
            it.at <= at && at <= it.at.after(Duration::from_secs(1)) && it.members.contains(&member)
        };
        let is_news = ending == Ending::Killed && !recording.steps.iter().any(is_ordered);
        let text = if is_news { format!("{} dies", recording.name(member)) } else { String::new() };
        add(at, &[member], HappeningKind::Role("down"), text);
    }
    let mut last = vec![None; recording.header.nodes];
    for sighting in &recording.samples {
        let (at, sample) = (sighting.told, &sighting.sample);
        let (node, name) = ([sample.node], recording.name(sample.node));
        let before =
            last[sample.node.0].replace(sighting).filter(|it| it.process == sighting.process);
        let role = if sample.is_master { "master" } else { "replica" };
        match before.map(|it| &it.sample) {
            None => add(
                recording.processes[sighting.process].started,
                &node,
                HappeningKind::Role(role),
                String::new(),
            ),
            Some(before) if before.is_master != sample.is_master => {
                add(at, &node, HappeningKind::Role(role), format!("{name} becomes a {role}"));
            }
            Some(before) if before.rdb != sample.rdb => {
                add(at, &node, HappeningKind::Save, String::new())
            }
            Some(_) => {}
        }
        add(at, &node, HappeningKind::Offset(sample.offset, sample.is_master), String::new());
    }
    // Those of the first start are no news.
    let first_step = recording.steps.first().map(|it| it.at).into_iter();
    let began = first_step.chain(recording.writes.all.first().map(|it| it.sent)).min();
    for resync in recording.resyncs.iter().filter(|it| began.is_some_and(|began| began < it.at)) {
        let (master, replica) = (recording.name(resync.master), recording.name(resync.replica));
        let (member, kind, word) = match resync.is_full {
            true => (resync.replica, HappeningKind::FullResync, "full"),
            false => (resync.master, HappeningKind::PartialResync, "partial"),
        };
        add(resync.at, &[member], kind, format!("{master} grants {replica} a {word} resync"));
    }
    all.sort_by_key(|it| it.at);
    all
}
