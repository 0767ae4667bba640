//! The seldom-taken paths of the node. A search counts them, to tell what it has not yet tried.

use lastwrite_base::catalogue;

catalogue! {
    CoveragePoint {
        SecondIdResync = "second-id-resync", "A partial resync through the second replication id.";
        ChainedResync = "chained-resync", "A partial resync that a replica grants.";
        SyncJoined = "sync-joined-midway", "A replica shares a save that is under way for another.";
        CutInCommand = "cut-inside-command", "A replica loses its link with part of a command.";
        CutInTransaction = "cut-inside-transaction", "The same, with part of a transaction.";
        CutInSnapshot = "cut-inside-snapshot", "The same, with part of a snapshot.";
        ReplicaOverflow = "replica-buffer-overflow", "A replica is dropped for being too far behind.";
        ReplicaTimeout = "replica-timeout", "A replica is dropped for its silence.";
        BacklogFreed = "backlog-freed", "The backlog times out.";
        FsyncOverdue = "fsync-overdue", "The AOF is written without waiting for a slow fsync.";
        FsyncFailed = "fsync-failed", "An fsync of the AOF fails, and the node goes on.";
        WriteFailed = "aof-write-failed", "A write to the AOF fails, and the node goes on.";
        RewriteFailed = "rewrite-failed", "A rewrite of the AOF fails.";
        SnapshotCancelled = "snapshot-cancelled", "A save, rewrite or diskless sync is abandoned.";
        TornTransaction = "torn-transaction", "A boot cuts part of a transaction off the AOF.";
        ResumedFromAof = "place-found-in-aof", "A boot takes up the history that its AOF recorded.";
        RdbAdopted = "rdb-adopted", "A boot makes its first AOF out of an RDB.";
        RollbackRefused = "rollback-refused", "A replica keeps its data from a master that has less.";
        UnsealedTail = "unsealed-tail", "A member's boot sets whole commands aside, since no offset follows.";
        MemberCaughtUp = "blank-member-caught-up", "A member with a new disk counts again.";
        FencedInResync = "fenced-in-resync", "A member is fenced before its full resync is durable.";
        StaleLeaderRefused = "stale-leader-refused", "A member turns down the leader of an older epoch.";
        RepliesAbandoned = "deposed-with-replies", "A leader steps down while replies wait for a majority.";
    }
}
