//! A cluster's status, for people.

use anstyle::Style;
use lastwrite_local::daemon::{
    MASTER_NAME, MemberStatus, NodeReport, SentinelReport, State, Status,
};

use crate::table::{columns, heading, plain};
use crate::terminal::{BAD, GOOD, WARNING};

type Cell = (Style, String);

pub fn text(status: &Status) -> String {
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
        masters if status.shards.is_some() => {
            let (masters, shards) = (masters.len(), status.shards.unwrap_or_default());
            notes.extend(
                (masters != shards)
                    .then(|| format!("{masters} masters answer, for {shards} shards.")),
            );
        }
        [_] => {}
        several => notes.push(format!("More than one master: {}.", several.join(", "))),
    }
    if !status.cuts.is_empty() {
        let cuts: Vec<_> = status.cuts.iter().map(|ends| ends.join("-")).collect();
        notes.push(format!("Cut: {}.", cuts.join(", ")));
    }
    if !notes.is_empty() {
        text += &format!("\n{WARNING}{}{WARNING:#}\n", notes.join("\n"));
    }
    text
}

/// How to connect, and what to try next.
pub fn directions(status: &Status) -> String {
    let name = status.master.as_deref().or(status.claimants().first().copied()).unwrap_or("a");
    let follow = if status.shards.is_some() { " -c" } else { "" };
    let mut lines = Vec::new();
    if let Some(master) = status.node(name).map(|node| node.address) {
        lines.push(format!(
            "Connect:    redis-cli{follow} -h {} -p {}",
            master.ip(),
            master.port()
        ));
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
        None if report.loading => (WARNING, "master, loading".to_owned()),
        None => (GOOD, "master".to_owned()),
        Some(master) if report.loading => (WARNING, format!("replica of {master}, loading")),
        Some(master) if !report.link_up => (WARNING, format!("replica of {master}, link down")),
        Some(master) => plain(format!("replica of {master}")),
    };
    let lag = report.lag_bytes.map_or("-".to_owned(), |bytes| format!("{bytes} B"));
    let files = match &report.appendfsync {
        Some(policy) => format!("AOF, fsync {policy}"),
        None => format!("RDB, {} unsaved", report.unsaved_changes),
    };
    let files = if report.disk_error { (BAD, files + ", failing") } else { plain(files) };
    vec![role, plain(report.offset), plain(lag), plain(report.keys), files]
}

fn sentinel(report: &SentinelReport) -> Vec<Cell> {
    let master = match &report.master {
        master if report.failing_over => (WARNING, format!("{master}, failing over")),
        master if report.master_down => (WARNING, format!("{master}, down")),
        master => plain(master),
    };
    vec![master, plain(report.config_epoch)]
}

fn problems<R>(members: &[MemberStatus<R>]) -> Vec<String> {
    let problem = |it: &MemberStatus<R>| Some(format!("{}: {}", it.name, it.problem.as_ref()?));
    members.iter().filter_map(problem).collect()
}

fn table<R>(headings: &[&str], members: &[MemberStatus<R>], cells: fn(&R) -> Vec<Cell>) -> String {
    let mut rows = vec![heading(headings)];
    for member in members {
        let mut row = vec![plain(&member.name), plain(member.address)];
        row.extend(match (&member.report, member.state) {
            (Some(report), _) => cells(report),
            (None, State::Running) => vec![(BAD, "no answer".to_owned())],
            (None, state) => vec![(BAD, state.to_string())],
        });
        rows.push(row);
    }
    columns(&rows)
}
