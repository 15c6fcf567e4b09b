extern crate std;

use std::{vec, vec::Vec};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{BLOCK, STRIDE, fold, partial, sum};

/// RFC 1071 as written: one big-endian word at a time, with end-around carry.
fn naive(bytes: &[u8]) -> u16 {
    bytes.chunks(2).fold(0, |sum: u16, pair| {
        let word = u16::from_be_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]);
        let (sum, carry) = sum.overflowing_add(word);
        sum.wrapping_add(carry.into())
    })
}

fn noise(len: usize) -> Vec<u8> {
    let mut state = 1071u32;
    let next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        state.to_be_bytes()[0]
    };
    std::iter::repeat_with(next).take(len).collect()
}

fn check(bytes: &[u8]) {
    assert_eq!(sum(bytes), naive(bytes), "{} bytes", bytes.len());
    assert!(partial(bytes) < 1 << 40, "{} bytes", bytes.len());
}

#[test]
fn rfc_1071_example() {
    assert_eq!(sum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), 0xddf2);
}

#[test]
fn every_short_length_and_alignment() {
    for bytes in [noise(308), vec![0xff; 308], vec![0; 308]] {
        for start in 0..8 {
            for len in 0..=300 {
                check(&bytes[start..][..len]);
            }
        }
    }
}

#[test]
fn lengths_around_a_block() {
    for bytes in [noise(3 * BLOCK), vec![0xff; 3 * BLOCK]] {
        for edge in [BLOCK, BLOCK + STRIDE, 2 * BLOCK] {
            for len in edge - 3..=edge + 3 {
                check(&bytes[..len]);
            }
        }
    }
}

#[test]
fn megabytes_do_not_overflow_the_lanes() {
    let ones = vec![0xff; 5 << 20];
    check(&ones);
    check(&ones[1..]);
    check(&noise(1 << 20));
}

#[test]
fn one_set_bit_is_never_lost() {
    for at in 0..255 {
        let mut bytes = [0; 255];
        bytes[at] = 1;
        check(&bytes);
        check(&bytes[..=at]);
    }
}

#[test]
fn fold_keeps_every_carry() {
    for partial in [0, 0xffff, 0x1_0000, 0x1_ffff, 0x1_ffff_ffff, u64::MAX - 1, u64::MAX] {
        assert_eq!(fold(partial), naive(&partial.to_ne_bytes()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1071),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn partials_add_up(
        bytes in prop::collection::vec(any::<u8>(), 1..2000),
        cut: prop::sample::Index,
    ) {
        let (front, back) = bytes.split_at(cut.index(bytes.len()) & !1);
        prop_assert_eq!(sum(&bytes), naive(&bytes));
        prop_assert_eq!(fold(partial(front).wrapping_add(partial(back))), naive(&bytes));
    }
}
