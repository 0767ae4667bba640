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

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::{Rc, Weak};

use lastwrite_scenario::driver::Seed;
use tokio::sync::Notify;

pub(crate) use self::connect::Listener;
pub(crate) use self::link::Quality;
use self::link::{Condition, Link, Payload};
pub(crate) use self::socket::Stream;
use self::socket::{Connection, End};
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
    /// Tells callers who met silence to try again.
    changed: Notify,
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
            changed: Notify::new(),
        }
    }

    pub(crate) fn add(&self, name: &str, address: IpAddr, quality: Option<Quality>) -> Endpoint {
        let (powered, listener) = (Cell::new(true), RefCell::default());
        let mut sites = self.sites.borrow_mut();
        sites.push(Site { name: name.to_owned(), address, quality, powered, listener });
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
        for connection in self.connections.borrow().iter().filter_map(Weak::upgrade) {
            let ends = connection.ends();
            if [[a, b], [b, a]].contains(&ends.each_ref().map(End::endpoint)) {
                ends.iter().for_each(|end| end.receive(Payload::Reset));
            }
        }
        self.announce_change();
    }

    /// Lifts the faults of each link whose sender and receiver are `chosen`.
    pub(crate) fn heal(&self, chosen: impl Fn(Endpoint, Endpoint) -> bool) {
        for (&(from, to), link) in self.links.borrow_mut().iter_mut() {
            if link.condition != Condition::Open && chosen(from, to) {
                link.condition = Condition::Open;
                link.retransmit(self.timeline.now());
            }
        }
        self.announce_change();
    }

    /// From now on the host says nothing, not even that its connections are gone.
    pub(crate) fn power_off(&self, host: Endpoint) {
        self.site(host).powered.set(false);
        for (_, link) in self.links.borrow_mut().iter_mut().filter(|((from, _), _)| *from == host) {
            link.lose_unsent(self.timeline.now());
        }
    }

    pub(crate) fn power_on(&self, host: Endpoint) {
        if self.site(host).powered.replace(true) {
            return;
        }
        for (_, link) in self.links.borrow_mut().iter_mut().filter(|((_, to), _)| *to == host) {
            link.retransmit(self.timeline.now());
        }
        self.announce_change();
    }

    pub(crate) fn next_arrival(&self) -> Option<Moment> {
        let links = self.links.borrow();
        let live = links.iter().filter(|((_, to), _)| self.site(*to).powered.get());
        live.filter_map(|(_, link)| link.next_arrival()).min()
    }

    /// Hands over what has arrived by now. Bytes for a socket that is gone are answered by a reset.
    pub(crate) fn deliver(&self) {
        let now = self.timeline.now();
        let mut gone = Vec::new();
        for ((_, to), link) in self.links.borrow_mut().iter_mut() {
            while self.site(*to).powered.get()
                && let Some(segment) = link.take_arrived(now)
            {
                if !segment.to.is_closed() {
                    segment.to.receive(segment.payload);
                } else if let Payload::Bytes(_) = segment.payload {
                    link.abandon(&segment.to, now);
                    gone.push(segment.to);
                }
            }
        }
        for end in gone {
            self.send(&end, Payload::Reset);
        }
    }

    fn send(&self, from: &End, payload: Payload) {
        if self.site(from.endpoint()).powered.get() {
            let to = from.peer();
            self.link(from.endpoint(), to.endpoint()).send(&to, payload, self.timeline.now());
        }
    }

    fn send_bytes(&self, from: &End, bytes: &[u8]) {
        let (sender, receiver) = (self.site(from.endpoint()), self.site(from.peer().endpoint()));
        self.trace.record(
            self.timeline.now(),
            &[sender.name.as_bytes(), receiver.name.as_bytes(), bytes],
        );
        self.send(from, Payload::Bytes(bytes.len()));
    }

    fn window(&self, from: &End) -> usize {
        self.link(from.endpoint(), from.peer().endpoint()).window
    }

    fn track(&self, connection: &Rc<Connection>) {
        let mut connections = self.connections.borrow_mut();
        connections.retain(|connection| connection.strong_count() > 0);
        connections.push(Rc::downgrade(connection));
    }

    fn is_passable(&self, from: Endpoint, to: Endpoint) -> bool {
        self.site(to).powered.get() && self.link(from, to).condition != Condition::Cut
    }

    fn announce_change(&self) {
        self.changed.notify_waiters();
        self.timeline.stir();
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
