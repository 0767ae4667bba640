//! The codec, through its public interface.

mod doubles;
mod wire;
