//! Reading bytes by a descriptor.

use core::ops::Range;

use super::expr::{ArgList, Env, Slot};
use super::{
    Arm, CustomType, CustomValue, Descriptor, Expr, Extent, Field, Integer, Kind, Scope, Value,
};
use crate::checksum::Covered;
use crate::list::NO_PROGRESS;
use crate::support::{self, ListEnd};
use crate::{Cause, Error, ErrorKind, PseudoHeader, Reader};

/// Is told the fields of a packet in wire order. Every method does nothing by default.
#[expect(unused_variables, reason = "the names document the methods")]
pub trait Visitor {
    /// Whether to verify checksums, and call [`checksum`](Self::checksum).
    const VERIFY: bool = false;

    /// Whether `field` is of any use here. If not, it may be left out.
    fn wants(&self, field: &'static Field) -> bool {
        true
    }

    /// A field with no fields of its own, and the bytes of the input that hold it.
    fn value(&mut self, field: &'static Field, value: &Value<'_>, bytes: Range<usize>) {}

    /// The start of a field that has fields, or of an element of the array `field`.
    fn enter(&mut self, field: &'static Field, group: Group) {}

    /// The end of the last group entered. It is called after an error too.
    fn leave(&mut self) {}

    /// An error that ends the packet, or a `lazy` array. `unparsed` runs from the end of the last
    /// value to the end of the input or the array.
    fn fault(&mut self, error: Error, unparsed: &[u8]) {}

    /// After a packet's last field: a checksum is right, or should be `expected`.
    fn checksum(&mut self, field: &'static Field, verdict: Result<(), u64>) {}
}

/// A visitor that ignores everything, to validate by a descriptor.
impl Visitor for () {}

/// Something that has fields.
#[derive(Clone, Copy, Debug)]
pub enum Group {
    /// A nested packet.
    Packet(&'static Descriptor),
    /// An array.
    Array,
    /// An element of an array.
    Element(&'static Descriptor),
    /// The arm that a `classify` chose.
    Arm(&'static Arm),
}

/// Reads one packet from the start of `input`, and returns its size. It accepts what the spec's
/// `parse` accepts. Where the input ends early, it shows what there is before it fails.
///
/// Checksums that need a pseudo-header are verified only with `pseudo`.
pub fn walk<V: Visitor>(
    descriptor: &'static Descriptor,
    args: &[i128],
    pseudo: Option<PseudoHeader>,
    input: &[u8],
    visitor: &mut V,
) -> Result<usize, Error> {
    let mut reader = Reader::new(input);
    let mut walk = Walk { visitor, pseudo, shown: 0 };
    walk.packet(descriptor, args, &mut reader).inspect_err(|error| {
        walk.visitor.fault(*error, input.get(walk.shown..).unwrap_or_default());
    })?;
    Ok(reader.position())
}

struct Walk<'v, V> {
    visitor: &'v mut V,
    pseudo: Option<PseudoHeader>,
    /// The end of the last value shown.
    shown: usize,
}

/// One packet being read.
struct Frame<'f, 'e> {
    env: &'f mut Env<'e>,
    start: usize,
}

/// The bytes of a field, and the error to give after showing them if they are not all there.
#[derive(Clone, Copy)]
struct Region<'a> {
    reader: Reader<'a>,
    cut: Option<ErrorKind>,
}

impl Frame<'_, '_> {
    fn eval(&self, expr: &Expr, reader: &Reader<'_>) -> i128 {
        self.env.eval(expr, reader.since(self.start), Some(reader.rest().len())).unwrap_or(0)
    }

    fn args(&self, args: &[Expr], reader: &Reader<'_>) -> Result<ArgList, ErrorKind> {
        self.env.args(args, reader.since(self.start)).ok_or(Cause::Argument.into())
    }

    /// The arguments for `packet`. One that does not fit is the fault of the field that passes it.
    fn args_for(
        &self,
        packet: &Descriptor,
        args: &[Expr],
        reader: &Reader<'_>,
    ) -> Result<ArgList, ErrorKind> {
        let args = self.args(args, reader)?;
        if packet.accepts(&args) { Ok(args) } else { Err(Cause::Argument.into()) }
    }

    /// Steps over a field that `extent` bounds, and returns its bytes.
    fn region<'a>(
        &self,
        extent: &Extent,
        reader: &mut Reader<'a>,
    ) -> Result<Option<Region<'a>>, ErrorKind> {
        let len = match extent {
            Extent::Content | Extent::Count(_) | Extent::Sentinel(_) => return Ok(None),
            Extent::SizeIf(when, _) if self.eval(when, reader) == 0 => reader.rest().len(),
            Extent::Size(size) | Extent::SizeIf(_, size) => support::size(self.eval(size, reader))?,
            Extent::Rest(trailer) => support::all_but(reader, *trailer)?,
        };
        Ok(Some(match reader.take(len) {
            Ok(bytes) => Region { reader: reader.within(bytes), cut: None },
            Err(kind @ ErrorKind::Incomplete { .. }) => Region { reader: *reader, cut: Some(kind) },
            Err(kind) => return Err(kind),
        }))
    }
}

impl<V: Visitor> Walk<'_, V> {
    fn packet(
        &mut self,
        descriptor: &'static Descriptor,
        args: &[i128],
        reader: &mut Reader<'_>,
    ) -> Result<(), Error> {
        let start = reader.position();
        if !descriptor.accepts(args) {
            return Err(Error::new(&descriptor.site, start, Cause::Argument.into()));
        }
        let outer = descriptor.context.map(|_| reader.set_origin(start));
        Env::with(descriptor, args, |env| {
            let mut frame = Frame { env, start };
            self.scope(&descriptor.scope, &mut frame, reader)?;
            if V::VERIFY {
                self.verify(&descriptor.scope, &frame, reader);
            }
            Ok(())
        })?;
        if let Some(outer) = outer {
            reader.set_origin(outer);
        }
        Ok(())
    }

