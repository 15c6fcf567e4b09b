//! An SSH client and server. `docs/ssh.md` in the repository is the manual.
//!
//! ```no_run
//! use melange_ssh::client::Client;
//! use melange_ssh::keys::PrivateKey;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let key = PrivateKey::load("id_ed25519", None)?;
//! let client = Client::builder("git", "example.org").key(key).connect().await?;
//! let output = client.command("uname").arg("-a").output().await?;
//! assert!(output.exit.success());
//! # Ok(()) }
//! ```
//!
//! 1. [`keys`] reads keys, certificates and `known_hosts`; `agent` signs with an agent's keys.
//! 2. [`transport`] exchanges keys and protects packets, by the [`Settings`]. It lets through only
//!    what the table in [`gate`] allows.
//! 3. [`auth`] logs in, from either side.
//! 4. [`connection`] carries channels.
//! 5. `client` and `server` run those three state machines on tokio. Only they do network I/O.
//! 6. `programs` are `melange-ssh` and `melange-sshd`, built on those two.

#[cfg(all(feature = "tokio", unix))]
pub mod agent;
pub mod auth;
#[cfg(feature = "tokio")]
pub mod client;
pub mod connection;
mod crypto;
#[cfg(feature = "tokio")]
mod driver;
mod error;
pub mod gate;
pub mod keys;
#[cfg(all(feature = "cli", target_os = "linux"))]
#[doc(hidden)]
pub mod programs;
#[cfg(feature = "tokio")]
pub mod server;
mod settings;
mod text;
pub mod transport;

pub use connection::{Endpoint, Exit, Place, Program, Size, Terminal};
#[cfg(feature = "tokio")]
pub use driver::{Channel, ChannelReader, ChannelWriter, Offer, Stream};
pub use error::Error;
/// The specs of packets, messages and keys.
pub use melange_protocols::ssh as wire;
pub use settings::{Cipher, Kex, Mac, Settings, SignatureAlgorithm, UnknownAlgorithm};
pub use text::{Secret, is_plain_name, printable};

/// The result of a method of a trait that is used as an object.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
