//! A cluster in a temporary folder, and a look at its processes from outside.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Client;
use serde_json::Value;
use tempfile::TempDir;

pub(super) struct Rig {
    parent: TempDir,
    pub(super) port: u16,
}

/// A supervisor that finds its own folder gone exits.
impl Drop for Rig {
    fn drop(&mut self) {
        // Removing the whole stops short if a member writes a file meanwhile.
        _ = fs::remove_dir_all(self.folder().join("supervisor"));
    }
}

impl Rig {
    pub(super) fn new() -> Self {
        // A first port also names a subnet, so neighbouring ones do not clash.
        static MADE: AtomicU16 = AtomicU16::new(0);
        let port =
            8000 + (std::process::id() % 100) as u16 * 40 + MADE.fetch_add(1, Ordering::Relaxed);
        Self { parent: TempDir::new().unwrap(), port }
    }

    /// Too long for a socket's address, and in need of quotes.
    pub(super) fn folder(&self) -> PathBuf {
        self.parent.path().join(format!("it's a {} name", "long ".repeat(24)))
    }

    /// It keeps the ports of the original.
    pub(super) fn copy_of(folder: &Path) -> Self {
        let copy = Self::new();
        let cp = Command::new("cp").arg("-R").args([folder, &copy.folder()]).status();
        assert!(cp.unwrap().success());
        copy
    }

    pub(super) fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lastwrite"));
        command.arg("cluster").args(words.split(' ')).arg("--dir").arg(self.folder());
        command.env_remove("CLICOLOR_FORCE").stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(super) fn up_command(&self, options: &[&str]) -> Command {
        let mut command = self.command(&format!("up --port {}", self.port));
        command.args(options);
        command
    }

    #[track_caller]
    pub(super) fn up(&self, options: &[&str]) -> String {
        self.succeeded(self.up_command(options).output().unwrap())
    }

    /// Runs `lastwrite cluster`, which must succeed, and gives its standard output.
    #[track_caller]
    pub(super) fn run(&self, words: &str) -> String {
        self.succeeded(self.command(words).output().unwrap())
    }

    #[track_caller]
    fn succeeded(&self, output: Output) -> String {
        assert!(
            output.status.success(),
            "{}{}",
            String::from_utf8_lossy(&output.stderr),
            String::from_utf8_lossy(&self.command("logs -n 100").output().unwrap().stdout)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The command must exit with status 2, and say each of these things.
    #[track_caller]
    pub(super) fn refuses(&self, words: &str, phrases: &[&str]) {
        let output = self.command(words).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{words}: {said}");
        assert!(phrases.iter().all(|phrase| said.contains(phrase)), "{words}: {said}");
    }

    pub(super) fn status(&self) -> Value {
        serde_json::from_str(&self.run("status --json")).unwrap()
    }

    pub(super) fn node(&self, name: &str) -> Value {
        let status = self.status();
        status["nodes"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
    }

    pub(super) fn report(&self, name: &str) -> Value {
        self.node(name)["report"].clone()
    }

    pub(super) fn address(&self, name: &str) -> SocketAddr {
        self.node(name)["address"].as_str().unwrap().parse().unwrap()
    }

    pub(super) fn client(&self, name: &str) -> Client {
        Client::connect_to(self.address(name))
    }

    /// Returns once every other node has the write.
    #[track_caller]
    pub(super) fn write_everywhere(&self, master: &str, command: &str) {
        let replicas = self.status()["nodes"].as_array().unwrap().len() as i64 - 1;
        let mut client = self.client(master);
        client.run(command);
        assert_eq!(client.run(&format!("WAIT {replicas} 0")), Frame::Integer(replicas));
    }

    pub(super) fn session(&self) -> Session {
        Session::of(self.processes_in_folder()[0])
    }

    /// A member works in its own folder.
    pub(super) fn processes_in_folder(&self) -> Vec<u32> {
        let parent = self.parent.path().canonicalize().unwrap();
        let is_ours = |pid: &u32| {
            fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(&parent))
        };
        all_processes().filter(is_ours).collect()
    }
}

/// A supervisor leads a session, which holds all that it starts.
pub(super) struct Session(u32);

impl Session {
    pub(super) fn of(member: u32) -> Self {
        let session = session_of(member).unwrap();
        assert_ne!(Some(session), session_of(std::process::id()));
        Self(session)
    }

    pub(super) fn processes(&self) -> usize {
        all_processes().filter(|pid| session_of(*pid) == Some(self.0)).count()
    }

    pub(super) fn signal_supervisor(&self, name: &str) {
        signal(name, self.0);
    }
}

pub(super) fn signal(name: &str, pid: u32) {
    let kill = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status();
    assert!(kill.unwrap().success());
}

fn all_processes() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// `None` for a process that is gone, or that only has the kernel's part of its exit left.
fn session_of(pid: u32) -> Option<u32> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(3)?.parse().ok()
}
