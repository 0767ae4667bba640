//! TCP between the simulated hosts, and what goes wrong with it.
//!
//! turmoil supplies addresses, listeners and ordered byte streams, and delivers at once. Beside
//! each write, a segment that only counts its bytes travels over a [`Link`], and the reader gets
//! the bytes when that arrives. Delay, bandwidth and faults all act on the segments, because
//! turmoil's own partitions drop data for good, and its latency has one random stream for all links.

mod addresses;
mod connect;
mod link;
mod socket;
#[cfg(test)]
mod tests;
mod timers;

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::{Rc, Weak};

use lastwrite_config::Keepalive;
use lastwrite_scenario::{Dataset, Seed, Slowdown};

pub(crate) use self::connect::Listener;
pub(crate) use self::link::LinkSpec;
use self::link::{Link, LinkState, Payload};
pub(crate) use self::socket::Stream;
use self::socket::{Connection, End};
use self::timers::Timers;
use crate::clock::{SimTime, VirtualClock};
use crate::trace_hash::TraceHash;

/// Every node listens here, each on a host of its own.
pub(crate) const PORT: u16 = 6379;

/// A node or a client. Clients share a host, but each has links of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InterfaceId(usize);

struct Interface {
    name: String,
    address: Cell<IpAddr>,
    /// turmoil knows the host by its first address for good.
    transport_address: IpAddr,
    /// Until that time, its name leads to this interface instead, which has its old address.
    stale_name: Cell<Option<(InterfaceId, SimTime)>>,
    /// This replaces the network's, on every link to and from here.
    link_spec: Option<LinkSpec>,
    powered: Cell<bool>,
    /// Its process asks for this on each new connection.
    keepalive: Cell<Option<Keepalive>>,
    listener: RefCell<Weak<Listener>>,
}

pub(crate) struct Network {
    clock: Rc<VirtualClock>,
    trace: Rc<TraceHash>,
    seed: Seed,
    link_spec: LinkSpec,
    interfaces: RefCell<Vec<Interface>>,
    /// The key is the sender and the receiver.
    links: RefCell<BTreeMap<(InterfaceId, InterfaceId), Link>>,
    connections: RefCell<Vec<Weak<Connection>>>,
    timers: RefCell<Timers>,
    /// It is there once its marks count for what they stand for.
    pub(crate) dataset: Cell<Option<Dataset>>,
}

impl Network {
    pub(crate) fn new(
        clock: Rc<VirtualClock>,
        trace: Rc<TraceHash>,
        seed: Seed,
        link_spec: LinkSpec,
    ) -> Self {
        let (interfaces, links, connections, timers, dataset) = Default::default();
        Self { clock, trace, seed, link_spec, interfaces, links, connections, timers, dataset }
    }

    pub(crate) fn add(
        &self,
        name: &str,
        address: IpAddr,
        link_spec: Option<LinkSpec>,
    ) -> InterfaceId {
        let (powered, keepalive, listener) = (Cell::new(true), Cell::default(), RefCell::default());
        let mut interfaces = self.interfaces.borrow_mut();
        interfaces.push(Interface {
            name: name.to_owned(),
            address: address.into(),
            transport_address: address,
            stale_name: Cell::default(),
            link_spec,
            powered,
            keepalive,
            listener,
        });
        InterfaceId(interfaces.len() - 1)
    }

    /// Gives the offset just behind each mark that counts.
    pub(crate) fn marks_in(&self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        self.dataset.get().map(|_| Dataset::marks_in(bytes)).into_iter().flatten()
    }

    fn bytes_per_mark(&self) -> usize {
        self.dataset.get().map_or(0, Dataset::encoded_bytes_per_mark)
    }

    /// Makes a black hole of one direction.
    pub(crate) fn cut(&self, from: InterfaceId, to: InterfaceId) {
        self.link(from, to).state = LinkState::Cut;
    }

    /// Resets every connection between the two, and refuses new ones.
    pub(crate) fn sever(&self, a: InterfaceId, b: InterfaceId) {
        for (from, to) in [(a, b), (b, a)] {
            for (end, len) in self.link(from, to).sever(self.clock.now()) {
                end.receive(Payload::Bytes(len));
            }
        }
        for end in self.ends_at(a).iter().filter(|end| end.peer().endpoint() == b) {
            end.receive(Payload::Reset);
            end.peer().receive(Payload::Reset);
        }
    }

    pub(crate) fn slow_down(&self, a: InterfaceId, b: InterfaceId, slowdown: &Slowdown) {
        for (from, to) in [(a, b), (b, a)] {
            self.link(from, to).slow_down(Some(slowdown), self.clock.now());
        }
    }

    /// Lifts the faults of each link whose sender and receiver are `chosen`. Nobody is told: what
    /// was dropped waits for its next retransmission.
    pub(crate) fn heal(&self, chosen: impl Fn(InterfaceId, InterfaceId) -> bool) {
        for (&(from, to), link) in self.links.borrow_mut().iter_mut() {
            if chosen(from, to) {
                link.state = LinkState::Open;
                link.slow_down(None, self.clock.now());
            }
        }
    }

