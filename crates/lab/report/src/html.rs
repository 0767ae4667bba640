//! Reports as single pages. They have no script and fetch nothing, and the templates escape all text.

mod advice;
mod audit;
mod chart;
mod drawing;
mod lanes;
mod scale;
mod sweep;

use lastwrite_advise::Advice;
use lastwrite_recording::Audit;
use lastwrite_search::sweep::Summary;
use lastwrite_verdict::TimelineEntry;
use minijinja::{Environment, UndefinedBehavior, Value, context};

pub use self::chart::Chart;
use crate::{RunReport, Verdict};

const TEMPLATES: [(&str, &str); 5] = [
    ("style.css", include_str!("../templates/style.css")),
    ("page.html", include_str!("../templates/page.html")),
    ("runs.html", include_str!("../templates/runs.html")),
    ("sweep.html", include_str!("../templates/sweep.html")),
    ("advice.html", include_str!("../templates/advice.html")),
];

pub fn runs(runs: &[(&RunReport, &Chart)]) -> String {
    let sections = runs.iter().map(|(run, chart)| {
        let outcome = run.result.as_ref().ok();
        context! {
            name => run.scenario.name,
            about => run.scenario.about,
            replay => run.replay,
            passed => run.verdict() == Verdict::Passed,
            complaints => run.complaints(),
            sentences => outcome.map(|it| it.sentences()).unwrap_or_default(),
            outcome,
            chart => outcome.and(chart.drawing.as_ref()),
            timeline => outcome.map(|it| timeline(&it.timeline)).unwrap_or_default(),
        }
    });
    let title = match runs {
        [(run, _)] => run.scenario.name.clone(),
        _ => format!("{} scenarios", runs.len()),
    };
    render("runs.html", context! { title, runs => sections.collect::<Vec<_>>() })
}

pub fn audit(audit: &Audit) -> String {
    render("runs.html", context! { title => "Audit", runs => [audit::context(audit)] })
}

pub fn sweep(summary: &Summary) -> String {
    render("sweep.html", sweep::context(summary))
}

pub fn advice(file: &str, advice: &Advice) -> String {
    render("advice.html", advice::context(file, advice))
}

fn timeline(entries: &[TimelineEntry]) -> Vec<(String, &str)> {
    entries.iter().map(|it| (format!("{:.2} s", it.at.as_secs_f64()), it.text.as_str())).collect()
}

fn render(template: &str, context: Value) -> String {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    for (name, source) in TEMPLATES {
        templates.add_template(name, source).expect("the templates are well formed");
    }
    let page = templates.get_template(template).and_then(|template| template.render(context));
    page.expect("the context has all that the template names")
}
