//! The answer in short.

use std::time::Duration;

use serde::Serialize;

use crate::{Failure, Figures, Finding, Loss, Outage};

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// These two are of the failures whose figures are known.
    pub worst_loss: Option<Peak<Loss>>,
    pub longest_outage: Option<Peak<Outage>>,
    pub not_known: Vec<Failure>,
    pub budget_seconds: Option<f64>,
    /// The failures that can lose more than the budget, or whose loss is not known.
    pub over_budget: Vec<Failure>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Peak<T> {
    pub failure: Failure,
    #[serde(flatten)]
    pub figure: T,
}

impl Verdict {
    pub fn of(findings: &[Finding], budget: Option<Duration>) -> Self {
        let those = |test: &dyn Fn(&Finding) -> bool| {
            findings.iter().filter(|it| test(it)).map(|it| it.failure).collect()
        };
        let budget = budget.map(|it| it.as_secs_f64());
        let fits = |Loss { everything, at_least, seconds, .. }| {
            !everything && !at_least && Some(seconds) <= budget
        };
        Self {
            worst_loss: peak(findings, |it| it.worst),
            longest_outage: peak(findings, |it| it.outage),
            not_known: those(&|it| it.figures.is_err()),
            budget_seconds: budget,
            over_budget: those(&|it| {
                budget.is_some() && !it.figures.as_ref().is_ok_and(|it| fits(it.worst))
            }),
        }
    }
}

fn peak<T: PartialOrd>(findings: &[Finding], figure: fn(&Figures) -> T) -> Option<Peak<T>> {
    let known = findings.iter().filter_map(|it| {
        Some(Peak { failure: it.failure, figure: figure(it.figures.as_ref().ok()?) })
    });
    known.reduce(|peak, next| if next.figure > peak.figure { next } else { peak })
}
