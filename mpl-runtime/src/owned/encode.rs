//! From a record to bytes, by a descriptor.
//!
//! A value in the record is written as it stands, right or wrong. One that is left out is derived
//! as a builder derives it, or takes its default.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use super::{Data, Record, leaf};
use crate::checksum::Covered;
use crate::reflect::{
    Arm, ChecksumRule, CustomType, Descriptor, Env, Expr, Extent, Field, Integer, Kind, Pseudo,
    Role, Scope, Slot,
};
use crate::{BuildError, BuildErrorKind, Checkpoint, Error, PseudoHeader, Writer, support};

/// A record cannot be encoded. The message names the field and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodeError(pub String);

impl fmt::Display for EncodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl core::error::Error for EncodeError {}

impl From<BuildError> for EncodeError {
    fn from(error: BuildError) -> Self {
        Self(error.to_string())
    }
}

impl From<Error> for EncodeError {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

type Result<T> = core::result::Result<T, EncodeError>;

/// The content of a field of bytes that the record leaves out: the next layer.
#[derive(Clone, Copy)]
pub struct Carried<'c> {
    /// The field's name.
    pub field: &'c str,
    /// Writes the content.
    pub write: &'c dyn Fn(&mut Writer<'_>) -> Result<()>,
}

impl fmt::Debug for Carried<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Carried").field("field", &self.field).finish_non_exhaustive()
    }
}

impl Record {
    /// Encodes the record as a packet of `descriptor`.
    pub fn to_bytes(&self, descriptor: &'static Descriptor, args: &[i128]) -> Result<Vec<u8>> {
        Self::collect(|writer| self.encode(descriptor, args, None, writer))
    }

    /// Appends the record as a packet of `descriptor`. The result counts only if `writer` had
    /// room; [`collect`](Self::collect) sees to that.
    pub fn encode(
        &self,
        descriptor: &'static Descriptor,
        args: &[i128],
        carried: Option<Carried<'_>>,
        writer: &mut Writer<'_>,
    ) -> Result<()> {
        let mut tail = Tail { may_stop: false, stopped: false, end: writer.checkpoint() };
        packet(self, descriptor, args, carried, &mut tail, writer)
    }

    /// Runs `write` with more room each time, until what it writes fits.
    pub fn collect<E>(
        write: impl Fn(&mut Writer<'_>) -> core::result::Result<(), E>,
    ) -> core::result::Result<Vec<u8>, E> {
        let mut buffer = alloc::vec![0; 2048];
        loop {
            let room = buffer.len();
            let mut writer = Writer::new(&mut buffer);
            let (result, len, overflowed) =
                (write(&mut writer), writer.len(), writer.has_overflowed());
            if !overflowed {
                buffer.truncate(len);
                return result.map(|()| buffer);
            }
            buffer.resize(room.saturating_mul(2).max(len), 0);
        }
    }
}

/// How a record that has `_unparsed` ends: after its last value, and not after its last field.
struct Tail {
    /// Whether the current record holds the last values.
    may_stop: bool,
    stopped: bool,
    /// The end of the last value written.
    end: Checkpoint,
}

fn packet(
    record: &Record,
    descriptor: &'static Descriptor,
    args: &[i128],
    carried: Option<Carried<'_>>,
    tail: &mut Tail,
    writer: &mut Writer<'_>,
) -> Result<()> {
    if !descriptor.accepts(args) {
        return Err(BuildError::new(&descriptor.site, BuildErrorKind::OutOfRange).into());
    }
    let before = writer.checkpoint();
    let mut guesses = Vec::new();
    for _ in 0..support::SETTLE_ROUNDS {
        let tried = core::mem::take(&mut guesses);
        let mut attempt = |writer: &mut Writer<'_>| {
            Env::with(descriptor, args, |env| {
                let unused = record.fields.iter().filter(|(key, _)| key != Record::ERROR).collect();
                let start = writer.position();
                Encoder {
                    descriptor,
                    unused,
                    carried,
                    env,
                    start,
                    tail,
                    checksums: Vec::new(),
                    tried: &tried,
                    guesses: &mut guesses,
                }
                .run(writer)
            })
        };
        let mut result = Ok(());
        match descriptor.context {
            Some(with_context) => {
                with_context(&mut |context| result = writer.in_context(context, &mut attempt));
            }
            None => result = attempt(writer),
        }
        if result.is_err() || guesses == tried {
            return result;
        }
        writer.rollback(before);
        tail.stopped = false;
    }
    Err(BuildError::new(&descriptor.site, BuildErrorKind::Size).into())
}

