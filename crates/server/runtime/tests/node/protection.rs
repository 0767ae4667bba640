//! Protected mode, against a client that seems to come from another machine.

use lastwrite_config::Config;
use lastwrite_resp::Frame;
use lastwrite_testkit::machine::Files;

use crate::run_with;

/// The code of the error that `HELLO` gets, if any.
fn refusal(peer: &str, directives: &[(&str, &str)]) -> Option<String> {
    let mut config = Config::default();
    directives.iter().for_each(|(name, value)| config.set_line(name, value).unwrap());
    match run_with(config, peer.parse().unwrap(), Files::new(), async |client| {
        client.call("HELLO").await
    }) {
        (Frame::Error(text), _) => text.split(' ').next().map(str::to_owned),
        _ => None,
    }
}

#[test]
fn by_default_only_this_machine_is_served() {
    assert_eq!(refusal("192.0.2.1", &[]).as_deref(), Some("DENIED"));
    for local in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
        assert_eq!(refusal(local, &[]), None);
    }
}

#[test]
fn a_password_or_a_directive_lets_others_in() {
    assert_eq!(refusal("192.0.2.1", &[("requirepass", "secret")]).as_deref(), Some("NOAUTH"));
    assert_eq!(refusal("192.0.2.1", &[("protected-mode", "no")]), None);
}

#[test]
fn by_default_no_client_can_debug_or_move_the_files() {
    run_with(Config::default(), [127, 0, 0, 1].into(), Files::new(), async |client| {
        while client.call("PING").await != Frame::Simple("PONG".to_owned()) {}
        for (command, cause) in [
            ("DEBUG SLEEP 0", "DEBUG command not allowed"),
            ("CONFIG SET dir elsewhere", "can't set protected config"),
            ("CONFIG SET dbfilename authorized_keys", "can't set protected config"),
            ("CONFIG SET enable-protected-configs yes", "can't set immutable config"),
        ] {
            let reply = client.call(command).await;
            assert!(matches!(&reply, Frame::Error(text) if text.contains(cause)), "{reply:?}");
        }
    });
}
