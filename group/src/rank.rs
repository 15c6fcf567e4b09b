//! Members by their place in a view.

use std::ops::{Index, IndexMut};

/// The most members that a view can have.
pub const MAX_MEMBERS: usize = 64;

/// A member's place in the current view. One from the wire is made by [`Ranks::numbered`], so that
/// every rank is in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(u8);

impl Rank {
    /// The member that leads a view until it fails.
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn number(self) -> u8 {
        self.0
    }

    fn bit(self) -> u64 {
        1u64.wrapping_shl(self.0.into())
    }
}

/// A set of ranks, which as an iterator gives the lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ranks(u64);

impl Ranks {
    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    /// Those of these ranks that are among `bits`.
    pub(crate) fn among(self, bits: u64) -> Self {
        Self(self.0 & bits)
    }

    /// The rank with this number, if it is one of these.
    pub(crate) fn numbered(self, number: u8) -> Option<Rank> {
        Some(Rank(number)).filter(|&rank| usize::from(number) < MAX_MEMBERS && self.contains(rank))
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn contains(self, rank: Rank) -> bool {
        self.0 & rank.bit() != 0
    }

    pub(crate) fn insert(&mut self, rank: Rank) {
        self.0 |= rank.bit();
    }

    pub(crate) fn set(&mut self, rank: Rank, present: bool) {
        *self = if present { self.with(rank) } else { self.without(rank) };
    }

    pub(crate) fn with(self, others: impl Into<Self>) -> Self {
        Self(self.0 | others.into().0)
    }

    pub(crate) fn without(self, others: impl Into<Self>) -> Self {
        Self(self.0 & !others.into().0)
    }

    /// Those for which `wanted` holds.
    pub(crate) fn such_that(self, mut wanted: impl FnMut(Rank) -> bool) -> Self {
        self.filter(|&rank| wanted(rank)).fold(Self(0), Self::with)
    }
}

impl From<Rank> for Ranks {
    fn from(rank: Rank) -> Self {
        Self(rank.bit())
    }
}

impl Iterator for Ranks {
    type Item = Rank;

    #[inline]
    fn next(&mut self) -> Option<Rank> {
        let lowest = u8::try_from(self.0.trailing_zeros()).ok().filter(|_| !self.is_empty())?;
        self.0 &= self.0.wrapping_sub(1);
        Some(Rank(lowest))
    }
}

/// A value for each member of the view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PerRank<T>(Vec<T>);

impl<T> PerRank<T> {
    pub(crate) fn ranks(&self) -> Ranks {
        (0..).zip(&self.0).map(|(number, _)| Rank(number)).fold(Ranks(0), Ranks::with)
    }

    pub(crate) fn values(&self) -> &[T] {
        &self.0
    }
}

impl<T> FromIterator<T> for PerRank<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().take(MAX_MEMBERS).collect())
    }
}

#[expect(clippy::indexing_slicing, reason = "a rank is below its view's size")]
impl<T> Index<Rank> for PerRank<T> {
    type Output = T;

    #[inline]
    fn index(&self, rank: Rank) -> &T {
        &self.0[usize::from(rank.0)]
    }
}

#[expect(clippy::indexing_slicing, reason = "a rank is below its view's size")]
impl<T> IndexMut<Rank> for PerRank<T> {
    #[inline]
    fn index_mut(&mut self, rank: Rank) -> &mut T {
        &mut self.0[usize::from(rank.0)]
    }
}
