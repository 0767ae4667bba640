//! Which requests count as acknowledged writes, whatever else a connection carries.

use super::{Rig, listed, resp};
use crate::export;

/// Gives the writes that are lost if nothing has reached the replica.
fn acknowledged(commands: &str, replies: &str) -> Vec<String> {
    let mut rig = Rig::new();
    let client = rig.connect();
    rig.exchange(client, commands, replies);
    rig.promote_at(0);
    let audit = rig.audit();
    assert_eq!(audit.writes.undecided, Some(0));
    listed(&audit.losses)
}

#[test]
fn what_has_failed_or_changed_nothing_is_no_write() {
    let commands =
        "SETNX a 1; LPOP q; INCR s; SET b 1 NX; GET a; SET c 1 GET; DECR n; SORT l; ZPOPMIN z";
    let replies = ":0 $-1 -WRONGTYPE_no $-1 $1 x $-1 :0 *1 $1 x *0";
    assert_eq!(acknowledged(commands, replies), ["SET c 1 GET", "DECR n"]);
    let scripts =
        r#"EVAL "return redis.call('GET', 'a')" 0; EVAL "local c = redis.call" 0; FCALL f 1 k"#;
    assert_eq!(acknowledged(scripts, ":1 $-1 :1"), ["EVAL local c = redis.call 0", "FCALL f 1 k"]);
}

#[test]
fn a_transaction_is_one_write_unless_it_is_given_up() {
    let commands =
        "MULTI; INCR a; DISCARD; MULTI; INCR b; EXEC; MULTI; GET c; INCR c; WATCH c; INCR d; EXEC";
    let replies = "+OK +QUEUED +OK +OK +QUEUED *-1 +OK +QUEUED +QUEUED -ERR +QUEUED *3 $-1 :1 :1";
    assert_eq!(acknowledged(commands, replies), ["INCR c; INCR d"]);
}

#[test]
fn messages_and_silenced_replies_do_not_shift_the_answers() {
    let resp_2 = "*3 $9 subscribe $1 a :1 *3 $9 subscribe $1 b :2 *3 $7 message $1 a $1 x \
                  *3 $11 unsubscribe $1 a :1 *3 $11 unsubscribe $1 b :0 *3 $7 message $1 y $1 z -ERR :1";
    let commands = "SUBSCRIBE a b; UNSUBSCRIBE; LRANGE l 0 2; INCR bad; INCR good";
    assert_eq!(acknowledged(commands, resp_2), ["INCR good"]);
    let resp_3 =
        "%0 >3 $9 subscribe $1 a :1 >2 $10 invalidate *0 -ERR -NOPERM >3 $7 message $1 a $1 x :1";
    assert_eq!(
        acknowledged("HELLO 3; SUBSCRIBE a; INCR bad; SUBSCRIBE b; INCR good", resp_3),
        ["INCR good"]
    );
    let silenced =
        "CLIENT REPLY SKIP; INCR a; INCR b; CLIENT REPLY OFF; INCR c; CLIENT REPLY ON; INCR d";
    assert_eq!(acknowledged(silenced, ":1 +OK :1"), ["INCR b", "INCR d"]);
}

#[test]
fn a_reply_that_has_not_reached_its_client_acknowledges_nothing() {
    let mut rig = Rig::new();
    let (cut_off, impatient) = (rig.connect(), rig.connect());
    rig.recorder.requests(cut_off, &resp("INCR a"));
    rig.recorder.replies(cut_off, b":1\r\n");
    rig.recorder.requests(impatient, &resp("INCR b"));
    rig.recorder.hang_up(impatient);
    rig.answer(impatient, ":1");
    let writes = rig.audit().writes;
    assert_eq!((writes.acknowledged, writes.unknown), (0, 2));
}

