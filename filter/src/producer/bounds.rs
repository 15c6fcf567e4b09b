//! How long a packet must be for a program to match it.
//!
//! A read past the end rejects the packet. So one test can stand for all the reads that lie on
//! every way to a match, and it may come before them.

use crate::checker::MAX_PACKET;
use crate::program::{Operand, Operator, Step};

/// Lower bounds on a packet's length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Length {
    pub(super) least: u32,
    /// What the length exceeds X by, at least. Zero says nothing.
    pub(super) beyond_x: u32,
}

impl Length {
    /// What holds if either does.
    pub(super) fn either(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), beyond_x: self.beyond_x.min(other.beyond_x) }
    }

    pub(super) fn both(self, other: Self) -> Self {
        Self { least: self.least.max(other.least), beyond_x: self.beyond_x.max(other.beyond_x) }
    }

    /// What `step` itself needs. `None` if no packet is so long.
    pub(super) fn read_by(step: Step) -> Option<Self> {
        let (offset, size, indexed) = match step {
            Step::Read { size, offset, indexed } => (offset, size, indexed),
            Step::HeaderLength(offset) => (offset, 1, false),
            _ => (0, 0, false),
        };
        let end = offset.checked_add(size.into()).filter(|&end| end as usize <= MAX_PACKET)?;
        Some(Self { least: end, beyond_x: if indexed { end } else { 0 } })
    }

    /// What is left of it on the other side of `step`.
    pub(super) fn across(self, step: Step) -> Self {
        if matches!(step, Step::LoadX(_) | Step::HeaderLength(_)) {
            Self { beyond_x: 0, ..self }
        } else {
            self
        }
    }
}

/// What lies ahead of a step from which a match is possible.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ahead {
    /// What every way to a match needs.
    pub(super) needed: Length,
    /// The most that any way needs. To know more is of no use.
    pub(super) useful: Length,
}

/// For each step, what lies ahead, or `None` if it can only reject.
pub(super) fn look_ahead(steps: &[Step]) -> Vec<Option<Ahead>> {
    let mut ahead = vec![None::<Ahead>; steps.len()];
    for (at, &step) in steps.iter().enumerate().rev() {
        let of = |target: usize| ahead.get(target).copied().flatten();
        let after = match step {
            Step::Return(Operand::Number(0))
            | Step::Compute(Operator::Divide | Operator::Remainder, Operand::Number(0)) => None,
            Step::Return(_) => Some(Ahead::default()),
            Step::Jump(target) => of(target),
            Step::Branch { yes, no, .. } => of(yes).into_iter().chain(of(no)).reduce(|a, b| {
                Ahead { needed: a.needed.either(b.needed), useful: a.useful.both(b.useful) }
            }),
            _ => of(at.saturating_add(1)),
        };
        let here = after.zip(Length::read_by(step)).map(|(after, own)| Ahead {
            needed: after.needed.across(step).both(own),
            useful: after.useful.across(step).both(own),
        });
        if let Some(slot) = ahead.get_mut(at) {
            *slot = here;
        }
    }
    ahead
}
