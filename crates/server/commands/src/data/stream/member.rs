//! A consumer at work in its group, and the log that leaves a replica's group the same.
//!
//! Redis logs an `XCLAIM` for each change to the pending list, and an `XGROUP SETID` for a move
//! that no `XCLAIM` carries. That misses consumers who got nothing, the count of entries read, and
//! deliveries repeated from a consumer's history. Our server's commands carry those too.

use lastwrite_base::{Quirk, UnixMillis};
use lastwrite_store::stream::{Delivery, Entries, Group, Progress, StreamId};

use super::edit_group;
use crate::{Call, Topic};

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) key: &'a [u8],
    pub(super) group: &'a [u8],
    pub(super) name: &'a [u8],
    /// It reads with `NOACK`, so no `XCLAIM` will tell of it.
    pub(super) no_ack: bool,
}

/// One command's changes to a group.
pub(super) struct Turn<'a> {
    pub(super) group: &'a mut Group,
    pub(super) entries: &'a Entries,
    pub(super) name: &'a [u8],
    pub(super) now: UnixMillis,
    claims: &'a mut Vec<Claim>,
}

struct Claim {
    id: StreamId,
    delivery: Delivery,
    last_id: StreamId,
    /// The consumer has read the entry from its own history.
    is_repeat: bool,
}

impl Turn<'_> {
    /// Makes an entry that is in the stream pending for this consumer.
    pub(super) fn take(&mut self, id: StreamId, delivery: Delivery) {
        self.group.assign(id, self.name, delivery);
        self.note(id, delivery, false);
    }

    /// Like `take`, for an entry that the consumer has already.
    pub(super) fn take_again(&mut self, id: StreamId, delivery: Delivery) {
        self.group.assign(id, self.name, delivery);
        self.note(id, delivery, true);
    }

    /// Drops a pending entry that has left the stream, as an `XCLAIM` of it does on a replica.
    pub(super) fn forget(&mut self, id: StreamId, delivery: Delivery) {
        self.group.acknowledge(id);
        self.note(id, delivery, false);
    }

    pub(super) fn mark_active(&mut self) {
        self.group.see(self.name, self.now).active = Some(self.now);
    }

    fn note(&mut self, id: StreamId, delivery: Delivery, is_repeat: bool) {
        self.claims.push(Claim { id, delivery, last_id: self.group.progress.last_id, is_repeat });
    }
}

impl Member<'_> {
    /// Acts in a group that exists, joining it if need be, and logs what changed.
    pub(super) fn act<R>(self, call: &mut Call, act: impl FnOnce(&mut Turn) -> R) -> R {
        let (now, mut claims) = (call.now, Vec::new());
        let (result, joined, mut logged, progress) =
            edit_group(call, self.key, self.group, |group, entries| {
                let (joined, before) = (group.consumer(self.name).is_none(), group.progress);
                group.see(self.name, now);
                let result =
                    act(&mut Turn { group, entries, name: self.name, now, claims: &mut claims });
                (result, joined, before, group.progress)
            });
        let logs_all = !call.settings.profile.has(Quirk::StreamReadsNotLogged);
        if !logs_all && claims.iter().any(|claim| claim.is_repeat) {
            claims.clear();
            call.effects.note_fault(Quirk::StreamReadsNotLogged);
        }
        if joined {
            call.effects.note_changes(1);
            call.notify(self.key, Topic::STREAM, "xgroup-createconsumer");
        }
        if joined && claims.is_empty() && (logs_all || self.no_ack) {
            call.effects.note_key_quietly(call.db, self.key);
            call.log_as(&[b"XGROUP", b"CREATECONSUMER", self.key, self.group, self.name]);
        }
        if !claims.is_empty() || logged != progress {
            call.effects.note_key_quietly(call.db, self.key);
        }
        for claim in claims {
            logged.last_id = claim.last_id;
            self.log_claim(call, claim);
        }
        if logged != progress && (logs_all || logged.last_id != progress.last_id) {
            self.log_progress(call, progress);
        }
        result
    }

    fn log_claim(self, call: &mut Call, Claim { id, delivery, last_id, .. }: Claim) {
        let (id, last_id) = (id.text(), last_id.text());
        let (mut time, mut count) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (time, count) = (time.format(delivery.time.0), count.format(delivery.count));
        let parts: [&[&[u8]]; _] = [
            &[b"XCLAIM", self.key, self.group, self.name, b"0", id.as_ref()],
            &[b"TIME", time.as_bytes(), b"RETRYCOUNT", count.as_bytes()],
            &[b"FORCE", b"JUSTID", b"LASTID", last_id.as_ref()],
        ];
        call.effects.log(call.db, parts.into_iter().flatten().copied());
    }

    fn log_progress(self, call: &mut Call, progress: Progress) {
        let (id, mut read) = (progress.last_id.text(), itoa::Buffer::new());
        let read = read.format(progress.entries_read.unwrap_or(-1)).as_bytes();
        call.log_as(&[
            b"XGROUP",
            b"SETID",
            self.key,
            self.group,
            id.as_ref(),
            b"ENTRIESREAD",
            read,
        ]);
    }
}
