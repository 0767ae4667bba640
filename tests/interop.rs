//! Lastwrite beside a real Redis 7.2.11, whose programs are in the folder `REDIS_BIN_DIR`.
//!
//! Run these with `cargo test --test integration interop -- --ignored`. One test also needs
//! `REDIS_PY_PYTHON`, a Python that has redis-py, one `RDB_CORPUS_DIR`, and one `GRPCURL`. Some
//! need `REDIS_8_SERVER` or `VALKEY_SERVER`, the paths of the servers of Redis 8.8.0 and Valkey 9.1.0.
//! `.ci/run` sees to them.

/// Makes two tests of each function that takes the program that gives and the one that receives.
macro_rules! both_ways {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use lastwrite_testkit::servers::Program::{Lastwrite, Redis};

            #[test]
            #[ignore = "needs Redis"]
            fn from_lastwrite_to_redis() {
                super::$test(Lastwrite, Redis);
            }

            #[test]
            #[ignore = "needs Redis"]
            fn from_redis_to_lastwrite() {
                super::$test(Redis, Lastwrite);
            }
        }
    )*};
}

pub(crate) mod binaries;
mod cluster;
mod compare;
mod corpus;
mod differential;
mod doubts;
mod failover;
mod files;
mod functions;
mod grpcurl;
mod lua;
mod replication;
mod safeguards;
mod sentinel;
mod tools;
mod types;
