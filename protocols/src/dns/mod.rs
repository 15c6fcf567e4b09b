//! The domain name system's messages (RFC 1035), with EDNS (RFC 6891).
//!
//! ```
//! use melange_protocols::dns::{Dns, DnsBuilder, NameBuf, QuestionBuilder, Type};
//! use mpl_runtime::Build;
//!
//! let name: NameBuf = "www.example.org".parse()?;
//! let question = QuestionBuilder { name: name.as_name(), rtype: Type::AAAA, ..Default::default() };
//! let query = DnsBuilder { id: 7, questions: &[question], ..Default::default() }.to_bytes()?;
//!
//! let asked = Dns::parse(&query)?.questions().next().ok_or("no question")?;
//! assert_eq!(asked.name().to_string(), "www.example.org.");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bitmap;
mod compression;
mod edns;
mod message;
mod name;
mod name_buf;
mod numbers;
mod record;
mod writer;

pub use bitmap::TypeBitmap;
pub use compression::Compression;
pub use edns::*;
pub use message::*;
pub use name::{Labels, Name};
pub use name_buf::{NameBuf, NameError, unescape};
pub use numbers::*;
pub use record::*;
pub use writer::{Mark, MessageWriter, Section};
