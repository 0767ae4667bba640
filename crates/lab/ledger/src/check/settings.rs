//! The configurations that a node may have had at each time.

use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_config::Config;
use lastwrite_history::History;
use lastwrite_resp::Frame;
use lastwrite_scenario::NodeId;

use super::commands;
use crate::ledger::{ConfigChange, Ledger};

/// For each node, each configuration and when it may have been in force. Two overlap while a
/// `CONFIG SET` is unanswered, and until the next boot if it failed.
pub(super) struct Settings<'a>(Vec<Vec<(RangeInclusive<Duration>, &'a Config)>>);

impl<'a> Settings<'a> {
    pub(super) fn of(history: &History, ledger: &'a Ledger) -> Self {
        let spans = |node: NodeId| {
            let configs = &ledger.nodes[node.0].configs;
            let (mut spans, mut next_boot, mut replaced) =
                (Vec::new(), Duration::MAX, Duration::MAX);
            for change in configs.iter().rev() {
                spans.push((change.at..=replaced, &change.config));
                replaced = match change.command {
                    None => change.at,
                    Some(_) => taken(history, node, change).unwrap_or(next_boot).min(next_boot),
                };
                next_boot = if change.command.is_none() { change.at } else { next_boot };
            }
            spans
        };
        Self((0..ledger.nodes.len()).map(NodeId).map(spans).collect())
    }

    /// Whether every configuration that the node may have had during the span passes the test.
    pub(super) fn always(
        &self,
        node: NodeId,
        span: RangeInclusive<Duration>,
        test: impl Fn(&Config) -> bool,
    ) -> bool {
        let overlaps =
            |other: &RangeInclusive<_>| other.start() <= span.end() && span.start() <= other.end();
        self.0[node.0].iter().all(|(in_force, config)| !overlaps(in_force) || test(config))
    }
}

/// When the node said that it had taken the configuration.
fn taken(history: &History, node: NodeId, change: &ConfigChange) -> Option<Duration> {
    let (command, _) = commands(history).find(|(command, words)| {
        history.node_of(command) == node
            && change.command.as_deref() == Some(words)
            && command.answered().is_none_or(|answered| change.at < answered.at)
    })?;
    let answer = command.answer.as_ref()?;
    matches!(&answer.reply, Frame::Simple(text) if text == "OK").then_some(answer.stamp.at)
}
