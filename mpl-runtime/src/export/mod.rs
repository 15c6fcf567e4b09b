//! A spec for other readers: as text for people, and as a dissector for Wireshark.
//!
//! ```
//! use mpl_runtime::export::{Binding, describe, wireshark};
//!
//! mpl_runtime::mpl! {
//!     /// A sensor's report.
//!     pub packet Reading { sensor: uint16 brief; celsius: int16 brief; }
//! }
//!
//! assert!(describe(Reading::DESCRIPTOR).to_string().contains("A sensor's report."));
//! let script = wireshark(Reading::DESCRIPTOR, &[Binding::UdpPort(7000)]);
//! assert!(script.contains("mpl_reading.celsius"));
//! ```

mod describe;
mod formula;
mod wireshark;

pub use describe::describe;
pub use wireshark::{Binding, wireshark, wireshark_with_args};
