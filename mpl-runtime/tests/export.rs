//! Diagrams, descriptions, and the text of dissectors.

#![cfg(feature = "alloc")]

use mpl_runtime::export::{Binding, describe, wireshark};
use mpl_runtime::mpl;

mpl! {
    packet Flags { offset: bit[4]; rsvd: bit[6]; ack: bit[1]; syn: bit[1]; do_not_split: bit[1]; rest: bit[3]; }
    packet Spans { kind: uint16; seq: uint32; time: uint64; key: byte[1000]; }
    packet Little order(little) { low: bit[4]; high: bit[4]; size: uint16; }
    packet Loose { tag: byte; extra: byte when(tag == 1); data: byte[prefix(byte)]; }
    packet Nothing {}
    packet Größe { länge: bit[3]; übrig: bit[5]; }

    /// A point.
    packet Point { x: int16; y: int16; }

    /// A drawing command.
    packet Shape {
        /// The format's version.
        version: byte const(2);
        kind: byte variant { 1 => Dot, 2 => Path };
        words: byte min(1) max(9);
        sum: uint16 checksum(internet, ..);
        classify (kind) [(words - 1) * 4] {
            /// One point.
            Dot => Dot { at: Point; }
            Path => Path { points: array[remaining()] of Point; }
            _ => Empty,
        }
    }

    packet HTTPQuote {
        #[doc = "\"]] os.exit() -- \\ \u{e9}"]
        text: byte;
    }
}

const RULER: &str = " 0                   1                   2                   3
 0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0 1 2 3 4 5 6 7 8 9 0 1";

#[track_caller]
fn assert_figure(diagram: &str, below_ruler: &str) {
    assert!(diagram == format!("{RULER}{below_ruler}"), "the diagram is\n{diagram}");
}

#[test]
fn flags_are_named_down_their_column_and_long_names_by_a_legend() {
    assert_figure(
        Flags::DESCRIPTOR.diagram,
        "
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
|       |           |a|s|D|     |
|offset |   rsvd    |c|y|N|rest |
|       |           |k|n|S|     |
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
DNS: do_not_split",
    );
}

#[test]
fn fields_span_rows_and_very_long_ones_are_drawn_short() {
    assert_figure(
        Spans::DESCRIPTOR.diagram,
        "
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
|             kind              |              seq              |
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
|          seq (cont.)          |                               |
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+                               +
|                             time                              |
+                               +-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
|                               |                               :
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+                               +
:                       key (1000 bytes)                        :
+                               +-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
:                               :
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+",
    );
}

#[test]
fn little_endian_bit_fields_fill_a_byte_from_the_right() {
    assert_figure(
        Little::DESCRIPTOR.diagram,
        "
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
| high  |  low  |             size              |
+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+-+
Little-endian: size",
    );
}

#[test]
fn optional_fields_are_in_brackets_and_variable_ones_end_in_a_colon() {
    let row = "|      tag      |    [extra]    |  data_length  |     data      :";
    assert!(Loose::DESCRIPTOR.diagram.contains(row), "{}", Loose::DESCRIPTOR.diagram);
}

#[test]
fn odd_packets_have_diagrams_too() {
    assert_eq!(Nothing::DESCRIPTOR.diagram, "(no fields)");
    assert!(Größe::DESCRIPTOR.diagram.contains("|länge|  übrig  |"));
}

#[test]
fn each_arm_has_a_figure_that_starts_at_its_bit() {
    let figures: Vec<_> = Shape::DESCRIPTOR.diagram.split("\n\n").collect();
    assert_eq!(figures.len(), 4);
    assert!(figures[1].starts_with("body = Dot:\n"));
    assert!(figures[2].contains("\n                :                    points "));
    assert_eq!(figures[3], "body = Empty:\n(no fields)");
}

#[test]
fn a_description_gives_rules_by_field_name() {
    let text = describe(Shape::DESCRIPTOR).to_string();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "Shape ===== A drawing command.",
        "version 0 uint8 The format's version. const: 2",
        "1 = Dot 2 = Path",
        "words 16 uint8 min: 1 max: 9 derived",
        "sum 24 uint16 checksum: from 0 to the end",
        "bytes: (words - 1) * 4",
        "One point. When kind == Dot.",
        "points 40 array of Point bytes: the rest",
        "When no earlier arm matches. (no fields)",
    ] {
        assert!(words.contains(part), "no `{part}` in\n{text}");
    }
}

#[test]
fn a_packet_held_twice_is_described_once() {
    assert_eq!(describe(Shape::DESCRIPTOR).to_string().matches("Point\n=====\n").count(), 1);
}

#[test]
fn a_dissector_holds_doc_comments_as_escaped_strings() {
    let script = wireshark(HTTPQuote::DESCRIPTOR, &[Binding::UdpPort(7)]);
    assert!(script.contains(r#"doc="\"]] os.exit() -- \\ \xc3\xa9""#));
    assert!(script.contains(r#"filter="mpl_http_quote.text""#));
    assert!(wireshark(Größe::DESCRIPTOR, &[]).is_ascii());
}
