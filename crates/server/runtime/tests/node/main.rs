//! The whole node, on a machine in memory.

mod panics;
mod protection;
mod recovery;

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use lastwrite_config::{Access, Config, Fsync};
use lastwrite_resp::Frame;
use lastwrite_runtime::{Boot, serve};
use lastwrite_testkit::machine::{Files, Memory};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

const INCREMENT: &str = "./appendonlydir/appendonly.aof.1.incr.aof";

struct Client {
    stream: DuplexStream,
    machine: Memory,
}

impl Client {
    async fn call(&mut self, command: &str) -> Frame {
        // The node may have answered and hung up already.
        _ = self.stream.write_all(format!("{command}\r\n").as_bytes()).await;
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
    run_with(config, Ipv4Addr::LOCALHOST.into(), files, async |client| {
        while client.call("PING").await != Frame::Simple("PONG".to_owned()) {}
        session(client).await
    })
}

fn run_with<T>(
    config: Config,
    peer: IpAddr,
    files: Files,
    session: impl AsyncFnOnce(&mut Client) -> T,
) -> (T, Files) {
    let boot = Boot {
        host: Default::default(),
        config,
        entropy: [1; 32],
        process_id: 1,
        observer: None,
        bugs: Default::default(),
        profile: Default::default(),
    };
    let (stream, theirs) = tokio::io::duplex(1 << 16);
    let machine = Memory::new(files, theirs, peer);
    let mut client = Client { stream, machine: machine.clone() };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let result = tokio::task::LocalSet::new().block_on(&runtime, async {
        tokio::select! {
            biased;
            exit = serve(machine.clone(), boot) => panic!("the node exited: {exit:?}"),
            result = session(&mut client) => result,
        }
    });
    (result, machine.files())
}
