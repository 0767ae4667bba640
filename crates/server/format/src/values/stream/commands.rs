//! The commands that rebuild a stream.
//!
//! `XCLAIM` makes an entry pending only if it is in the stream, so Redis's own rewrite loses the
//! pending entries that were deleted or trimmed. Here each is added, claimed and trimmed away again,
//! before the real entries go in.

use lastwrite_store::Str::{self, Bytes, Integer};
use lastwrite_store::Stream;
use lastwrite_store::stream::{Group, Pending, StreamEntry, StreamId};

use crate::aof::Commands;

pub(in crate::values) async fn write_commands(key: &[u8], stream: &Stream, out: &mut Commands) {
    let (mut script, entries) = (StreamCommands { key: Bytes(key), out }, &stream.entries);
    if entries.is_empty() && stream.group_count() == 0 {
        script.add_placeholder(StreamId::MAX).await;
        script.clear().await;
    }
    for (name, group) in stream.groups() {
        script.create_group(name, group).await;
        for (id, pending) in group.pending_from(StreamId::ZERO) {
            if entries.get(id).is_none() && !script.out.options().drops_deleted_pending {
                script.add_placeholder(id).await;
                script.claim(name, id, pending).await;
                script.clear().await;
            }
        }
    }
    for entry in entries.iter() {
        script.add(entry).await;
    }
    for (name, group) in stream.groups() {
        for (id, pending) in group.pending_from(StreamId::ZERO) {
            if entries.get(id).is_some() {
                script.claim(name, id, pending).await;
            }
        }
    }
    script.set_history(stream).await;
}

struct StreamCommands<'a> {
    key: Str<'a>,
    out: &'a mut Commands,
}

impl StreamCommands<'_> {
    async fn add(&mut self, entry: StreamEntry<'_>) {
        self.out.begin(3 + 2 * entry.fields().len());
        for argument in [word("XADD"), self.key, word(&entry.id.text())] {
            self.out.argument(argument).await;
        }
        for (name, value) in entry.fields() {
            self.out.argument(Bytes(name)).await;
            self.out.argument(Bytes(value)).await;
        }
    }

    async fn add_placeholder(&mut self, id: StreamId) {
        self.out.command(&[word("XADD"), self.key, word(&id.text()), word(""), word("")]).await;
    }

    /// Leaves the stream empty, and open to any id.
    async fn clear(&mut self) {
        self.out.command(&[word("XTRIM"), self.key, word("MAXLEN"), Integer(0)]).await;
        self.out.command(&[word("XSETID"), self.key, Integer(0)]).await;
    }

    async fn create_group(&mut self, name: &[u8], group: &Group) {
        let (key, name, id) = (self.key, Bytes(name), group.progress.last_id.text());
        let read = Integer(group.progress.entries_read.unwrap_or(super::NONE));
        let create = [word("XGROUP"), word("CREATE"), key, name, word(&id)];
        let options = [word("MKSTREAM"), word("ENTRIESREAD"), read];
        self.out.command(&[&create[..], &options].concat()).await;
        for (consumer, _) in group.consumers() {
            let create = [word("XGROUP"), word("CREATECONSUMER"), key, name, Bytes(consumer)];
            self.out.command(&create).await;
        }
    }

    async fn claim(&mut self, group: &[u8], id: StreamId, pending: &Pending) {
        let (id, owner) = (id.text(), Bytes(pending.owner()));
        let (time, count) = (Integer(pending.delivery.time.0), Integer(pending.delivery.count));
        let claim = [word("XCLAIM"), self.key, Bytes(group), owner, Integer(0), word(&id)];
        let options =
            [word("TIME"), time, word("RETRYCOUNT"), count, word("JUSTID"), word("FORCE")];
        self.out.command(&[claim, options].concat()).await;
    }

    async fn set_history(&mut self, stream: &Stream) {
        let history = stream.entries.history();
        let (last, deleted) = (history.last_id.text(), history.max_deleted_id.text());
        let set = [word("XSETID"), self.key, word(&last)];
        let options =
            [word("ENTRIESADDED"), Integer(history.added), word("MAXDELETEDID"), word(&deleted)];
        self.out.command(&[&set[..], &options].concat()).await;
    }
}

fn word(text: &(impl AsRef<[u8]> + ?Sized)) -> Str<'_> {
    Bytes(text.as_ref())
}
