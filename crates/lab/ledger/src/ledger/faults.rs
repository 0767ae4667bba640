//! When each node was hindered, which excuses it from being prompt.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use lastwrite_resp::parse_i64;
use lastwrite_scenario::{Action, Impairment, NodeId, Party, Scenario};

pub(crate) struct Faults {
    nodes: Vec<NodeId>,
    all: Vec<Fault>,
}

struct Fault {
    kind: FaultKind,
    node: NodeId,
    span: Range<Duration>,
    /// What was slow goes on for this long after the fault is lifted.
    lingers: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    /// The link to this node or client is broken.
    Link(Party),
    SlowLink(Party),
    Pause,
    /// `CLIENT PAUSE`, which also holds up a replica's master.
    ClientPause,
    Disk,
    SlowDisk,
    /// Its child was killed, or it cannot fork.
    Child,
    /// This lasts until the clock is again where it was.
    ClockBack,
    /// Its power failed, or its address changed. Its peers learn of that only by timing out.
    Vanished,
}

impl Faults {
    pub(super) fn new(scenario: &Scenario) -> Self {
        Self { nodes: scenario.node_ids().collect(), all: Vec::new() }
    }

    pub(super) fn act(&mut self, at: Duration, action: &Action) {
        let (instant, for_ever) = (Some(Duration::ZERO), None);
        match *action {
            Action::Cut { from: a, to: b, .. } | Action::Sever(a, b) => {
                self.add_link(FaultKind::Link, [a, b], at, Duration::ZERO);
            }
            Action::Isolate(node) => {
                for other in self.nodes.clone().into_iter().filter(|other| *other != node) {
                    self.add_link(FaultKind::Link, [node.into(), other.into()], at, Duration::ZERO);
                }
            }
            Action::SlowLink(a, b, ref slowdown) => {
                let latency = slowdown.latency.as_ref().map_or(Duration::ZERO, |it| *it.end());
                self.add_link(FaultKind::SlowLink, [a, b], at, latency * 2);
            }
            Action::Pause(node) => _ = self.add(FaultKind::Pause, node, at, for_ever),
            Action::DiskFault { node, span, .. } => _ = self.add(FaultKind::Disk, node, at, span),
            Action::KillChild(node) => _ = self.add(FaultKind::Child, node, at, instant),
            Action::Impair(node, ref by) => {
                let fault = self.add(FaultKind::of(by), node, at, for_ever);
                if let Impairment::SlowDisk(fsync) = by {
                    fault.lingers = *fsync.end();
                }
            }
            Action::Relieve(node, ref of) => {
                self.end(at, |fault| fault.node == node && fault.kind == FaultKind::of(of));
            }
            Action::Clock { node, by_ms } if by_ms < 0 => {
                let lasts = Duration::from_millis(by_ms.unsigned_abs());
                self.add(FaultKind::ClockBack, node, at, Some(lasts));
            }
            Action::PowerOff { node, .. } => {
                self.add(FaultKind::Vanished, node, at, instant);
                self.end_process(node, at);
            }
            Action::Start { node, address: Some(address), .. } => {
                self.add(FaultKind::Vanished, node, at, address.resolves_after);
            }
            Action::Resume(node) => {
                self.end(at, |fault| fault.node == node && fault.kind == FaultKind::Pause);
            }
            Action::Kill(node) => self.end_process(node, at),
            Action::Heal(a, b) => self.end(at, |fault| {
                let ends = fault.kind.peer().map(|peer| [fault.node.into(), peer]);
                ends == Some([a, b]) || ends == Some([b, a])
            }),
            Action::HealAll => self.end(at, |fault| fault.kind.peer().is_some()),
            Action::Send { node, ref command, .. } => self.on_command(node, at, command),
            Action::Shutdown(_)
            | Action::Start { .. }
            | Action::Clock { .. }
            | Action::StopClient(_)
            | Action::StartClient(_)
            | Action::Corrupt { .. }
            | Action::WipeDisk(_)
            | Action::Promote(_)
            | Action::Follow { .. }
            | Action::Reshard { .. } => {}
        }
    }

