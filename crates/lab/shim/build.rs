//! Compiles this crate once more, as a shared library, to be embedded: `cargo install` installs only programs.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    let setting = |name| var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    if setting("CARGO_CFG_TARGET_OS") != "linux" || setting("CARGO_CFG_TARGET_ARCH") != "x86_64" {
        return;
    }
    let linker = var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}"));
    let status = Command::new(setting("RUSTC"))
        .args(["src/lib.rs", "--crate-name=shim", "--crate-type=cdylib", "--cfg=preload"])
        .args(["--edition=2024", "-Cpanic=abort", "-Copt-level=2", "-Clto", "-Cstrip=symbols"])
        .args(["-Clink-arg=-nostartfiles", "-Clink-arg=-Wl,-z,initfirst"])
        .args(["--target", &setting("TARGET"), "--out-dir", &setting("OUT_DIR")])
        .args(linker)
        .status();
    assert!(status.expect("rustc can be started").success(), "the shim does not compile");
}
