//! The control plane, as a client that has never seen our protos finds it.

use std::process::Command;

use lastwrite_testkit::servers::Program::Lastwrite;
use lastwrite_testkit::servers::Server;

const TOKEN: [&str; 2] = ["-H", "authorization: Bearer hunter2"];

/// What grpcurl printed: its output if it succeeded, or else its complaint.
fn grpcurl(server: &Server, options: &[&str], what: &str) -> Result<String, String> {
    let program = std::env::var_os("GRPCURL").expect("set GRPCURL to the path of grpcurl");
    let output = Command::new(program)
        .args(["-plaintext", "-max-time", "30"])
        .args(options)
        .arg(server.control_address().to_string())
        .args(what.split(' '))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
#[ignore = "needs grpcurl"]
fn grpcurl_lists_and_calls_the_service_through_reflection() {
    let server = Server::start(Lastwrite, "--control-port FREE --control-token hunter2");
    server.populate();
    let says = |what, expected: &str| {
        let output = grpcurl(&server, &TOKEN, what).unwrap();
        assert!(output.contains(expected), "{what}: {output}");
    };
    says("list", "lastwrite.v1.Control");
    says("describe lastwrite.v1.Control.CutPower", "that were not synced");
    says("lastwrite.v1.Control/GetDigest", &server.contents().0);
    says("grpc.health.v1.Health/Check", "\"SERVING\"");

    let list = [&TOKEN[..], &["-d", r#"{"list_services": "*"}"#]].concat();
    for version in ["v1", "v1alpha"] {
        let call = format!("grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        assert!(grpcurl(&server, &list, &call).unwrap().contains("lastwrite.v1.Control"));
    }

    assert!(grpcurl(&server, &[], "list").unwrap_err().contains("Unauthenticated"));
    let refusal = grpcurl(&server, &TOKEN, "lastwrite.v1.Control/CutPower").unwrap_err();
    assert!(refusal.contains("PermissionDenied"), "{refusal}");
}
