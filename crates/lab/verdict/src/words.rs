//! Small pieces of the sentences that the audit writes.

use std::time::Duration;

pub fn seconds(at: Duration) -> String {
    let hundredths = (at.as_millis() + 5) / 10;
    format!("{}.{:02} s", hundredths / 100, hundredths % 100)
}

pub fn span(from: Duration, to: Duration) -> String {
    match (seconds(from), seconds(to)) {
        (from, to) if from == to => format!("at {from}"),
        (from, to) => format!("{from} to {to}"),
    }
}

/// Joins the items, as in "a, b and c".
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.as_slice() {
        [] => "none".to_owned(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}

/// Puts a number before a noun, as in "1 key" or "2 keys".
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}
