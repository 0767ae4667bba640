//! Reads the `name:value` lines of a reply to `INFO`.

use std::str::FromStr;

use memchr::memmem;

#[derive(Clone, Debug, Default)]
pub struct Info(String);

impl Info {
    pub fn new(text: &[u8]) -> Self {
        Self(String::from_utf8_lossy(text).into_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        // A Sentinel reads a dozen fields of each reply, and to go line by line would be most of its work.
        let bytes = self.0.as_bytes();
        let starts = memmem::find_iter(bytes, name).filter(|at| *at == 0 || bytes[at - 1] == b'\n');
        let mut values = starts.filter_map(|at| self.0[at + name.len()..].strip_prefix(':'));
        values.next().map(|rest| rest.lines().next().unwrap_or_default())
    }

    pub fn number<N: FromStr>(&self, name: &str) -> Option<N> {
        self.get(name)?.parse().ok()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.get(name) == Some("1")
    }

    pub fn is_link_up(&self) -> bool {
        self.get("master_link_status") == Some("up")
    }

    pub fn online_replicas(&self) -> usize {
        self.0.matches(",state=online,").count()
    }

    pub fn offset(&self) -> Option<u64> {
        self.number("master_repl_offset")
    }
}
