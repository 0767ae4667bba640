//! Compares a reply with the one that a step expects.

use lastwrite_resp::Frame;
use lastwrite_scenario::Expected;

pub(crate) fn matches(expected: &Expected, reply: &Frame) -> bool {
    match (expected, reply) {
        (Expected::Nil, Frame::Null) => true,
        (Expected::Text(want), Frame::Simple(got) | Frame::Verbatim(got)) => want == got,
        (Expected::Text(want), Frame::Bulk(got)) => want.as_bytes() == got,
        (Expected::Integer(want), Frame::Integer(got)) => want == got,
        (Expected::Error(prefix), Frame::Error(got)) => got.starts_with(prefix),
        (Expected::Array(want), Frame::Array(got) | Frame::Set(got)) => {
            want.len() == got.len() && want.iter().zip(got).all(|(want, got)| matches(want, got))
        }
        _ => false,
    }
}

/// Whether the error comes from the command's words, and so would in any state of the server.
pub(crate) fn is_mistake(error: &str) -> bool {
    const STARTS: [&str; 6] = [
        "ERR unknown command",
        "ERR unknown subcommand",
        "ERR wrong number of arguments",
        "ERR syntax error",
        "ERR Unknown option",
        "ERR DEBUG command not allowed",
    ];
    let is_bad_value = error.starts_with("ERR CONFIG SET failed") && error.contains(") - argument");
    is_bad_value || STARTS.iter().any(|start| error.starts_with(start))
}

#[cfg(test)]
mod tests {
    use lastwrite_history::show_reply;

    use super::*;

    fn text(text: &str) -> Expected {
        Expected::Text(text.to_owned())
    }

    #[test]
    fn text_matches_a_status_or_a_bulk_string_and_nothing_else() {
        assert!(matches(&text("1"), &Frame::Simple("1".into())));
        assert!(matches(&text("1"), &Frame::Bulk(b"1".into())));
        for other in [Frame::Bulk(b"12".into()), Frame::Integer(1), Frame::Error("1".into())] {
            assert!(!matches(&text("1"), &other), "{other:?}");
        }
        assert!(!matches(&text(""), &Frame::Null));
    }

    #[test]
    fn an_error_matches_by_its_start() {
        let reply = Frame::Error("READONLY You can't write".into());
        assert!(matches(&Expected::Error("READONLY".into()), &reply));
        assert!(!matches(&Expected::Error("You".into()), &reply));
    }

    #[test]
    fn an_array_must_match_whole() {
        let reply = Frame::Array(vec![Frame::Integer(1), Frame::Null]);
        assert!(matches(&Expected::Array(vec![Expected::Integer(1), Expected::Nil]), &reply));
        assert!(!matches(&Expected::Array(vec![Expected::Integer(1)]), &reply));
    }

    #[test]
    fn a_reply_is_shown_without_control_characters() {
        let reply = Frame::Array(vec![Frame::Bulk(b"a\x1b\n".into()), Frame::Null]);
        assert_eq!(show_reply(&reply), r#"["a\u{1b}\n", (nil)]"#);
    }
}
