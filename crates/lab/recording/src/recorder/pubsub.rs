//! What a subscriber is sent unasked. In RESP2, that looks like any other array.

use lastwrite_resp::{Args, Frame};
use lastwrite_wire::is;

const REQUESTS: [&str; 6] =
    ["subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe"];
const MESSAGES: [&str; 3] = ["message", "pmessage", "smessage"];

#[derive(Default)]
pub(super) struct Subscriptions {
    has_asked: bool,
    /// Whether it has any in RESP2. The server counts those of shards apart.
    has_some: [bool; 2],
}

pub(super) enum Push {
    /// It answers the request of this name, for one channel.
    Confirmation(&'static str),
    Message,
}

impl Subscriptions {
    /// Gives the request's name, if it is answered with confirmations instead of one reply.
    pub(super) fn on_request(&mut self, args: Args<'_>) -> Option<&'static str> {
        let name = REQUESTS.into_iter().find(|name| is(args, &[name]));
        self.has_asked |= name.is_some();
        name
    }

    /// Gives `None` for an ordinary reply.
    pub(super) fn on_frame(&mut self, head: &[u8]) -> Option<Push> {
        let is_push = head.starts_with(b">");
        let is_array = self.has_asked && head.starts_with(b"*");
        if !is_push && !is_array {
            return None;
        }
        let first = head.split(|byte| *byte == b'\n').nth(2).unwrap_or_default().trim_ascii_end();
        let Some(name) = REQUESTS.into_iter().find(|name| name.as_bytes() == first) else {
            let is_message = MESSAGES.iter().any(|name| name.as_bytes() == first);
            return (is_push || (is_message && self.has_some.contains(&true)))
                .then_some(Push::Message);
        };
        let has_none = matches!(Frame::parse(head), Ok(Some((Frame::Array(items), _)))
            if items.last() == Some(&Frame::Integer(0)));
        let is_of_shards = matches!(name, "ssubscribe" | "sunsubscribe");
        self.has_some[usize::from(is_of_shards)] = is_array && !has_none;
        Some(Push::Confirmation(name))
    }

    pub(super) fn reset(&mut self) {
        self.has_some = [false; 2];
    }
}
