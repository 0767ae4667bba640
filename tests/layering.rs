//! Holds the crates to their layering, which `docs/architecture.md` describes.

use std::fs;
use std::path::Path;
use std::process::Command;

use lastwrite_testkit::servers::files_in;
use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Every crate, from the bottom up. A crate imports only those before it.
const LAYERS: &str = "
    base resp store format config commands script node sentinel disk proto runtime control inspect
    testkit
    scenario history driver verdict wire recording shim foreign ledger sim local search advise report
    lastwrite";

/// Imports that the order would allow, each with the reason against it.
const FORBIDDEN: [(&str, &str, &str); 5] = [
    ("sentinel", "node", "a Sentinel knows a node only by its replies"),
    ("scenario", "node", "a scenario may run on any server"),
    ("local", "sim", "real processes need no simulator"),
    ("report", "sim", "a report does not know how a run came about"),
    ("report", "control", "a trace needs the messages, and not the gRPC server"),
];

struct Crate {
    name: String,
    is_lab: bool,
    imports: Vec<String>,
    test_imports: Vec<String>,
}

fn crates() -> Vec<Crate> {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(ROOT).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let name =
        |it: &Value| it["name"].as_str().unwrap().trim_start_matches("lastwrite-").to_owned();
    let describe = |package: &Value| {
        let ours =
            package["dependencies"].as_array().unwrap().iter().filter(|it| it["path"].is_string());
        let (for_tests, others): (Vec<_>, Vec<_>) = ours.partition(|it| it["kind"] == "dev");
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        Crate {
            name: name(package),
            is_lab: folder.parent().unwrap().ends_with("crates/lab")
                || name(package) == "lastwrite",
            imports: others.into_iter().map(name).collect(),
            test_imports: for_tests.into_iter().map(name).collect(),
        }
    };
    metadata["packages"].as_array().unwrap().iter().map(describe).collect()
}

fn layer(name: &str) -> usize {
    let layer = LAYERS.split_whitespace().position(|known| known == name);
    layer.unwrap_or_else(|| panic!("give {name} a place in LAYERS"))
}

#[test]
fn a_crate_imports_only_those_below_it() {
    let crates = crates();
    for Crate { name, imports, test_imports, .. } in &crates {
        assert!(!imports.iter().any(|it| it == "testkit"), "{name} ships with testkit");
        let own = layer(name);
        for import in imports.iter().chain(test_imports).filter(|it| *it != "testkit") {
            assert!(layer(import) < own, "{name} imports {import}, which is above it");
        }
    }
    assert_eq!(
        crates.len(),
        LAYERS.split_whitespace().count(),
        "LAYERS names a crate that is gone"
    );
}

#[test]
fn the_server_never_imports_the_lab() {
    let (lab, server): (Vec<_>, Vec<_>) = crates().into_iter().partition(|it| it.is_lab);
    assert!(lab.iter().any(|it| it.name == "sim") && server.iter().any(|it| it.name == "node"));
    for Crate { name, imports, test_imports, .. } in &server {
        for import in imports.iter().chain(test_imports) {
            assert!(lab.iter().all(|it| it.name != *import), "{name} imports {import}");
        }
    }
}

#[test]
fn no_crate_has_a_forbidden_import() {
    let crates = crates();
    for (name, import, why) in FORBIDDEN {
        let [importer, _] =
            [name, import].map(|name| crates.iter().find(|it| it.name == name).unwrap());
        assert!(
            !importer.imports.iter().any(|it| it == import),
            "{name} imports {import}, but {why}"
        );
    }
}

/// The program shares the library's manifest, so only its source can tell.
#[test]
fn the_command_line_calls_only_the_public_library() {
    let files = files_in(&Path::new(ROOT).join("src/bin/lastwrite"));
    assert!(files.iter().any(|file| file.ends_with("main.rs")));
    for file in files {
        let source = fs::read_to_string(&file).unwrap();
        assert!(!source.contains("lastwrite_"), "{} names an internal crate", file.display());
    }
}
