//! Each limit of the server, met by a process whose memory is capped.

use std::fs;
use std::io::ErrorKind;

use lastwrite_resp::{Frame, encode_command};
use lastwrite_testkit::servers::{Client, Folder, Program, Server, bulk, ok, wait_until};

const MB: usize = 1 << 20;
/// Of address space, most of which the allocator only reserves.
const CAPPED: Program = Program::Under("ulimit -v 3000000");

fn peak_mb(server: &Server) -> usize {
    server.status_kb("VmHWM") as usize / 1024
}

/// Sends as much as the server takes, and gives the replies that come before it hangs up.
#[track_caller]
fn last_words(mut client: Client, bytes: &[u8]) -> Vec<Frame> {
    _ = client.send_bytes(bytes);
    let mut replies = Vec::new();
    loop {
        match client.receive() {
            Ok(reply) => replies.push(reply),
            Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("it is still connected"),
            Err(_) => return replies,
        }
    }
}

fn protocol_error(cause: &str) -> [Frame; 1] {
    [Frame::Error(format!("ERR Protocol error: {cause}"))]
}

#[test]
fn an_argument_or_a_string_ends_at_proto_max_bulk_len() {
    let server = Server::start(CAPPED, "--proto-max-bulk-len 1mb");
    let mut client = server.client();
    assert_eq!(client.call_with(&[b"SET", b"k", &vec![b'x'; MB]]), ok());
    for command in ["APPEND k x", "SETRANGE k 1048576 x"] {
        client.assert_refuses(command, "proto-max-bulk-len");
    }
    client.assert_refuses("SETBIT k 8388608 1", "out of range");
    let too_long = format!("*2\r\n$4\r\nECHO\r\n${}\r\n", MB + 1);
    assert_eq!(last_words(client, too_long.as_bytes()), protocol_error("invalid bulk length"));
}

#[test]
fn large_values_take_little_more_than_maxmemory() {
    let server = Server::start(CAPPED, "--maxmemory 200mb --maxmemory-policy allkeys-lru");
    let (mut client, value, empty) = (server.client(), vec![b'x'; MB], peak_mb(&server));
    for key in 0..300u32 {
        assert_eq!(client.call_with(&[b"SET", &key.to_le_bytes(), &value]), ok());
    }
    let peak = peak_mb(&server) - empty;
    assert!((190..230).contains(&peak), "{peak} MB");
}

#[test]
fn an_inline_request_and_a_count_of_arguments_have_their_limits() {
    let server = Server::start(CAPPED, "");
    for (request, cause) in [
        (&vec![b'x'; 64 * 1024 + 1][..], "too big inline request"),
        (b"*2147483648\r\n", "invalid multibulk length"),
    ] {
        assert_eq!(last_words(server.client(), request), protocol_error(cause));
    }
}

#[test]
fn a_length_takes_no_memory_before_its_bytes_arrive() {
    let server = Server::start(CAPPED, "");
    let claim = |_| {
        let mut client = server.client();
        client.send_bytes(b"PING\r\n*2147483647\r\n$536870912\r\nx").unwrap();
        client.receive().unwrap();
        client
    };
    let clients: Vec<_> = (0..50).map(claim).collect();
    assert_eq!(server.info("connected_clients"), (clients.len() + 1).to_string());
    assert!(peak_mb(&server) < 100, "{} MB", peak_mb(&server));
}

#[test]
fn a_damaged_offset_in_an_aof_takes_no_memory() {
    let (folder, mut log) = (Folder::new(), Vec::new());
    encode_command(&mut log, &["SETRANGE", "far", "4000000000", "x"].map(str::as_bytes));
    encode_command(&mut log, &["SETRANGE", "beyond", "4000000000000", "x"].map(str::as_bytes));
    fs::write(folder.path().join("appendonly.aof"), log).unwrap();
    let server = Server::start_in(&folder, CAPPED, "--appendonly yes");
    assert_eq!(server.run("STRLEN far"), Frame::Integer(4_000_000_001));
    assert!(server.log().contains("1 commands in the AOF failed"));
}

#[test]
fn unread_input_and_a_queued_transaction_end_at_the_query_buffer_limit() {
    let server = Server::start(CAPPED, "--client-query-buffer-limit 1mb");
    let unfinished = [&b"*2\r\n$4\r\nECHO\r\n$9000000\r\n"[..], &vec![b'x'; 2 * MB]].concat();
    assert_eq!(last_words(server.client(), &unfinished), []);

    let mut client = server.client();
    client.run("MULTI");
    let write = [format!("SET k {}", "x".repeat(100_000))];
    let queue = |_: &u32| client.send(&write).and_then(|()| client.receive()).is_ok();
    assert_eq!((0..100).take_while(queue).count(), 10);
    assert_eq!(server.log().matches("max query buffer length").count(), 2);
    assert_eq!(server.run("DBSIZE"), Frame::Integer(0));
}

