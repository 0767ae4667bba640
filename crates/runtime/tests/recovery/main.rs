//! The whole node, restarted on an AOF that was cut short.

mod machine;

use std::path::Path;

use lastwrite_config::{Access, Config, Fsync};
use lastwrite_resp::Frame;
use lastwrite_runtime::{Boot, serve};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use machine::{Files, Memory};

const INCREMENT: &str = "./appendonlydir/appendonly.aof.1.incr.aof";

struct Client {
    stream: DuplexStream,
    machine: Memory,
}

impl Client {
    async fn call(&mut self, command: &str) -> Frame {
        self.stream.write_all(format!("{command}\r\n").as_bytes()).await.unwrap();
        let mut reply = Vec::new();
        loop {
            self.stream.read_buf(&mut reply).await.unwrap();
            if let Some((frame, _)) = Frame::parse(&reply).unwrap() {
                return frame;
            }
        }
    }

    async fn transact(&mut self, commands: &[String]) {
        self.call("MULTI").await;
        for command in commands {
            self.call(command).await;
        }
        assert!(matches!(self.call("EXEC").await, Frame::Array(_)));
    }

    async fn digest(&mut self) -> Frame {
        self.call("DEBUG DIGEST").await
    }

    fn aof_len(&self) -> usize {
        self.machine.files()[Path::new(INCREMENT)].len()
    }
}

/// Boots a node on `files`, runs `session` against it, and kills it.
fn run<T>(files: Files, session: impl AsyncFnOnce(&mut Client) -> T) -> (T, Files) {
    let mut config = Config::default();
    (config.appendonly, config.appendfsync) = (true, Fsync::Always);
    config.enable_debug_command = Access::Yes;
    let boot = Boot { config, entropy: [1; 32], process_id: 1, observer: None };
    let (stream, theirs) = tokio::io::duplex(1 << 16);
    let machine = Memory::new(files, theirs);
    let mut client = Client { stream, machine: machine.clone() };
    let session = async {
        while client.call("PING").await != Frame::Simple("PONG".to_owned()) {}
        session(&mut client).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let result = tokio::task::LocalSet::new().block_on(&runtime, async {
        tokio::select! {
            biased;
            exit = serve(machine.clone(), boot) => panic!("the node exited: {exit:?}"),
            result = session => result,
        }
    });
    (result, machine.files())
}

fn command() -> impl Strategy<Value = String> {
    prop_oneof![
        "SET k[0-3] [a-z]{1,9}( EX 100)?",
        "INCR n[01]",
        "APPEND k[0-3] EXEC",
        "DEL k[0-3]",
        "SELECT [05]",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 8,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_aof_cut_at_any_byte_gives_a_prefix_and_later_writes_survive(units in vec(vec(command(), 1..4), 4..8)) {
        let (states, files) = run(Files::new(), async |client| {
            let mut states = vec![(0, client.digest().await)];
            for unit in &units {
                client.transact(unit).await;
                states.push((client.aof_len(), client.digest().await));
            }
            states
        });
        let whole = files[Path::new(INCREMENT)].clone();
        prop_assume!(!whole.is_empty());

        for cut in 0..=whole.len() {
            let mut files = files.clone();
            files.insert(INCREMENT.into(), whole[..cut].to_vec());
            let ((recovered, kept, later), files) = run(files, async |client| {
                let (recovered, kept) = (client.digest().await, client.aof_len());
                client.call("INCR later").await;
                (recovered, kept, client.digest().await)
            });
            let (_, prefix) = states.iter().rfind(|(len, _)| *len <= cut).unwrap();
            prop_assert_eq!(&recovered, prefix, "cut at {}", cut);
            prop_assert!(kept == cut || files.values().any(|file| *file == whole[kept..cut]), "the tail is gone");

            let (restarted, _) = run(files, async |client| client.digest().await);
            prop_assert_ne!(&later, &recovered);
            prop_assert_eq!(restarted, later, "cut at {}", cut);
        }
    }
}
