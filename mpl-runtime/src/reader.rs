//! A cursor over input bytes.

use crate::{Cause, ErrorKind};

/// A position in a message. Generated parsers and [`Custom`](crate::Custom) types read through it.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    input: &'a [u8],
    /// Always a part of `input`.
    rest: &'a [u8],
    origin: usize,
    /// Whether `rest` ends at an enclosing length, so that more input cannot extend it.
    bounded: bool,
    validated: bool,
}

impl<'a> Reader<'a> {
    /// Starts at the first byte of `input`.
    #[inline]
    pub const fn new(input: &'a [u8]) -> Self {
        Self { input, rest: input, origin: 0, bounded: false, validated: false }
    }

    /// The number of bytes of the input that lie before the cursor.
    #[inline]
    pub fn position(&self) -> usize {
        self.rest.as_ptr().addr().wrapping_sub(self.input.as_ptr().addr())
    }

    /// The bytes from the cursor to the enclosing length, or to the end of the input.
    #[inline]
    pub const fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// The input from the start of the innermost packet that declares a `context`, or all of it.
    /// Back references count from here.
    #[inline]
    pub fn message(&self) -> &'a [u8] {
        self.input.get(self.origin..).unwrap_or_default()
    }

    /// The position of the cursor in [`message`](Self::message).
    #[inline]
    pub fn message_position(&self) -> usize {
        self.position().wrapping_sub(self.origin)
    }

    /// Whether these bytes were accepted before, as when a list is iterated after `parse`.
    /// A custom type may then skip checks that do not decide its size.
    #[inline]
    pub const fn is_validated(&self) -> bool {
        self.validated
    }

    /// Takes one byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8, ErrorKind> {
        self.array().map(|&[byte]| byte)
    }

    /// Takes `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], ErrorKind> {
        let Some((taken, rest)) = self.rest.split_first_chunk() else {
            return Err(self.short_of(N));
        };
        self.rest = rest;
        Ok(taken)
    }

    /// Takes `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], ErrorKind> {
        let Some((taken, rest)) = self.rest.split_at_checked(len) else {
            return Err(self.short_of(len));
        };
        self.rest = rest;
        Ok(taken)
    }

    /// Takes `len` bytes, or all that are left if those are fewer.
    #[inline]
    pub fn take_up_to(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(len.min(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Takes all that is left.
    #[inline]
    pub fn take_rest(&mut self) -> &'a [u8] {
        self.take_up_to(usize::MAX)
    }

    /// Takes the bytes before the first `sentinel`, and steps over it.
    #[inline]
    pub fn take_until(&mut self, sentinel: &[u8]) -> Result<&'a [u8], ErrorKind> {
        let Some(len) = find(self.rest, sentinel) else {
            return Err(self.short_of(self.rest.len().saturating_add(1)));
        };
        let taken = self.take_up_to(len);
        self.take_up_to(sentinel.len());
        Ok(taken)
    }

    /// Steps over `sentinel` if it comes next.
    #[inline]
    pub(crate) fn eat(&mut self, sentinel: &[u8]) -> Result<bool, ErrorKind> {
        let mut ahead = *self;
        let found = ahead.take(sentinel.len())? == sentinel;
        if found {
            *self = ahead;
        }
        Ok(found)
    }

    /// The error for wanting `len` bytes when fewer are left.
    #[inline]
    pub const fn short_of(&self, len: usize) -> ErrorKind {
        if self.bounded {
            ErrorKind::Malformed(Cause::Overrun)
        } else {
            ErrorKind::Incomplete { needed: len.saturating_sub(self.rest.len()) }
        }
    }

    /// A reader bounded to `part`, which this reader has handed out.
    #[doc(hidden)]
    #[inline]
    #[must_use]
    pub const fn within(&self, part: &'a [u8]) -> Self {
        Self { rest: part, bounded: true, ..*self }
    }

    /// Makes the message start at `origin`, and returns where it started before.
    #[doc(hidden)]
    #[inline]
    pub const fn set_origin(&mut self, origin: usize) -> usize {
        core::mem::replace(&mut self.origin, origin)
    }

    /// The input from position `start` to the cursor.
    #[inline]
    pub fn since(&self, start: usize) -> &'a [u8] {
        self.input.get(start..self.position()).unwrap_or_default()
    }

    #[inline]
    pub(crate) const fn into_validated(self) -> Self {
        Self { validated: true, ..self }
    }
}

/// The position of the first `sentinel` in `bytes`.
#[inline]
pub(crate) fn find(bytes: &[u8], sentinel: &[u8]) -> Option<usize> {
    bytes.windows(sentinel.len().max(1)).position(|window| window == sentinel)
}
