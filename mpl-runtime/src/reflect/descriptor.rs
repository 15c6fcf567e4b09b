//! The static data that `mpl!` emits for each packet.

use core::fmt;
use core::net::IpAddr;
use core::ops::RangeInclusive;

use super::{Entropy, Expr};
use crate::checksum::{Checksum, Covered};
use crate::{
    Args, BuildErrorKind, ByteOrder, Cause, Context, Custom, ErrorKind, Reader, Shape, Site, Writer,
};

/// One packet of a spec.
#[derive(Debug)]
pub struct Descriptor {
    /// Its name, with an empty field.
    pub site: Site,
    /// Its doc comment.
    pub doc: &'static str,
    /// Its bit diagram, then each arm's under a caption, depth first. Blank lines part them.
    pub diagram: &'static str,
    /// Its parameters, which have the first slots.
    pub params: &'static [Param],
    /// Its fields.
    pub scope: Scope,
    /// How many slots its expressions use.
    pub slots: usize,
    /// What holds for every such packet.
    pub shape: Shape,
    /// Whether it only carries an array's plain element, in the field `value`.
    pub transparent: bool,
    /// Runs a function with a new context, if the packet declares one.
    pub context: Option<WithContext>,
}

type WithContext = fn(&mut dyn FnMut(&mut dyn Context));

/// A parameter of a packet.
#[derive(Debug)]
pub struct Param {
    /// Its name.
    pub name: &'static str,
    /// Its least value. False and big-endian are 0; true and little-endian are 1.
    pub min: i128,
    /// Its greatest value.
    pub max: i128,
}

/// Fields in wire order: a packet's, an arm's, or those under one `when`.
#[derive(Debug)]
pub struct Scope {
    /// The fields.
    pub fields: &'static [Field],
    /// How a builder derives values, in order.
    pub derives: &'static [Derive],
    /// Whether the input must end with the last field, as a condition uses `remaining()`.
    pub exhaustive: bool,
}

/// How a builder finds a length, count, tag or constant.
#[derive(Debug)]
pub struct Derive {
    /// How many fields of the scope are written before it is known.
    pub after: usize,
    /// The slot of the derived field.
    pub slot: usize,
    /// Its value.
    pub value: Expr,
}

/// One field.
#[derive(Debug)]
pub struct Field {
    /// Its name, and its packet's.
    pub site: Site,
    /// Its doc comment.
    pub doc: &'static str,
    /// What it holds.
    pub kind: Kind,
    /// Who supplies its value to a builder.
    pub role: Role,
    /// Its first bit, from the start of the packet, where that is the same in every packet.
    pub position: Option<usize>,
    /// The number by which expressions refer to it, if any does.
    pub slot: Option<usize>,
    /// Its `min`, `max` and `const`.
    pub bounds: Option<&'static Bounds>,
    /// Its `default`, or the value of `const` bytes.
    pub default: Option<&'static Expr>,
    /// A builder pads it with zeros, within its size, to a multiple of this many bytes.
    pub pad_to: Option<usize>,
    /// Whether a one-line summary shows it.
    pub brief: bool,
}

/// Who supplies a field's value to a builder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The user.
    Given,
    /// The builder, and a parsed packet always has the value that it would derive.
    Derived,
    /// The builder, but a parsed packet may have another value, which a rebuild keeps.
    Stored,
    /// The builder, from the arm that the user chooses, or else the user.
    Tag,
}

/// Conditions on a field, each with the cause to report when it is false.
#[derive(Debug)]
pub struct Bounds {
    /// The conditions.
    pub checks: &'static [(Expr, Cause)],
    /// The `min` of its value, size or count, if that is a number.
    pub min: Option<i128>,
    /// The `max`, likewise.
    pub max: Option<i128>,
}

/// What a field holds.
#[derive(Debug)]
pub enum Kind {
    /// An integer or a flag.
    Integer(Integer),
    /// Bytes or text.
    Bytes {
        /// Where they end.
        extent: Extent,
        /// How to show them.
        format: Format,
        /// Whether this is the last field, which a header view lets be cut short.
        payload: bool,
        /// The pseudo-header that the packet gives to what it carries here.
        pseudo: Option<&'static Pseudo>,
    },
    /// A position, with no bytes.
    Label,
    /// Zeros up to a multiple of `align` bytes from the start of the packet.
    Padding {
        /// The multiple.
        align: usize,
    },
    /// Another packet.
    Packet {
        /// Its spec.
        descriptor: &'static Descriptor,
        /// Its arguments.
        args: &'static [Expr],
        /// Where it ends.
        extent: Extent,
    },
    /// A type written in Rust.
    Custom {
        /// Its functions.
        custom: &'static CustomType,
        /// Its arguments.
        args: &'static [Expr],
    },
    /// A list.
    Array {
        /// The spec of an element.
        element: &'static Descriptor,
        /// Each element's arguments.
        args: &'static [Expr],
        /// Where it ends.
        extent: Extent,
        /// Whether a malformed element leaves the packet valid.
        lazy: bool,
    },
    /// The first arm whose condition holds.
    Classify {
        /// The arms.
        arms: &'static [Arm],
        /// Where it ends.
        extent: Extent,
    },
    /// Fields that are present when a condition holds. The last has this field's name.
    Optional {
        /// The condition.
        when: Expr,
        /// The fields.
        scope: Scope,
    },
}

