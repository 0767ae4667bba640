//! Writes `sentinel ...` lines, in the words that Redis reads too.

use lastwrite_base::Endpoint;

use super::{GroupRecord, SentinelFile, SentinelOptions};
use crate::lines;
use crate::load::words_of_line;
use crate::rewrite::format_word;

const HEADING: &[u8] = b"# Kept up to date by the Sentinel";

#[derive(Default)]
struct Lines(Vec<Vec<u8>>);

impl Lines {
    fn add(&mut self, name: &str, values: &[&[u8]]) {
        let values = values.iter().map(|value| format_word(value));
        let words: Vec<_> = [b"sentinel".into(), name.into()].into_iter().chain(values).collect();
        self.0.push(words.join(&b' '));
    }
}

impl SentinelFile {
    /// The old file without its `sentinel` lines, followed by the present ones.
    pub fn rewrite(&self, old_file: &[u8]) -> Vec<u8> {
        let old_lines = lines::split(old_file).map(<[u8]>::trim_ascii_end);
        let mut lines = Lines(old_lines.filter(|line| !is_ours(line)).map(Vec::from).collect());
        lines.0.push(HEADING.into());
        self.write(&mut lines);
        lines::join(&lines.0, old_file)
    }

    fn write(&self, lines: &mut Lines) {
        if let Some(id) = &self.id {
            lines.add("myid", &[id.as_str().as_bytes()]);
        }
        lines.add("current-epoch", &[self.current_epoch.to_string().as_bytes()]);
        let defaults = SentinelOptions::default().values();
        for (name, value) in self.options.values().iter().filter(|it| !defaults.contains(it)) {
            lines.add(name, &[value]);
        }
        for (name, group) in &self.groups {
            group.write(|setting, values| {
                lines.add(setting, &[&[name.as_bytes()], values].concat())
            });
        }
    }
}

impl GroupRecord {
    fn write(&self, mut add: impl FnMut(&str, &[&[u8]])) {
        let options = &self.options;
        let mut add_endpoint = |name, Endpoint { host, port }: &Endpoint, rest: &[&[u8]]| {
            add(name, &[&[host.as_bytes(), port.to_string().as_bytes()], rest].concat());
        };
        let quorum = options.quorum.to_string();
        self.master.iter().for_each(|at| add_endpoint("monitor", at, &[quorum.as_bytes()]));
        self.replicas.iter().for_each(|at| add_endpoint("known-replica", at, &[]));
        for (id, at) in &self.sentinels {
            add_endpoint("known-sentinel", at, &[id.as_str().as_bytes()]);
        }
        for (name, number) in [
            ("down-after-milliseconds", options.down_after.as_millis()),
            ("failover-timeout", options.failover_timeout.as_millis()),
            ("parallel-syncs", options.parallel_syncs as u128),
            ("config-epoch", self.config_epoch.0.into()),
            ("leader-epoch", self.leader_epoch.0.into()),
        ] {
            add(name, &[number.to_string().as_bytes()]);
        }
        if !options.reboot_down_after.is_zero() {
            let millis = options.reboot_down_after.as_millis().to_string();
            add("master-reboot-down-after-period", &[millis.as_bytes()]);
        }
        options.auth_user.iter().for_each(|user| add("auth-user", &[user]));
        options.auth_pass.iter().for_each(|password| add("auth-pass", &[password]));
        for (usual, actual) in &options.renamed_commands {
            add("rename-command", &[usual, actual]);
        }
    }
}

fn is_ours(line: &[u8]) -> bool {
    let words = words_of_line(line).unwrap_or_default();
    line == HEADING || words.first().is_some_and(|word| word.eq_ignore_ascii_case(b"sentinel"))
}