/// One attempt at one packet.
struct Encoder<'e, 's> {
    descriptor: &'static Descriptor,
    unused: Vec<&'e (Cow<'static, str>, Data)>,
    carried: Option<Carried<'e>>,
    env: &'e mut Env<'s>,
    start: usize,
    tail: &'e mut Tail,
    /// The checksums to compute, with the position of each.
    checksums: Vec<(&'static Field, &'static Integer, &'static ChecksumRule, usize)>,
    /// The values written for custom numbers that are derived later, and what they came to.
    tried: &'e [u64],
    guesses: &'e mut Vec<u64>,
}

/// A number that was written before it was known.
enum Late {
    Integer(&'static Integer, usize),
    Guess(usize),
}

fn wrong(field: &Field, cause: impl fmt::Display) -> EncodeError {
    EncodeError(format!("{}: {cause}", field.site))
}

impl<'e> Encoder<'e, '_> {
    fn run(mut self, writer: &mut Writer<'_>) -> Result<()> {
        let unparsed = self.take(Record::UNPARSED).map(Data::to_bytes).transpose();
        let unparsed =
            unparsed.map_err(|cause| EncodeError(format!("{}: {cause}", Record::UNPARSED)))?;
        let outer_may_stop = self.tail.may_stop;
        if unparsed.is_some() {
            (self.tail.may_stop, self.tail.end) = (true, writer.checkpoint());
        }
        self.scope(&self.descriptor.scope, writer)?;
        if let Some(key) =
            self.unused.first().map(|(key, _)| &**key).or(self.carried.map(|carried| carried.field))
        {
            return Err(self.unknown(key));
        }
        if let Some(unparsed) = unparsed {
            writer.rollback(self.tail.end);
            writer.put_bytes(&unparsed);
            *self.tail =
                Tail { may_stop: outer_may_stop, stopped: false, end: writer.checkpoint() };
        }
        self.write_checksums(writer)
    }

    fn unknown(&self, key: &str) -> EncodeError {
        let mut names = Vec::new();
        self.descriptor.scope.each_field(&mut |field| {
            if !names.contains(&field.name()) && !matches!(field.kind, Kind::Label) {
                names.push(field.name());
            }
        });
        let packet = self.descriptor.name();
        EncodeError(if names.contains(&key) {
            format!("{packet}: {key:?} is given twice, or is not a field of the arm chosen")
        } else {
            format!("{packet} has no field {key:?}; it has {}", names.join(", "))
        })
    }