    fn on_command(&mut self, node: NodeId, at: Duration, command: &[Vec<u8>]) {
        /// Every check that a pause could upset leaves more time than this.
        const NOTABLE: Duration = Duration::from_secs(1);
        let words = Vec::from_iter(command.iter().map(|word| word.to_ascii_lowercase()));
        match &Vec::from_iter(words.iter().map(Vec::as_slice))[..] {
            [b"client", b"pause", ms, ..] => {
                let lasts = parse_i64(ms).map(|ms| Duration::from_millis(ms.max(0) as u64));
                if lasts >= Some(NOTABLE) {
                    self.add(FaultKind::ClientPause, node, at, lasts);
                }
            }
            [b"client", b"unpause"] => {
                self.end(at, |fault| fault.node == node && fault.kind == FaultKind::ClientPause);
            }
            _ => {}
        }
    }

    fn add(
        &mut self,
        kind: FaultKind,
        node: NodeId,
        at: Duration,
        lasts: Option<Duration>,
    ) -> &mut Fault {
        let span = at..at.saturating_add(lasts.unwrap_or(Duration::MAX));
        self.all.push(Fault { kind, node, span, lingers: Duration::ZERO });
        self.all.last_mut().expect("it has just been added")
    }

    fn add_link(
        &mut self,
        kind: fn(Party) -> FaultKind,
        [a, b]: [Party; 2],
        at: Duration,
        lingers: Duration,
    ) {
        for (node, peer) in [(a.node(), b), (b.node(), a)] {
            node.into_iter()
                .for_each(|node| self.add(kind(peer), node, at, None).lingers = lingers);
        }
    }

    pub(super) fn end_process(&mut self, node: NodeId, at: Duration) {
        let is_pause = |kind| matches!(kind, FaultKind::Pause | FaultKind::ClientPause);
        self.end(at, |fault| fault.node == node && is_pause(fault.kind));
    }

    fn end(&mut self, at: Duration, is_over: impl Fn(&Fault) -> bool) {
        for fault in self.all.iter_mut().filter(|fault| is_over(fault)) {
            fault.span.end = fault.span.end.min(at + fault.lingers);
        }
    }

    /// Whether a fault of a kind that matters hindered the node at any time in the span.
    pub(crate) fn touched(
        &self,
        node: NodeId,
        span: RangeInclusive<Duration>,
        matters: impl Fn(FaultKind) -> bool,
    ) -> bool {
        self.spans(node, matters).any(|it| it.start <= *span.end() && *span.start() <= it.end)
    }

    /// Whether one fault of a kind that matters hindered the node for all of the span.
    pub(crate) fn lasts(
        &self,
        node: NodeId,
        span: RangeInclusive<Duration>,
        matters: impl Fn(FaultKind) -> bool,
    ) -> bool {
        self.spans(node, matters).any(|it| it.start < *span.start() && *span.end() < it.end)
    }

    /// When the last fault of a kind that matters ends; `Duration::MAX` if it never does.
    pub(crate) fn over_at(&self, node: NodeId, matters: impl Fn(FaultKind) -> bool) -> Duration {
        self.spans(node, matters).map(|it| it.end).max().unwrap_or_default()
    }

    fn spans(
        &self,
        node: NodeId,
        matters: impl Fn(FaultKind) -> bool,
    ) -> impl Iterator<Item = &Range<Duration>> {
        self.all.iter().filter(move |it| it.node == node && matters(it.kind)).map(|it| &it.span)
    }
}

impl FaultKind {
    fn of(impairment: &Impairment) -> Self {
        match impairment {
            Impairment::SlowDisk(_) => Self::SlowDisk,
            Impairment::FailFork => Self::Child,
        }
    }

    /// Whether it can make the node's process stand still.
    pub(crate) fn holds_up(self) -> bool {
        matches!(self, Self::Pause | Self::Disk | Self::SlowDisk)
    }

    pub(crate) fn peer(self) -> Option<Party> {
        if let Self::Link(peer) | Self::SlowLink(peer) = self { Some(peer) } else { None }
    }
}
