//! Compiles the messages without `protoc`, and keeps their descriptors for reflection.

use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true);
    compiler.open_file("lastwrite/v1/control.proto")?.open_file("lastwrite/v1/trace.proto")?;
    let descriptors = Path::new(&std::env::var("OUT_DIR")?).join("descriptors.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    Ok(prost_build::compile_fds(compiler.file_descriptor_set())?)
}
