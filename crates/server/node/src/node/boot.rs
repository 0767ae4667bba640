//! The node's part in a boot: installing the data that persistence has recovered.
//!
//! A boot reads the manifest and a member's record, recovers the data, installs it, and opens the AOF.

use lastwrite_base::Quirk;

use super::{Node, deletion};
use crate::context::SECOND;
use crate::coverage::CoveragePoint;
use crate::event::{Event, LoadSource};
use crate::files::Loaded;

pub(super) fn recover(node: &mut Node) {
    let must_be_sealed = node.replication.has_member_log();
    let persisted = node.persist(|it, source, cx| it.recover(must_be_sealed, source, cx));
    node.on_persisted(persisted);
}

pub(super) fn install(node: &mut Node, from: LoadSource, loaded: Option<Box<Loaded>>) {
    let lens = loaded.as_ref().map(|loaded| loaded.lens.clone()).unwrap_or_default();
    // Under a block limit, a few bytes stand for a large dataset.
    let is_large = |it: &Loaded| node.cx.host.block_limit.is_some() && it.keyspace.key_count() > 0;
    node.cx.cron.has_begun =
        loaded.as_ref().is_some_and(|it| it.outlasts_first_tick || is_large(it));
    match loaded {
        Some(loaded) if from == LoadSource::Rdb => install_rdb(node, *loaded),
        Some(loaded) => install_aof(node, from, *loaded),
        None => node.data.announce_load(from, None, &mut node.cx),
    }
    let persisted = node.persist(|it, source, cx| it.open(from, lens, source, cx));
    node.on_persisted(persisted);
}

pub(super) fn finish(node: &mut Node) {
    let Node { replication, cx, .. } = node;
    if cx.profile.has(Quirk::WaitsForTick) {
        // Redis dials at its first tick, which comes now unless it has passed during the load.
        if cx.cron.has_begun {
            replication.put_off_dial(cx.period_after(cx.beat(), SECOND));
        } else {
            cx.cron.begin(cx.now.uptime);
            replication.put_off_dial(cx.next_tick(cx.now.uptime));
        }
    }
    replication.on_booted(cx);
    cx.notice("Ready to accept connections tcp");
    node.is_booting = false;
}

fn install_rdb(node: &mut Node, loaded: Loaded) {
    if let Some(point) = loaded.resume_point {
        node.replication.resume_from_file(point, &mut node.clients, &mut node.cx);
    }
    node.data.replace(loaded.keyspace, &mut node.clients, &mut node.cx);
    node.data.announce_load(LoadSource::Rdb, node.replication.log().position(), &mut node.cx);
    let expired = if node.replication.leads() { deletion::expire_all(node, usize::MAX) } else { 0 };
    // Redis drops these keys as it reads them, so they never expire.
    node.data.counters_mut().expired = 0;
    let (kept, cx) = (node.data.keyspace().key_count(), &mut node.cx);
    (cx.stats.keys_loaded, cx.stats.keys_expired_at_load) = (kept, expired);
    cx.notice(format_args!("Done loading RDB, keys loaded: {kept}, keys expired: {expired}."));
    cx.notice(format!("DB loaded from disk: {:.3} seconds", cx.now.uptime.0.as_secs_f64()));
}

fn install_aof(node: &mut Node, from: LoadSource, loaded: Loaded) {
    let Node { replication, data, scripts, clients, cx, .. } = node;
    if let failed @ 1.. = loaded.failed_commands {
        cx.warn(format_args!("{failed} commands in the AOF failed, so it may be damaged"));
    }
    if loaded.tears_transaction {
        cx.cover(CoveragePoint::TornTransaction);
    }
    cx.stats.keys_loaded = loaded.keyspace.key_count();
    replication.on_aof_loaded(loaded.resume_point.map(|(position, _)| position.offset), cx);
    if let Some(point) = loaded.resume_point.filter(|_| cx.config.aof_replication_offsets) {
        replication.resume_from_file(point, clients, cx);
        cx.cover(CoveragePoint::ResumedFromAof);
    }
    for source in loaded.scripts.values() {
        // Clients may go on to call these by name. One that does not compile was never loaded.
        _ = scripts.interpreter().map(|interpreter| interpreter.load(source));
    }
    data.replace(loaded.keyspace, clients, cx);
    data.announce_load(from, replication.log().position(), cx);
    if loaded.keeps_torn_transaction {
        cx.emit(&Event::FaultStruck(Quirk::TornTransactionKept));
    }
    let took = cx.now.uptime.0.as_secs_f64();
    cx.notice(format_args!("DB loaded from append only file: {took:.3} seconds"));
}