    /// From now on the host says nothing, not even that its connections are gone.
    pub(crate) fn power_off(&self, host: InterfaceId) {
        self.interface(host).powered.set(false);
        for (_, link) in self.links.borrow_mut().iter_mut().filter(|((from, _), _)| *from == host) {
            link.lose_unsent(self.clock.now());
        }
        self.ends_at(host).iter().for_each(End::lose_power);
    }

    pub(crate) fn power_on(&self, host: InterfaceId) {
        self.interface(host).powered.set(true);
    }

    pub(crate) fn set_keepalive(&self, host: InterfaceId, keepalive: Option<Keepalive>) {
        self.interface(host).keepalive.set(keepalive);
    }

    /// Returns when a segment next arrives, or a kernel's timer fires.
    pub(crate) fn next_due(&self) -> Option<SimTime> {
        let links = self.links.borrow();
        let next_timer = self.timers.borrow().keys().next().copied();
        links.values().filter_map(Link::next_arrival).chain(next_timer).min()
    }

    /// Hands over what has arrived by now. Bytes for a socket that is gone are answered by a reset.
    pub(crate) fn deliver(&self) {
        self.fire_timers();
        let now = self.clock.now();
        let has_arrival = |link: &Link| link.next_arrival().is_some_and(|at| at <= now);
        let busy: Vec<_> = (self.links.borrow().iter())
            .filter_map(|(ends, link)| has_arrival(link).then_some(*ends))
            .collect();
        for (from, to) in busy {
            let next = || self.link(from, to).take_arrived(now);
            for segment in std::iter::from_fn(next).filter(|segment| self.admit(segment)) {
                if !segment.to.is_gone() || segment.payload == Payload::Reset {
                    segment.to.receive(segment.payload);
                    self.on_packet(&segment.to);
                } else if let Payload::Bytes(_) = segment.payload {
                    self.link(from, to).withdraw(&segment.to, now);
                    self.send(&segment.to, Payload::Reset);
                }
            }
        }
    }

    fn send(&self, from: &End, payload: Payload) {
        let is_reset = payload == Payload::Reset;
        if !self.interface(from.endpoint()).powered.get() || !(is_reset || from.can_send()) {
            return;
        }
        if is_reset {
            // A kernel that resets a connection forgets what it had yet to send again.
            from.stall().take();
        }
        let is_held = from.stall().as_ref().is_some_and(|stall| !stall.held.is_empty());
        if is_held {
            from.hold(payload);
        } else {
            self.link_from(from).push(from.peer(), payload, self.clock.now());
        }
    }

    fn send_bytes(&self, from: &End, bytes: &[u8]) {
        let (sender, receiver) =
            (self.interface(from.endpoint()), self.interface(from.peer().endpoint()));
        self.trace
            .record(self.clock.now(), &[sender.name.as_bytes(), receiver.name.as_bytes(), bytes]);
        let segments = self.link_from(from).split(bytes.len());
        segments.for_each(|payload| self.send(from, payload));
    }

    fn link_from(&self, from: &End) -> RefMut<'_, Link> {
        self.link(from.endpoint(), from.peer().endpoint())
    }

    fn track(&self, connection: &Rc<Connection>) {
        let mut connections = self.connections.borrow_mut();
        connections.retain(|connection| connection.strong_count() > 0);
        connections.push(Rc::downgrade(connection));
    }

    fn is_passable(&self, from: InterfaceId, to: InterfaceId) -> bool {
        self.interface(to).powered.get() && self.link(from, to).state != LinkState::Cut
    }

    /// Returns whether a packet would arrive, and its answer too.
    fn is_open(&self, a: InterfaceId, b: InterfaceId) -> bool {
        self.is_passable(a, b) && self.is_passable(b, a)
    }

    fn ends_at(&self, host: InterfaceId) -> Vec<End> {
        let connections = self.connections.borrow();
        let ends = connections.iter().filter_map(Weak::upgrade).flat_map(|it| it.ends());
        ends.filter(|end| end.endpoint() == host).collect()
    }

    fn interface(&self, endpoint: InterfaceId) -> Ref<'_, Interface> {
        Ref::map(self.interfaces.borrow(), |interfaces| &interfaces[endpoint.0])
    }

    fn link(&self, from: InterfaceId, to: InterfaceId) -> RefMut<'_, Link> {
        RefMut::map(self.links.borrow_mut(), |links| {
            links.entry((from, to)).or_insert_with(|| {
                let (from, to) = (self.interface(from), self.interface(to));
                let link_spec = from.link_spec.or(to.link_spec).unwrap_or(self.link_spec);
                let rng = self.seed.stream(&format!("link {} {}", from.name, to.name));
                Link::new(link_spec, self.clock.tick(), rng)
            })
        })
    }
}
