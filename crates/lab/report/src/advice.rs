//! What `advise` has to say, as text for a terminal and as a file to `include`.

pub(crate) mod words;

use lastwrite_advise::{Advice, Assumption, Caveat, Change, FILE_HEADING, Finding};

use crate::table::{Row, heading, indented, plain};
use crate::terminal::{GOOD, QUIET, TITLE, WARNING, paint};

const WIDTH: usize = 100;
/// More would push the answer off the screen.
const MOST_CAVEATS: usize = 2;

pub fn text(file: &str, advice: &Advice, has_details: bool) -> String {
    let mut text = format!("{} {}\n", paint(TITLE, file), words::setting(advice));
    for (label, sentence) in words::answer(advice) {
        text += &labelled(label, &sentence);
    }
    let recommended = advice.recommended.as_ref().map(|it| &it.failures[..]);
    text += &format!("\n{}", overview(&advice.failures, recommended));
    let shown = if has_details { usize::MAX } else { MOST_CAVEATS };
    for Caveat { directive, why } in advice.not_simulated.iter().take(shown) {
        text += &labelled("Not simulated", &format!("{directive}: {why}."));
    }
    if let more @ 1.. = advice.not_simulated.len().saturating_sub(shown) {
        text += &labelled("", &format!("And {more} more; see --details."));
    }
    if has_details {
        return text + &details(advice);
    }
    // A flag stays on one line with its value.
    let flags = advice.assumptions.iter().map(|it| format!("{}={}", it.flag, it.value));
    text + &labelled("Assumed", &Vec::from_iter(flags).join(" "))
}

/// Only the directives take effect, so all else that is needed stands in comments.
pub fn config(advice: &Advice) -> String {
    let mut notes = vec![format!("For a deployment {}.", words::setting(advice))];
    let Some(change) = &advice.recommended else {
        return format!("{FILE_HEADING} No change to the file was found to help.\n");
    };
    notes.push("Include this at the end of the file of every master and replica.".to_owned());
    notes.push(format!("The cost: {}", words::cost(change)));
    notes.extend(words::caution(change).map(str::to_owned));
    let options = textwrap::Options::new(WIDTH).initial_indent("# ").subsequent_indent("# ");
    let notes = textwrap::fill(&notes.join("\n"), options);
    format!("{FILE_HEADING}\n{notes}\n{}\n", change.directives.join("\n"))
}

fn labelled(label: &str, sentence: &str) -> String {
    let (label, indent) = (format!("{label:<15}"), " ".repeat(15));
    let options = textwrap::Options::new(WIDTH - indent.len())
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace);
    let lines = textwrap::wrap(sentence, options);
    format!("{}{}\n", paint(TITLE, &label), lines.join(&format!("\n{indent}")))
}

fn overview(now: &[Finding], then: Option<&[Finding]>) -> String {
    let row = |(index, finding): (usize, &Finding)| {
        let both = [Some(finding), then.map(|then| &then[index])];
        let cells = both.into_iter().flatten().flat_map(loss_and_outage);
        Row::from_iter([plain(finding.failure.title())].into_iter().chain(cells))
    };
    let titles = ["", "worst loss", "outage", "with the change", "outage"];
    let titles = heading(&titles[..if then.is_some() { 5 } else { 3 }]);
    indented(&Vec::from_iter([titles].into_iter().chain(now.iter().enumerate().map(row))))
}

fn loss_and_outage(finding: &Finding) -> Row {
    let is_safe = finding.figures.as_ref().is_ok_and(|it| !it.worst.is_something());
    let [loss, outage] = words::loss_and_outage(finding);
    vec![if is_safe { plain(loss) } else { (WARNING, loss) }, plain(outage)]
}

fn details(advice: &Advice) -> String {
    let section = |title: &str, body: String| match body.is_empty() {
        true => body,
        false => format!("\n{}\n{body}", paint(TITLE, title)),
    };
    let assumption = |Assumption { flag, value, what }: &Assumption| {
        vec![plain(format!("{flag} {value}")), plain(what)]
    };
    let safeguard = |it: &lastwrite_advise::Safeguard| {
        let (servers, names) = (it.servers.join(" and "), it.scenarios.join(" "));
        let see = paint(QUIET, &format!("In {servers}. See: lastwrite run {names}"));
        format!("{}  {see}\n", trial(&it.trial))
    };
    let sentences = |all: &[String]| all.iter().map(|it| format!("  {it}\n")).collect();
    [
        section("Assumed", indented(&Vec::from_iter(advice.assumptions.iter().map(assumption)))),
        section("Left out", sentences(words::passed_over(advice).as_slice())),
        section("Each failure", table(&advice.failures)),
        section("Each change alone", advice.changes.iter().map(trial).collect()),
        section("What Redis lacks", advice.safeguards.iter().map(safeguard).collect()),
        section("Buffers", advice.sizing.iter().map(|it| sentences(&words::buffers(it))).collect()),
    ]
    .concat()
}

fn trial(change: &Change) -> String {
    let lines =
        words::instructions(change).into_iter().map(|it| format!("  {}\n", paint(GOOD, &it)));
    let (table, cost) = (table(&change.failures), words::cost(change));
    format!("\n{}  {}\n{table}  Cost: {cost}\n", String::from_iter(lines), change.why)
}

fn table(findings: &[Finding]) -> String {
    let row = |finding: &Finding| {
        let mut row = vec![plain(finding.failure.name())];
        match &finding.figures {
            Ok(it) => {
                row.push(plain(words::loss(it.typical)));
                row.extend(loss_and_outage(finding));
                row.extend([plain(it.rejected), plain(it.remark.unwrap_or_default())]);
            }
            Err(_) => row.push((WARNING, words::NOT_KNOWN.to_owned())),
        }
        row
    };
    let titles = heading(["", "typical", "worst", "outage", "turned away"]);
    indented(&Vec::from_iter([titles].into_iter().chain(findings.iter().map(row))))
}
