//! Putting packets together: what can be written, and the cursor that writes it.

mod build;
mod items;
mod writer;

#[cfg(feature = "alloc")]
pub use build::Growable;
pub use build::{Build, Encode, Inner, WithArgs};
pub use items::{Encoded, Items, ListWriter};
pub use writer::{Checkpoint, Context, Writer};
