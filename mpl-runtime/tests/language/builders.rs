//! Layers, buffers and overrides.

use mpl_runtime::{Build, BuildErrorKind, mpl};

use crate::{built, refused};

mpl! {
    packet Layer { version: bit[4] const(1); words: bit[4]; hops: byte; sum: uint16 checksum(internet, ..payload); length: byte; options: byte[words * 2]; payload: byte[length]; }
    packet Tagged { kind: byte; classify (kind) { 1 => One(byte), 2 => Two } }
    packet Short { length: byte; payload: byte[length]; }
}

lawful!(Layer, Tagged, Short);

fn short(payload: &dyn Build) -> ShortBuilder<'_> {
    ShortBuilder { payload, ..Default::default() }
}

#[test]
fn encoded_elements_are_checked_and_counted() {
    use mpl_runtime::{Build, Encoded, Varint};
    mpl_runtime::mpl! {
        packet Word { text: string[prefix(custom Varint)]; }
        packet Words { words: array(prefix(byte)) of Word; }
    }
    let build = |bytes| WordsBuilder { words: &Encoded(bytes), ..Default::default() }.to_bytes();
    assert_eq!(build(b"\x01a\x02bc").unwrap(), b"\x02\x01a\x02bc");
    assert!(build(b"\x01a\x02b").is_err());
    // DWARF 5, section 7.6, has 12,857 as its example.
    let long = WordBuilder { text: &"x".repeat(12_857), ..Default::default() }.to_bytes().unwrap();
    assert_eq!(long[..2], [0xb9, 100]);
    mpl_runtime::laws::check::<Words>();
}

#[test]
fn a_payload_is_bytes_a_builder_a_view_or_a_pair() {
    let view = Short::parse(b"\x01v").unwrap();
    assert_eq!(built(&short(&short(b"ab"))), b"\x03\x02ab");
    assert_eq!(built(&short(&view)), b"\x02\x01v");
    assert_eq!(built(&short(&("a", short(&vec![b'b'])))), b"\x03a\x01b");
}

#[test]
fn a_small_buffer_is_reported_with_the_shortfall() {
    let builder = short(b"abcd");
    assert_eq!(builder.size(), Ok(5));
    assert_eq!(builder.build(&mut [0; 5]).unwrap(), b"\x04abcd");
    for room in 0..5 {
        let error = builder.build(&mut vec![0; room]).unwrap_err();
        assert_eq!(error.kind(), BuildErrorKind::Full { needed: 5 - room });
    }
}

#[test]
fn appending_keeps_what_is_there_and_a_failure_adds_nothing() {
    let mut buffer = ::bytes::BytesMut::from("x");
    short(&::bytes::Bytes::from("ab")).append_to(&mut buffer).unwrap();
    assert!(short(&[0; 256]).append_to(&mut buffer).is_err());
    assert_eq!(buffer, "x\x02ab");
}

#[test]
fn overrides_craft_wrong_packets() {
    let right = LayerBuilder { payload: b"ab", ..Default::default() };
    assert_eq!(built(&right), b"\x10\0\xed\xff\x02ab");
    let overrides =
        LayerOverrides { version: Some(6), words: Some(15), sum: Some(0xdead), length: Some(9) };
    assert_eq!(built(&LayerBuilder { overrides, ..right }), b"\x6f\0\xde\xad\x09ab");

    let overrides = TaggedOverrides { kind: Some(7) };
    assert_eq!(built(&TaggedBuilder { body: TaggedBodyBuilder::One(5), overrides }), [7, 5]);
}

#[test]
fn an_overridden_length_frees_the_size_and_the_checksum_covers_it() {
    let overrides = LayerOverrides { length: Some(1), ..Default::default() };
    let wire = built(&LayerBuilder { payload: &[0; 300], overrides, ..Default::default() });
    assert_eq!((wire.len(), wire[4]), (305, 1));
    assert!(Layer::parse(&wire).unwrap().verify_sum());
}

#[test]
fn an_override_must_still_fit_its_field() {
    let overrides = LayerOverrides { words: Some(16), ..Default::default() };
    assert_eq!(
        refused(&LayerBuilder { overrides, ..Default::default() }),
        ("words", BuildErrorKind::OutOfRange)
    );
}

#[test]
fn a_view_rebuilds_with_a_wrong_checksum_and_its_builder_with_the_right_one() {
    let view = Layer::parse(b"\x10\0\xde\xad\0").unwrap();
    assert_eq!(view.overrides().sum, Some(0xdead));
    assert_eq!(built(&view), b"\x10\0\xde\xad\0");
    assert_eq!(built(&view.to_builder()), b"\x10\0\xef\xff\0");
}
