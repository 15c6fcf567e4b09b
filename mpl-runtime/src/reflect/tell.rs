//! What generated code calls to tell a visitor the fields of a view.

use super::{Field, Group, Kind, Scope, Value, Visitor};
use crate::{Error, Packet};

/// Tells bytes in the format of their field.
#[inline(always)]
pub fn tell_bytes(visitor: &mut impl Visitor, field: &'static Field, bytes: &[u8]) {
    if let Kind::Bytes { format, .. } = field.kind
        && let Some(value) = Value::of_bytes(bytes, format)
    {
        visitor.value(field, &value, 0..0);
    }
}

/// Tells a nested packet.
#[inline(always)]
pub fn tell_packet<P: Packet, V: Visitor>(
    visitor: &mut V,
    field: &'static Field,
    view: &P::View<'_>,
) -> Result<(), Error> {
    if visitor.wants(field) {
        visitor.enter(field, Group::Packet(P::DESCRIPTOR));
        P::visit(view, visitor)?;
        visitor.leave();
    }
    Ok(())
}

/// Tells an array.
#[inline(always)]
pub fn tell_array<'a, P: Packet, V: Visitor>(
    visitor: &mut V,
    field: &'static Field,
    mut elements: impl Iterator<Item = Result<P::View<'a>, Error>>,
) -> Result<(), Error> {
    if !visitor.wants(field) {
        let lazy = matches!(field.kind, Kind::Array { lazy: true, .. });
        return if lazy { elements.try_for_each(|element| element.map(drop)) } else { Ok(()) };
    }
    visitor.enter(field, Group::Array);
    for element in elements {
        visitor.enter(field, Group::Element(P::DESCRIPTOR));
        P::visit(&element?, visitor)?;
        visitor.leave();
    }
    visitor.leave();
    Ok(())
}

/// Enters the arm at `index` of the `classify` `field`, and returns its fields.
#[inline(always)]
pub fn enter_arm(
    visitor: &mut impl Visitor,
    field: &'static Field,
    index: usize,
) -> Option<&'static Scope> {
    let Kind::Classify { arms, .. } = field.kind else { return None };
    let arm = arms.get(index)?;
    visitor.enter(field, Group::Arm(arm));
    Some(&arm.scope)
}
