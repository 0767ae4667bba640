//! One server process: ours or Redis's.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use lastwrite_resp::Frame;
use tempfile::NamedTempFile;

use super::{Client, Folder, ok, wait_until};

/// What every server gets, unless its test says otherwise.
const BASE_FLAGS: &str = "--bind 127.0.0.1 --dir . --enable-debug-command yes \
                          --repl-diskless-sync-delay 0 --repl-backlog-size 64mb";
/// What a node and a Sentinel log when they have started.
const READY: [&str; 2] = ["Ready to accept connections", "Sentinel ID is"];
/// A free port may be taken by someone else before the server binds it.
const PORT_ATTEMPTS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub enum Program {
    Lastwrite,
    /// Ours, after this shell command, such as a `ulimit`.
    Under(&'static str),
    Redis,
    /// Any other server that starts as Redis does.
    At(&'static Path),
}

impl Program {
    /// The server whose path is in this variable of the environment.
    pub fn named_by(variable: &str) -> Self {
        let path =
            std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable} to a server"));
        Self::At(Box::leak(std::path::absolute(path).unwrap().into()))
    }
}

/// A program of the installed Redis, such as `redis-cli`.
pub fn redis_tool(name: &str) -> Command {
    let folder = std::env::var_os("REDIS_BIN_DIR")
        .expect("set REDIS_BIN_DIR to the folder that holds Redis 7.2.11's programs");
    let program = Path::new(&folder).join(name);
    assert!(program.is_file(), "REDIS_BIN_DIR is wrong: there is no {}", program.display());
    Command::new(std::path::absolute(program).unwrap())
}

/// Killed when dropped. If its test is failing, its log is printed.
pub struct Server {
    program: Program,
    process: Child,
    log: NamedTempFile,
    password: String,
    pub port: u16,
    /// Another free port, which takes the place of the word `FREE` in its flags.
    pub(super) spare_port: u16,
    pub folder: Folder,
}

impl Server {
    /// Starts in an empty folder. `args` is a command line whose words hold no spaces.
    #[track_caller]
    pub fn start(program: Program, args: &str) -> Self {
        Self::start_in(&Folder::new(), program, args)
    }

    /// Starts from a `redis.conf` that holds `text`.
    #[track_caller]
    pub fn start_with_file(program: Program, text: &str, flags: &str) -> Self {
        let folder = Folder::new();
        fs::write(folder.path().join("redis.conf"), text).unwrap();
        Self::start_in(&folder, program, &format!("redis.conf {flags}"))
    }

    /// Its clients will give this password, unless it is empty.
    pub fn with(mut self, password: &str) -> Self {
        self.password = password.to_owned();
        self
    }

    #[track_caller]
    pub fn start_in(folder: &Folder, program: Program, args: &str) -> Self {
        let (server, exit) = Self::boot(folder, program, args);
        assert_eq!(exit, None, "the server did not start");
        server
    }

    /// `None` if the server refuses to start. Ours must do that with status 1; Redis may give 0.
    #[track_caller]
    pub fn try_start_in(folder: &Folder, program: Program, args: &str) -> Option<Self> {
        let (server, exit) = Self::boot(folder, program, args);
        if let (Program::Lastwrite, Some(exit)) = (program, exit) {
            assert_eq!(exit.code(), Some(1));
        }
        exit.is_none().then_some(server)
    }

    /// The log of our server, which must exit with status 1 and leave every file as it was.
    #[track_caller]
    pub fn refusal(folder: &Folder, args: &str) -> String {
        let before = folder.files();
        let (server, exit) = Self::boot(folder, Program::Lastwrite, args);
        assert_eq!(exit.expect("the server started").code(), Some(1));
        assert!(folder.files() == before, "the server changed its files");
        server.log()
    }

    /// Waits until the server is ready, or has exited.
    fn boot(folder: &Folder, program: Program, args: &str) -> (Self, Option<ExitStatus>) {
        for attempt in 1.. {
            let (mut server, mut exit) = (Self::spawn(folder, program, args), None);
            wait_until("the server is ready or has exited", || {
                exit = server.process.try_wait().unwrap();
                exit.is_some() || READY.iter().any(|line| server.log().contains(line))
            });
            if exit.is_none()
                || !server.log().contains("already in use")
                || attempt == PORT_ATTEMPTS
            {
                return (server, exit);
            }
        }
        unreachable!("the last attempt returns")
    }

    fn spawn(folder: &Folder, program: Program, args: &str) -> Self {
        let mut command = match program {
            Program::Lastwrite => Command::new(our_server()),
            Program::Under(limit) => {
                let (mut shell, script) = (Command::new("sh"), format!("{limit} && exec \"$@\""));
                shell.args(["-c", &script, "sh", &our_server()]);
                shell
            }
            Program::Redis => redis_tool("redis-server"),
            Program::At(path) => Command::new(path),
        };
        let free = [(); 2].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        let [port, spare_port] = free.map(|listener| listener.local_addr().unwrap().port());
        let args = args.replace("FREE", &spare_port.to_string());
        let (file, flags) = args.split_at(args.find("--").unwrap_or(args.len()));
        let log = NamedTempFile::new().unwrap();
        let process = command
            .args(file.split_whitespace())
            .args(["--port", &port.to_string(), "--save", ""])
            .args(BASE_FLAGS.split_whitespace().chain(flags.split_whitespace()))
            .current_dir(folder.path())
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap())
            .spawn()
            .unwrap();
        Self {
            program,
            process,
            log,
            password: String::new(),
            port,
            spare_port,
            folder: folder.clone(),
        }
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    /// One of the memory figures that Linux keeps of it.
    pub fn status_kb(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process_id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// Sends SIGKILL.
    pub fn kill(self) -> Folder {
        self.folder.clone()
    }

    /// Sends SIGTERM, which must end the server with status 0.
    #[track_caller]
    pub fn terminate(mut self) -> Folder {
        let kill = format!("kill -TERM {}", self.process_id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        wait_until("the server exits", || self.process.try_wait().unwrap().is_some());
        assert_eq!(self.process.wait().unwrap().code(), Some(0));
        self.folder.clone()
    }

    /// Waits for a server that is about to send itself SIGKILL.
    #[track_caller]
    pub fn await_sigkill(mut self) -> Folder {
        wait_until("the server dies", || self.process.try_wait().unwrap().is_some());
        assert_eq!(self.process.wait().unwrap().signal(), Some(9));
        self.folder.clone()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn client(&self) -> Client {
        let mut client = Client::connect(self.port);
        if !self.password.is_empty() {
            client.run(&format!("AUTH {}", self.password));
        }
        client
    }

    /// Runs one command, which must succeed, on a new connection.
    #[track_caller]
    pub fn run(&self, command: &str) -> Frame {
        self.client().run(command)
    }

    #[track_caller]
    pub fn info(&self, field: &str) -> String {
        let info = self.client().text("INFO");
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("INFO has no {field}")).to_owned()
    }

    #[track_caller]
    pub fn wait_for_info(&self, field: &str, value: &str) {
        wait_until(&format!("{field} is {value}"), || self.info(field) == value);
    }

    /// Rewrites the AOF, and waits for that to succeed.
    #[track_caller]
    pub fn rewrite_aof(&self) {
        self.run("BGREWRITEAOF");
        self.wait_for_info("aof_rewrite_scheduled", "0");
        self.wait_for_info("aof_rewrite_in_progress", "0");
        assert_eq!(self.info("aof_last_bgrewrite_status"), "ok");
    }

    /// Stores strings of every encoding, in several databases, with and without deadlines.
    pub fn populate(&self) {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut client = self.client();
        for db in [15, 1, 0] {
            let integers = ["7", "-300", "70000", "-5000000000", "007", ""].map(Vec::from);
            let noise: Vec<u8> = (0..100_000).map(|_| rng.u8(..)).collect();
            let long = [noise[..50].repeat(2), noise[..5000].repeat(30), noise];
            client.run(&format!("SELECT {db}"));
            for value in integers.iter().chain(&long) {
                let key = &value[..value.len().min(value.len() / 1000 + 30)];
                assert_eq!(client.call_with(&[b"SET", key, value]), ok());
            }
            client.run("SET mortal soon EX 100000");
        }
    }

    /// `redis-benchmark`, with fifty clients.
    pub fn benchmark_command(&self, flags: &str) -> Command {
        let mut command = redis_tool("redis-benchmark");
        command.args(flags.split(' ')).args(["-c", "50", "--csv", "-p", &self.port.to_string()]);
        command
    }

    /// Returns the requests a second.
    pub fn benchmark(&self, flags: &str) -> f64 {
        let output = self.benchmark_command(flags).output().unwrap();
        assert!(output.status.success(), "{flags}: {output:?}");
        let table = String::from_utf8(output.stdout).unwrap();
        table.lines().nth(1).unwrap().split(',').nth(1).unwrap().trim_matches('"').parse().unwrap()
    }

    /// Equal on two servers that hold the same data. The digest alone ignores when keys are due.
    #[track_caller]
    pub fn contents(&self) -> (String, Frame) {
        let digest = self.client().text("DEBUG DIGEST");
        assert_ne!(digest, "0".repeat(40), "the server is empty");
        (digest, self.run("PEXPIRETIME mortal"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Either fails only if the process is already gone.
        _ = self.process.kill();
        _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("--- {:?} on port {} ---\n{}", self.program, self.port, self.log());
        }
    }
}

/// Cargo names the binary to the tests and benchmarks of the root package when it runs them.
fn our_server() -> String {
    std::env::var("CARGO_BIN_EXE_lastwrite-server").expect("`cargo test` or `cargo bench` sets it")
}
