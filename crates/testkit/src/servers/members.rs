//! Three `lossless` members, which keep their ports across restarts.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use super::{Folder, GROUP, Parts, Program, Server, wait_until};

/// Below the ports that the kernel hands out, so nobody takes one while its member is down.
const PORTS: std::ops::Range<u16> = 10_000..30_000;

pub struct Members {
    pub ports: [u16; 3],
    nodes: [Option<Server>; 3],
    pub sentinels: Vec<Server>,
}

impl Members {
    /// All are fenced, and the others follow the first.
    pub fn start() -> Self {
        let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
        let mut free = std::iter::repeat_with(|| fastrand::u16(PORTS)).filter(is_free);
        let ports = [(); 3].map(|()| free.next().unwrap());
        let mut members = Self { ports, nodes: Default::default(), sentinels: Vec::new() };
        (0..3).for_each(|index| members.restart(index, &Folder::new()));
        members
    }

    /// With the first elected, by the commands that a Sentinel would send.
    pub fn led() -> Self {
        let members = Self::start();
        for node in members.running() {
            _ = ["FENCE", "ENROL"].map(|verb| node.run(&format!("LOSSLESS {verb} 1")));
        }
        members.node(0).run("LOSSLESS LEAD 1");
        members.await_leader(0);
        members
    }

    /// With three Sentinels, which have elected the first.
    pub fn watched() -> Self {
        let mut members = Self::start();
        let file = format!(
            "sentinel monitor {GROUP} 127.0.0.1 {} 2\nsentinel down-after-milliseconds {GROUP} 1000",
            members.ports[0]
        );
        let start = |_| Server::start_with_file(Program::Lastwrite, &file, "--sentinel");
        members.sentinels = (0..3).map(start).collect();
        assert_eq!(members.await_leader(0).0, 0);
        members
    }

    pub fn flags(&self, index: usize) -> String {
        let (port, all) = (self.ports[index], self.ports.map(|port| format!("127.0.0.1:{port}")));
        let (own, all) = (&all[index], all.join(" "));
        format!(
            "--port {port} --appendonly yes --auto-aof-rewrite-percentage 0 --lossless yes \
             --lossless-self {own} --lossless-members {all}"
        )
    }

    /// It takes the role that it first had, however wrong that is by now.
    pub fn restart(&mut self, index: usize, folder: &Folder) {
        let mut flags = self.flags(index);
        if index > 0 {
            flags += &format!(" --replicaof 127.0.0.1 {}", self.ports[0]);
        }
        let mut node = Server::start_in(folder, Program::Lastwrite, &flags);
        node.port = self.ports[index];
        self.nodes[index] = Some(node);
    }

    pub fn node(&self, index: usize) -> &Server {
        self.nodes[index].as_ref().expect("it is running")
    }

    pub fn running(&self) -> impl Iterator<Item = &Server> {
        self.nodes.iter().flatten()
    }

    pub fn kill(&mut self, index: usize) -> Folder {
        self.nodes[index].take().expect("it is running").kill()
    }

    /// Sends SIGSTOP, and after `meanwhile`, SIGCONT.
    pub fn pause<T>(&mut self, index: usize, meanwhile: impl FnOnce(&Self) -> T) -> T {
        let node = self.nodes[index].take().expect("it is running");
        let signal = |name| {
            let kill = format!("kill -{name} {}", node.process_id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        };
        signal("STOP");
        let result = meanwhile(self);
        signal("CONT");
        self.nodes[index] = Some(node);
        result
    }

    /// Waits until one leads an epoch after this one, and the log of every running member is in it.
    #[track_caller]
    pub fn await_leader(&self, after: u64) -> (usize, u64) {
        let mut found = None;
        wait_until("the members have a new leader", || {
            let leads =
                |node: &Server| field(node, "lossless_state").is_some_and(|it| it == "leading");
            let leader = self.nodes.iter().position(|node| node.as_ref().is_some_and(leads));
            let number = |node: &Server, name| field(node, name)?.parse::<u64>().ok();
            found = leader.and_then(|it| Some((it, number(self.node(it), "lossless_fence")?)));
            found.is_some_and(|(_, epoch)| {
                epoch > after
                    && self.running().all(|it| number(it, "lossless_epoch") == Some(epoch))
            })
        });
        found.expect("it was waited for")
    }
}

/// `None` if the connection is closed, as it is when a Sentinel gives the node a new master.
fn field(node: &Server, name: &str) -> Option<String> {
    let mut client = node.client();
    let reply = client.send(&["INFO replication"]).and_then(|()| client.receive()).ok()?;
    let info = String::from_utf8_lossy(reply.bytes());
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::to_owned)
}
