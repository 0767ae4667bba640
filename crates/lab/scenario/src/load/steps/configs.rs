//! The `config` of a `start` edits the node's settings, so each builds on the ones before it.

use std::time::Duration;

use lastwrite_config::Config;

use super::RawStep;
use crate::load::error::Problem;
use crate::load::nodes;
use crate::{Action, NodeSpec, Step, Trigger};

/// The order is that of time where the steps have times, and otherwise that of the file.
pub(super) fn carry_forward(
    raw: &[RawStep],
    steps: &mut [Step],
    nodes: &[NodeSpec],
) -> Result<(), Problem> {
    let mut configs: Vec<Config> = nodes.iter().map(|node| node.config.clone()).collect();
    let mut latest = Duration::ZERO;
    let mut ordered = Vec::new();
    for (raw, step) in raw.iter().zip(steps) {
        if let Trigger::At(time) = step.trigger {
            latest = time;
        }
        ordered.extend(step.actions_mut().map(|action| (latest, raw, action)));
    }
    ordered.sort_by_key(|(time, ..)| *time);
    for (_, raw, action) in ordered {
        if let (Some(directives), Action::Start { node, config, .. }) = (&raw.config, action)
            && !nodes[node.0].is_sentinel()
        {
            nodes::configure(&mut configs[node.0], directives)?;
            let next = &mut configs[node.0];
            if next.lossless && !nodes[node.0].config.lossless {
                return Err(raw.problem("lossless cannot be turned on by a step"));
            }
            if let Some((_, why)) = next.lossless_conflict() {
                return Err(raw.problem(why));
            }
            next.imply_lossless();
            *config = Some(Box::new(configs[node.0].clone()));
        }
    }
    Ok(())
}
