//! What the control plane refuses.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use lastwrite_base::CrashPoint;
use lastwrite_control::{Client, Code};
use lastwrite_proto::DiskFault;
use lastwrite_resp::Frame;
use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::{Control, Folder, Server};

use super::start;

#[test]
fn every_call_needs_the_token_which_the_server_never_shows() {
    let (server, _) = start("--control-token hunter2 --loglevel debug");
    for token in [None, Some("hunter"), Some("hunter3")] {
        let stranger = Control::with_token(&server, token);
        assert_eq!(stranger.refusal(Client::status).code(), Code::Unauthenticated);
        assert_eq!(stranger.refusal(Client::events).code(), Code::Unauthenticated);
        assert_eq!(stranger.refusal(Client::kill).code(), Code::Unauthenticated);
    }
    assert!(Control::with_token(&server, Some("hunter2")).status().faults.is_some());
    assert_eq!(server.run("CONFIG GET control-token *token*"), Frame::Array(Vec::new()));
    assert!(!server.log().contains("hunter2"));
}

#[test]
fn every_fault_needs_its_directive() {
    let server = Server::start(Lastwrite, "--control-port FREE");
    let control = Control::of(&server);
    for refusal in [
        control.refusal(async |it| it.impair_disk(DiskFault::Full, None).await),
        control.refusal(async |it| it.delay_fsync(Duration::from_secs(1)).await),
        control.refusal(async |it| it.step_clock(1000).await),
        control.refusal(async |it| it.stop_at(CrashPoint::SaveStarted).await),
        control.refusal(async |it| it.power_cut(None).await),
        control.refusal(Client::release),
        control.refusal(Client::kill),
    ] {
        assert_eq!(refusal.code(), Code::PermissionDenied);
        assert!(refusal.message().contains("control-faults yes"));
    }
    assert_eq!(control.status().faults, None);
    assert!(server.folder.files().is_empty());
}

#[test]
fn no_client_can_change_the_directives() {
    let server = Server::start(Lastwrite, "--enable-protected-configs yes");
    for change in ["port 1", "bind 127.0.0.2", "token x", "faults yes"] {
        let reply = server.client().call(&format!("CONFIG SET control-{change}"));
        assert!(matches!(reply, Frame::Error(text) if text.ends_with("immutable config")));
    }
    assert!(!server.log().contains("control plane"));
}

#[test]
fn a_server_does_not_start_with_a_control_plane_that_is_open_or_out_of_reach() {
    for (flags, advice) in [
        ("--control-port FREE --control-bind 0.0.0.0", "Set control-token"),
        ("--control-port FREE --control-bind localhost", "invalid IP address"),
        ("--control-faults yes", "needs a control-port"),
    ] {
        let log = Server::refusal(&Folder::new(), flags);
        assert!(log.contains(advice), "{log}");
    }
}

#[test]
fn a_taken_control_port_is_named() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap();
    let log = Server::refusal(&Folder::new(), &format!("--control-port {}", address.port()));
    assert!(log.contains(&address.to_string()) && log.contains("Choose another control-port"));
}

#[test]
fn two_servers_cannot_take_faults_in_one_folder() {
    let (server, _) = start("");
    let log = Server::refusal(&server.folder, "--control-port FREE --control-faults yes");
    assert!(log.contains("choose another dir"), "{log}");
}

#[test]
fn a_senseless_fault_changes_nothing() {
    let (_server, control) = start("");
    let before = control.status().faults;
    let refusals = [
        control.refusal(async |it| it.impair_disk(DiskFault::Unspecified, None).await),
        control.refusal(async |it| it.delay_fsync(Duration::from_secs(61)).await),
        control.refusal(async |it| it.step_clock(i64::MAX).await),
        control.refusal(async |it| it.step_clock(i64::MIN).await),
        control.refusal(Client::release),
    ];
    let (bad, far) = (Code::InvalidArgument, Code::OutOfRange);
    assert_eq!(refusals.map(|it| it.code()), [bad, far, far, far, Code::FailedPrecondition]);
    assert_eq!(control.status().faults, before);
}
