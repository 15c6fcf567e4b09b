//! Interfaces, and the datagrams that cross them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// The UDP port of multicast DNS.
pub const PORT: u16 = 5353;
/// Its IPv4 group.
pub const GROUP_V4: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 251);
/// Its IPv6 group.
pub const GROUP_V6: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 0xfb);

/// A network interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The system's number for it.
    pub index: u32,
    /// The system's name for it.
    pub name: String,
    /// Its addresses, each with the length of its prefix.
    pub addresses: Vec<(IpAddr, u32)>,
}

/// One version of IP on one interface. Each has its own listeners (RFC 6762 section 20).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    /// The index of the interface.
    pub interface: u32,
    /// Whether it is IPv6.
    pub ipv6: bool,
}

/// A message that has arrived, or is to be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datagram {
    /// The index of its interface.
    pub interface: u32,
    /// Where it is from. An unspecified address leaves the choice to the system.
    pub source: SocketAddr,
    /// Where it goes.
    pub destination: SocketAddr,
    /// The message.
    pub payload: Vec<u8>,
}

impl Interface {
    /// A link for each version of IP in which it has an address.
    pub fn links(&self) -> impl Iterator<Item = Link> {
        [false, true]
            .into_iter()
            .filter(|ipv6| self.addresses.iter().any(|(address, _)| address.is_ipv6() == *ipv6))
            .map(|ipv6| Link { interface: self.index, ipv6 })
    }

    /// Whether `peer` is reached with no router (RFC 6762 section 11).
    pub(super) fn is_neighbour(&self, peer: IpAddr) -> bool {
        let in_subnet = |&(own, prefix): &(IpAddr, u32)| match (own, peer) {
            (IpAddr::V4(own), IpAddr::V4(peer)) => {
                peer.is_link_local() || (own.to_bits() ^ peer.to_bits()).leading_zeros() >= prefix
            }
            (IpAddr::V6(own), IpAddr::V6(peer)) => {
                peer.is_unicast_link_local()
                    || (own.to_bits() ^ peer.to_bits()).leading_zeros() >= prefix
            }
            _ => false,
        };
        self.addresses.iter().any(in_subnet)
    }
}

impl Link {
    /// The group's address and port.
    pub fn group(self) -> SocketAddr {
        if self.ipv6 { (GROUP_V6, PORT).into() } else { (GROUP_V4, PORT).into() }
    }

    /// The port, on any address.
    pub(super) fn any(self) -> SocketAddr {
        if self.ipv6 {
            (Ipv6Addr::UNSPECIFIED, PORT).into()
        } else {
            (Ipv4Addr::UNSPECIFIED, PORT).into()
        }
    }

    pub(super) fn datagram(self, destination: SocketAddr, payload: Vec<u8>) -> Datagram {
        Datagram { interface: self.interface, source: self.any(), destination, payload }
    }
}

impl Datagram {
    /// The link that it is on.
    pub fn link(&self) -> Link {
        Link { interface: self.interface, ipv6: self.destination.is_ipv6() }
    }

    /// Whether it is for the group, which no router forwards.
    pub fn is_multicast(&self) -> bool {
        self.destination.ip() == self.link().group().ip()
    }
}