    fn peek(&self, key: &str) -> Option<&'e Data> {
        self.unused.iter().find(|(name, _)| name == key).map(|(_, data)| data)
    }

    fn take(&mut self, key: &str) -> Option<&'e Data> {
        let position = self.unused.iter().position(|(name, _)| name == key)?;
        Some(&self.unused.remove(position).1)
    }

    fn eval(&self, expr: &Expr, writer: &Writer<'_>) -> Option<i128> {
        self.env.eval(expr, writer.since(self.start).unwrap_or_default(), None)
    }

    fn known(&self, field: &Field) -> Option<i128> {
        self.env.get(field.slot?).value
    }

    fn is_spent(&self) -> bool {
        self.tail.may_stop && self.unused.is_empty() && self.carried.is_none()
    }

    fn scope(&mut self, scope: &'static Scope, writer: &mut Writer<'_>) -> Result<()> {
        for field in scope.fields {
            let value = self.given_number(field)?;
            self.env.set(field.slot, Slot { value, ..Slot::default() });
        }
        let mut late = Vec::new();
        for (written, field) in scope.fields.iter().enumerate() {
            self.tail.stopped |= self.is_spent();
            if self.tail.stopped {
                break;
            }
            self.derive(scope, written, writer)?;
            let start = writer.position().wrapping_sub(self.start);
            self.env.set(field.slot, Slot { value: self.known(field), start, end: start });
            let value = self.field(field, scope, &mut late, writer)?;
            self.env.set(
                field.slot,
                Slot { value, start, end: writer.position().wrapping_sub(self.start) },
            );
        }
        if !self.tail.stopped {
            self.derive(scope, scope.fields.len(), writer)?;
        }
        late.into_iter().try_for_each(|(field, late)| self.patch(field, &late, writer))
    }

    /// The value of a number that is not to be derived.
    fn given_number(&self, field: &Field) -> Result<Option<i128>> {
        let default = || (field.role == Role::Given).then(|| default_number(field));
        match (&field.kind, self.peek(field.name())) {
            (Kind::Integer(integer), Some(data)) => {
                leaf::integer(data, integer).map(Some).map_err(|cause| wrong(field, cause))
            }
            (Kind::Custom { .. }, Some(Data::Unsigned(number))) => Ok(i128::try_from(*number).ok()),
            (Kind::Integer(_) | Kind::Custom { .. }, None) => Ok(default()),
            _ => Ok(None),
        }
    }

    fn derive(&mut self, scope: &Scope, written: usize, writer: &Writer<'_>) -> Result<()> {
        for derive in scope.derives.iter().filter(|derive| derive.after == written) {
            let slot = self.env.get(derive.slot);
            if slot.value.is_none() {
                let last = written.checked_sub(1).and_then(|last| scope.fields.get(last));
                let site = last.map_or(&self.descriptor.site, |field| &field.site);
                let value = self
                    .eval(&derive.value, writer)
                    .ok_or(BuildError::new(site, BuildErrorKind::Size))?;
                self.env.set(Some(derive.slot), Slot { value: Some(value), ..slot });
            }
        }
        Ok(())
    }

    fn patch(&mut self, field: &Field, late: &Late, writer: &mut Writer<'_>) -> Result<()> {
        let value = self
            .known(field)
            .ok_or_else(|| wrong(field, "must be given, as it does not follow from the rest"))?;
        let too_large = || wrong(field, format_args!("would be {value}, which does not fit"));
        match *late {
            Late::Integer(integer, _) if !integer.range().contains(&value) => {
                return Err(too_large());
            }
            Late::Integer(integer, at) => {
                integer.write(
                    writer.room(at),
                    self.env.order(integer.order),
                    value.cast_unsigned(),
                );
            }
            Late::Guess(index) => {
                if let Some(guess) = self.guesses.get_mut(index) {
                    *guess = value.try_into().map_err(|_| too_large())?;
                }
            }
        }
        Ok(())
    }

    /// Writes one field, and returns its value or its count.
    fn field(
        &mut self,
        field: &'static Field,
        scope: &Scope,
        late: &mut Vec<(&'static Field, Late)>,
        writer: &mut Writer<'_>,
    ) -> Result<Option<i128>> {
        let count = match &field.kind {
            Kind::Label => 0,
            Kind::Integer(integer) => return self.integer(field, integer, late, writer),
            Kind::Custom { custom, args } => {
                return self.custom(field, custom, &self.args(field, args, writer)?, late, writer);
            }
            Kind::Bytes { .. } => self.bytes(field, scope, writer)?,
            Kind::Padding { align } => {
                match self.take(field.name()) {
                    Some(data) => {
                        writer.put_bytes(&data.to_bytes().map_err(|cause| wrong(field, cause))?);
                    }
                    None => support::pad(writer, self.start, *align, None),
                }
                self.tail.end = writer.checkpoint();
                0
            }
            Kind::Packet { descriptor, args, .. } => {
                let (data, args) = (self.take(field.name()), self.args(field, args, writer)?);
                self.nested(
                    field,
                    data.unwrap_or(&Record::default().into()),
                    descriptor,
                    &args,
                    true,
                    writer,
                )?;
                0
            }
            Kind::Array { element, args, extent, .. } => {
                let args = self.args(field, args, writer)?;
                let elements = match self.take(field.name()) {
                    None => &[][..],
                    Some(Data::List(elements)) => elements,
                    Some(other) => {
                        return Err(wrong(
                            field,
                            format_args!("expected a list, found {}", other.describe()),
                        ));
                    }
                };
                for (left, data) in (0..elements.len()).rev().zip(elements) {
                    self.nested(field, data, element, &args, left == 0, writer)?;
                }
                self.close(field, extent, writer);
                elements.len()
            }
            Kind::Classify { arms, .. } => {
                let arm = self.arm(field, arms, writer)?;
                self.take(field.name());
                self.scope(&arm.scope, writer)?;
                0
            }
            Kind::Optional { when, scope } => {
                let given = scope.fields.iter().any(|field| self.peek(field.name()).is_some());
                let present = given || self.eval(when, writer).is_some_and(|holds| holds != 0);
                if present {
                    self.scope(scope, writer)?;
                }
                present.into()
            }
        };
        Ok(Some(count as i128))
    }

    fn args(&self, field: &Field, args: &[Expr], writer: &Writer<'_>) -> Result<Vec<i128>> {
        args.iter()
            .map(|arg| {
                self.eval(arg, writer)
                    .ok_or_else(|| wrong(field, "depends on a field that must be given"))
            })
            .collect()
    }

    fn integer(
        &mut self,
        field: &'static Field,
        integer: &'static Integer,
        late: &mut Vec<(&'static Field, Late)>,
        writer: &mut Writer<'_>,
    ) -> Result<Option<i128>> {
        let given = self.given_number(field)?;
        self.take(field.name());
        // A group's bytes are reserved by its first field, so the cursor is at its end.
        if integer.first_bit == 0 {
            (0..integer.group).for_each(|_| writer.put_bytes(&[0]));
        }
        let at = writer.position().wrapping_sub(integer.group);
        match (given, integer.checksum) {
            (Some(value), _) => {
                integer.write(
                    writer.room(at),
                    self.env.order(integer.order),
                    value.cast_unsigned(),
                );
            }
            (None, Some(rule)) => self.checksums.push((field, integer, rule, at)),
            (None, None) => late.push((field, Late::Integer(integer, at))),
        }
        self.tail.end = writer.checkpoint();
        Ok(self.known(field))
    }

    fn custom(
        &mut self,
        field: &'static Field,
        custom: &CustomType,
        args: &[i128],
        late: &mut Vec<(&'static Field, Late)>,
        writer: &mut Writer<'_>,
    ) -> Result<Option<i128>> {
        let data = self.take(field.name());
        let wire = self
            .take(&format!("{}{}", field.name(), Record::WIRE))
            .map(Data::to_bytes)
            .transpose()
            .map_err(|cause| wrong(field, cause))?;
        let to_derive = data.is_none() && field.role != Role::Given;
        let mut known = self.known(field);
        if let Some(number) = wire
            .filter(|_| !to_derive)
            .and_then(|wire| leaf::write_wire(custom, &wire, data, args, writer))
        {
            known = Some(number.into());
        } else {
            if known.is_none() && to_derive {
                late.push((field, Late::Guess(self.guesses.len())));
                self.guesses.push(0);
            }
            let guess = self
                .guesses
                .len()
                .checked_sub(1)
                .and_then(|index| self.tried.get(index))
                .copied()
                .unwrap_or(0);
            let number = custom.write_number.map(|_| Data::from(known.unwrap_or(guess.into())));
            let data = data.or(number.as_ref()).ok_or_else(|| wrong(field, "must be given"))?;
            leaf::write_custom(custom, data, args, writer).map_err(|cause| wrong(field, cause))?;
        }
        self.tail.end = writer.checkpoint();
        Ok(known)
    }

    fn bytes(
        &mut self,
        field: &'static Field,
        scope: &Scope,
        writer: &mut Writer<'_>,
    ) -> Result<usize> {
        let Kind::Bytes { extent, format, pseudo, payload } = &field.kind else { return Ok(0) };
        let start = writer.position();
        if let Some(carried) = self.carried.take_if(|carried| carried.field == field.name()) {
            let outer = writer.pseudo_header();
            writer.set_pseudo_header(
                pseudo.map_or(outer, |pseudo| self.pseudo_header(pseudo, writer)),
            );
            (carried.write)(writer)?;
            writer.set_pseudo_header(outer);
        } else {
            let size = if let Extent::Size(Expr::Number(size)) = extent {
                usize::try_from(*size).ok()
            } else {
                None
            };
            let bytes =
                match (self.take(field.name()), self.foreseen(field, scope).or(field.default)) {
                    (Some(data), _) => {
                        leaf::bytes(data, *format).map_err(|cause| wrong(field, cause))?
                    }
                    (None, Some(Expr::Bytes(bytes))) => Cow::from(*bytes),
                    (None, _) => alloc::vec![0; size.unwrap_or(0)].into(),
                };
            if let Some(size) =
                size.filter(|size| *size != bytes.len() && !(*payload && self.is_spent()))
            {
                return Err(wrong(
                    field,
                    format_args!("has {} bytes, and must have {size}", bytes.len()),
                ));
            }
            writer.put_bytes(&bytes);
        }
        let content = writer.position().wrapping_sub(start);
        self.tail.end = writer.checkpoint();
        self.close(field, extent, writer);
        if matches!(extent, Extent::Sentinel(_)) {
            self.tail.end = writer.checkpoint();
            return Ok(content);
        }
        Ok(writer.position().wrapping_sub(start))
    }

    /// Writes the padding or the sentinel that ends `field`.
    fn close(&self, field: &Field, extent: &Extent, writer: &mut Writer<'_>) {
        if let Some(align) = field.pad_to {
            support::pad(writer, self.start, align, None);
        }
        if let Extent::Sentinel(sentinel) = extent {
            writer.put_bytes(sentinel);
        }
    }

    fn pseudo_header(&self, pseudo: &Pseudo, writer: &Writer<'_>) -> Option<PseudoHeader> {
        let header = writer.since(self.start)?;
        let address =
            |slot| Some(self.env.get(slot)).and_then(|slot| header.get(slot.start..slot.end));
        let addresses = match pseudo.addresses {
            Some((src, dst)) => PseudoHeader::from_octets(address(src)?, address(dst)?),
            None => writer.pseudo_header(),
        };
        Some(addresses?.routed_to(pseudo.route.and_then(|route| route(header))))
    }

    /// The bytes that the arm named in the record gives to the tag `field`.
    fn foreseen(&self, field: &Field, scope: &Scope) -> Option<&'static Expr> {
        let named = scope.fields.iter().filter_map(|classify| {
            match (&classify.kind, self.peek(classify.name())) {
                (Kind::Classify { arms, .. }, Some(Data::Text(name))) => {
                    arms.iter().find(|arm| arm.name.eq_ignore_ascii_case(name))
                }
                _ => None,
            }
        });
        named
            .flat_map(|arm| arm.scope.derives)
            .find(|derive| Some(derive.slot) == field.slot)
            .map(|derive| &derive.value)
    }

    /// The arm that the record names, or else the one that its values choose.
    fn arm(
        &self,
        field: &Field,
        arms: &'static [Arm],
        writer: &Writer<'_>,
    ) -> Result<&'static Arm> {
        let found = match self.peek(field.name()) {
            Some(Data::Text(name)) => arms
                .iter()
                .find(|arm| arm.name == name)
                .or(arms.iter().find(|arm| arm.name.eq_ignore_ascii_case(name))),
            Some(_) => None,
            None => arms
                .iter()
                .find(|arm| self.eval(&arm.when, writer) != Some(0))
                .filter(|arm| self.eval(&arm.when, writer).is_some()),
        };
        found.ok_or_else(|| {
            wrong(
                field,
                format_args!(
                    "expected one of {}",
                    arms.iter().map(|arm| arm.name).collect::<Vec<_>>().join(", ")
                ),
            )
        })
    }

    fn nested(
        &mut self,
        field: &Field,
        data: &Data,
        descriptor: &'static Descriptor,
        args: &[i128],
        last: bool,
        writer: &mut Writer<'_>,
    ) -> Result<()> {
        let mut wrapped = Record::default();
        let record = match data {
            Data::Record(record) => record,
            _ if descriptor.transparent => {
                wrapped.set("value", data.clone());
                &wrapped
            }
            other => {
                return Err(wrong(
                    field,
                    format_args!("expected an object, found {}", other.describe()),
                ));
            }
        };
        let may_stop = self.tail.may_stop;
        self.tail.may_stop = last && self.is_spent() && wrapped.fields.is_empty();
        packet(record, descriptor, args, None, self.tail, writer)?;
        self.tail.may_stop = may_stop;
        Ok(())
    }

    fn write_checksums(&mut self, writer: &mut Writer<'_>) -> Result<()> {
        self.checksums.sort_by_key(|(_, _, rule, _)| rule.rank);
        for &(field, integer, rule, at) in &self.checksums {
            let pseudo = support::pseudo(writer, rule.protocol)
                .map_err(|_| wrong(field, "must be given, as no IP layer encloses it"))?;
            let packet = writer.since(self.start).unwrap_or_default();
            let checksum = (rule.compute)(&Covered::new(
                packet,
                self.env.covered(rule, packet.len()),
                0..0,
                pseudo,
            ));
            integer.write(writer.room(at), self.env.order(integer.order), checksum.into());
        }
        Ok(())
    }
}

/// What a default builder has for the number `field`.
fn default_number(field: &Field) -> i128 {
    match (field.default, field.bounds) {
        (Some(Expr::Number(default)), _) => *default,
        (_, Some(bounds)) => 0.max(bounds.min.unwrap_or(0)).min(bounds.max.unwrap_or(i128::MAX)),
        _ => 0,
    }
}
