//! A producer that keeps its messages in a buffer until the node has taken them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use lastwrite_history::{CallError, OperationId};
use lastwrite_scenario::apps as spec;
use serde::Serialize;

use super::App;
use crate::client::{items, number};
use crate::workload::{Checked, Workload};

const KEY: &str = "producer:messages";
const BATCH: usize = 100;
const PAGE: usize = 1000;

pub(super) enum Event {
    Buffered,
    Dropped,
    /// A batch was sent, but not acknowledged and confirmed.
    Failed,
    /// A node took the batch that ends with this message.
    Acknowledged {
        write: OperationId,
        last: u64,
        is_only_try: bool,
    },
    Delivered(u64),
    Found(u64),
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct Figures {
    delivered: u64,
    lost: u64,
    duplicated: u64,
    dropped: u64,
    waiting: u64,
    retries: u64,
}

pub(super) type Producer<'a> = App<'a, spec::Producer, Event>;

#[async_trait(?Send)]
impl Workload for Producer<'_> {
    async fn run(&mut self) {
        let (mut client, mut buffer) = (self.client("sender"), VecDeque::new());
        let mut messages = self.ticks(self.spec.rate).zip(1..).peekable();
        let mut take_in = |buffer: &mut VecDeque<u64>| {
            while let Some((_, id)) = messages.next_if(|(due, _)| *due <= self.now()) {
                let has_room = buffer.len() < self.spec.buffer;
                buffer.extend(has_room.then_some(id));
                self.record(if has_room { Event::Buffered } else { Event::Dropped });
            }
            messages.peek().map(|(due, _)| *due)
        };
        let mut last_tried = 0;
        loop {
            match take_in(&mut buffer) {
                _ if self.now() >= self.end() => return,
                Some(next) if buffer.is_empty() => self.sleep_until(next).await,
                None if buffer.is_empty() => return,
                _ => {
                    let batch = buffer.len().min(BATCH);
                    let sent = client.call(self.append(buffer.range(..batch))).await;
                    let last = buffer[batch - 1];
                    let is_first_try = std::mem::replace(&mut last_tried, last) < last;
                    let write = client.last_write().filter(|_| sent.is_ok());
                    let is_delivered = sent.is_ok() && client.confirm().await;
                    if let Some(write) = write {
                        let is_only_try = is_first_try && is_delivered;
                        self.record(Event::Acknowledged { write, last, is_only_try });
                    }
                    if is_delivered {
                        // What fell due during the call found the batch still in the buffer.
                        take_in(&mut buffer);
                        buffer.drain(..batch).for_each(|id| self.record(Event::Delivered(id)));
                    } else if sent != Err(CallError::Unsent) {
                        self.record(Event::Failed);
                    }
                }
            }
        }
    }

    async fn check(&mut self) -> Checked {
        let reader = &mut self.final_reader();
        let range = if self.spec.idempotent { "ZRANGE" } else { "LRANGE" };
        for first in (0..).step_by(PAGE) {
            let page = items(reader.call(cmd![range, KEY, first, first + PAGE - 1]).await?);
            page.iter().filter_map(number).for_each(|id| self.record(Event::Found(id)));
            if page.len() < PAGE {
                break;
            }
        }
        for (write, was_found) in traces(&self.events.borrow()) {
            self.context.history.borrow_mut().note_found(write, was_found);
        }
        Ok(Some(self.report(figures)))
    }
}

/// A message that was sent twice does not tell which of the two writes survived.
fn traces(events: &[(Duration, Event)]) -> Vec<(OperationId, bool)> {
    let (mut found, mut writes) = (BTreeSet::new(), Vec::new());
    for (_, event) in events {
        match *event {
            Event::Found(id) => _ = found.insert(id),
            Event::Acknowledged { write, last, is_only_try } => {
                writes.push((write, last, is_only_try));
            }
            _ => {}
        }
    }
    let traces = writes.into_iter().filter_map(|(write, last, is_only_try)| {
        let was_found = found.contains(&last);
        (is_only_try || !was_found).then_some((write, was_found))
    });
    traces.collect()
}

fn figures(events: &[(Duration, Event)]) -> Figures {
    let mut figures = Figures::default();
    let (mut delivered, mut copies) = (Vec::new(), BTreeMap::<u64, u64>::new());
    for (_, event) in events {
        match *event {
            Event::Buffered => figures.waiting += 1,
            Event::Dropped => figures.dropped += 1,
            Event::Failed => figures.retries += 1,
            Event::Acknowledged { .. } => {}
            Event::Delivered(id) => delivered.push(id),
            Event::Found(id) => *copies.entry(id).or_default() += 1,
        }
    }
    Figures {
        delivered: delivered.len() as u64,
        lost: delivered.iter().filter(|id| !copies.contains_key(id)).count() as u64,
        duplicated: copies.values().filter(|copies| **copies > 1).count() as u64,
        waiting: figures.waiting - delivered.len() as u64,
        ..figures
    }
}

impl Producer<'_> {
    fn append<'a>(&self, ids: impl Iterator<Item = &'a u64>) -> Vec<String> {
        let mut command = cmd![if self.spec.idempotent { "ZADD" } else { "RPUSH" }, KEY];
        // A member's id is also its score.
        let words = if self.spec.idempotent { 2 } else { 1 };
        command.extend(ids.flat_map(|id| std::iter::repeat_n(id.to_string(), words)));
        command
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { delivered, lost, duplicated, dropped, waiting, .. } = self;
        write!(
            f,
            "{lost} of {delivered} delivered messages lost, {duplicated} stored more than once; \
             {dropped} dropped from a full buffer, {waiting} still in it"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Event::*;
    use super::*;
    use crate::apps::timed;

    #[test]
    fn only_a_delivered_message_can_be_lost_but_any_can_be_duplicated() {
        let sent = [Buffered, Buffered, Buffered, Buffered, Dropped, Delivered(1), Delivered(2)];
        let events = sent.into_iter().chain([Failed, Found(1), Found(3), Found(3), Found(3)]);
        assert_eq!(
            figures(&timed(events.map(|event| (0, event)))),
            Figures { delivered: 2, lost: 1, duplicated: 1, dropped: 1, waiting: 2, retries: 1 }
        );
    }
}
