//! Generated code among a caller's own names, lints and macros.

use crate::built;

/// No prelude, and the strictest lints that callers set.
#[no_implicit_prelude]
#[deny(
    warnings,
    missing_docs,
    missing_copy_implementations,
    rust_2018_idioms,
    trivial_casts,
    trivial_numeric_casts
)]
#[deny(
    unused_qualifications,
    unused_results,
    unused_lifetimes,
    single_use_lifetimes,
    variant_size_differences
)]
#[deny(clippy::pedantic, clippy::nursery, clippy::arithmetic_side_effects, clippy::as_conversions)]
#[deny(
    clippy::indexing_slicing,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::unreachable
)]
#[deny(
    clippy::integer_division,
    clippy::default_numeric_fallback,
    clippy::shadow_unrelated,
    clippy::shadow_reuse
)]
#[deny(
    clippy::missing_docs_in_private_items,
    clippy::missing_inline_in_public_items,
    clippy::std_instead_of_core
)]
#[deny(clippy::allow_attributes, clippy::wildcard_enum_match_arm, clippy::let_underscore_must_use)]
#[deny(
    clippy::inline_always,
    clippy::missing_errors_doc,
    clippy::must_use_candidate,
    clippy::similar_names
)]
mod strict {
    ::mpl_runtime::mpl! {
        pub(super) variant Kind: byte { 1 => Data, 2 => Text }
        pub(super) packet Outer(order: ByteOrder, limit: u8) order(order) {
            version: bit[3] const(1);
            keyed: bit[1];
            level: bit[12] max(limit);
            kind: byte as Kind;
            sum: uint16 checksum(internet, ..);
            key: int24 when(keyed);
            name: string[until(0)] align(32);
            count: custom crate::custom::Varint;
            items: array(count) { id: uint64; tags: array[prefix(byte)] of uint16 lazy; };
            classify (kind)[prefix(uint16)] {
                Data => Data(Inner),
                Text when (level > 0) => Text { text: string[remaining()] default("x"); }
                _ => Other,
            }
            here: label;
            src: byte[4] as ::core::net::Ipv4Addr;
            dst: byte[4];
            payload: byte[remaining()] pseudo(src, dst);
        }
        pub(super) packet Inner {
            sum: uint16 checksum(internet_or_zero, .., pseudo(17));
            word: byte[2];
            classify (word) { "ab" => Known, _ => Unknown }
        }
    }
}

mod shadowing {
    mpl_runtime::mpl! {
        pub(super) variant Some: byte { 1 => None, 2 => Ok }
        pub(super) packet Result { default: byte as Some; option: Option(1, true, 0) when(default == Ok); }
        pub(super) packet Option(bytes: u8, args: bool, gen: u8) {
            type: byte;
            self: byte min(gen);
            start: byte[bytes] max(self);
            clone: byte when(args);
        }
    }
}

macro_rules! fixed {
    ($vis:vis $name:ident, $field:ident: $ty:ident, $size:expr, $typed:ty) => {
        mpl_runtime::mpl! { $vis packet $name { $field: $ty; data: byte[$size * 2]; to: byte[4] as $typed; } }
    };
}

fixed!(pub(crate) Stamped, stamp: uint16, 1 + 1, std::net::Ipv4Addr);

lawful!(strict::Outer, strict::Inner, shadowing::Result, shadowing::Option, Stamped);

#[test]
fn keywords_and_the_names_of_generated_locals_can_name_fields() {
    let builder = shadowing::OptionBuilder { r#type: 1, self_: 2, start: b"a", clone: Some(3) };
    assert_eq!(built(&builder.with(1, true, 2)), b"\x01\x02a\x03");
}

#[test]
fn a_macro_can_write_a_spec_and_its_expressions_keep_their_grouping() {
    let builder = StampedBuilder { stamp: 1, data: *b"abcd", to: [1, 2, 3, 4].into() };
    assert_eq!(built(&builder), b"\0\x01abcd\x01\x02\x03\x04");
}
