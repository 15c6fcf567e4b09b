//! Facts about all packets of a spec. Where they depend on a type from another `mpl!` call, they
//! stay symbolic, and the Rust compiler settles them.

use proc_macro2::TokenStream;

use super::{Extent, FieldId, Kind, Packet, Scope, Target};

#[derive(Clone, Default)]
pub(crate) struct Shape {
    pub min_size: MinSize,
    /// It may take the rest of its input.
    pub greedy: bool,
    /// It may also if one of these does.
    pub greedy_with: Vec<Target>,
}

/// The fewest bytes that something takes.
#[derive(Clone)]
pub(crate) enum MinSize {
    Bytes(usize),
    Packet(Target),
    Custom(TokenStream),
    Sum(Vec<MinSize>),
    Least(Vec<MinSize>),
}

impl Default for MinSize {
    fn default() -> Self {
        Self::Bytes(0)
    }
}

impl MinSize {
    pub(crate) fn known(&self) -> Option<usize> {
        match self {
            Self::Bytes(size) => Some(*size),
            _ => None,
        }
    }

    fn sum(parts: Vec<Self>) -> Self {
        let total =
            parts.iter().try_fold(0_usize, |total, part| Some(total.saturating_add(part.known()?)));
        total.map_or(Self::Sum(parts), |total| Self::Bytes(total.min(u32::MAX as usize)))
    }

    fn least(parts: Vec<Self>) -> Self {
        if parts.iter().any(|part| part.known() == Some(0)) {
            return Self::Bytes(0);
        }
        let known: Option<Vec<_>> = parts.iter().map(Self::known).collect();
        known.map_or(Self::Least(parts), |known| Self::Bytes(known.into_iter().min().unwrap_or(0)))
    }
}

impl Shape {
    /// The shape of `target`. Those of local packets must be settled.
    pub(crate) fn of_target(target: &Target, packets: &[Packet]) -> Self {
        let local = match target {
            Target::Local(index) => Some(&packets[*index].shape),
            Target::External(_) => None,
        };
        let min_size = local.and_then(|shape| shape.min_size.known());
        let settled = local.is_some_and(|shape| shape.greedy_with.is_empty());
        Self {
            min_size: min_size.map_or_else(|| MinSize::Packet(target.clone()), MinSize::Bytes),
            greedy: local.is_some_and(|shape| shape.greedy),
            greedy_with: if settled { Vec::new() } else { vec![target.clone()] },
        }
    }

    pub(crate) fn of_scope(scope: &Scope, packet: &Packet, packets: &[Packet]) -> Self {
        let fields = scope.fields.iter().map(|&id| Self::of_field(id, packet, packets));
        let bits: usize = scope.fields.iter().filter_map(|&id| packet[id].fixed_bits()).sum();
        let own = Self {
            min_size: MinSize::Bytes(bits / 8),
            greedy: scope.exhaustive,
            ..Self::default()
        };
        Self::combine(fields.chain([own]), MinSize::sum)
    }

    /// Fields of fixed size count for nothing here, as bits add up only over a scope.
    pub(crate) fn of_field(id: FieldId, packet: &Packet, packets: &[Packet]) -> Self {
        let field = &packet[id];
        let scopes =
            || field.scopes().into_iter().map(|scope| Self::of_scope(scope, packet, packets));
        let mut shape = match &field.kind {
            Kind::Nested { target, .. } => Self::of_target(target, packets),
            Kind::Custom { ty, .. } => {
                Self { min_size: MinSize::Custom(ty.clone()), ..Self::default() }
            }
            Kind::Classify { .. } => Self::combine(scopes(), MinSize::least),
            Kind::Optional { .. } => Self::combine(scopes(), |_| MinSize::default()),
            _ => Self::default(),
        };
        match field.extent() {
            Some(Extent::Size(_)) => {
                let fixed = field.size.fixed().map(|bits| MinSize::Bytes(bits / 8));
                shape = Self { min_size: fixed.unwrap_or(shape.min_size), ..Self::default() };
            }
            Some(Extent::SizeIf(..) | Extent::Rest(_)) => shape.greedy = true,
            Some(Extent::Sentinel(sentinel)) => shape.min_size = MinSize::Bytes(sentinel.len()),
            _ => {}
        }
        shape
    }

    pub(crate) fn may_be_greedy(&self) -> bool {
        self.greedy || !self.greedy_with.is_empty()
    }

    fn combine(parts: impl Iterator<Item = Self>, sizes: fn(Vec<MinSize>) -> MinSize) -> Self {
        let parts: Vec<_> = parts.collect();
        Self {
            greedy: parts.iter().any(|part| part.greedy),
            greedy_with: parts.iter().flat_map(|part| part.greedy_with.clone()).collect(),
            min_size: sizes(parts.into_iter().map(|part| part.min_size).collect()),
        }
    }
}
