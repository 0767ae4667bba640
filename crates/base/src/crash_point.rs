//! The named boundaries inside saves, rewrites and syncs at which a scenario can strike.

use std::fmt;

use crate::catalogue;

catalogue! {
    /// A boundary that background work crosses.
    CrashPoint {
        SaveStarted = "save.started", "The snapshot is taken; nothing is written.";
        SaveWriting = "save.writing", "The temporary file holds the first block.";
        SaveWritten = "save.written", "The temporary file is whole, but not fsynced.";
        SaveFsynced = "save.fsynced", "The temporary file is fsynced.";
        SaveRenamed = "save.renamed", "The RDB is replaced; its directory is not fsynced.";
        SaveFinished = "save.finished", "The directory is fsynced.";

        RewriteStarted = "aof-rewrite.started", "The snapshot is taken; no file has changed.";
        RewriteIncrOpened = "aof-rewrite.incr-opened", "New writes go to a new increment.";
        RewriteWriting = "aof-rewrite.writing", "The temporary base holds the first block.";
        RewriteBaseWritten = "aof-rewrite.base-written", "The temporary base is whole, but not fsynced.";
        RewriteBaseFsynced = "aof-rewrite.base-fsynced", "The temporary base is fsynced.";
        RewriteBaseRenamed = "aof-rewrite.base-renamed", "The base has its name; no manifest lists it.";
        RewriteManifestWritten = "aof-rewrite.manifest-written", "The temporary manifest is fsynced.";
        RewriteManifestRenamed = "aof-rewrite.manifest-renamed", "The manifest is replaced; its directory is not fsynced.";
        RewriteManifestFsynced = "aof-rewrite.manifest-fsynced", "The directory is fsynced; the old files remain.";
        RewriteFinished = "aof-rewrite.finished", "The old files are removed.";

        SyncSnapshotTaken = "full-sync.snapshot-taken", "Master: the snapshot is taken; none of it is sent.";
        SyncSending = "full-sync.sending", "Master: the first block is on its way.";
        SyncSent = "full-sync.sent", "Master: the last block is on its way.";
        SyncReceiving = "full-sync.receiving", "Replica: the first bytes have arrived.";
        SyncReceived = "full-sync.received", "Replica: the whole snapshot has arrived.";
        SyncFsynced = "full-sync.fsynced", "Replica: the temporary file is fsynced.";
        SyncRenamed = "full-sync.renamed", "Replica: the RDB is replaced; its directory is not fsynced.";
        SyncLoading = "full-sync.loading", "Replica: the old data is dropped; the new is not loaded.";
        SyncLoaded = "full-sync.loaded", "Replica: the new data is loaded; its AOF still holds the old.";
    }
}

impl fmt::Display for CrashPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