#[test]
fn a_repeat_on_a_new_connection_is_a_duplicate_if_the_first_attempt_has_run() {
    let mut rig = Rig::new();
    let first = rig.connect();
    rig.recorder.requests(first, &resp("RPUSH l ran; SET k ran; RPUSH l dropped"));
    rig.stream("RPUSH l ran; SET k ran");
    rig.recorder.close(first);
    let second = rig.connect();
    rig.exchange(second, "RPUSH l ran; SET k ran; RPUSH l dropped; RPUSH l ran", ":2 +OK :3 :4");
    assert_eq!(listed(&rig.audit().duplicates), ["RPUSH l ran"]);
}

#[test]
fn a_dropped_value_that_is_overwritten_is_superseded_but_a_push_stays_lost() {
    let mut rig = Rig::new();
    let old = rig.connect();
    let commands =
        "SET a 1; HSET h f 1; HSET h g 1; RPUSH l 1; SET lock 1; SELECT 1; SET a 2; WAIT 1 0";
    rig.exchange(old, commands, "+OK :1 :1 :1 +OK +OK +OK :1");
    rig.promote_at(0);
    let new = rig.connect();
    rig.exchange(new, "SET a 3; HSET h f 2; DEL l; SET lock 2 NX", "+OK :1 :0 +OK");
    let audit = rig.audit();
    assert_eq!(listed(&audit.superseded), ["SET a 1", "HSET h f 1"]);
    assert_eq!(listed(&audit.losses), ["HSET h g 1", "RPUSH l 1", "SET lock 1", "SET a 2"]);
    assert_eq!((audit.losses[0].writes[3].db, audit.writes.confirmed_lost), (1, Some(4)));
}

#[test]
fn no_password_and_no_read_reaches_the_recording() {
    let mut rig = Rig::new();
    let client = rig.connect();
    let commands = "AUTH hunter2; HELLO 3 AUTH setname hunter2 SETNAME app; CONFIG SET requirepass hunter2; \
                    ACL SETUSER u >hunter2; MIGRATE h 1 '' 0 1 AUTH2 keys hunter2 KEYS moved; GET hunter2; \
                    MULTI; AUTH hunter2; CONFIG GET masterauth; SET kept 1; EXEC";
    rig.exchange(
        client,
        commands,
        "+OK %0 +OK +OK +OK $7 hunter2 +OK +QUEUED +QUEUED +QUEUED *3 +OK *1 $7 hunter2 +OK",
    );
    let file = String::from_utf8_lossy(&rig.file()).into_owned();
    assert!(
        ["moved", "kept", "(app)"].iter().all(|it| file.contains(it)) && !file.contains("hunter2")
    );
}

#[test]
fn the_export_has_what_a_master_has_run() {
    let mut rig = Rig::new();
    let client = rig.connect();
    rig.exchange(
        client,
        "SELECT 2; SET a 'x y'; INCR n; MULTI; DEL a; EXEC",
        "+OK +OK -READONLY +OK +QUEUED *1 :1",
    );
    rig.recorder.cut();
    let mut text = Vec::new();
    assert_eq!(export(rig.folder.path(), &mut text).unwrap(), 2);
    let text = String::from_utf8(text).unwrap();
    let commands = text.lines().map(|line| line.split_once(" [2 127.0.0.1:1] ").unwrap().1);
    assert!(commands.eq([r#""SET" "a" "x y""#, r#""MULTI""#, r#""DEL" "a""#, r#""EXEC""#]));
}

#[test]
fn a_script_is_not_hidden_by_a_command_that_is_logged_in_the_same_words() {
    for script in ["EVAL call 1 n", "EVAL call 0"] {
        let mut rig = Rig::new();
        let client = rig.connect();
        rig.exchange(
            client,
            &format!("{script}; INCR n; XREADGROUP GROUP g c STREAMS s >"),
            ":1 :2 *1 *0",
        );
        rig.stream("INCR n; INCR n; XCLAIM s g c 0 1-1");
        rig.sample();
        rig.promote_at(0);
        assert_eq!(rig.audit().writes.lost, Some(3), "{script}");
    }
}
