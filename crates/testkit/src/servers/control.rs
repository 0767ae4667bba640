//! A blocking client for a server's control plane.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use lastwrite_control::{Client, Status};
use lastwrite_proto::GetStatusResponse;
use tokio::runtime::{Builder, Runtime};

use super::{Server, TIMEOUT};

/// Reads from its connection only during `wait`.
pub struct Control {
    client: Client,
    runtime: Runtime,
}

impl Control {
    pub fn of(server: &Server) -> Self {
        Self::with_token(server, None)
    }

    pub fn with_token(server: &Server, token: Option<&str>) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(Client::connect(server.control_address(), token)).unwrap();
        Self { client, runtime }
    }

    #[track_caller]
    #[expect(clippy::disallowed_methods, reason = "real processes run in real time")]
    pub fn wait<T>(&self, call: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, call).await }).unwrap()
    }

    /// Whether `call` is still waiting after a time in which an idle server would have answered.
    #[expect(clippy::disallowed_methods, reason = "real processes run in real time")]
    pub fn is_silent(&self, call: impl Future) -> bool {
        self.wait(async { tokio::time::timeout(Duration::from_millis(200), call).await }).is_err()
    }

    /// Makes a call that must succeed.
    #[track_caller]
    pub fn run<T>(&self, call: impl AsyncFnOnce(&Client) -> Result<T, Status>) -> T {
        self.wait(call(&self.client)).unwrap()
    }

    #[track_caller]
    pub fn refusal<T>(&self, call: impl AsyncFnOnce(&Client) -> Result<T, Status>) -> Status {
        self.wait(call(&self.client)).err().expect("the call succeeded")
    }

    #[track_caller]
    pub fn status(&self) -> GetStatusResponse {
        self.run(Client::status)
    }
}

impl Server {
    /// Of a server that was started with `--control-port FREE`.
    pub fn control_address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.spare_port).into()
    }
}
