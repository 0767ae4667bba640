//! From the start of the process to its first command: find the files, load them, open the AOF.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use lastwrite_base::{Exit, Quirk};
use lastwrite_config::PropagationErrors;
use lastwrite_format::aof::{Entry, Manifest};

use crate::data::Availability;
use crate::env::Env;
use crate::event::{Event, LoadSource};
use crate::incident::Incident;
use crate::job::{self, FileId, JobResult, Plan, Step};
use crate::node::Node;
use crate::persistence::{self, AofFolder, Loaded, Loader};
use crate::{expiry, lossless, replication};

pub(crate) fn start(node: &mut Node) {
    node.env.notice("Server initialized");
    replication::announce_role(node);
    // Even with the AOF off: a later rewrite must not reuse the names that the manifest lists.
    let (file, path) = (node.env.new_file(), AofFolder::manifest_path(&node.env));
    node.env.run(Plan::read_file(file, &path), move |node, result| {
        match result.map(|output| Manifest::parse(&output.into_bytes())) {
            Ok(Ok(manifest)) => node.aof_folder.manifest = manifest,
            Ok(Err(error)) => return refuse(node, format_args!("{}: {error}", path.display())),
            Err(error) if error.is_missing_file() => {}
            Err(error) => return refuse(node, error),
        }
        if !node.env.config.appendonly {
            return load_rdb(node, |node, _| ready(node));
        }
        lossless::read_record(node, |node, result| match result {
            Ok(()) => find_aof(node),
            Err(error) => refuse(node, error),
        });
    });
}

fn find_aof(node: &mut Node) {
    persistence::look_for_single_file(node, |node, result| match result {
        Ok(()) if node.aof_folder.files(&node.env).is_empty() => start_new_aof(node),
        Ok(()) => persistence::write_inherited_again(node, load_aof),
        Err(error) => refuse(node, error),
    });
}

/// Calls `then` with whether there was one.
fn load_rdb(node: &mut Node, then: fn(&mut Node, bool)) {
    let loader = Loader::rdb(node, node.env.rdb_path());
    node.env.spawn(Plan::of([Step::Load(loader)]), move |node, result| {
        if result.as_ref().is_err_and(|error| error.is_missing_file()) {
            install_nothing(node, false);
            return then(node, false);
        }
        match job::loaded(result) {
            Ok(loaded) => {
                install_rdb(node, loaded);
                then(node, true);
            }
            Err(error) => refuse(node, error),
        }
    });
}

fn install_rdb(node: &mut Node, loaded: Loaded) {
    replication::resume_from_file(node, loaded.resume_point);
    install(node, loaded, LoadSource::Rdb);
    let expired = if node.leads() { expiry::delete_due(node, usize::MAX) } else { 0 };
    // Redis drops these keys as it reads them, so they never expire.
    node.data.counters.expired = 0;
    let kept = node.data.keyspace.key_count();
    (node.stats.keys_loaded, node.stats.keys_expired_at_load) = (kept, expired);
    node.saves.changes = 0;
    node.env
        .notice(format_args!("Done loading RDB, keys loaded: {kept}, keys expired: {expired}."));
    let took = persistence::seconds(node.env.now.uptime.0);
    node.env.notice(format_args!("DB loaded from disk: {took}"));
}

fn load_aof(node: &mut Node) {
    let loader = Loader::aof(node);
    node.env.spawn(Plan::of([Step::Load(loader)]), |node, result| match job::loaded(result) {
        Ok(loaded) if loaded.failed_commands > 0 && stops_at_errors(&node.env) => {
            let count = loaded.failed_commands;
            refuse(
                node,
                format_args!(
                    "{count} commands in the AOF failed, and propagation-error-behavior is panic"
                ),
            )
        }
        Ok(loaded) if has_unsealed_tail(node, &loaded) => cut_unsealed_tail(node, loaded),
        Ok(loaded) if loaded.torn_bytes > 0 => cut_torn_tail(node, loaded, resume_aof),
        Ok(loaded) => resume_aof(node, loaded),
        Err(error) => refuse(node, error),
    });
}

fn stops_at_errors(env: &Env) -> bool {
    env.config.propagation_error_behavior == PropagationErrors::Panic
}

/// A member must know its offset, and a tear can leave whole commands after the last one.
fn has_unsealed_tail(node: &Node, loaded: &Loaded) -> bool {
    node.lossless.as_ref().is_some_and(|lossless| lossless.has_log())
        && loaded.lens.last() > Some(&loaded.placed_len)
}

