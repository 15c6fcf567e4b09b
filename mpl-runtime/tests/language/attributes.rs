//! `min`, `max`, `const`, `default`, `value` and `align`; labels, and the functions on fields.

use mpl_runtime::{BuildErrorKind, Cause, mpl};

use crate::{built, malformed, refused};

mpl! {
    packet Bounded { low: byte min(2) max(9); high: byte min(low); name: byte[prefix(byte)] max(3); }
    packet Preset { version: byte const(4); ttl: byte default(64); floor: byte min(5); tag: string[2] default("ok"); }
    packet Reserved { reserved: bit[4] value(0); kind: bit[4]; }
    packet Summary {
        size: byte value(sizeof(numbers));
        count: byte value(array_length(numbers));
        total: byte value(offset(end));
        numbers: array[until(0)] of uint16;
        end: label;
    }
    packet Complement { code: byte; check: byte const(255 - code); }
    packet PaddedAfter { name: byte[prefix(byte)] align(32); next: byte; }
    packet PaddedWithin { words: byte; data: byte[words * 4 - 1] align(32); }
    packet Operators(a: i16, b: u8) {
        sum: int32 const(a + b * 2 - (a << 1));
        parts: int32 const(a / 4 + a % 4 + (b >> 1));
        masks: byte const(b & 6 | 1);
        choice: byte const(if a < 0 && !(b == 0) { 1 } else if a >= 9 || b > 9 { 2 } else { b'x' });
    }
}

lawful!(Bounded, Preset, Reserved, Summary, Complement, PaddedAfter, PaddedWithin, Operators);

#[test]
fn a_parser_checks_min_and_max() {
    assert!(Bounded::parse(b"\x02\x02\x03abc").is_ok());
    assert!(Bounded::parse(&[9, 9, 0]).is_ok());
    assert_eq!(malformed(Bounded::parse(&[1, 9, 0])), ("low", 0, Cause::BelowMin));
    assert_eq!(malformed(Bounded::parse(&[10, 10, 0])), ("low", 0, Cause::AboveMax));
    assert_eq!(malformed(Bounded::parse(&[5, 4, 0])), ("high", 1, Cause::BelowMin));
    assert_eq!(malformed(Bounded::parse(b"\x02\x02\x04abcd")), ("name", 3, Cause::AboveMax));
}

#[test]
fn a_builder_checks_min_and_max() {
    let valid = BoundedBuilder { low: 5, high: 5, ..Default::default() };
    assert_eq!(built(&valid), [5, 5, 0]);
    assert_eq!(refused(&BoundedBuilder { low: 1, ..valid }), ("low", BuildErrorKind::OutOfRange));
    assert_eq!(refused(&BoundedBuilder { high: 4, ..valid }), ("high", BuildErrorKind::OutOfRange));
    assert_eq!(
        refused(&BoundedBuilder { name: b"abcd", ..valid }),
        ("name", BuildErrorKind::OutOfRange)
    );
}

#[test]
fn a_default_builder_has_constants_defaults_and_minimums() {
    assert_eq!(built(&PresetBuilder::default()), b"\x04\x40\x05ok");
    assert_eq!(malformed(Preset::parse(b"\x06\x40\x05ok")), ("version", 0, Cause::Constant));
}

#[test]
fn a_value_is_written_but_not_required() {
    let view = Reserved::parse(&[0xf3]).unwrap();
    assert_eq!(view.reserved(), 0xf);
    assert_eq!(built(&view), [0xf3]);
    assert_eq!(built(&view.to_builder()), [0x03]);
}

#[test]
fn a_value_can_measure_later_fields() {
    let wire = built(&SummaryBuilder { numbers: &[0x0102, 0x0304], ..Default::default() });
    assert_eq!(wire, [5, 2, 8, 1, 2, 3, 4, 0]);
    assert_eq!(Summary::parse(&wire).unwrap().end(), 8);
}

#[test]
fn a_constant_can_depend_on_an_earlier_field() {
    assert_eq!(built(&ComplementBuilder { code: 0x0f, ..Default::default() }), [0x0f, 0xf0]);
    assert_eq!(malformed(Complement::parse(&[0x0f, 0xf1])), ("check", 1, Cause::Constant));
}

#[test]
fn align_pads_after_a_field_and_a_rebuild_keeps_the_padding() {
    let builder = PaddedAfterBuilder { name: b"a", next: 9, ..Default::default() };
    assert_eq!(built(&builder), b"\x01a\0\0\x09");
    assert_eq!(built(&PaddedAfterBuilder { name: b"abc", ..builder }), b"\x03abc\x09");

    let view = PaddedAfter::parse(b"\x01aXY\x09").unwrap();
    assert_eq!((view.name(), view.name_padding(), view.next()), (&b"a"[..], &b"XY"[..], 9));
    assert_eq!(built(&view), b"\x01aXY\x09");
}

#[test]
fn align_pads_within_a_field_whose_size_ends_on_the_boundary() {
    assert_eq!(
        built(&PaddedWithinBuilder { data: b"abcd", ..Default::default() }),
        b"\x02abcd\0\0\0"
    );
}

#[test]
fn operators_mean_what_they_do_in_rust() {
    let operators = OperatorsBuilder::default();
    assert_eq!(built(&operators.with(-7, 13)), [0, 0, 0, 33, 0, 0, 0, 2, 5, 1]);
    assert_eq!(built(&operators.with(9, 0)), [255, 255, 255, 247, 0, 0, 0, 3, 1, 2]);
    assert_eq!(built(&operators.with(0, 0))[9], b'x');
}
