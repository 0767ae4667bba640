use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use crate::{Files, run};

const IN_CHILD: &str = "LASTWRITE_TEST_PANICS";

#[test]
fn no_write_is_confirmed_while_another_thread_reports_its_panic() {
    if std::env::var_os(IN_CHILD).is_some() {
        return write_around_a_panic();
    }
    let this_test = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    let folder = tempfile::tempdir().unwrap();
    child.args([&this_test, "--exact", "--nocapture"]).env(IN_CHILD, "1").current_dir(&folder);
    let output = child.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.signal(), Some(rustix::process::Signal::ABORT.as_raw()), "{said}");
    assert!(said.contains("confirmed before") && !said.contains("confirmed after"), "{said}");
}

fn write_around_a_panic() {
    let (sender, is_reporting) = mpsc::channel();
    std::panic::set_hook(Box::new(move |_| {
        sender.send(()).unwrap();
        std::thread::sleep(Duration::from_millis(300));
    }));
    lastwrite_runtime::abort_on_panic();
    run(Files::new(), async |client| {
        client.call("SET k 1").await;
        println!("confirmed before");
        std::thread::spawn(|| panic!("an assertion of a job"));
        is_reporting.recv().unwrap();
        client.call("SET k 2").await;
        println!("confirmed after");
    });
}
