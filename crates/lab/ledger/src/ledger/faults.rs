//! When each node was hindered, which excuses it from being prompt.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use lastwrite_scenario::{Action, NodeId};

#[derive(Default)]
pub(crate) struct Faults(Vec<Fault>);

struct Fault {
    kind: FaultKind,
    node: NodeId,
    span: Range<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    /// The link to this node is broken, or the links to all.
    Link(Option<NodeId>),
    Pause,
    Disk,
    /// This lasts until the clock is again where it was.
    ClockBack,
    /// This takes no time, but the node's peers learn of it only by timing out.
    PowerCut,
}

impl Faults {
    pub(super) fn act(&mut self, at: Duration, action: &Action) {
        let mut add = |kind, node, lasts: Option<Duration>| {
            let span = at..at.saturating_add(lasts.unwrap_or(Duration::MAX));
            self.0.push(Fault { kind, node, span });
        };
        match *action {
            Action::Cut { from: a, to: b, .. } | Action::Sever(a, b) => {
                add(FaultKind::Link(Some(b)), a, None);
                add(FaultKind::Link(Some(a)), b, None);
            }
            Action::Isolate(node) => add(FaultKind::Link(None), node, None),
            Action::Pause(node) => add(FaultKind::Pause, node, None),
            Action::DiskFault { node, span, .. } => add(FaultKind::Disk, node, span),
            Action::Clock { node, by_ms } if by_ms < 0 => {
                add(FaultKind::ClockBack, node, Some(Duration::from_millis(by_ms.unsigned_abs())));
            }
            Action::PowerOff { node, .. } => {
                add(FaultKind::PowerCut, node, Some(Duration::ZERO));
                self.end_pause(node, at);
            }
            Action::Resume(node) | Action::Kill(node) => self.end_pause(node, at),
            Action::Heal(a, b) => {
                self.end(at, |fault| fault.node == a && fault.kind == FaultKind::Link(Some(b)));
                self.end(at, |fault| fault.node == b && fault.kind == FaultKind::Link(Some(a)));
            }
            Action::HealAll => self.end(at, |fault| matches!(fault.kind, FaultKind::Link(_))),
            Action::Shutdown(_)
            | Action::Start { .. }
            | Action::Clock { .. }
            | Action::Corrupt { .. }
            | Action::WipeDisk(_)
            | Action::Promote(_)
            | Action::Follow { .. }
            | Action::Send { .. } => {}
        }
    }

    pub(super) fn end_pause(&mut self, node: NodeId, at: Duration) {
        self.end(at, |fault| fault.node == node && fault.kind == FaultKind::Pause);
    }

    fn end(&mut self, at: Duration, is_over: impl Fn(&Fault) -> bool) {
        for fault in self.0.iter_mut().filter(|fault| is_over(fault)) {
            fault.span.end = fault.span.end.min(at);
        }
    }

    /// Whether a fault of a kind that matters hindered the node at any time in the span.
    pub(crate) fn touched(
        &self,
        node: NodeId,
        span: RangeInclusive<Duration>,
        matters: impl Fn(FaultKind) -> bool,
    ) -> bool {
        self.0.iter().any(|fault| {
            let overlaps = fault.span.start <= *span.end() && *span.start() <= fault.span.end;
            fault.node == node && overlaps && matters(fault.kind)
        })
    }

    /// When the last fault of a kind that matters ends; `Duration::MAX` if it never does.
    pub(crate) fn over_at(&self, node: NodeId, matters: impl Fn(FaultKind) -> bool) -> Duration {
        let faults = self.0.iter().filter(|fault| fault.node == node && matters(fault.kind));
        faults.map(|fault| fault.span.end).max().unwrap_or_default()
    }
}
