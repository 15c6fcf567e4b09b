//! The fixed parts of headers, against their RFCs.

#![cfg(test)]

use melange_protocols::{dns, ethernet, ipv4, ipv6, pcapng, tcp, udp};

#[test]
fn the_least_size_of_a_packet_is_its_header_without_options() {
    assert_eq!(ethernet::Ethernet::MIN_SIZE, 14);
    assert_eq!(ipv4::Ipv4::MIN_SIZE, 20);
    assert_eq!(ipv6::Ipv6::MIN_SIZE, 40);
    assert_eq!(ipv6::Ipv6Fragment::MIN_SIZE, 8);
    assert_eq!(udp::Udp::MIN_SIZE, 8);
    assert_eq!(tcp::Tcp::MIN_SIZE, 20);
    assert_eq!(pcapng::Block::MIN_SIZE, 12);
    assert_eq!(dns::Dns::MIN_SIZE, 12);
    assert_eq!(dns::Edns::MIN_SIZE, 11);
}

#[test]
fn a_field_at_a_fixed_place_has_an_offset() {
    const CHECKSUM: usize = tcp::Tcp::DESCRIPTOR.offset("checksum");
    assert_eq!(CHECKSUM, 16);
    assert_eq!(ipv6::Ipv6::DESCRIPTOR.offset("next_header"), 6);
    assert_eq!(ipv6::Ipv6Routing::DESCRIPTOR.offset("kind"), 2);
}

#[test]
#[should_panic = "no such field at a fixed place"]
fn a_field_after_options_has_none() {
    tcp::Tcp::DESCRIPTOR.offset("payload");
}
