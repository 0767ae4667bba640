//! All that a master sends to a replica: the answers to its handshake, a snapshot and a stream.

use std::net::Ipv4Addr;

use lastwrite_config::Config;
use lastwrite_runtime::{Boot, serve};
use lastwrite_testkit::machine::{Files, Memory};
use tokio::io::AsyncWriteExt;

use crate::data::{as_rdb, empty, load};
use crate::samples::{encoded, logs, may_ask_for_gigabytes};

/// The first byte of an input turns these on, by its bits.
const OPTIONS: [&str; 5] = [
    "--repl-diskless-load swapdb",
    "--appendonly yes",
    "--masterauth secret",
    "--rdbchecksum no",
    "--appendonly yes --lossless yes --lossless-members master:1 a:1 b:1 --lossless-self a:1",
];
/// Two of these make a pause in the input, where the replica reads what has come so far.
const PAUSE: u8 = 0xF1;
const TURNS_IN_A_PAUSE: usize = 30;

pub fn seeds() -> Vec<Vec<u8>> {
    let (id, logs) = ("a".repeat(40), logs());
    let stream = encoded(
        "SELECT 1\nPING\nMULTI\nSET a b\nPUBLISH c d\nEXEC\nREPLCONF GETACK *\nFLUSHALL\n\
         EVAL \"return redis.call('incr', 'n')\" 0\nSCRIPT FLUSH",
    );
    let mut seeds = Vec::new();
    for options in 0..1 << OPTIONS.len() {
        let data = if options % 3 == 0 { load(&logs[0], usize::MAX).unwrap() } else { empty() };
        let rdb = as_rdb(&data);
        let auth = if options & 4 == 0 { "" } else { "+OK\r\n" };
        let join = if options & 16 == 0 { "" } else { "+LEADING 3 9\r\n" };
        let greeting = format!("+PONG\r\n{auth}+OK\r\n+OK\r\n{join}+OK\r\n");
        let full = format!("\n+FULLRESYNC {id} 7\r\n\n");
        for (answer, mark) in [
            (format!("{full}${}\r\n", rdb.len()), ""),
            (format!("{full}$EOF:{id}\r\n"), &id),
            (format!("-ERR unknown\r\n${}\r\n", rdb.len()), ""),
            (format!("+CONTINUE {id}\r\n"), ""),
        ] {
            let start = [&[options], greeting.as_bytes(), answer.as_bytes()].concat();
            seeds.push([&start, &rdb, mark.as_bytes(), &[PAUSE; 2], &stream].concat());
        }
    }
    seeds
}

pub fn check(input: &[u8]) {
    let [options, sent @ ..] = input else { return };
    if may_ask_for_gigabytes(sent) {
        return;
    }
    let chosen = OPTIONS.iter().enumerate().filter(|(bit, _)| options >> bit & 1 == 1);
    let flags = chosen.map(|(_, flags)| *flags).chain(["--replicaof master 1"]);
    let args: Vec<_> = flags.flat_map(|flags| flags.split(' ')).map(String::from).collect();
    let config = Config::from_args(&args, |_| unreachable!("no file is named")).unwrap();
    let boot = Boot {
        host: Default::default(),
        config,
        entropy: [1; 32],
        process_id: 1,
        observer: None,
        bugs: Default::default(),
        profile: Default::default(),
    };
    let (mut master, replica) = tokio::io::duplex(1 << 16);
    let machine = Memory::new(Files::new(), replica, Ipv4Addr::LOCALHOST.into()).dialling();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let node = tokio::task::spawn_local(serve(machine, boot));
        let mut rest = sent;
        while !rest.is_empty() && !node.is_finished() {
            let pause = rest.windows(2).position(|pair| pair == [PAUSE; 2]);
            // The replica may have hung up.
            _ = master.write_all(&rest[..pause.unwrap_or(rest.len())]).await;
            rest = pause.map_or(&[], |at| &rest[at + 2..]);
            for _ in 0..TURNS_IN_A_PAUSE {
                tokio::task::yield_now().await;
            }
        }
    });
}