#[test]
fn a_client_that_does_not_read_is_served_only_when_it_does() {
    const READS: usize = 400;
    let server = Server::start(CAPPED, "");
    let (mut idler, value) = (server.client(), vec![b'x'; MB]);
    idler.call_with(&[b"SET", b"big", &value]);
    idler.send(&[&["INCR begun"][..], &["GET big"; READS], &["INCR ended"]].concat()).unwrap();
    wait_until("it has begun", || server.run("GET begun") == bulk(1));
    assert_eq!(server.run("GET ended"), Frame::Null);

    idler.receive().unwrap();
    let value = Frame::Bulk(value);
    (0..READS).for_each(|_| assert!(idler.receive().unwrap() == value));
    assert_eq!(idler.receive().unwrap(), Frame::Integer(1));
    assert!(peak_mb(&server) < READS, "{} MB", peak_mb(&server));
}

#[test]
fn a_client_that_does_not_read_is_dropped_at_its_output_limit() {
    let server = Server::start(CAPPED, "--client-output-buffer-limit normal 70mb 0 0");
    let mut idler = server.client();
    idler.call_with(&[b"SET", b"big", &vec![b'x'; MB]]);
    idler.send(&["GET big"; 4000]).unwrap();
    wait_until("it is dropped", || server.log().contains("overcoming of output buffer limits"));
    server.wait_for_info("connected_clients", "1");
}

#[test]
fn a_client_that_sends_a_byte_at_a_time_holds_up_nobody() {
    let server = Server::start(CAPPED, "");
    let (mut slow, mut other) = (server.client(), server.client());
    let request = b"*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n";
    for byte in request {
        other.run("INCR n");
        slow.send_bytes(&[*byte]).unwrap();
    }
    assert_eq!(slow.receive().unwrap(), Frame::Integer(request.len() as i64 + 1));
}

#[test]
fn a_stranger_gets_only_small_requests_and_few_replies() {
    let server = Server::start(CAPPED, "--requirepass secret");
    for (request, cause) in [
        ("*11\r\n", "unauthenticated multibulk length"),
        ("*1\r\n$16385\r\n", "unauthenticated bulk length"),
    ] {
        assert_eq!(last_words(server.client(), request.as_bytes()), protocol_error(cause));
    }
    last_words(server.client(), "PING\r\n".repeat(MB).as_bytes());
    assert!(server.log().contains("overcoming of output buffer limits"));
}

#[test]
fn a_client_beyond_maxclients_is_told_so_and_leaves_descriptors_for_a_save() {
    let server = Server::start(Program::Under("ulimit -n 40"), "--appendonly yes");
    assert!(server.log().contains("maxclients is lowered to 8, because 'ulimit -n' is 40"));
    let mut clients: Vec<_> = (0..8).map(|_| server.client()).collect();
    for _ in 0..50 {
        let refusal = Frame::Error("ERR max number of clients reached".into());
        assert_eq!(last_words(server.client(), b""), [refusal]);
    }
    assert_eq!(clients[0].run("SAVE"), ok());

    let starved = Server::try_start_in(&Folder::new(), Program::Under("ulimit -n 32"), "");
    assert!(starved.is_none());
}

#[test]
fn a_pattern_is_quick_or_refused() {
    let server = Server::start(CAPPED, "");
    let (mut client, key) = (server.client(), "a".repeat(50_000));
    client.run(&format!("SET {key} 1"));
    let run = "a".repeat(1023);
    for allowed in [format!("*{run}b"), "a*".repeat(20_000) + "b", format!("{key}b*")] {
        assert_eq!(client.run(&format!("KEYS {allowed}")), Frame::Array(Vec::new()));
    }
    for slow in [format!("*{run}ab"), format!("*{}b*", "\\*".repeat(512)), format!("*[*{run}]")] {
        for command in ["KEYS", "SCAN 0 MATCH", "PSUBSCRIBE", "PUBSUB CHANNELS"] {
            client.assert_refuses(&format!("{command} {slow}"), "more than 1024 bytes in a row");
        }
    }
}

#[test]
fn databases_end_at_65536() {
    assert_eq!(Server::start(CAPPED, "--databases 65536").run("SELECT 65535"), ok());
    assert!(Server::refusal(&Folder::new(), "--databases 65537").contains("65536"));
}
