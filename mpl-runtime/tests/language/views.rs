//! The three ways to parse, and header views.

use mpl_runtime::{Cause, mpl};

use crate::{incomplete, malformed};

mpl! {
    /// A datagram.
    ///
    /// More about it.
    packet Datagram {
        /// Whom it is for.
        port: byte;
        length: byte;
        payload: byte[length - 2];
    }
    packet Listing { id: uint16; count: byte; items: array(count) of uint16; }
}

lawful!(Datagram, Listing);

#[test]
fn parse_ignores_what_follows_prefix_returns_it_and_exact_refuses_it() {
    let wire = b"\x07\x04abXY";
    assert_eq!(Datagram::parse(wire).unwrap().as_bytes(), b"\x07\x04ab");
    assert_eq!(Datagram::parse_prefix(wire).unwrap().1, b"XY");
    assert_eq!(malformed(Datagram::parse_exact(wire)), ("", 4, Cause::TrailingBytes));
}

#[test]
fn a_slice_borrows_the_input_and_outlives_its_view() {
    let wire = *b"\x07\x04ab";
    let payload = Datagram::parse(&wire).unwrap().payload();
    assert!(std::ptr::eq(payload, &raw const wire[2..]));
}

#[test]
fn a_header_view_gives_what_there_is_of_the_payload() {
    let cut = DatagramHeader::parse(b"\x07\x09ab").unwrap();
    assert_eq!((cut.port(), cut.payload(), cut.cut_off()), (7, &b"ab"[..], 5));
    let whole = DatagramHeader::parse(b"\x07\x03ab").unwrap();
    assert_eq!((whole.payload(), whole.cut_off()), (&b"a"[..], 0));
}

#[test]
fn a_header_view_still_validates_the_header() {
    assert_eq!(incomplete(DatagramHeader::parse(&[7])), ("length", 1, 1));
    assert_eq!(malformed(DatagramHeader::parse(&[7, 1])), ("payload", 2, Cause::NegativeSize));
}

#[test]
fn without_a_payload_the_header_is_the_leading_fixed_fields() {
    let header = ListingHeader::parse(&[0, 5, 9, 1]).unwrap();
    assert_eq!((header.id(), header.count(), header.unparsed()), (5, 9, &[1][..]));
}

#[test]
fn debug_shows_each_field_by_name() {
    let view = Listing::parse(&[0, 5, 2, 0, 1, 0, 2]).unwrap();
    assert_eq!(format!("{view:?}"), "Listing { id: 5, count: 2, items: [1, 2] }");
}

#[test]
fn the_descriptor_has_names_positions_and_docs() {
    let descriptor = Datagram::DESCRIPTOR;
    assert_eq!((descriptor.name(), descriptor.doc), ("Datagram", "A datagram."));
    let fields: Vec<_> =
        descriptor.scope.fields.iter().map(|field| (field.name(), field.position)).collect();
    assert_eq!(fields, [("port", Some(0)), ("length", Some(8)), ("payload", Some(16))]);
    assert_eq!(descriptor.field("port").unwrap().doc, "Whom it is for.");
}