/// Those commands have been applied, so the files are loaded again without them.
fn cut_unsealed_tail(node: &mut Node, mut loaded: Loaded) {
    let len = loaded.lens.last_mut().expect("only a file has a tail");
    loaded.torn_bytes += std::mem::replace(len, loaded.placed_len) - loaded.placed_len;
    node.note(Incident::UnsealedTail);
    cut_torn_tail(node, loaded, |node, _| load_aof(node));
}

fn cut_torn_tail(node: &mut Node, loaded: Loaded, then: fn(&mut Node, Loaded)) {
    let env = &mut node.env;
    let (Some(path), Some(&len)) = (node.aof_folder.files(env).pop(), loaded.lens.last()) else {
        unreachable!("only a file has a tail");
    };
    let tear =
        format!("{}: at offset {len}: it ends inside a command or a transaction", path.display());
    if !env.config.aof_load_truncated {
        return refuse(
            node,
            format_args!(
                "{tear}. Set aof-load-truncated to yes to start without those {} bytes",
                loaded.torn_bytes
            ),
        );
    }
    let (file, kept) = (env.new_file(), sets_aside(env).then(|| aside(env, &path, "torn")));
    let plan = Plan::of([Step::OpenToAppend(file, path.clone())])
        .then(kept.iter().flat_map(|kept| copy(env, path.clone(), len, kept)))
        .then([Step::Truncate(file, len)]);
    env.run(plan, move |node, result| match result {
        Ok(_) => {
            let fate = kept.map_or("dropped".into(), |kept| format!("kept in {}", kept.display()));
            node.env.warn(format_args!(
                "!!! Warning: short read while loading the AOF file {tear}. AOF loaded anyway \
                 because aof-load-truncated is enabled; the last {} bytes are {fate}",
                loaded.torn_bytes,
            ));
            sync_cut(node, file, loaded, then);
        }
        Err(error) => {
            refuse(node, format_args!("{tear}, and that part cannot be set aside: {error}"))
        }
    });
}

/// Or a power cut could bring the tail back, among the writes that follow it. The increments before
/// it go first: a killed process may have left one unsynced, and losing that alone would leave a gap.
fn sync_cut(node: &mut Node, file: FileId, loaded: Loaded, then: fn(&mut Node, Loaded)) {
    let Node { env, aof_folder, .. } = node;
    let earlier = aof_folder.manifest.increments.split_last().map_or(&[][..], |(_, rest)| rest);
    let plan = Plan::of(earlier.iter().flat_map(|entry| {
        let (file, path) = (env.new_file(), AofFolder::path(env, entry));
        [Step::OpenToRead(file, path), Step::Sync(file), Step::Close(file)]
    }));
    env.run(plan.then([Step::Sync(file), Step::Close(file)]), move |node, result| {
        if let Err(error) = result {
            node.env.warn(error);
        }
        persistence::write_inherited_again(node, move |node| then(node, loaded));
    });
}

fn resume_aof(node: &mut Node, mut loaded: Loaded) {
    if loaded.failed_commands > 0 {
        node.env.warn(format_args!(
            "{} commands in the AOF failed, so it may be damaged",
            loaded.failed_commands
        ));
    }
    if loaded.tears_transaction {
        node.note(Incident::TornTransaction);
    }
    let (lens, cut_bytes) = (loaded.lens.clone(), loaded.torn_bytes);
    node.stats.keys_loaded = loaded.keyspace.key_count();
    match &mut node.lossless {
        Some(lossless) => lossless.durable = loaded.resume_point.map(|(place, _)| place.offset),
        None if loaded.resume_point.is_some() => lossless::retire_record(node, refuse),
        None => {}
    }
    if node.env.config.aof_replication_offsets && loaded.resume_point.is_some() {
        replication::resume_from_file(node, loaded.resume_point);
        node.note(Incident::ResumedFromAof);
    }
    for source in std::mem::take(&mut loaded.scripts).into_values() {
        // Clients may go on to call these by name. One that does not compile was never loaded.
        _ = node.scripts.interpreter().map(|interpreter| interpreter.load(&source));
    }
    let keeps_torn_transaction = loaded.keeps_torn_transaction;
    install(node, loaded, LoadSource::Aof { cut_bytes });
    if keeps_torn_transaction {
        node.emit(&Event::FaultStruck(Quirk::TornTransactionKept));
    }
    node.env.notice(format_args!(
        "DB loaded from append only file: {}",
        persistence::seconds(node.env.now.uptime.0)
    ));
    if node.aof_folder.is_single_file {
        return upgrade_aof(node, lens);
    }
    persistence::open_aof(node, &lens, ready);
}

