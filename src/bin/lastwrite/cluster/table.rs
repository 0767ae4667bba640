//! A cluster's status, for people.

use anstyle::{AnsiColor, Style};
use lastwrite_local::daemon::{
    MASTER_NAME, MemberStatus, NodeReport, SentinelReport, State, Status,
};

const PLAIN: Style = Style::new();
const QUIET: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const UNSETTLED: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

type Cell = (Style, String);

pub(super) fn status(status: &Status) -> String {
    let headings = ["NODE", "ADDRESS", "ROLE", "OFFSET", "LAG", "KEYS", "PERSISTENCE"];
    let mut text = table(&headings, &status.nodes, node);
    if !status.sentinels.is_empty() {
        let headings = ["SENTINEL", "ADDRESS", "MASTER", "EPOCH"];
        text += &format!("\n{}", table(&headings, &status.sentinels, sentinel));
    }
    let mut notes = problems(&status.nodes);
    notes.extend(problems(&status.sentinels));
    match &status.claimants()[..] {
        [] => notes.push("No master answers.".to_owned()),
        [_] => {}
        several => notes.push(format!("More than one master: {}.", several.join(", "))),
    }
    if !status.cuts.is_empty() {
        let cuts: Vec<_> = status.cuts.iter().map(|ends| ends.join("-")).collect();
        notes.push(format!("Cut: {}.", cuts.join(", ")));
    }
    if !notes.is_empty() {
        text += &format!("\n{UNSETTLED}{}{UNSETTLED:#}\n", notes.join("\n"));
    }
    text
}

/// How to connect, and what to try next.
pub(super) fn directions(status: &Status) -> String {
    let name = status.master.as_deref().unwrap_or("a");
    let mut lines = Vec::new();
    if let Some(master) = status.node(name).map(|node| node.address) {
        lines.push(format!("Connect:    redis-cli -h {} -p {}", master.ip(), master.port()));
    }
    if let Some(sentinel) = status.sentinels.first().map(|sentinel| sentinel.address) {
        let (host, port) = (sentinel.ip(), sentinel.port());
        lines.push(format!(
            "Discover:   redis-cli -h {host} -p {port} SENTINEL get-master-addr-by-name {MASTER_NAME}"
        ));
    }
    lines.push(format!("Break it:   lastwrite cluster kill {name}"));
    lines.push("Watch it:   lastwrite cluster status --watch".to_owned());
    lines.push("Stop it:    lastwrite cluster down\n".to_owned());
    lines.join("\n")
}

fn node(report: &NodeReport) -> Vec<Cell> {
    let role = match &report.follows {
        None if report.loading => (UNSETTLED, "master, loading".to_owned()),
        None => (GOOD, "master".to_owned()),
        Some(master) if report.loading => (UNSETTLED, format!("replica of {master}, loading")),
        Some(master) if !report.link_up => (UNSETTLED, format!("replica of {master}, link down")),
        Some(master) => (PLAIN, format!("replica of {master}")),
    };
    let lag = report.lag_bytes.map_or("-".to_owned(), |bytes| format!("{bytes} B"));
    let files = match &report.appendfsync {
        Some(policy) => format!("AOF, fsync {policy}"),
        None => format!("RDB, {} unsaved", report.unsaved_changes),
    };
    let files = if report.disk_error { (BAD, files + ", failing") } else { (PLAIN, files) };
    let (offset, keys) = (report.offset.to_string(), report.keys.to_string());
    vec![role, (PLAIN, offset), (PLAIN, lag), (PLAIN, keys), files]
}

fn sentinel(report: &SentinelReport) -> Vec<Cell> {
    let master = match &report.master {
        master if report.failing_over => (UNSETTLED, format!("{master}, failing over")),
        master if report.master_down => (UNSETTLED, format!("{master}, down")),
        master => (PLAIN, master.clone()),
    };
    vec![master, (PLAIN, report.config_epoch.to_string())]
}

fn problems<R>(members: &[MemberStatus<R>]) -> Vec<String> {
    let problem = |it: &MemberStatus<R>| Some(format!("{}: {}", it.name, it.problem.as_ref()?));
    members.iter().filter_map(problem).collect()
}

fn table<R>(headings: &[&str], members: &[MemberStatus<R>], cells: fn(&R) -> Vec<Cell>) -> String {
    let mut rows = vec![headings.iter().map(|it| (QUIET, (*it).to_owned())).collect::<Vec<_>>()];
    for member in members {
        let mut row = vec![(PLAIN, member.name.clone()), (PLAIN, member.address.to_string())];
        row.extend(match (&member.report, member.state) {
            (Some(report), _) => cells(report),
            (None, State::Running) => vec![(BAD, "no answer".to_owned())],
            (None, state) => vec![(BAD, state.to_string())],
        });
        rows.push(row);
    }
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.1.len())).max().unwrap_or(0)
    };
    let line = |row: &Vec<Cell>| {
        let cells = row.iter().enumerate().map(|(column, (style, text))| {
            format!("{style}{text}{style:#}{:1$}", "", width(column) - text.len() + 2)
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
