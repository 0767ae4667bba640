//! The server as a distribution runs it: detached, supervised, with a log file and a Unix socket.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::Command;
use std::time::Duration;

use lastwrite_testkit::servers::{Folder, wait_until};

const FLAGS: &str = "--port 0 --unixsocket socket --unixsocketperm 700 --logfile log --pidfile pid \
                     --daemonize yes";

fn server(folder: &Folder, more: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lastwrite-server"));
    command.args(format!("{FLAGS} {more}").split_whitespace()).current_dir(folder.path());
    command
}

/// The connection ends with the server.
fn last_words(folder: &Folder, requests: &str) -> String {
    let (mut socket, mut replies) =
        (UnixStream::connect(folder.path().join("socket")).unwrap(), String::new());
    write!(socket, "{requests}\r\nSHUTDOWN\r\n").unwrap();
    socket.read_to_string(&mut replies).unwrap();
    replies
}

#[test]
fn a_daemon_logs_to_its_file_holds_its_files_and_cleans_up() {
    let folder = Folder::new();
    let (path, read) = (|name| folder.path().join(name), |path| fs::read_to_string(path).unwrap());
    let started = server(&folder, "").output().unwrap();
    assert!(started.status.success() && started.stdout.is_empty(), "{started:?}");
    wait_until("it is ready", || read(path("log")).contains("Ready to accept connections"));
    let (pid, mode) =
        (read(path("pid")), fs::metadata(path("socket")).unwrap().permissions().mode());
    let second = server(&folder, "--unixsocket other").output().unwrap();
    fs::rename(path("log"), path("log.1")).unwrap();

    let info = last_words(&folder, "SET k v\r\nINFO");
    assert!(info.contains(&format!("process_id:{}\r", pid.trim())), "{info}");
    assert!(info.contains("used_memory_rss:") && info.contains("used_cpu_user:"), "{info}");
    assert_eq!((mode & 0o777, second.status.code()), (0o700, Some(1)));
    assert!(String::from_utf8_lossy(&second.stderr).contains("Another server is using"));
    wait_until("it has cleaned up", || !path("pid").exists() && !path("socket").exists());
    assert!(read(path("log")).contains("DB saved on disk"));
}

#[test]
fn under_systemd_it_stays_in_the_foreground_and_says_when_it_is_ready() {
    let folder = Folder::new();
    let (address, mut message) = (folder.path().join("notify"), [0; 100]);
    let systemd = UnixDatagram::bind(&address).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    // The first is killed, and leaves its socket behind.
    let mut start = || {
        let child =
            server(&folder, "--supervised auto").env("NOTIFY_SOCKET", &address).spawn().unwrap();
        let len = systemd.recv(&mut message).unwrap();
        assert!(message[..len].ends_with(b"READY=1\n"));
        child
    };
    let mut first = start();
    first.kill().and_then(|()| first.wait()).unwrap();
    let mut second = start();
    let info = last_words(&folder, "INFO server");
    assert!(info.contains(&format!("process_id:{}\r\nprocess_supervised:systemd", second.id())));
    assert!(second.wait().unwrap().success());
}

#[test]
fn a_log_file_that_cannot_be_opened_or_a_file_in_the_sockets_place_stops_the_start() {
    let folder = Folder::new();
    fs::write(folder.path().join("data"), "kept").unwrap();
    for (flags, cause) in
        [("--logfile absent/log", "log file"), ("--unixsocket data", "Unix socket")]
    {
        let refused = server(&folder, flags).output().unwrap();
        assert_eq!(refused.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&refused.stderr).contains(cause), "{refused:?}");
    }
    assert_eq!(folder.file("data").1, b"kept");
}
