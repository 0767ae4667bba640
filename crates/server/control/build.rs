//! Generates the gRPC client and server. Their messages are those of `lastwrite-proto`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["lastwrite/v1/control.proto"], ["proto"])?;
    let builder = tonic_prost_build::configure().build_transport(false);
    Ok(builder.extern_path(".lastwrite.v1", "::lastwrite_proto").compile_fds(descriptors)?)
}
