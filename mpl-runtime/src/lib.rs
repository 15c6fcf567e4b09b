//! The [`mpl!`] macro, and what the code that it generates runs on.

#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(test, feature = "std"))]
extern crate std;

pub mod checksum;
#[cfg(feature = "alloc")]
pub mod codec;
mod error;
#[cfg(feature = "alloc")]
pub mod export;
#[cfg(feature = "alloc")]
pub mod generate;
#[cfg(feature = "alloc")]
pub mod laws;
mod list;
#[cfg(feature = "alloc")]
pub mod owned;
mod packet;
mod reader;
pub mod reflect;
#[doc(hidden)]
pub mod support;
mod typed;
mod write;

pub use checksum::PseudoHeader;
pub use error::{BuildError, BuildErrorKind, Cause, Error, ErrorKind, Site};
pub use list::{LazyList, List};
pub use mpl_macros::mpl;
pub use packet::{Arg, Args, Custom, Packet, Shape, Stored};
pub use reader::Reader;
pub use typed::{ByteOrder, MacAddr, MacAddrParseError, Typed};
#[cfg(feature = "alloc")]
pub use write::Growable;
pub use write::{Build, Checkpoint, Context, Encode, Inner, Items, ListWriter, WithArgs, Writer};

/// An editor's mark that it holds the whole packet.
#[derive(Clone, Copy, Debug)]
pub struct Whole;

/// An editor's mark that the payload may be cut short.
#[derive(Clone, Copy, Debug)]
pub struct Cut;
