//! Reports as single pages. They have no script and fetch nothing, and the templates escape all text.

mod chart;
mod lanes;
mod scale;
mod sweep;

use lastwrite_advise::{Advice, Change, Finding};
use lastwrite_search::sweep::Summary;
use minijinja::{Environment, UndefinedBehavior, Value, context};

pub use self::chart::Chart;
use crate::{RunReport, Verdict, advice};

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
        let timeline = outcome.iter().flat_map(|outcome| &outcome.timeline);
        let timeline = timeline.map(|it| (format!("{:.2} s", it.at.as_secs_f64()), &it.text));
        context! {
            name => run.scenario.name,
            about => run.scenario.about,
            replay => run.replay,
            passed => run.verdict() == Verdict::Passed,
            complaints => run.complaints(),
            sentences => outcome.map(|it| it.sentences()).unwrap_or_default(),
            outcome,
            chart => outcome.and(chart.drawing.as_ref()),
            timeline => timeline.collect::<Vec<_>>(),
        }
    });
    let title = match runs {
        [(run, _)] => run.scenario.name.clone(),
        _ => format!("{} scenarios", runs.len()),
    };
    render("runs.html", context! { title, runs => sections.collect::<Vec<_>>() })
}

pub fn sweep(summary: &Summary) -> String {
    render("sweep.html", sweep::context(summary))
}

pub fn advice(file: &str, advice: &Advice) -> String {
    let all =
        advice.failures.iter().chain(advice.changes.iter().flat_map(|change| &change.failures));
    let longest = all.map(|finding| finding.worst.seconds).fold(f64::MIN_POSITIVE, f64::max);
    let rows = |findings: &[Finding]| -> Vec<Value> {
        let percent = |seconds: f64, everything| {
            if everything { 100.0 } else { (seconds / longest * 1000.0).round() / 10.0 }
        };
        let row = |it: &Finding| {
            context! {
                title => it.failure.title(),
                typical => advice::loss(it.typical),
                worst => advice::loss(it.worst),
                typical_percent => percent(it.typical.seconds, it.typical.everything),
                worst_percent => percent(it.worst.seconds, it.worst.everything),
                rejected => it.rejected,
                remark => advice::remark(it),
            }
        };
        findings.iter().map(row).collect()
    };
    let trial = |change: &Change| {
        context! {
            lines => advice::instructions(change),
            why => change.why,
            cost => advice::cost(change, advice),
            failures => rows(&change.failures),
        }
    };
    let safeguards = advice.safeguards.iter().map(|it| {
        let trial = it.trial.as_ref().map(trial);
        context! { line => it.line, why => it.why, scenarios => it.scenarios, trial }
    });
    let context = context! {
        title => file,
        setting => advice::setting(advice),
        not_simulated => &advice.not_simulated,
        passed_over => advice::passed_over(advice),
        safeguards => safeguards.collect::<Vec<_>>(),
        failures => rows(&advice.failures),
        changes => advice.changes.iter().map(trial).collect::<Vec<_>>(),
        buffers => advice.sizing.as_ref().map(advice::buffers),
        method => advice::method(),
    };
    render("advice.html", context)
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
