//! What a node says in `CLUSTER NODES`, and who owns each slot by all that they say.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use lastwrite_history::CallError;
use lastwrite_resp::{Frame, Info};
use lastwrite_scenario::{NodeId, Slot};

use crate::context::RunContext;
use crate::probe::Probe;

pub(super) struct View {
    pub(super) rows: Vec<Row>,
    /// It serves its slots.
    pub(super) is_ok: bool,
}

/// What one node knows of another, or of itself.
pub(super) struct Row {
    pub(super) id: String,
    /// It is `None` for a node that has lost its address, or its identity.
    pub(super) node: Option<NodeId>,
    pub(super) is_myself: bool,
    pub(super) is_master: bool,
    pub(super) has_failed: bool,
    /// A replica has the id of its master here.
    pub(super) follows: Option<String>,
    epoch: u64,
    pub(super) slots: Vec<RangeInclusive<u16>>,
}

/// The view of each node that answers.
pub(super) struct Views(pub(super) BTreeMap<NodeId, View>);

impl View {
    pub(super) async fn take(
        context: &RunContext<'_>,
        probe: &mut Probe<'_>,
        node: NodeId,
    ) -> Result<Self, CallError> {
        let mut ask = async |what: &[u8]| match probe.ask(node, &[b"CLUSTER", what]).await? {
            Frame::Bulk(text) => Ok(text),
            other => Err(CallError::Rejected(lastwrite_history::show_reply(&other))),
        };
        let is_ok = Info::new(&ask(b"INFO").await?).get("cluster_state") == Some("ok");
        Ok(Self { rows: rows(context, node, &ask(b"NODES").await?), is_ok })
    }

    pub(super) fn myself(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.is_myself)
    }
}

/// `text` is what `asked` has answered.
pub(super) fn rows(context: &RunContext<'_>, asked: NodeId, text: &[u8]) -> Vec<Row> {
    let row = |line: &str| {
        let [id, address, flags, master, _, _, epoch, _, ref slots @ ..] =
            Vec::from_iter(line.split(' '))[..]
        else {
            return None;
        };
        let has = |flag| flags.split(',').any(|it| it == flag);
        let address = address.split('@').next()?.rsplit_once(':');
        let node = address.and_then(|(host, port)| context.node_at(host, port));
        // The slots that are on their way stand in brackets, and are no numbers.
        let range = |range: &&str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse().ok()?..=last.parse::<u16>().ok()?.min(Slot::COUNT as u16 - 1))
        };
        Some(Row {
            id: id.to_owned(),
            node: if has("myself") { Some(asked) } else { node.filter(|_| !has("noaddr")) },
            is_myself: has("myself"),
            is_master: has("master"),
            has_failed: has("fail"),
            follows: has("slave").then(|| master.to_owned()),
            epoch: epoch.parse().ok()?,
            slots: slots.iter().filter_map(range).collect(),
        })
    };
    String::from_utf8_lossy(text).lines().filter_map(row).collect()
}

impl Views {
    pub(super) async fn take(context: &RunContext<'_>, probe: &mut Probe<'_>) -> Self {
        let mut views = BTreeMap::new();
        for node in context.scenario.node_ids() {
            views.extend(View::take(context, probe, node).await.map(|view| (node, view)));
        }
        Self(views)
    }

    /// As among the nodes, the claim with the highest epoch wins each slot.
    pub(super) fn owners(&self) -> Vec<Option<NodeId>> {
        let rows = self.0.values().flat_map(|view| &view.rows).filter(|row| row.is_master);
        let mut claims = Vec::from_iter(rows);
        claims.sort_by_key(|row| (row.epoch, row.is_myself));
        let mut owners = vec![None; Slot::COUNT];
        for Row { node, slots, .. } in claims {
            for range in slots.iter().filter(|range| !range.is_empty()) {
                owners[usize::from(*range.start())..=usize::from(*range.end())].fill(*node);
            }
        }
        owners
    }

    /// Whether a slot's owner does not know that it is, which gossip may yet put right.
    pub(super) fn has_unclaimed_slot(&self) -> bool {
        (0..).zip(self.owners()).any(|(slot, owner)| {
            let own = owner.and_then(|owner| self.0.get(&owner)?.myself());
            own.is_some_and(|own| !own.slots.iter().any(|range| range.contains(&slot)))
        })
    }

    /// Finds the node itself if it is a master, or else the one that it follows or that replaced it.
    pub(super) fn master_of(&self, node: NodeId) -> Option<NodeId> {
        let own = self.0.get(&node).and_then(View::myself);
        let rows = || self.0.values().flat_map(|view| &view.rows);
        match &own.or_else(|| rows().find(|row| row.node == Some(node)))?.follows {
            Some(master) => rows().find(|row| row.id == *master)?.node,
            None => Some(node),
        }
    }
}
