//! Linear forms over the unknowns of a packet, to reason about positions and sizes.

use std::collections::BTreeMap;

use super::{Atom, Expr, Extent, Field, FieldId, Op};

/// A constant plus multiples of unknowns.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Linear {
    constant: i128,
    terms: BTreeMap<Atom, i128>,
}

impl Linear {
    pub(crate) fn constant(constant: i128) -> Self {
        Self { constant, terms: BTreeMap::new() }
    }

    pub(crate) fn term(unknown: Atom, factor: i128) -> Self {
        Self { constant: 0, terms: [(unknown, factor)].into() }
    }

    /// Any number of whole bytes, in bits: the size of `id` where no more is known.
    pub(crate) fn any_bytes(id: FieldId) -> Self {
        Self::term(Atom::End(id), 8)
    }

    /// `expr` as a linear form, with each size and count replaced by the expression that gives it.
    pub(crate) fn of(expr: &Expr, fields: &[Field]) -> Option<Self> {
        let of = |expr| Self::of(expr, fields);
        match expr {
            Expr::Number(number) => Some(Self::constant(*number)),
            Expr::Atom(Atom::Start(id)) => fields[id.0].start.divided(8),
            Expr::Atom(Atom::End(id)) => fields[id.0].start.plus(&fields[id.0].size, 1)?.divided(8),
            Expr::Atom(atom @ Atom::Count(id)) => match (&fields[id.0].kind, fields[id.0].extent())
            {
                (_, Some(Extent::Count(count))) => of(count),
                (super::Kind::Bytes { .. }, Some(Extent::Size(_) | Extent::SizeIf(..))) => {
                    fields[id.0].size.divided(8)
                }
                _ => Some(Self::term(*atom, 1)),
            },
            Expr::Atom(atom) => Some(Self::term(*atom, 1)),
            Expr::Binary(Op::Add, left, right) => of(left)?.plus(&of(right)?, 1),
            Expr::Binary(Op::Sub, left, right) => of(left)?.plus(&of(right)?, -1),
            Expr::Binary(Op::Mul, left, right) => match left.number() {
                Some(factor) => of(right)?.times(factor),
                None => of(left)?.times(right.number()?),
            },
            Expr::Binary(Op::Div, left, right) => of(left)?.divided(right.number()?),
            Expr::Binary(Op::Shr, left, right) => of(left)?.divided(1 << right.number()?),
            _ => None,
        }
    }

    /// `self + other * factor`, unless that overflows.
    pub(crate) fn plus(&self, other: &Self, factor: i128) -> Option<Self> {
        let mut sum = self.clone();
        sum.constant = sum.constant.checked_add(other.constant.checked_mul(factor)?)?;
        for (unknown, multiple) in &other.terms {
            let entry = sum.terms.entry(*unknown).or_default();
            *entry = entry.checked_add(multiple.checked_mul(factor)?)?;
        }
        sum.terms.retain(|_, multiple| *multiple != 0);
        Some(sum)
    }

    /// The same, with `size` in bytes for the size of `id`, of which no more was known.
    pub(crate) fn with_size(&self, id: FieldId, size: &Self) -> Option<Self> {
        let mut rest = self.clone();
        let factor = rest.terms.remove(&Atom::End(id)).unwrap_or(0);
        rest.plus(size, factor)
    }

    pub(crate) fn times(&self, factor: i128) -> Option<Self> {
        Self::default().plus(self, factor)
    }

    /// `self / divisor`, if that is whole whatever the unknowns are.
    pub(crate) fn divided(&self, divisor: i128) -> Option<Self> {
        let exact = |multiple: i128| (multiple % divisor == 0).then_some(multiple / divisor);
        let terms =
            self.terms.iter().map(|(unknown, multiple)| Some((*unknown, exact(*multiple)?)));
        Some(Self { constant: exact(self.constant)?, terms: terms.collect::<Option<_>>()? })
    }

    /// The constant, if there are no unknowns and it is a size.
    pub(crate) fn fixed(&self) -> Option<usize> {
        u32::try_from(self.constant)
            .ok()
            .filter(|_| self.terms.is_empty())
            .map(|size| size as usize)
    }

    /// For a position in bits, how many lie past the last byte boundary.
    pub(crate) fn stray_bits(&self) -> i128 {
        self.constant.rem_euclid(8)
    }
}
