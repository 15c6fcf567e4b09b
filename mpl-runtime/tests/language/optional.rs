//! Fields under `when`.

use mpl_runtime::{BuildErrorKind, Cause, mpl};

use crate::{built, malformed, refused};

mpl! {
    packet Flagged { keyed: bit[1]; bare: bit[1]; kind: bit[6]; key: uint16 when(keyed); note: string[prefix(byte)] when(!bare); }
    packet Versioned { version: byte; extra: byte when(version >= 2); }
    packet Extended { code: byte; detail: uint16 when(remaining() > 0); }
}

lawful!(Flagged, Versioned, Extended);

#[test]
fn a_flag_is_derived_from_the_presence_of_its_field() {
    let none = FlaggedBuilder { kind: 1, ..Default::default() };
    assert_eq!(built(&none), [0b0100_0001]);
    assert_eq!(
        built(&FlaggedBuilder { key: Some(5), note: Some("a"), ..none }),
        b"\x81\0\x05\x01a"
    );
}

#[test]
fn an_absent_field_reads_as_none() {
    let view = Flagged::parse_exact(b"\x01\x01a").unwrap();
    assert_eq!((view.key(), view.note()), (None, Some("a")));
    assert_eq!(Versioned::parse(&[1, 7]).unwrap().extra(), None);
    assert_eq!(Versioned::parse(&[2, 7]).unwrap().extra(), Some(7));
}

#[test]
fn presence_must_agree_with_the_condition() {
    let presence = ("extra", BuildErrorKind::Presence);
    assert_eq!(refused(&VersionedBuilder { version: 1, extra: Some(7) }), presence);
    assert_eq!(refused(&VersionedBuilder { version: 2, extra: None }), presence);
}

#[test]
fn a_field_that_depends_on_the_remaining_input_ends_the_packet() {
    assert_eq!(Extended::parse(&[1]).unwrap().detail(), None);
    assert_eq!(Extended::parse(&[1, 0, 2]).unwrap().detail(), Some(2));
    assert_eq!(malformed(Extended::parse(&[1, 0, 2, 3])), ("detail", 3, Cause::TrailingBytes));
}
