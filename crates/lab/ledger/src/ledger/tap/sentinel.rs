//! A Sentinel's decisions, from the events that it logs under the names of its Pub/Sub channels.

use lastwrite_base::Endpoint;
use lastwrite_config::Epoch;
use lastwrite_sentinel::Event;

use super::{Sighting, Watch};

#[derive(Default)]
pub(super) struct Failover {
    current_epoch: Epoch,
    /// The failover that it has begun has this epoch.
    epoch: Epoch,
    is_forced: bool,
    /// It was asked for a failover, and has yet to begin that.
    is_asked: bool,
    promoted: Option<Endpoint>,
}

fn endpoint(host: &str, port: &str) -> Option<Endpoint> {
    Some(Endpoint { host: host.to_owned(), port: port.parse().ok()? })
}

impl Watch<'_> {
    pub(super) fn on_sentinel_log(&mut self, text: &str) {
        let failover = &mut self.process.failover;
        let (words, epoch) = (text.split(' ').collect::<Vec<_>>(), failover.epoch);
        match words[..] {
            ["Executing", "user", "requested", ..] => {
                failover.is_asked = !text.contains("coordinated");
            }
            ["+new-epoch", number] => {
                failover.current_epoch = Epoch::parse(number.as_bytes()).unwrap_or_default();
            }
            ["+try-failover", ..] => {
                failover.epoch = failover.current_epoch;
                failover.is_forced = std::mem::take(&mut failover.is_asked);
            }
            ["+elected-leader", ..] => {
                let by_vote = !failover.is_forced;
                self.emit_decision(&Event::Leading { epoch, by_vote });
            }
            ["-failover-abort-not-elected", ..] => self.emit_decision(&Event::NotElected { epoch }),
            ["-failover-abort-no-good-slave", ..] => {
                self.emit_decision(&Event::Chose {
                    replica: None,
                    among: &[],
                    master_down_for: None,
                });
            }
            ["+tilt", ..] => self.emit_decision(&Event::Tilted),
            ["+failover-state-wait-promotion", _, _, host, port, ..] => {
                failover.promoted = endpoint(host, port);
                self.emit_order(endpoint(host, port), None);
            }
            ["+slave-reconf-sent" | "+slave-reconf-sent-be", _, _, host, port, ..] => {
                let master = failover.promoted.clone();
                self.emit_order(endpoint(host, port), master);
            }
            ["+convert-to-slave" | "+fix-slave-config", _, _, host, port, "@", _, to, to_port] => {
                self.emit_order(endpoint(host, port), endpoint(to, to_port));
            }
            _ => {}
        }
    }

    fn emit_order(&mut self, node: Option<Endpoint>, master: Option<Endpoint>) {
        if let Some(node) = &node {
            self.emit_decision(&Event::Ordered { node, master: master.as_ref() });
        }
    }

    fn emit_decision(&mut self, event: &Event<'_>) {
        self.ledger.observe_sentinel(self.node, self.now, event);
        (self.tell)(Sighting::Sentinel(event));
    }
}