fn upgrade_aof(node: &mut Node, lens: Vec<u64>) {
    keep_unlisted_files(node, persistence::single_file_entry(&node.env));
    persistence::upgrade_single_file(node, move |node, result| match result {
        Ok(()) => {
            node.env.notice("Successfully migrated an old-style AOF into the AOF directory");
            persistence::open_aof(node, &lens, ready);
        }
        Err(error) => refuse(node, error),
    });
}

/// Without `aof-adopt-rdb` the node starts empty, as Redis does.
fn start_new_aof(node: &mut Node) {
    let (config, manifest) = (&node.env.config, &node.aof_folder.manifest);
    let base = manifest.next_base(&config.appendfilename, config.aof_use_rdb_preamble);
    keep_unlisted_files(node, base);
    if !node.env.config.aof_adopt_rdb {
        return keep_passed_over_rdb(node);
    }
    load_rdb(node, |node, has_rdb| match has_rdb {
        true => persistence::adopt_into_aof(node, ready),
        false => persistence::open_aof(node, &[], ready),
    });
}

/// Moves aside whatever has the name of the coming `base`, or of the increment after it.
fn keep_unlisted_files(node: &mut Node, base: Entry) {
    if !sets_aside(&node.env) {
        return;
    }
    let (env, manifest) = (&mut node.env, &node.aof_folder.manifest);
    for entry in [base, manifest.next_increment(&env.config.appendfilename)] {
        let path = AofFolder::path(env, &entry);
        let kept = aside(env, &path, "unlisted");
        env.run(Plan::of([Step::Rename(path.clone(), kept.clone())]), move |node, result| {
            if result.is_ok() {
                node.env.warn(format_args!(
                    "No manifest lists {}, so it is not loaded. It is kept as {}",
                    path.display(),
                    kept.display()
                ));
            }
        });
    }
}

fn keep_passed_over_rdb(node: &mut Node) {
    let env = &mut node.env;
    let (path, file) = (env.rdb_path(), env.new_file());
    let kept = sets_aside(env).then(|| aside(env, &path, "not-loaded"));
    let plan = match &kept {
        Some(kept) => Plan::of(copy(env, path.clone(), 0, kept))
            .then([Step::OpenToAppend(file, kept.clone()), Step::Sync(file)]),
        None => Plan::of([Step::OpenToRead(file, path.clone())]),
    };
    env.run(plan.then([Step::Close(file)]), move |node, result: JobResult| {
        let copy = kept.map(|kept| format!(" A copy is kept as {}.", kept.display()));
        match &result {
            Ok(_) => node.env.warn(format_args!(
                "appendonly is yes and there is no AOF, so the server starts empty and does not \
                 load {}.{} To keep the data, start with appendonly no and then CONFIG SET \
                 appendonly yes",
                path.display(),
                copy.unwrap_or_default()
            )),
            Err(error) if error.is_missing_file() => {}
            Err(error) => return refuse(node, error),
        }
        install_nothing(node, result.is_ok());
        persistence::open_aof(node, &[], ready);
    });
}

/// Whether the node keeps, under another name, what it would otherwise drop or overwrite.
fn sets_aside(env: &Env) -> bool {
    !env.profile.has(Quirk::NothingSetAside)
}

fn aside(env: &Env, path: &Path, why: &str) -> PathBuf {
    path.with_added_extension(format!("{why}-{}", env.now.wall.0))
}

fn copy(env: &mut Env, source: PathBuf, skip: u64, target: &Path) -> [Step; 5] {
    let (from, to) = (env.new_file(), env.new_file());
    [
        Step::OpenToRead(from, source),
        Step::Create(to, target.to_owned()),
        Step::AppendFile { to, from, skip },
        Step::Close(to),
        Step::Close(from),
    ]
}

fn install_nothing(node: &mut Node, passed_over_rdb: bool) {
    node.emit(&Event::Loaded { source: LoadSource::Nothing { passed_over_rdb }, position: None });
}

fn install(node: &mut Node, loaded: Loaded, source: LoadSource) {
    node.data.replace(loaded.keyspace, &mut node.env);
    node.emit(&Event::Loaded { source, position: node.history.position() });
}

fn ready(node: &mut Node) {
    node.data.availability = Availability::Serving;
    lossless::on_booted(node);
    node.env.notice("Ready to accept connections tcp");
}

fn refuse(node: &mut Node, why: impl Display) {
    node.env.exit(Exit::RefusedToBoot(format!("Fatal error loading the DB: {why}. Exiting.")));
}