    fn scope(
        &mut self,
        scope: &'static Scope,
        frame: &mut Frame<'_, '_>,
        reader: &mut Reader<'_>,
    ) -> Result<(), Error> {
        // A bit field's error waits for the end of its group, so that whole bytes are shown.
        let mut broken = None;
        for field in scope.fields {
            if let Field { kind: Kind::Integer(integer), slot: None, bounds: None, .. } = field
                && broken.is_none()
            {
                self.integer(field, integer, self.visitor.wants(field), frame, reader)?;
                continue;
            }
            let at = reader.position();
            let start = at.wrapping_sub(frame.start);
            frame.env.set(field.slot, Slot { value: None, start, end: start });
            let (value, offset) = match &field.kind {
                Kind::Integer(integer) => {
                    (self.integer(field, integer, true, frame, reader)?, integer.first_bit / 8)
                }
                _ => (self.field(field, frame, reader)?, 0),
            };
            if field.slot.is_some() {
                let end = reader.position().wrapping_sub(frame.start);
                frame.env.set(field.slot, Slot { value: Some(value), start, end });
            }
            for (check, cause) in field.bounds.map_or(&[][..], |bounds| bounds.checks) {
                if broken.is_none() && frame.eval(check, reader) == 0 {
                    broken =
                        Some(Error::new(&field.site, at.wrapping_add(offset), (*cause).into()));
                }
            }
            if let Some(error) = broken
                && !matches!(&field.kind, Kind::Integer(integer) if !integer.ends_group())
            {
                return Err(error);
            }
        }
        match scope.fields.last() {
            Some(last) if scope.exhaustive => support::finish(reader, &last.site),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn integer(
        &mut self,
        field: &'static Field,
        integer: &Integer,
        wanted: bool,
        frame: &Frame<'_, '_>,
        reader: &mut Reader<'_>,
    ) -> Result<i128, Error> {
        let at = reader.position();
        let mut ahead = *reader;
        let group = ahead.take(integer.group).map_err(|kind| Error::new(&field.site, at, kind))?;
        self.shown = ahead.position();
        if integer.ends_group() {
            reader.seek(self.shown);
        }
        if !wanted {
            return Ok(0);
        }
        let value = integer.read(group, frame.env.order(integer.order));
        self.visitor.value(field, &value, at..self.shown);
        Ok(value.as_number().unwrap_or(0))
    }

    /// Reads any field but an integer, and returns its value or its count.
    #[inline(never)]
    fn field(
        &mut self,
        field: &'static Field,
        frame: &mut Frame<'_, '_>,
        reader: &mut Reader<'_>,
    ) -> Result<i128, Error> {
        let at = reader.position();
        let fail = |kind| Error::new(&field.site, at, kind);
        let count = match &field.kind {
            Kind::Integer(_) | Kind::Label => 0,
            Kind::Bytes { extent, format, payload, .. } => {
                let (bytes, cut) = match (frame.region(extent, reader).map_err(fail)?, extent) {
                    (Some(Region { cut: Some(kind), .. }), _) if !payload => {
                        return Err(fail(kind));
                    }
                    (Some(region), _) => (region.reader.rest(), region.cut),
                    (None, Extent::Sentinel(end)) => (reader.take_until(end).map_err(fail)?, None),
                    (None, _) => (&[][..], None),
                };
                let value = Value::of_bytes(bytes, *format).ok_or(fail(Cause::Utf8.into()))?;
                self.show(field, &value, at..reader.position().max(at.wrapping_add(bytes.len())));
                cut.map_or(Ok(bytes.len()), |kind| Err(fail(kind)))?
            }
            Kind::Padding { align } => {
                let len = support::padding(at.wrapping_sub(frame.start), *align);
                let bytes = reader.take(len).map_err(fail)?;
                self.show(field, &Value::Bytes(bytes), at..reader.position());
                len
            }
            Kind::Custom { custom, args } => {
                let args = frame.args(args, reader).map_err(fail)?;
                return self.custom(field, custom, &args, reader).map_err(fail);
            }
            Kind::Packet { descriptor, args, extent } => {
                let args = frame.args_for(descriptor, args, reader).map_err(fail)?;
                let region = frame.region(extent, reader).map_err(fail)?;
                self.group(field, Group::Packet(descriptor), |walk| {
                    within(field, region, reader, |reader| walk.packet(descriptor, &args, reader))
                })?;
                0
            }
            Kind::Array { element, args, extent, lazy } => {
                let args = frame.args_for(element, args, reader).map_err(fail)?;
                let end = match extent {
                    Extent::Count(count) => {
                        ListEnd::Count(support::size(frame.eval(count, reader)).map_err(fail)?)
                    }
                    Extent::Sentinel(sentinel) => ListEnd::Sentinel(sentinel),
                    _ => ListEnd::Input,
                };
                let region = frame.region(extent, reader).map_err(fail)?;
                let lazy = *lazy && region.as_ref().is_some_and(|region| region.cut.is_none());
                self.group(field, Group::Array, |walk| {
                    within(field, region, reader, |reader| {
                        walk.elements(field, element, &args, end, lazy, reader)
                    })
                })?
            }
            Kind::Classify { arms, extent } => {
                let region = frame.region(extent, reader).map_err(fail)?;
                within(field, region, reader, |reader| {
                    let arm = arms.iter().find(|arm| frame.eval(&arm.when, reader) != 0);
                    let arm = arm.ok_or(fail(Cause::NoArm.into()))?;
                    self.group(field, Group::Arm(arm), |walk| walk.scope(&arm.scope, frame, reader))
                })?;
                0
            }
            Kind::Optional { when, .. } if frame.eval(when, reader) == 0 => 0,
            Kind::Optional { scope, .. } => self.scope(scope, frame, reader).map(|()| 1)?,
        };
        Ok(count as i128)
    }

    fn custom(
        &mut self,
        field: &'static Field,
        custom: &'static CustomType,
        args: &[i128],
        reader: &mut Reader<'_>,
    ) -> Result<i128, ErrorKind> {
        let before = *reader;
        let number = (custom.read)(reader, args, None)?;
        let wire = reader.since(before.position());
        let value = CustomValue {
            custom,
            reader: before,
            args,
            wire,
            number: custom.write_number.map(|_| number),
        };
        self.show(field, &Value::Custom(&value), before.position()..reader.position());
        Ok(number.into())
    }

    fn elements(
        &mut self,
        field: &'static Field,
        element: &'static Descriptor,
        args: &[i128],
        end: ListEnd,
        lazy: bool,
        reader: &mut Reader<'_>,
    ) -> Result<usize, Error> {
        let mut len = 0_usize;
        while !end
            .reached(reader, len)
            .map_err(|kind| Error::new(&field.site, reader.position(), kind))?
        {
            let mut whole = *reader;
            self.group(field, Group::Element(element), |walk| {
                walk.shown = if lazy { whole.position() } else { walk.shown };
                let result = match walk.packet(element, args, reader) {
                    Ok(()) if reader.position() == whole.position() => {
                        Err(Error::new(&element.site, whole.position(), NO_PROGRESS.into()))
                    }
                    result => result,
                };
                let (Err(error), true) = (result, lazy) else { return result };
                whole.take_rest();
                walk.visitor.fault(error, whole.since(walk.shown));
                (*reader, walk.shown) = (whole, whole.position());
                Ok(())
            })?;
            len = len.wrapping_add(1);
        }
        Ok(len)
    }

    fn verify(&mut self, scope: &'static Scope, frame: &Frame<'_, '_>, reader: &Reader<'_>) {
        let slot = |field: &Field| field.slot.map(|slot| frame.env.get(slot)).unwrap_or_default();
        for field in scope.fields {
            let (rule, bits) = match &field.kind {
                Kind::Integer(Integer { checksum: Some(rule), bits, .. }) => (rule, *bits),
                Kind::Optional { scope, .. } if slot(field).value == Some(1) => {
                    self.verify(scope, frame, reader);
                    continue;
                }
                _ => continue,
            };
            let pseudo = self.pseudo.zip(rule.protocol);
            if pseudo.is_none() && rule.protocol.is_some() {
                continue;
            }
            let packet = reader.since(frame.start);
            let Slot { value, start, end } = slot(field);
            let covered =
                Covered::new(packet, frame.env.covered(rule, packet.len()), start..end, pseudo);
            let expected = (rule.compute)(&covered) & (u64::MAX >> 64_u32.saturating_sub(bits));
            let stored = value.and_then(|value| value.try_into().ok()).unwrap_or(0);
            let right = stored == expected || (rule.also_accepts)(&covered, stored, expected);
            self.visitor.checksum(field, if right { Ok(()) } else { Err(expected) });
        }
    }

    fn show(&mut self, field: &'static Field, value: &Value<'_>, bytes: Range<usize>) {
        self.shown = bytes.end;
        self.visitor.value(field, value, bytes);
    }

    fn group<R>(
        &mut self,
        field: &'static Field,
        group: Group,
        read: impl FnOnce(&mut Self) -> R,
    ) -> R {
        self.visitor.enter(field, group);
        let result = read(self);
        self.visitor.leave();
        result
    }
}

/// Runs `read` on `region`, which it must use up, or else on `reader`.
fn within<'a, R>(
    field: &'static Field,
    region: Option<Region<'a>>,
    reader: &mut Reader<'a>,
    read: impl FnOnce(&mut Reader<'a>) -> Result<R, Error>,
) -> Result<R, Error> {
    let Some(Region { mut reader, cut }) = region else { return read(reader) };
    let at = reader.position();
    let result = read(&mut reader);
    match cut {
        Some(kind) => Err(Error::new(&field.site, at, kind)),
        None => result.and_then(|value| support::finish(&reader, &field.site).map(|()| value)),
    }
}
