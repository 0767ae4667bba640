//! What the driver tells the Sentinels, and asks them.

use std::time::Duration;

use lastwrite_base::Endpoint;
use lastwrite_config::{Config, Epoch, GroupOptions, GroupRecord, SentinelFile};
use lastwrite_history::CallError;
use lastwrite_resp::{Frame, parse_i64};
use lastwrite_scenario::{NodeId, SentinelSpec};

use crate::context::RunContext;
use crate::probe::Probe;
use crate::warm_up::NotReady;
use crate::world::Caller;

/// The name under which the Sentinels know the master.
pub(crate) const GROUP: &str = "mymaster";
const WHERE_IS_THE_MASTER: [&[u8]; 3] = [b"SENTINEL", b"GET-MASTER-ADDR-BY-NAME", GROUP.as_bytes()];
/// How long a client waits for one Sentinel, beyond the time that the network takes.
const SENTINEL_TIMEOUT: Duration = Duration::from_millis(500);

/// What a Sentinel's file holds before its first boot.
pub(crate) fn directives(
    context: &RunContext<'_>,
    spec: &SentinelSpec,
    sentinel: NodeId,
) -> String {
    let master = context.scenario.first_master();
    let options = GroupOptions {
        auth_pass: context.scenario.node(master).config.requirepass.clone(),
        ..spec.options.clone()
    };
    let group =
        GroupRecord { master: Some(context.world.endpoint(master)), options, ..Default::default() };
    let mut file =
        SentinelFile { groups: [(GROUP.to_owned(), group)].into(), ..Default::default() };
    if context.scenario.hostnames {
        (file.options.resolve_hostnames, file.options.announce_hostnames) = (true, true);
        file.options.announce_ip = Some(context.name(sentinel).to_owned());
    }
    String::from_utf8_lossy(&file.rewrite(b"")).into_owned()
}

pub(crate) async fn ask_for_master(
    context: &RunContext<'_>,
    caller: Caller<'_>,
    sentinel: NodeId,
) -> Option<NodeId> {
    let connecting = context.connect(caller.by_name(), sentinel);
    let ask = async { connecting.await?.call(&WHERE_IS_THE_MASTER).await };
    let address = context.within(context.handshake() * 2 + SENTINEL_TIMEOUT, ask).await.ok()?;
    let (master, is_there) = node_at(context, &address)?;
    is_there.then_some(master)
}

/// What one Sentinel says of the master that it watches.
pub(crate) struct MasterView {
    pub(crate) sentinel: NodeId,
    pub(crate) master: NodeId,
    /// The address that it has for the master still leads there.
    pub(crate) has_address: bool,
    epoch: Epoch,
    pub(crate) quorum: usize,
    /// The count includes this Sentinel.
    pub(crate) known_sentinels: usize,
    pub(crate) down_after: Duration,
    pub(crate) failover_timeout: Duration,
    pub(crate) is_master_down: bool,
    pub(crate) master_down_for: Duration,
    /// The master's last good answer to `PING` was no earlier than this.
    pub(crate) master_answered_at: Duration,
    /// It has begun a failover, and has not promoted a replica yet.
    pub(crate) is_failing_over: bool,
}

/// What a Sentinel knows of a replica.
pub(crate) struct ReplicaView {
    pub(crate) node: NodeId,
    pub(crate) link_down_for: Duration,
    pub(crate) info_age: Duration,
}

/// Gives the view of each Sentinel that answers.
pub(crate) async fn views(context: &RunContext<'_>, probe: &mut Probe<'_>) -> Vec<MasterView> {
    let mut views = Vec::new();
    for sentinel in context.scenario.sentinels() {
        views.extend(view(context, probe, sentinel).await);
    }
    views
}

async fn view(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    sentinel: NodeId,
) -> Option<MasterView> {
    let asked = context.now();
    // In this order, a failover between the two cannot pair an old master with a new epoch.
    let row = describe(probe, sentinel, b"MASTER").await.ok()?;
    let (master, has_address) =
        node_at(context, &probe.ask(sentinel, &WHERE_IS_THE_MASTER).await.ok()?)?;
    let is_redirecting = field(&row, "failover-state") == Some(b"reconf_slaves");
    // Until the replicas are redirected, the row is still about the master that was replaced.
    let is_replaced = is_redirecting && row_node(context, &row) != Some(master);
    let answered_ago = if is_replaced { Duration::ZERO } else { span(&row, "last-ok-ping-reply") };
    Some(MasterView {
        sentinel,
        master,
        has_address,
        epoch: Epoch::parse(field(&row, "config-epoch")?)?,
        quorum: number(&row, "quorum") as usize,
        known_sentinels: number(&row, "num-other-sentinels") as usize + 1,
        down_after: span(&row, "down-after-milliseconds"),
        failover_timeout: span(&row, "failover-timeout"),
        is_master_down: field(&row, "s-down-time").is_some() && !is_replaced,
        master_down_for: span(&row, "s-down-time"),
        master_answered_at: asked.saturating_sub(answered_ago),
        is_failing_over: field(&row, "failover-state").is_some() && !is_redirecting,
    })
}