/// An integer on the wire.
#[derive(Debug)]
pub struct Integer {
    /// Its width.
    pub bits: u32,
    /// Whether it is two's complement.
    pub signed: bool,
    /// Its byte order. In little-endian order, bit fields fill each byte from its low end.
    pub order: Order,
    /// The bytes of its group: the fields from one byte boundary to the next.
    pub group: usize,
    /// Its first bit in the group.
    pub first_bit: usize,
    /// How to show it.
    pub format: Format,
    /// Whether to show it in hexadecimal.
    pub hex: bool,
    /// How to compute it, if it is a checksum.
    pub checksum: Option<&'static ChecksumRule>,
}

/// Where an integer's byte order comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The spec.
    Fixed(ByteOrder),
    /// The parameter in this slot.
    Param(usize),
}

/// Where a field ends.
#[derive(Debug)]
pub enum Extent {
    /// Where its content does.
    Content,
    /// After this many bytes.
    Size(Expr),
    /// After this many bytes, but at the end of the input when the condition is false.
    SizeIf(Expr, Expr),
    /// This many bytes before the end of the input.
    Rest(usize),
    /// After this many elements.
    Count(Expr),
    /// After these bytes, which are no part of its value.
    Sentinel(&'static [u8]),
}

/// How tools show a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// As a number, or bytes in hexadecimal.
    Plain,
    /// As true or false.
    Bool,
    /// By name, where the number has one.
    Names(&'static [(i128, &'static str)]),
    /// As UTF-8, which the parser checks.
    Text,
    /// As text, with `\xff` for a byte that is not UTF-8 and `\\` for a backslash.
    Escaped,
    /// As an IPv4 address.
    Ipv4,
    /// As an IPv6 address.
    Ipv6,
    /// As a MAC address.
    Mac,
}

/// One arm of a `classify`.
#[derive(Debug)]
pub struct Arm {
    /// Its name.
    pub name: &'static str,
    /// Its doc comment.
    pub doc: &'static str,
    /// Its pattern and its guard.
    pub when: Expr,
    /// Its fields.
    pub scope: Scope,
}

/// The pseudo-header that a packet gives to its payload.
#[derive(Debug)]
pub struct Pseudo {
    /// The slots of the source and the destination; without them, the enclosing layer's.
    pub addresses: Option<(usize, usize)>,
    /// Finds the end of a source route in the bytes before the payload.
    pub route: Option<Route>,
}

type Route = fn(&[u8]) -> Option<IpAddr>;

