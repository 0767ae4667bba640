//! Embeds the built-in scenarios afresh whenever one is added, changed or removed.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
    println!("cargo::rerun-if-changed=incidents");
}
