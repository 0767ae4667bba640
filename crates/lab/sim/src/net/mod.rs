//! TCP between the simulated hosts, and what goes wrong with it.
//!
//! turmoil supplies addresses, listeners and ordered byte streams, and delivers at once. Beside
//! each write, a segment that only counts its bytes travels over a [`Link`], and the reader gets
//! the bytes when that arrives. Delay, bandwidth and faults all act on the segments, because
//! turmoil's own partitions drop data for good, and its latency has one random stream for all links.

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
use lastwrite_scenario::Seed;

pub(crate) use self::connect::Listener;
pub(crate) use self::link::Quality;
use self::link::{Condition, Link, Payload};
pub(crate) use self::socket::Stream;
use self::socket::{Connection, End};
use self::timers::Timers;
use crate::timeline::{Moment, Timeline};
use crate::trace::Trace;

/// Every node listens here, each on a host of its own.
pub(crate) const PORT: u16 = 6379;

/// A node or a client. Clients share a host, but each has links of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Endpoint(usize);

struct Site {
    name: String,
    address: IpAddr,
    /// Takes the place of the network's, on every link to and from here.
    quality: Option<Quality>,
    powered: Cell<bool>,
    /// What its process asks for on each new connection.
    keepalive: Cell<Option<Keepalive>>,
    listener: RefCell<Weak<Listener>>,
}

pub(crate) struct Network {
    timeline: Rc<Timeline>,
    trace: Rc<Trace>,
    seed: Seed,
    quality: Quality,
    sites: RefCell<Vec<Site>>,
    /// By sender and receiver.
    links: RefCell<BTreeMap<(Endpoint, Endpoint), Link>>,
    connections: RefCell<Vec<Weak<Connection>>>,
    timers: RefCell<Timers>,
}

impl Network {
    pub(crate) fn new(
        timeline: Rc<Timeline>,
        trace: Rc<Trace>,
        seed: Seed,
        quality: Quality,
    ) -> Self {
        Self {
            timeline,
            trace,
            seed,
            quality,
            sites: RefCell::default(),
            links: RefCell::default(),
            connections: RefCell::default(),
            timers: RefCell::default(),
        }
    }

    pub(crate) fn add(&self, name: &str, address: IpAddr, quality: Option<Quality>) -> Endpoint {
        let (powered, keepalive, listener) = (Cell::new(true), Cell::default(), RefCell::default());
        let mut sites = self.sites.borrow_mut();
        sites.push(Site { name: name.to_owned(), address, quality, powered, keepalive, listener });
        Endpoint(sites.len() - 1)
    }

    pub(crate) fn address(&self, endpoint: Endpoint) -> IpAddr {
        self.site(endpoint).address
    }

    /// Finds a host by its name or its address.
    pub(crate) fn resolve(&self, host: &str) -> Option<Endpoint> {
        let matches = |site: &Site| site.name == host || host.parse() == Ok(site.address);
        self.sites.borrow().iter().position(matches).map(Endpoint)
    }

    /// Makes a black hole of one direction.
    pub(crate) fn cut(&self, from: Endpoint, to: Endpoint) {
        self.link(from, to).condition = Condition::Cut;
    }

    /// Resets every connection between the two, and refuses new ones.
    pub(crate) fn sever(&self, a: Endpoint, b: Endpoint) {
        for (from, to) in [(a, b), (b, a)] {
            for (end, len) in self.link(from, to).sever(self.timeline.now()) {
                end.receive(Payload::Bytes(len));
            }
        }
        for end in self.ends_at(a).iter().filter(|end| end.peer().endpoint() == b) {
            end.receive(Payload::Reset);
            end.peer().receive(Payload::Reset);
        }
        self.timeline.stir();
    }

    /// Lifts the faults of each link whose sender and receiver are `chosen`. Nobody is told: what
    /// was dropped waits for its next retransmission.
    pub(crate) fn heal(&self, chosen: impl Fn(Endpoint, Endpoint) -> bool) {
        for (&(from, to), link) in self.links.borrow_mut().iter_mut() {
            if chosen(from, to) {
                link.condition = Condition::Open;
            }
        }
    }