pub(crate) async fn replicas(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    sentinel: NodeId,
) -> Vec<ReplicaView> {
    let rows = match describe(probe, sentinel, b"REPLICAS").await {
        Ok(Frame::Array(rows)) => rows,
        _ => Vec::new(),
    };
    // The table leaves out the replicas that are not announced, which can be promoted all the same.
    let view = |node| {
        let row = rows.iter().find(|row| is_row_of(context, row, node));
        let span = |name| row.map_or(Duration::ZERO, |row| span(row, name));
        ReplicaView {
            node,
            link_down_for: span("master-link-down-time"),
            info_age: span("info-refresh"),
        }
    };
    let is_known = |node: &NodeId| {
        !context.scenario.node(*node).config.replica_announced
            || rows.iter().any(|row| is_row_of(context, row, *node))
    };
    context.scenario.data_nodes().filter(is_known).map(view).collect()
}

/// The master in the latest configuration. If no Sentinel answers, their files tell.
pub(crate) fn latest_master(
    context: &RunContext<'_>,
    views: &[MasterView],
) -> Option<(Epoch, NodeId)> {
    let stored = |sentinel| {
        let file = context.world.config_file(sentinel)?;
        let args = ["sentinel.conf", "--sentinel"].map(String::from);
        let config = Config::from_args(&args, |_| Ok(file.clone().into_bytes())).ok()?;
        let group = config.sentinel?.groups.remove(GROUP)?;
        let master = group.master?;
        Some((group.config_epoch, context.node_at(&master.host, &master.port.to_string())?))
    };
    // Redis's Sentinels can name two masters under one epoch.
    let backers = |it: &_| views.iter().filter(|view| (view.epoch, view.master) == *it).count();
    let told = views.iter().map(|view| (view.epoch, view.master));
    let told = told.max_by_key(|it| (it.0, backers(it), it.1));
    told.or_else(|| context.scenario.sentinels().filter_map(stored).max())
}

/// The error says what the Sentinel has yet to learn.
pub(crate) async fn check_discovery(
    context: &RunContext<'_>,
    probe: &mut Probe<'_>,
    sentinel: NodeId,
) -> Result<(), NotReady> {
    let (scenario, master) = (context.scenario, context.scenario.first_master());
    let is_listed = |node: &NodeId| {
        scenario.node(*node).master == Some(master)
            && scenario.node(*node).config.replica_announced
            && context.world.status(*node).has_process()
    };
    let replicas = scenario.node_ids().filter(is_listed).count();
    let others = scenario.sentinels().count() - 1;
    for (table, flag, wanted) in
        [("REPLICAS", "slave", replicas), ("SENTINELS", "sentinel", others)]
    {
        let is_known = |row: &&Frame| {
            field(row, "flags") == Some(flag.as_bytes())
                && field(row, "runid").is_some_and(|id| !id.is_empty())
        };
        let known = match describe(probe, sentinel, table.as_bytes()).await? {
            Frame::Array(rows) => rows.iter().filter(is_known).count(),
            _ => 0,
        };
        if known < wanted {
            return Err(NotReady::Undiscovered { table, known, wanted });
        }
    }
    Ok(())
}

async fn describe(
    probe: &mut Probe<'_>,
    sentinel: NodeId,
    table: &[u8],
) -> Result<Frame, CallError> {
    probe.ask(sentinel, &[b"SENTINEL", table, GROUP.as_bytes()]).await
}

fn field<'a>(row: &'a Frame, name: &str) -> Option<&'a [u8]> {
    let Frame::Array(cells) = row else { return None };
    cells.as_chunks().0.iter().find_map(|pair| match pair {
        [Frame::Bulk(key), Frame::Bulk(value)] if key == name.as_bytes() => Some(&value[..]),
        _ => None,
    })
}

/// A field that is missing or negative, as after a step of the clock, is zero.
fn number(row: &Frame, name: &str) -> u64 {
    field(row, name).and_then(parse_i64).map_or(0, |number| number.max(0).unsigned_abs())
}

fn span(row: &Frame, name: &str) -> Duration {
    Duration::from_millis(number(row, name))
}

fn row_node(context: &RunContext<'_>, row: &Frame) -> Option<NodeId> {
    let text = |name| str::from_utf8(field(row, name)?).ok();
    context.node_at(text("ip")?, text("port")?)
}

/// A Sentinel also keeps the rows of addresses that its replicas no longer have.
fn is_row_of(context: &RunContext<'_>, row: &Frame, node: NodeId) -> bool {
    let host = field(row, "ip").map(String::from_utf8_lossy).unwrap_or_default();
    row_node(context, row) == Some(node) && context.world.leads_to(node, &host)
}

/// Also tells whether the address still leads to the node.
fn node_at(context: &RunContext<'_>, address: &Frame) -> Option<(NodeId, bool)> {
    let Frame::Array(parts) = address else { return None };
    let [Frame::Bulk(host), Frame::Bulk(port)] = &parts[..] else { return None };
    let host = str::from_utf8(host).ok()?;
    let node = context.node_at(host, str::from_utf8(port).ok()?)?;
    Some((node, context.world.leads_to(node, host)))
}

/// The master that a node's configuration file names, since a Sentinel may have rewritten it.
pub(crate) fn stored_master(config_file: &str) -> Option<Endpoint> {
    let line = config_file.lines().rev().find_map(|line| line.strip_prefix("replicaof "))?;
    let (host, port) = line.split_once(' ')?;
    Some(Endpoint { host: host.to_owned(), port: port.parse().ok()? })
}
