//! The Internet checksum (RFC 1071), with incremental updates (RFC 1624).

use super::sum::{fold, partial, sum};
use super::{Change, Checksum, Covered, PseudoHeader};

/// The checksum of IPv4, ICMP and TCP: `internet` in a spec.
#[derive(Clone, Copy, Debug)]
pub struct Internet;

/// UDP's checksum, where 0 means that there is none and a sum of 0 is sent as 0xffff (RFC 768):
/// `internet_or_zero` in a spec.
#[derive(Clone, Copy, Debug)]
pub struct InternetOrZero;

impl Checksum for Internet {
    const UPDATE: Option<fn(u64, Change<'_>) -> u64> = Some(
        #[inline(always)]
        |stored, change| update(stored, change).into(),
    );

    #[inline(always)]
    fn compute(covered: &Covered<'_>) -> u64 {
        (!total(covered)).into()
    }

    /// One's complement has two zeros.
    #[inline]
    fn also_accepts(_: &Covered<'_>, stored: u64, computed: u64) -> bool {
        (stored, computed) == (0xffff, 0)
    }
}

impl Checksum for InternetOrZero {
    const UPDATE: Option<fn(u64, Change<'_>) -> u64> = Some(
        #[inline(always)]
        |stored, change| if stored == 0 { 0 } else { nonzero(update(stored, change)) },
    );

    #[inline(always)]
    fn compute(covered: &Covered<'_>) -> u64 {
        nonzero(!total(covered))
    }

    /// Over IPv6 the checksum may not be left out (RFC 8200 section 8.1).
    #[inline]
    fn also_accepts(covered: &Covered<'_>, stored: u64, _: u64) -> bool {
        stored == 0 && !matches!(covered.pseudo, Some((PseudoHeader::V6 { .. }, _)))
    }
}

#[inline]
fn nonzero(checksum: u16) -> u64 {
    if checksum == 0 { 0xffff } else { checksum.into() }
}

impl PseudoHeader {
    /// The sum of the pseudo-header alone, not complemented, for `length` bytes of `protocol`. It
    /// goes in the checksum's field where a device is to finish the checksum.
    #[inline]
    pub fn sum(self, protocol: u8, length: usize) -> u16 {
        fold(self.partial(protocol, length))
    }

    #[inline(always)]
    fn partial(self, protocol: u8, length: usize) -> u64 {
        let addresses = match self {
            Self::V4 { src, dst } => partial(&src.octets()).wrapping_add(partial(&dst.octets())),
            Self::V6 { src, dst } => partial(&src.octets()).wrapping_add(partial(&dst.octets())),
        };
        let rest = (length as u64).wrapping_add(protocol.into());
        addresses.wrapping_add(partial(&rest.to_be_bytes()))
    }
}

#[inline(always)]
fn total(covered: &Covered<'_>) -> u16 {
    // A closure here is not inlined, and the addresses then go through memory.
    let pseudo = match covered.pseudo {
        None => 0,
        Some((addresses, protocol)) => addresses.partial(protocol, covered.bytes.len()),
    };
    if covered.hole.is_empty() {
        return fold(pseudo.wrapping_add(partial(covered.bytes)));
    }
    let [before, _, after] = covered.parts();
    add(fold(pseudo.wrapping_add(partial(before))), sum_at(covered.hole.end, after))
}

/// RFC 1624 equation 3.
#[inline(always)]
fn update(stored: u64, Change { offset, old, new }: Change<'_>) -> u16 {
    let [.., high, low] = stored.to_be_bytes();
    !add(add(!u16::from_be_bytes([high, low]), !sum_at(offset, old)), sum_at(offset, new))
}

/// Bytes at an odd offset add to the other half of each word.
#[inline(always)]
fn sum_at(offset: usize, bytes: &[u8]) -> u16 {
    if offset.is_multiple_of(2) { sum(bytes) } else { sum(bytes).swap_bytes() }
}

#[inline]
fn add(a: u16, b: u16) -> u16 {
    let (sum, carry) = a.overflowing_add(b);
    sum.wrapping_add(carry.into())
}
