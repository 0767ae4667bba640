//! Where Redis 7.2 differs from our server in a way that changes what survives. A prediction
//! needs these differences, and the server as it ships has none of them.

use crate::catalogue;

catalogue! {
    /// Each meaning says what Redis does, as a sentence without its full stop.
    Quirk {
        // Persistence
        TornTransactionKept = "torn-transaction-kept",
            "A boot cuts a torn command off the AOF, but keeps the MULTI before it";
        ExitBeforeFirstAof = "exit-before-first-aof",
            "A shutdown goes ahead while the rewrite that makes the first AOF is only scheduled";
        FirstAofBacksOff = "first-aof-backs-off",
            "After three failures, the rewrite that makes the first AOF waits for a minute or more";
        RewriteRepeatsWrites = "rewrite-repeats-writes",
            "A rewrite goes on while the AOF cannot be written, so what waits is stored twice";
        DeletedPendingDropped = "deleted-pending-dropped",
            "A rewrite without an RDB preamble drops the pending entries that have left their stream";
        DueKeysStored = "due-keys-stored",
            "A master's snapshot holds the keys that are due";
        NothingSetAside = "nothing-set-aside",
            "A boot keeps no copy of a torn tail, or of a file that it does not load";
        ResyncWaitsForAof = "resync-waits-for-aof",
            "A replica that cannot fork to start its AOF after a resync stands still for ten seconds, and exits";
        DisklessLoadStopsAof = "diskless-load-stops-aof",
            "A diskless load stops the AOF when the transfer begins";
        FailedFsyncForgotten = "failed-fsync-forgotten",
            "What a failed fsync covered is not written again, yet counts as durable after the next";
        RewriteDeletesBase = "rewrite-deletes-base",
            "When its last fsync fails, a rewrite deletes the base that the new manifest names";
        ShortWriteLeavesHole = "short-write-leaves-hole",
            "In an increment that a rewrite has opened, the write after a short one follows zeros";
        FullDiskStopsFsyncs = "full-disk-stops-fsyncs",
            "While a write to the AOF fails, what was written before it is not fsynced";
        UnlistedIncrementReused = "unlisted-increment-reused",
            "Without a manifest, a boot appends to an increment that it has not loaded";
        NewNamesNotFsynced = "new-names-not-fsynced",
            "Only a renaming is followed by an fsync of its directory, so the AOF needs more than POSIX";
        HistoryRemovedInForeground = "history-removed-in-foreground",
            "A rewrite ends with one more manifest, and no client is served until that is durable";
        WaitsForTick = "waits-for-tick",
            "Snapshots begin and are reaped, and dials, pings and acknowledgements are made, at ticks";
        OverdueFsyncFirst = "overdue-fsync-first",
            "After a pause, overdue work such as an fsync comes before the requests that have piled up";
        WaitaofAnsweredLate = "waitaof-answered-late",
            "Under always, a WAITAOF sent together with its write is answered only at the next event";

        // Replication and memory
        RedisMemoryLayout = "redis-memory-layout",
            "Memory is counted as Redis lays it out with jemalloc, from about 1 MB for an empty server";
        WritesOutrunEviction = "writes-outrun-eviction",
            "A command evicts only what the tenacity allows, however much the last one has added";
        FullNodeRefusesOrders = "full-node-refuses-orders",
            "Over maxmemory, a transaction queues no command, so a Sentinel cannot change the node's role";
        FailedCommandConfirmed = "failed-command-confirmed",
            "A replica skips a command from its master that fails, and acknowledges it all the same";
        WaitCountsSilentReplica = "wait-counts-silent-replica",
            "For a write made before there was a backlog, WAIT and WAITAOF count every online replica";
        FailoverToAGhost = "failover-to-a-ghost",
            "FAILOVER goes by what a replica acknowledged before it restarted, and hands over to it";
        WaitMissesBlockedWrite = "wait-misses-blocked-write",
            "WAIT and WAITAOF do not wait for the write of a command that had blocked";
        LagCountedOnceASecond = "lag-counted-once-a-second",
            "The good replicas are counted once a second, by the clock's whole seconds";
        TimeoutCheckedOnceASecond = "timeout-checked-once-a-second",
            "Silent links are looked for once a second, by the clock's whole seconds";
        ShutdownChasesPings = "shutdown-chases-pings",
            "A shutdown looks at its replicas only at ticks, and waits for the pings that it sends them";
        SyncDelayInWholeSeconds = "sync-delay-in-whole-seconds",
            "A diskless sync that is delayed begins at a check made once a second, by whole seconds";
        FileSentInSmallBlocks = "file-sent-in-small-blocks",
            "A snapshot file is sent 16 kB in each turn, so each block waits for that turn's fsync";
        ReplicaBufferInBlocks = "replica-buffer-in-blocks",
            "A replica's output buffer counts, and the backlog is trimmed, in whole blocks of 20 kB";
        FailedSyncRetriedAtOnce = "failed-sync-retried-at-once",
            "A replica that cannot store or load a snapshot asks for another at once";
        SaveStoppedWithReplica = "save-stopped-with-replica",
            "Without save points, a save is stopped when the last replica that waits for it leaves";
        DataDroppedBeforeFsync = "data-dropped-before-fsync",
            "A replica drops its data and its own replicas before the new snapshot and its name are durable";
        FileSyncNeverTimesOut = "file-sync-never-times-out",
            "A master keeps a replica that has stopped reading a snapshot file";
        BitfieldGrowthNotLogged = "bitfield-growth-not-logged",
            "A BITFIELD whose writes all fail makes the string longer, and is not logged";
        ReplicaStoresPfcount = "replica-stores-pfcount",
            "PFCOUNT on a replica stores the count in the string, which then differs from the master's";
        StreamReadsNotLogged = "stream-reads-not-logged",
            "Idle consumers, entries-read and the counts of repeated deliveries are not logged";

        // Sentinel
        SecondFailover = "second-failover",
            "After a failover, a Sentinel can find the new master down before it has dialled it";
        NewMasterAskedLate = "new-master-asked-late",
            "A Sentinel asks a new master for its replicas only when the old one was due to be asked";
        LastOrdersDropped = "last-orders-dropped",
            "A failover that times out closes its links before its last orders to the replicas are sent";
        VotesOfLaterEpoch = "votes-of-later-epoch",
            "A Sentinel asks for votes in the latest epoch, and counts them for its older failover";
        UndoneFailoverFinishes = "undone-failover-finishes",
            "A Sentinel finishes a failover that a later one has undone, and claims the later epoch for it";
        FailoverWaitsForLostMaster = "failover-waits-for-lost-master",
            "A failover does not end while its promoted replica is down, even at its timeout";
        StuckFailoverKept = "stuck-failover-kept",
            "A Sentinel does not abort a FAILOVER whose target is gone, so the node refuses its orders";
        UnsavedVote = "unsaved-vote",
            "A Sentinel that cannot save its file starts and votes all the same";
    }
}

/// The server that a node or a Sentinel behaves as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    /// Our server as it ships.
    #[default]
    Lastwrite,
    /// Only the simulator chooses this one.
    Redis72,
}

impl Profile {
    pub const ALL: &[Self] = &[Self::Redis72, Self::Lastwrite];

    /// The quirk is named at each switch, so that a search finds the code of every row.
    #[inline]
    pub fn has(self, _: Quirk) -> bool {
        self == Self::Redis72
    }

    /// The value of a scenario's `server` key.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lastwrite => "lastwrite",
            Self::Redis72 => "redis-7.2",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|profile| profile.name() == name)
    }

    /// The server's name in a report.
    pub fn title(self) -> &'static str {
        match self {
            Self::Lastwrite => concat!("Lastwrite ", env!("CARGO_PKG_VERSION")),
            Self::Redis72 => "Redis 7.2",
        }
    }
}
