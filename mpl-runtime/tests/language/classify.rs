//! Arms chosen by integers, ranges, strings, booleans and guards.

use mpl_runtime::{BuildErrorKind, Cause, mpl};

use crate::{built, malformed, refused};

mpl! {
    packet Message {
        kind: byte;
        classify (kind) {
            0 => Quit,
            1 => Move { x: byte; speed: byte default(3); }
            2 => Count(uint16),
            3 | 10..=19 => Ranged { data: byte[1]; }
            _ => Other { data: byte[remaining()]; }
        }
    }
    packet Request {
        name: string[prefix(byte)];
        classify (name) { "exec" => Exec { command: string[prefix(byte)]; } "shell" => Shell, _ => Other }
    }
    packet Number {
        wide: bit[1];
        unit: bit[7];
        value: classify (wide) { true => Long(uint16), false => Narrow(byte) }
    }
    packet Guarded(server: bool) {
        code: byte;
        classify (code) { 30 when (server) => Reply(byte), 30 => Init, 31 => Done }
    }
    packet Boxed {
        kind: byte variant { 1 => Text, 2 => Pair };
        length: byte;
        classify (kind)[length] { Text => Text(string[remaining()]), Pair => Pair { a: byte; b: byte; } }
        end: byte const(0xee);
    }
    packet BySize { classify (remaining()) { 1 => Short(byte), 2 => Long(uint16) } }
    packet Tree {
        outer: byte;
        classify (outer) {
            1 => Branch { inner: byte; leaf: classify (inner) { 1 => Left, 2 => Right(byte) } }
        }
    }
}

lawful!(Message, Request, Number, Guarded, Boxed, BySize, Tree);

#[test]
fn a_tag_chooses_the_arm() {
    let body = |wire| Message::parse_exact(wire).unwrap().body();
    assert!(matches!(body(&[0]), MessageBody::Quit));
    assert!(matches!(body(&[1, 5, 6]), MessageBody::Move { x: 5, speed: 6 }));
    assert!(matches!(body(&[2, 1, 0]), MessageBody::Count(256)));
    for ranged in [&[3, 7], &[10, 7], &[19, 7]] {
        assert!(matches!(body(ranged), MessageBody::Ranged { data: [7] }));
    }
    for other in [&[9, 7], &[20, 7]] {
        assert!(matches!(body(other), MessageBody::Other { data: [7] }));
    }
}

#[test]
fn an_arm_with_one_value_derives_the_tag() {
    assert_eq!(built(&MessageBodyBuilder::Quit), [0]);
    assert_eq!(built(&MessageBodyBuilder::Count(256)), [2, 1, 0]);
    assert_eq!(built(&MessageBodyBuilder::Move { x: 5, speed: None }), [1, 5, 3]);
}

#[test]
fn an_arm_with_several_values_takes_the_tag_and_checks_it() {
    assert_eq!(built(&MessageBodyBuilder::Ranged { kind: 12, data: [7] }), [12, 7]);
    assert_eq!(built(&MessageBodyBuilder::Other { kind: 99, data: b"x" }), b"cx");
    let wrong_arm = ("body", BuildErrorKind::WrongArm);
    assert_eq!(refused(&MessageBodyBuilder::Ranged { kind: 20, data: [7] }), wrong_arm);
    assert_eq!(refused(&MessageBodyBuilder::Other { kind: 1, data: b"x" }), wrong_arm);
}

#[test]
fn a_string_is_a_tag() {
    assert_eq!(built(&RequestBodyBuilder::Exec { command: "ls" }), b"\x04exec\x02ls");
    assert_eq!(built(&RequestBodyBuilder::Other { name: "env" }), b"\x03env");
    assert_eq!(refused(&RequestBodyBuilder::Other { name: "shell" }).1, BuildErrorKind::WrongArm);
    assert!(matches!(Request::parse(b"\x05shell").unwrap().body(), RequestBody::Shell));
    assert!(matches!(Request::parse(b"\x04shel").unwrap().body(), RequestBody::Other));
}

#[test]
fn a_flag_is_a_tag() {
    let builder =
        NumberBuilder { unit: 1, value: NumberValueBuilder::Long(2), ..Default::default() };
    assert_eq!(built(&builder), [0x81, 0, 2]);
    assert!(matches!(Number::parse(&[1, 2]).unwrap().value(), NumberValue::Narrow(2)));
}

#[test]
fn a_guard_tells_arms_of_one_tag_apart() {
    assert!(matches!(Guarded::parse(&[30, 1], true).unwrap().body(), GuardedBody::Reply(1)));
    assert!(matches!(Guarded::parse(&[30, 1], false).unwrap().body(), GuardedBody::Init));
    assert_eq!(built(&GuardedBodyBuilder::Init.with(false)), [30]);
    assert_eq!(refused(&GuardedBodyBuilder::Init.with(true)).1, BuildErrorKind::WrongArm);
    assert_eq!(refused(&GuardedBodyBuilder::Reply(1).with(false)).1, BuildErrorKind::WrongArm);
}

#[test]
fn a_tag_without_an_arm_is_malformed() {
    assert_eq!(malformed(Guarded::parse(&[32], true)), ("body", 1, Cause::NoArm));
}

#[test]
fn a_size_bounds_the_arm_which_must_fill_it() {
    assert_eq!(built(&BoxedBodyBuilder::Text("hi")), b"\x01\x02hi\xee");
    assert_eq!(malformed(Boxed::parse(&[2, 1, 7, 7, 0xee])), ("b", 3, Cause::Overrun));
    assert_eq!(malformed(Boxed::parse(&[2, 3, 7, 7, 7, 0xee])), ("body", 4, Cause::TrailingBytes));
}

#[test]
fn the_remaining_input_can_choose_the_arm() {
    assert!(matches!(BySize::parse(&[1]).unwrap().body(), BySizeBody::Short(1)));
    assert!(matches!(BySize::parse(&[0, 1]).unwrap().body(), BySizeBody::Long(1)));
}

#[test]
fn an_inner_classify_derives_its_own_tag() {
    let leaf = TreeBranchLeafBuilder::Right(9);
    assert_eq!(built(&TreeBodyBuilder::Branch { leaf }), [1, 2, 9]);
}

#[test]
fn the_one_field_of_an_arm_may_have_bounds() {
    use mpl_runtime::Build;
    mpl! { packet Part { tag: byte; classify (tag) { 0 => Tuple(byte min(2)), 1 => Empty } } }
    assert!(matches!(Part::parse(&[0, 2]).unwrap().body(), PartBody::Tuple(2)));
    assert_eq!(
        Part::parse(&[0, 1]).unwrap_err().kind(),
        mpl_runtime::ErrorKind::Malformed(Cause::BelowMin)
    );
    assert!(PartBodyBuilder::Tuple(1).to_bytes().is_err());
    mpl_runtime::laws::check::<Part>();
}
