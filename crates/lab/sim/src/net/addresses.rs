//! Addresses and names, and a host that comes back under a new address.

use std::net::IpAddr;
use std::time::Duration;

use super::{Interface, InterfaceId, Network};

impl Network {
    pub(crate) fn address(&self, host: InterfaceId) -> IpAddr {
        self.interface(host).address.get()
    }

    pub(crate) fn transport_address(&self, host: InterfaceId) -> IpAddr {
        self.interface(host).transport_address
    }

    /// Finds where a name or an address leads now.
    pub(crate) fn resolve(&self, host: &str) -> Option<InterfaceId> {
        let interfaces = self.interfaces.borrow();
        if let Ok(address) = host.parse::<IpAddr>() {
            return interfaces.iter().position(|it| it.address.get() == address).map(InterfaceId);
        }
        let index = interfaces.iter().position(|it: &Interface| it.name == host)?;
        let stale =
            interfaces[index].stale_name.get().filter(|(_, until)| self.clock.now() < *until);
        Some(stale.map_or(InterfaceId(index), |(old, _)| old))
    }

    /// Nothing answers at the old address from now on. Without `resolves_after`, the name stays there.
    pub(crate) fn move_host(
        &self,
        host: InterfaceId,
        address: IpAddr,
        resolves_after: Option<Duration>,
    ) {
        let name = self.interface(host).name.clone();
        let named = self.resolve(&name).filter(|named| *named != host);
        let old_address = self.interface(host).address.replace(address);
        let old = self.add(&format!("nobody at {old_address}"), old_address, None);
        self.power_off(old);
        let until = self.clock.now() + resolves_after.unwrap_or(Duration::MAX);
        self.interface(host).stale_name.set(Some((named.unwrap_or(old), until)));
    }
}
