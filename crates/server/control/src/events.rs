//! Carries the node's events to any number of readers, and never waits for one.

use std::sync::Arc;

use futures_util::Stream;
use lastwrite_base::UnixMillis;
use lastwrite_node::Event;
use lastwrite_proto::{self as proto, WatchEventsResponse, translate};
use tokio::sync::broadcast;
use tokio::sync::broadcast::error::RecvError;

/// A reader may fall this far behind, beyond what its connection holds.
const BUFFERED_EVENTS: usize = 4096;

pub(crate) struct Events {
    /// Events are shared, so that a reader copies none while it holds the channel's lock.
    channel: broadcast::Sender<Arc<proto::Event>>,
    /// Each reader holds a clone. The channel knows their number too, but only under its lock.
    readers: Arc<()>,
}

impl Events {
    pub(crate) fn new() -> Self {
        Self { channel: broadcast::Sender::new(BUFFERED_EVENTS), readers: Arc::default() }
    }

    pub(crate) fn are_read(&self) -> bool {
        Arc::strong_count(&self.readers) > 1
    }

    pub(crate) fn publish(&self, event: &Event<'_>, at: UnixMillis) {
        if let Some(event) = translate::event(event, at) {
            // The last reader may just have left.
            let _ = self.channel.send(Arc::new(event));
        }
    }

    pub(crate) fn read(&self) -> impl Stream<Item = WatchEventsResponse> + use<> {
        let reader = (self.channel.subscribe(), self.readers.clone());
        futures_util::stream::unfold(reader, |mut reader| async move {
            let mut missed = 0;
            let event = loop {
                match reader.0.recv().await {
                    Ok(event) => break Arc::unwrap_or_clone(event),
                    Err(RecvError::Lagged(count)) => missed += count,
                    Err(RecvError::Closed) => return None,
                }
            };
            Some((WatchEventsResponse { missed, event: Some(event) }, reader))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_wanted_only_while_someone_reads() {
        let events = Events::new();
        assert!(!events.are_read());
        let reader = events.read();
        assert!(events.are_read());
        drop(reader);
        assert!(!events.are_read());
    }
}
