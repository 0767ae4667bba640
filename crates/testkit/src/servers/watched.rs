//! A master and two replicas, watched by Sentinels.

use std::time::Duration;

use super::{Parts, Program, Server, ok, wait_until};

pub const GROUP: &str = "mymaster";

pub struct Watched {
    /// The first master is first.
    pub nodes: Vec<Server>,
    pub sentinels: Vec<Server>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Usual,
    /// Hellos and `INFO`s come ten times a second, to keep a test short. Pings keep their period,
    /// since that also sets how fresh a replica's `INFO` must be for a promotion.
    Hurried,
}

impl Watched {
    /// Ends when the Sentinels know the replicas and one another. A majority is the quorum. Every
    /// node's `masterauth`, and every process's `requirepass`, is `password`, if that is not empty.
    pub fn start(nodes: Program, sentinels: &[Program], pace: Pace, password: &str) -> Self {
        let secrets = format!("requirepass \"{password}\"\nmasterauth \"{password}\"\n");
        let start = |flags: &str| Server::start_with_file(nodes, &secrets, flags).with(password);
        let master = start("");
        let replicas = [(); 2].map(|()| start(&format!("--replicaof 127.0.0.1 {}", master.port)));
        replicas.iter().for_each(|replica| replica.wait_for_info("master_link_status", "up"));

        let file = format!(
            "requirepass \"{password}\"\n\
             sentinel monitor {GROUP} 127.0.0.1 {} {}\n\
             sentinel down-after-milliseconds {GROUP} {}\n\
             sentinel failover-timeout {GROUP} 3000\n{}",
            master.port,
            sentinels.len() / 2 + 1,
            Self::DOWN_AFTER.as_millis(),
            if password.is_empty() {
                String::new()
            } else {
                format!("sentinel auth-pass {GROUP} {password}")
            },
        );
        let start = |program: &Program| {
            let sentinel = Server::start_with_file(*program, &file, "--sentinel").with(password);
            if pace == Pace::Hurried {
                // On a busy machine a process can be held up for longer than the usual trigger.
                let periods =
                    "info-period 100 publish-period 100 ask-period 100 tilt-trigger 60000";
                assert_eq!(sentinel.run(&format!("SENTINEL DEBUG {periods}")), ok());
            }
            sentinel
        };
        let sentinels: Vec<_> = sentinels.iter().map(start).collect();
        let all = format!("slaves=2,sentinels={}", sentinels.len());
        for sentinel in &sentinels {
            wait_until("a Sentinel knows everyone", || sentinel.info("master0").ends_with(&all));
        }
        Self { nodes: [master].into_iter().chain(replicas).collect(), sentinels }
    }

    pub const DOWN_AFTER: Duration = Duration::from_secs(1);

    /// The running node that the Sentinel takes for the master.
    pub fn master_by(&self, sentinel: &Server) -> Option<&Server> {
        let address = sentinel.run(&format!("SENTINEL GET-MASTER-ADDR-BY-NAME {GROUP}"));
        let port = address.items()[1].bytes();
        self.nodes.iter().find(|node| node.port.to_string().as_bytes() == port)
    }

    /// Kills the first master, and checks that one replica takes over with its data, under one
    /// leader, and that the other follows.
    pub fn check_failover(mut self) {
        let mut client = self.nodes[0].client();
        client.run("SET before yes");
        wait_until("the replicas have the write", || {
            client.run("WAIT 2 100") == lastwrite_resp::Frame::Integer(2)
        });
        self.nodes.remove(0).kill();

        wait_until("the Sentinels agree on a new master, which has a replica", || {
            let named = self.sentinels.iter().map(|it| self.master_by(it).map(|node| node.port));
            let named: Vec<_> = named.collect();
            let master = self.nodes.iter().find(|node| Some(node.port) == named[0]);
            named.iter().all(|port| *port == named[0])
                && master.is_some_and(|master| master.info("connected_slaves") == "1")
        });
        let master = self.master_by(&self.sentinels[0]).unwrap();
        assert_eq!(master.client().text("GET before"), "yes");
        master.run("SET after yes");
        for node in &self.nodes {
            wait_until("every node has the new write", || node.client().text("GET after") == "yes");
        }
        let logs: String = self.sentinels.iter().map(Server::log).collect();
        assert_eq!(logs.matches("+elected-leader").count(), 1, "{logs}");
    }
}
