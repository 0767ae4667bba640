//! Ctrl-C and SIGTERM, caught so that each run can remove its folder.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The default one never arrives.
#[derive(Clone, Default)]
pub struct Interrupt(CancellationToken);

impl Interrupt {
    /// From here on, neither signal ends this process by itself.
    pub fn catch() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (mut interrupt, mut terminate) = {
            let _inside = runtime.enter();
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        let token = CancellationToken::new();
        let caught = token.clone();
        std::thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = interrupt.recv() => caught.cancel(),
                    _ = terminate.recv() => caught.cancel(),
                }
            });
        })?;
        Ok(Self(token))
    }

    pub fn has_arrived(&self) -> bool {
        self.0.is_cancelled()
    }

    pub(super) async fn arrived(&self) {
        self.0.cancelled().await;
    }
}
