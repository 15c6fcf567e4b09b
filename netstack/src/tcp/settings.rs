//! What may be set, for the layer and for one connection.

use std::time::Duration;

use crate::Marks;

/// What each buffer of a connection may hold at its start, and whatever other connections hold.
pub(super) const BASE_BUFFER: usize = 64 << 10;
/// The largest window that can be offered (RFC 7323 section 2.3).
const MAX_WINDOW: usize = 65_535 << MAX_SHIFT;
pub(super) const MAX_SHIFT: u8 = 14;

/// The limits of the TCP layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The most that a connection keeps unread, and so its largest window. By default 4 MiB.
    /// A buffer starts at 64 KiB, or at this if it is less, and grows as the connection needs.
    pub receive_buffer: usize,
    /// The most that it keeps unsent or unacknowledged. By default 4 MiB.
    pub send_buffer: usize,
    /// Once all buffers together take this much, none grows beyond 64 KiB. By default 256 MiB.
    pub memory: usize,
    /// The most connections. One in TIME-WAIT gives way to a new one. By default 65,536.
    pub connections: usize,
    /// How long TIME-WAIT lasts, which is twice the lifetime of a segment. By default a minute.
    pub time_wait: Duration,
    /// The options that a connection starts with.
    pub options: Options,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            receive_buffer: 4 << 20,
            send_buffer: 4 << 20,
            memory: 256 << 20,
            connections: 1 << 16,
            time_wait: Duration::from_mins(1),
            options: Options::default(),
        }
    }
}

impl Settings {
    /// The same, with each buffer of a size that TCP can use.
    pub(super) fn usable(self) -> Self {
        let usable = |size: usize| size.clamp(1, MAX_WINDOW);
        Self {
            receive_buffer: usable(self.receive_buffer),
            send_buffer: usable(self.send_buffer),
            ..self
        }
    }

    /// The window scale with which the whole receive buffer can be offered.
    pub(super) fn shift(&self) -> u8 {
        (0..MAX_SHIFT).find(|&shift| self.receive_buffer >> shift <= 65_535).unwrap_or(MAX_SHIFT)
    }
}

/// What may be set on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Whether a small segment is sent while another is unacknowledged, against Nagle's algorithm.
    pub nodelay: bool,
    /// Whether to probe an idle peer. By default not.
    pub keep_alive: Option<KeepAlive>,
    /// How long to go on sending again what is not acknowledged. By default five minutes.
    pub timeout: Duration,
    /// What IP writes in the header.
    pub marks: Marks,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nodelay: false,
            keep_alive: None,
            timeout: Duration::from_mins(5),
            marks: Marks::default(),
        }
    }
}

/// When to probe an idle peer (RFC 9293 section 3.8.4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeepAlive {
    /// The silence before the first probe. By default two hours.
    pub idle: Duration,
    /// The time between probes, which counts as a second at least. By default 75 seconds.
    pub interval: Duration,
    /// The probes without an answer that end the connection: two at least, and by default 9.
    pub probes: u8,
}

impl Default for KeepAlive {
    fn default() -> Self {
        Self { idle: Duration::from_hours(2), interval: Duration::from_secs(75), probes: 9 }
    }
}
