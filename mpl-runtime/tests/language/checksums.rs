//! The Internet checksum, pseudo-headers, and algorithms of the user's own.

use std::net::{Ipv4Addr, Ipv6Addr};

use mpl_runtime::checksum::{Checksum, Covered};
use mpl_runtime::{BuildErrorKind, PseudoHeader, mpl};

use crate::{built, refused};

mpl! {
    packet Summed { sum: uint16 checksum(internet, ..); data: byte[remaining()]; }
    packet Odd { kind: byte; sum: uint16 checksum(internet, ..); data: byte[remaining()]; }
    packet Partial { skip: byte; a: byte; b: byte; sum: uint16 checksum(internet, a..=b); }
    packet Chunk { data: byte[remaining() - 4]; crc: uint32 checksum(Crc32, ..crc) order(little); }
    packet Perhaps { summed: bool; kind: byte; sum: uint16 checksum(internet, ..) when(summed); }
    packet Network { src: byte[4] as Ipv4Addr; dst: byte[4] as Ipv4Addr; payload: byte[remaining()] pseudo(src, dst); }
    packet Transport { sum: uint16 checksum(internet_or_zero, .., pseudo(17)); data: byte[remaining()]; }
}

lawful!(Summed, Odd, Partial, Chunk, Perhaps, Network, Transport);

/// CRC-32 of ISO 3309.
pub(crate) struct Crc32;

impl Checksum for Crc32 {
    fn compute(covered: &Covered<'_>) -> u64 {
        let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
        let bytes = covered.parts().into_iter().flatten();
        (!bytes.fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))).into()
    }
}

const SRC: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const DST: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 2);

#[test]
fn the_internet_checksum_is_that_of_rfc_1071() {
    // The example of section 3 sums to 0xddf2.
    let data = [0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7];
    let wire = built(&SummedBuilder { data: &data, ..Default::default() });
    assert_eq!(wire[..2], [0x22, 0x0d]);
    assert!(Summed::parse(&wire).unwrap().verify_sum());
}

#[test]
fn a_wrong_checksum_parses_and_fails_only_on_request() {
    assert!(!Summed::parse(&[0x22, 0x0d, 1]).unwrap().verify_sum());
}

#[test]
fn a_checksum_at_an_odd_offset_counts_as_zeros() {
    let wire = built(&OddBuilder { kind: 1, data: &[2, 3], ..Default::default() });
    assert_eq!(wire, [1, 0xfb, 0xfd, 2, 3]);
    assert!(Odd::parse(&wire).unwrap().verify_sum());
}

#[test]
fn a_range_leaves_other_fields_uncovered() {
    assert_eq!(
        built(&PartialBuilder { skip: 9, a: 1, b: 2, ..Default::default() }),
        [9, 1, 2, 0xfe, 0xfd]
    );
}

#[test]
fn a_user_algorithm_gives_its_published_check_value() {
    let wire = built(&ChunkBuilder { data: b"123456789", ..Default::default() });
    assert_eq!(wire, b"123456789\x26\x39\xf4\xcb");
    assert!(Chunk::parse(&wire).unwrap().verify_crc());
    assert!(!Chunk::parse(b"023456789\x26\x39\xf4\xcb").unwrap().verify_crc());
}

#[test]
fn an_optional_checksum_is_written_when_its_condition_holds() {
    let builder = PerhapsBuilder { summed: true, kind: 2, ..Default::default() };
    assert_eq!(built(&builder), [1, 2, 0xfe, 0xfd]);
    assert_eq!(built(&PerhapsBuilder { summed: false, ..builder }), [0, 2]);
    assert!(Perhaps::parse(&[0, 2]).unwrap().verify_sum());
}

#[test]
fn the_enclosing_layer_gives_the_pseudo_header() {
    // 0a00 + 0001 + 0a00 + 0002, protocol 0011, length 0004 and data 0102 come to 151a.
    let transport = TransportBuilder { data: &[1, 2], ..Default::default() };
    let wire = built(&NetworkBuilder { src: SRC, dst: DST, payload: &transport });
    assert_eq!(wire[8..], [0xea, 0xe5, 1, 2]);

    let network = Network::parse(&wire).unwrap();
    assert_eq!(built(&network.pseudo_header().around(transport)), wire[8..]);
    let view = Transport::parse(network.payload()).unwrap();
    assert!(view.verify_sum(network.pseudo_header()));
    assert!(!view.verify_sum(PseudoHeader::V4 { src: SRC, dst: SRC }));
}

#[test]
fn a_transport_alone_has_no_pseudo_header() {
    assert_eq!(refused(&TransportBuilder::default()), ("sum", BuildErrorKind::NoPseudoHeader));
}

#[test]
fn zero_means_no_checksum_over_ipv4_alone() {
    let view = Transport::parse(&[0, 0, 1]).unwrap();
    assert!(view.verify_sum(PseudoHeader::V4 { src: SRC, dst: DST }));
    assert!(
        !view.verify_sum(PseudoHeader::V6 { src: Ipv6Addr::LOCALHOST, dst: Ipv6Addr::LOCALHOST })
    );

    // Protocol 0011, length 0004 and data ffea come to ffff, whose complement is 0.
    let transport = TransportBuilder { data: &[0xff, 0xea], ..Default::default() };
    assert_eq!(built(&PseudoHeader::UNSPECIFIED.around(transport)), [0xff, 0xff, 0xff, 0xea]);
}
