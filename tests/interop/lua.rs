//! Lua's libraries give what Redis's give, errors included.

use lastwrite_testkit::servers::Program::{Lastwrite, Redis};
use lastwrite_testkit::servers::Server;

#[test]
#[ignore = "needs Redis"]
fn each_script_has_the_reply_that_it_has_on_redis() {
    let mut clients =
        [Lastwrite, Redis].map(|it| Server::start(it, "")).map(|it| (it.client(), it));
    let differences = include_str!("lua.txt").lines().filter_map(|script| {
        let [ours, theirs] = clients
            .each_mut()
            .map(|(client, _)| client.call_with(&[b"EVAL", script.as_bytes(), b"0"]));
        (ours != theirs).then(|| format!("{script}\n  got      {ours:?}\n  expected {theirs:?}\n"))
    });
    let differences: String = differences.collect();
    assert!(differences.is_empty(), "{differences}");
}
