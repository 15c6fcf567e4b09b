//! The names that stand for numbers.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::LazyLock;

use melange_protocols::ethernet::EtherType;
use melange_protocols::ip::IpProtocol;

use super::layout::Version::{self, V4, V6};

/// Whether the names of hosts and services are looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    /// No: compiling does no I/O, and a name is an error.
    None,
    /// Yes, by the system's resolver and in `/etc/services`.
    System,
}

impl Names {
    pub(super) fn host(self, name: &str) -> Vec<IpAddr> {
        let found = (self == Self::System).then(|| (name, 0).to_socket_addrs().ok()).flatten();
        found.into_iter().flatten().map(|found| found.ip()).collect()
    }

    /// The protocols for which `name` is a port, each with that port.
    pub(super) fn service(self, name: &str) -> Vec<(IpProtocol, u32)> {
        static SERVICES: LazyLock<String> =
            LazyLock::new(|| std::fs::read_to_string("/etc/services").unwrap_or_default());
        let entry = |line: &str| {
            let mut words = line.split('#').next()?.split_whitespace();
            let (first, (port, protocol)) = (words.next()?, words.next()?.split_once('/')?);
            words
                .chain([first])
                .any(|word| word.eq_ignore_ascii_case(name))
                .then_some((transport(protocol)?.0, port.parse().ok()?))
        };
        if self == Self::System { SERVICES.lines().filter_map(entry).collect() } else { Vec::new() }
    }
}

/// A protocol over IP, and the versions of IP under which its name alone means it.
pub(super) fn transport(name: &str) -> Option<(IpProtocol, &'static [Version])> {
    let (number, versions): (_, &[_]) = match name {
        "icmp" => (1, &[V4]),
        "igmp" => (2, &[V4]),
        "tcp" => (6, &[V4, V6]),
        "igrp" => (9, &[V4]),
        "udp" => (17, &[V4, V6]),
        "gre" => (47, &[V4, V6]),
        "esp" => (50, &[V4, V6]),
        "ah" => (51, &[V4, V6]),
        "icmp6" => (58, &[V6]),
        "ospf" => (89, &[V4, V6]),
        "pim" => (103, &[V4, V6]),
        "vrrp" | "carp" => (112, &[V4]),
        "sctp" => (132, &[V4, V6]),
        _ => return None,
    };
    Some((IpProtocol(number), versions))
}

/// A protocol over a link.
pub(super) fn network(name: &str) -> Option<EtherType> {
    Some(match name {
        "ip" => EtherType::IPV4,
        "ip6" => EtherType::IPV6,
        "arp" => EtherType::ARP,
        "rarp" => EtherType::RARP,
        "pppoed" => EtherType::PPPOE_DISCOVERY,
        "stp" => EtherType(0x42),
        _ => return None,
    })
}

/// The offsets, flags and types that arithmetic may name.
pub(super) fn constant(name: &str) -> Option<u32> {
    const FLAGS: &str = "fin syn rst push ack urg ece cwr";
    const ICMP: &str = "echoreply . . unreach sourcequench redirect . . echo routeradvert routersolicit timxceed paramprob tstamp tstampreply ireq ireqreply maskreq maskreply";
    const ICMP6_ERRORS: &str = ". destinationunreach packettoobig timeexceeded parameterproblem";
    const ICMP6: &str = "echo echoreply multicastlistenerquery multicastlistenerreportv1 multicastlistenerdone routersolicit routeradvert \
        neighborsolicit neighboradvert redirect routerrenum nodeinformationquery nodeinformationresponse ineighbordiscoverysolicit \
        ineighbordiscoveryadvert multicastlistenerreportv2 homeagentdiscoveryrequest homeagentdiscoveryreply mobileprefixsolicit \
        mobileprefixadvert certpathsolicit certpathadvert . multicastrouteradvert multicastroutersolicit multicastrouterterm";
    let find = |list: &str, first: u32, wanted: &str| {
        (first..)
            .zip(list.split(' '))
            .find(|&(_, name)| name == wanted && name != ".")
            .map(|(number, _)| number)
    };
    match name.split_once('-').unwrap_or((name, "")) {
        ("icmptype" | "icmp6type", "") => Some(0),
        ("icmpcode" | "icmp6code", "") => Some(1),
        ("tcpflags", "") => Some(13),
        ("tcp", flag) => find(FLAGS, 0, flag).map(|bit| 1u32.unbounded_shl(bit)),
        ("icmp", kind) => find(ICMP, 0, kind),
        ("icmp6", kind) => find(ICMP6_ERRORS, 0, kind).or_else(|| find(ICMP6, 128, kind)),
        _ => None,
    }
}