    /// From now on the host says nothing, not even that its connections are gone.
    pub(crate) fn power_off(&self, host: Endpoint) {
        self.site(host).powered.set(false);
        for (_, link) in self.links.borrow_mut().iter_mut().filter(|((from, _), _)| *from == host) {
            link.lose_unsent(self.timeline.now());
        }
        self.ends_at(host).iter().for_each(End::lose_power);
    }

    pub(crate) fn power_on(&self, host: Endpoint) {
        self.site(host).powered.set(true);
    }

    pub(crate) fn set_keepalive(&self, host: Endpoint, keepalive: Option<Keepalive>) {
        self.site(host).keepalive.set(keepalive);
    }

    /// When a segment next arrives, or a kernel's timer fires.
    pub(crate) fn next_due(&self) -> Option<Moment> {
        let links = self.links.borrow();
        links.values().filter_map(Link::next_arrival).chain(self.timers.borrow().next_due()).min()
    }

    /// Hands over what has arrived by now. Bytes for a socket that is gone are answered by a reset.
    pub(crate) fn deliver(&self) {
        self.fire_timers();
        let now = self.timeline.now();
        let has_arrival = |link: &Link| link.next_arrival().is_some_and(|at| at <= now);
        let busy: Vec<_> = (self.links.borrow().iter())
            .filter_map(|(ends, link)| has_arrival(link).then_some(*ends))
            .collect();
        for (from, to) in busy {
            let next = || self.link(from, to).take_arrived(now);
            for segment in std::iter::from_fn(next).filter(|segment| self.admit(segment)) {
                if !segment.to.is_gone() || segment.payload == Payload::Reset {
                    segment.to.receive(segment.payload);
                    self.hear(&segment.to);
                } else if let Payload::Bytes(_) = segment.payload {
                    self.link(from, to).withdraw(&segment.to, now);
                    self.send(&segment.to, Payload::Reset);
                }
            }
        }
    }

    fn send(&self, from: &End, payload: Payload) {
        let is_reset = payload == Payload::Reset;
        if !self.site(from.endpoint()).powered.get() || !(is_reset || from.can_send()) {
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
            self.link_from(from).push(from.peer(), payload, self.timeline.now());
        }
    }

    fn send_bytes(&self, from: &End, bytes: &[u8]) {
        let (sender, receiver) = (self.site(from.endpoint()), self.site(from.peer().endpoint()));
        self.trace.record(
            self.timeline.now(),
            &[sender.name.as_bytes(), receiver.name.as_bytes(), bytes],
        );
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

    fn is_passable(&self, from: Endpoint, to: Endpoint) -> bool {
        self.site(to).powered.get() && self.link(from, to).condition != Condition::Cut
    }

    /// Whether a packet would arrive, and its answer too.
    fn is_open(&self, a: Endpoint, b: Endpoint) -> bool {
        self.is_passable(a, b) && self.is_passable(b, a)
    }

    fn ends_at(&self, host: Endpoint) -> Vec<End> {
        let connections = self.connections.borrow();
        let ends = connections.iter().filter_map(Weak::upgrade).flat_map(|it| it.ends());
        ends.filter(|end| end.endpoint() == host).collect()
    }

    fn site(&self, endpoint: Endpoint) -> Ref<'_, Site> {
        Ref::map(self.sites.borrow(), |sites| &sites[endpoint.0])
    }

    fn link(&self, from: Endpoint, to: Endpoint) -> RefMut<'_, Link> {
        RefMut::map(self.links.borrow_mut(), |links| {
            links.entry((from, to)).or_insert_with(|| {
                let (from, to) = (self.site(from), self.site(to));
                let quality = from.quality.or(to.quality).unwrap_or(self.quality);
                let rng = self.seed.stream(&format!("link {} {}", from.name, to.name));
                Link::new(quality, self.timeline.tick(), rng)
            })
        })
    }
}
