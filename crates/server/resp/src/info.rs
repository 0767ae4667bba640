//! Reads the `name:value` lines of a reply to `INFO`.

use std::str::FromStr;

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
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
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
