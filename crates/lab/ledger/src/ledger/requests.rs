//! The clients' requests that changed a node's data.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use lastwrite_scenario::NodeId;

use super::WriteId;

/// The time tells apart two connections that came from the same port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Request {
    pub(super) node: NodeId,
    pub(super) peer: SocketAddr,
    pub(super) number: u64,
    pub(super) at: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Applied {
    pub(crate) write: WriteId,
    /// The index of the node's incarnation.
    pub(crate) incarnation: usize,
    /// Whether the node had an AOF that a restart would find.
    pub(crate) had_aof: bool,
    /// It has changed a master's data. Seen from outside, that can be unclear.
    pub(crate) is_sure: bool,
    /// It was logged or relayed, and yet left the data as it was.
    pub(crate) is_idle: bool,
    /// A real binary's log may have shown it as early as this, in what was taken for another write.
    pub(crate) rival: Option<WriteId>,
}

/// A request's number and time.
type Order = (u64, Duration);

/// Each connection's are in order. A list takes a third of the memory of a map with whole requests.
#[derive(Default)]
pub(super) struct Requests(BTreeMap<(NodeId, SocketAddr), Vec<(Order, Applied)>>);

impl Requests {
    pub(super) fn insert(&mut self, request: Request, applied: Applied) {
        let (list, order) =
            (self.0.entry((request.node, request.peer)).or_default(), request.order());
        if list.last().is_none_or(|(last, _)| *last < order) {
            return list.push((order, applied));
        }
        match list.binary_search_by_key(&order, |(order, _)| *order) {
            Ok(index) => list[index].1 = applied,
            Err(index) => list.insert(index, (order, applied)),
        }
    }

    pub(super) fn remove(&mut self, request: &Request) -> Option<Applied> {
        self.find(request).map(|(list, index)| list.remove(index).1)
    }

    pub(super) fn get_mut(&mut self, request: &Request) -> Option<&mut Applied> {
        self.find(request).map(|(list, index)| &mut list[index].1)
    }

    /// Lists what the request did from its own time up to `until`.
    pub(super) fn between(
        &self,
        request: Request,
        until: Duration,
    ) -> impl DoubleEndedIterator<Item = Applied> {
        let list = self.0.get(&(request.node, request.peer)).map_or(&[][..], Vec::as_slice);
        let rest = &list[list.partition_point(|(order, _)| *order < request.order())..];
        let count = rest.iter().take_while(|(order, _)| *order <= (request.number, until)).count();
        rest[..count].iter().map(|(_, applied)| *applied)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Request, Applied)> {
        self.0.iter().flat_map(|(&(node, peer), list)| {
            list.iter().map(move |&((number, at), it)| (Request { node, peer, number, at }, it))
        })
    }

    fn find(&mut self, request: &Request) -> Option<(&mut Vec<(Order, Applied)>, usize)> {
        let list = self.0.get_mut(&(request.node, request.peer))?;
        let index = list.binary_search_by_key(&request.order(), |(order, _)| *order).ok()?;
        Some((list, index))
    }
}

impl Request {
    fn order(&self) -> Order {
        (self.number, self.at)
    }
}
