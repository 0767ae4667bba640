//! What the sockets need from a state machine, be it a node or a Sentinel.

use lastwrite_node::{ClientId, Node};
use lastwrite_sentinel::{ConnectionId, Connections};

/// Names a connection.
pub(crate) trait ConnectionKey: Copy + Eq + Send + Sync + 'static {
    /// A slot is small, and unique among the open connections.
    fn slot(self) -> usize;
}

pub(crate) trait ConnectionHandler<I> {
    fn wants_input(&self, id: I) -> bool;
    fn received(&mut self, id: I, bytes: &[u8]);
    fn input_ended(&mut self, id: I);
    fn poll_writable(&mut self) -> Option<I>;
    fn output(&self, id: I) -> &[u8];
    fn sent(&mut self, id: I, bytes: usize);
    fn output_failed(&mut self, id: I);
}

/// Both have methods of these names already.
macro_rules! forward {
    ($handler:ty, $id:ty) => {
        impl ConnectionKey for $id {
            fn slot(self) -> usize {
                self.slot()
            }
        }

        impl ConnectionHandler<$id> for $handler {
            fn wants_input(&self, id: $id) -> bool {
                self.wants_input(id)
            }

            fn received(&mut self, id: $id, bytes: &[u8]) {
                self.received(id, bytes);
            }

            fn input_ended(&mut self, id: $id) {
                self.input_ended(id);
            }

            fn poll_writable(&mut self) -> Option<$id> {
                self.poll_writable()
            }

            fn output(&self, id: $id) -> &[u8] {
                self.output(id)
            }

            fn sent(&mut self, id: $id, bytes: usize) {
                self.sent(id, bytes);
            }

            fn output_failed(&mut self, id: $id) {
                self.output_failed(id);
            }
        }
    };
}

forward!(Node, ClientId);
forward!(Connections, ConnectionId);
