//! The faults in force, and a count of those that end a connection even if they are lifted at once.

use std::collections::{BTreeMap, BTreeSet};

use lastwrite_config::Keepalive;

use super::Party;

/// A link leads from the first to the second.
type Link = (Party, Party);

#[derive(Default)]
pub(super) struct Conditions {
    faults: BTreeMap<Link, Fault>,
    resets: BTreeMap<Link, u64>,
    unpowered: BTreeSet<usize>,
    power_cuts: BTreeMap<usize, u64>,
    keepalives: BTreeMap<usize, Option<Keepalive>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    Cut,
    Severed,
}

impl Conditions {
    pub(super) fn cut(&mut self, from: Party, to: Party) {
        self.faults.insert((from, to), Fault::Cut);
    }

    pub(super) fn sever(&mut self, a: Party, b: Party) {
        for link in [(a.clone(), b.clone()), (b, a)] {
            self.faults.insert(link.clone(), Fault::Severed);
            *self.resets.entry(link).or_default() += 1;
        }
    }

    pub(super) fn heal(&mut self, is_healed: impl Fn(&Link) -> bool) {
        self.faults.retain(|link, _| !is_healed(link));
    }

    pub(super) fn power_off(&mut self, member: usize) {
        self.unpowered.insert(member);
        *self.power_cuts.entry(member).or_default() += 1;
    }

    pub(super) fn power_on(&mut self, member: usize) {
        self.unpowered.remove(&member);
    }

    /// Whether what is on its way from one to the other can arrive.
    pub(super) fn is_passable(&self, from: &Party, to: &Party) -> bool {
        !self.is_cut(from, to) && member(to).is_none_or(|to| !self.unpowered.contains(&to))
    }

    /// Whether a packet would arrive, and its answer too.
    pub(super) fn is_open(&self, a: &Party, b: &Party) -> bool {
        self.is_passable(a, b) && self.is_passable(b, a)
    }

    pub(super) fn set_keepalive(&mut self, member: usize, keepalive: Option<Keepalive>) {
        self.keepalives.insert(member, keepalive);
    }

    pub(super) fn keepalive(&self, party: &Party) -> Option<Keepalive> {
        *self.keepalives.get(&member(party)?)?
    }

    pub(super) fn is_cut(&self, from: &Party, to: &Party) -> bool {
        self.fault(from, to) == Some(Fault::Cut)
    }

    pub(super) fn is_severed(&self, from: &Party, to: &Party) -> bool {
        self.fault(from, to) == Some(Fault::Severed)
    }

    pub(super) fn resets(&self, from: &Party, to: &Party) -> u64 {
        self.resets.get(&(from.clone(), to.clone())).copied().unwrap_or(0)
    }

    pub(super) fn power_cuts(&self, party: &Party) -> u64 {
        member(party).and_then(|member| self.power_cuts.get(&member).copied()).unwrap_or(0)
    }

    fn fault(&self, from: &Party, to: &Party) -> Option<Fault> {
        self.faults.get(&(from.clone(), to.clone())).copied()
    }
}

fn member(party: &Party) -> Option<usize> {
    match party {
        Party::Member(index) => Some(*index),
        Party::Client(_) | Party::Outsider => None,
    }
}