/// What a checksum covers, and its algorithm.
#[derive(Debug)]
pub struct ChecksumRule {
    /// The offset of the first byte covered.
    pub from: Expr,
    /// The offset after the last, unless that is the end of the packet.
    pub to: Option<Expr>,
    /// The protocol number of its pseudo-header, if it has one.
    pub protocol: Option<u8>,
    /// Checksums are computed from the lowest rank up, as one may cover another.
    pub rank: usize,
    /// [`Checksum::compute`].
    pub compute: fn(&Covered<'_>) -> u64,
    /// [`Checksum::also_accepts`].
    pub also_accepts: fn(&Covered<'_>, u64, u64) -> bool,
}

impl ChecksumRule {
    #[doc(hidden)]
    pub const fn new<C: Checksum>(
        from: Expr,
        to: Option<Expr>,
        protocol: Option<u8>,
        rank: usize,
    ) -> Self {
        Self { from, to, protocol, rank, compute: C::compute, also_accepts: C::also_accepts }
    }
}

/// The functions of a [`Custom`] type, with arguments as integers.
#[derive(Debug)]
pub struct CustomType {
    /// Its name in the spec.
    pub name: &'static str,
    /// [`Custom::CANONICAL`].
    pub canonical: bool,
    /// [`Custom::LUA`].
    pub lua: Option<&'static str>,
    /// Reads a value and shows it to the sink, if there is one. Returns the value as a number
    /// if expressions use it, and otherwise 0.
    pub read: ReadCustom,
    /// [`Custom::write_text`].
    pub write_text: WriteText,
    /// Writes a number, if expressions use the field.
    pub write_number: Option<WriteNumber>,
    /// [`Custom::generate`].
    pub generate: fn(&mut dyn Entropy, &mut Writer<'_>, &[i128]),
}

type ReadCustom =
    fn(&mut Reader<'_>, &[i128], Option<&mut dyn fmt::Write>) -> Result<u64, ErrorKind>;
type WriteText = fn(&str, &mut Writer<'_>, &[i128]) -> Result<(), BuildErrorKind>;
type WriteNumber = fn(u64, &mut Writer<'_>, &[i128]) -> Result<(), BuildErrorKind>;

#[doc(hidden)]
impl CustomType {
    /// `read` is the caller's, as only a closure can name `C` for every lifetime.
    pub const fn new<C: Custom<'static>>(name: &'static str, read: ReadCustom) -> Self {
        Self {
            name,
            canonical: C::CANONICAL,
            lua: C::LUA,
            read,
            write_text: |text, writer, args| {
                C::write_text(
                    text,
                    writer,
                    Args::from_ints(args).ok_or(BuildErrorKind::OutOfRange)?,
                )
            },
            write_number: None,
            generate: |entropy, writer, args| {
                if let Some(args) = Args::from_ints(args) {
                    C::generate(entropy, writer, args);
                }
            },
        }
    }

    #[must_use]
    pub const fn numeric<C: Custom<'static> + TryFrom<u64>>(self) -> Self {
        let write: WriteNumber = |number, writer, args| {
            let (value, args) = C::try_from(number)
                .ok()
                .zip(Args::from_ints(args))
                .ok_or(BuildErrorKind::OutOfRange)?;
            value.write(writer, args)
        };
        Self { write_number: Some(write), ..self }
    }

    pub fn show<'a, C: Custom<'a>>(
        reader: &mut Reader<'a>,
        args: &[i128],
        sink: Option<&mut dyn fmt::Write>,
    ) -> Result<C, ErrorKind> {
        let value = C::read(reader, Args::from_ints(args).ok_or(Cause::Argument)?)?;
        if let Some(sink) = sink {
            write!(sink, "{value}").map_err(|_| Cause::Invalid("could not be shown"))?;
        }
        Ok(value)
    }
}

impl Descriptor {
    /// The packet's name in the spec.
    pub const fn name(&self) -> &'static str {
        self.site.packet
    }

    /// The field called `name`, outside any arm.
    pub fn field(&self, name: &str) -> Option<&'static Field> {
        self.scope.fields.iter().find(|field| field.name() == name)
    }

    /// The first byte of the field called `name`, for a constant: `Tcp::DESCRIPTOR.offset("checksum")`.
    ///
    /// # Panics
    ///
    /// Unless there is such a field outside any arm, at the same place in every packet. In a
    /// constant, that is an error of the build.
    #[expect(clippy::panic, reason = "the name is the programmer's, and no input")]
    pub const fn offset(&self, name: &str) -> usize {
        let mut fields = self.scope.fields;
        while let [field, rest @ ..] = fields {
            if let Some(bit) = field.position
                && is_same(field.name().as_bytes(), name.as_bytes())
            {
                return bit / 8;
            }
            fields = rest;
        }
        panic!("the packet has no such field at a fixed place")
    }

    /// Whether `args` are as many as the parameters, and each in range.
    pub fn accepts(&self, args: &[i128]) -> bool {
        let fits = |(param, arg): (&Param, &i128)| (param.min..=param.max).contains(arg);
        args.len() == self.params.len() && self.params.iter().zip(args).all(fits)
    }
}

/// `==` is not for constants.
const fn is_same(one: &[u8], other: &[u8]) -> bool {
    match (one, other) {
        ([first, one @ ..], [second, other @ ..]) => *first == *second && is_same(one, other),
        _ => one.is_empty() && other.is_empty(),
    }
}

impl Field {
    /// The field's name in the spec.
    pub const fn name(&self) -> &'static str {
        self.site.field
    }
}

impl Scope {
    /// Its fields, and those of every arm and optional field in it, but not of nested packets.
    pub fn each_field(&self, visit: &mut dyn FnMut(&'static Field)) {
        for field in self.fields {
            visit(field);
            match &field.kind {
                Kind::Classify { arms, .. } => {
                    arms.iter().for_each(|arm| arm.scope.each_field(visit));
                }
                Kind::Optional { scope, .. } => scope.each_field(visit),
                _ => {}
            }
        }
    }
}

impl Integer {
    /// Its least and greatest value; for `uint128`, as far as `i128` goes.
    pub fn range(&self) -> RangeInclusive<i128> {
        let max =
            i128::MAX >> 128_u32.saturating_sub(self.bits).saturating_sub((!self.signed).into());
        (if self.signed { !max } else { 0 })..=max
    }
}

impl Format {
    /// The name of `number`, if it has one.
    #[inline]
    pub fn name_of(self, number: i128) -> Option<&'static str> {
        let Self::Names(names) = self else { return None };
        names.iter().find(|(named, _)| *named == number).map(|(_, name)| *name)
    }
}
