//! The log. The processes of a connection write to their monitor, which says whose line it is.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::sync::{Mutex, PoisonError};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

use super::options::Options;
use super::values::Facility;
use crate::printable;
use crate::programs::config::{Level, Value};

const MAX_LINE: u64 = 2048;

static LOG: Mutex<(Level, Sink)> = Mutex::new((Level::Info, Sink::Stderr));

#[derive(Clone, Copy)]
enum Sink {
    Stderr,
    Syslog(Facility),
    Monitor,
}

/// Logs at a [`Level`].
macro_rules! log {
    ($level:ident, $($text:tt)*) => {
        $crate::programs::daemon::log::write($crate::programs::config::Level::$level, format_args!($($text)*))
    };
}
pub(super) use log;

pub(super) fn start(options: &Options, syslog: bool) {
    let sink = if syslog { Sink::Syslog(options.syslog_facility) } else { Sink::Stderr };
    *LOG.lock().unwrap_or_else(PoisonError::into_inner) = (options.log_level, sink);
}

pub(super) fn to_monitor() {
    *LOG.lock().unwrap_or_else(PoisonError::into_inner) = (Level::Debug3, Sink::Monitor);
}

pub(super) fn write(level: Level, text: Arguments<'_>) {
    let (most, sink) = *LOG.lock().unwrap_or_else(PoisonError::into_inner);
    if level > most {
        return;
    }
    let text = printable(text.to_string().as_bytes());
    // There is nowhere to report that the log has failed.
    let _ = match sink {
        Sink::Stderr => io::stderr().write_all(format!("{text}\n").as_bytes()),
        Sink::Monitor => io::stderr().write_all(format!("{} {text}\n", level.show()).as_bytes()),
        Sink::Syslog(facility) => {
            // RFC 5424 section 6.2.1.
            let severity = match level {
                Level::Quiet | Level::Fatal => 2,
                Level::Error => 3,
                Level::Info | Level::Verbose => 6,
                _ => 7,
            };
            let line = format!(
                "<{}>melange-sshd[{}]: {text}",
                facility.number() << 3 | severity,
                std::process::id()
            );
            UnixDatagram::unbound()
                .and_then(|socket| socket.send_to(line.as_bytes(), "/dev/log"))
                .map(drop)
        }
    };
}

/// Logs the lines of a process of the connection from `client`, until it ends.
pub(super) async fn forward(lines: Option<ChildStderr>, client: String) -> Option<()> {
    let (mut lines, mut line) = (BufReader::new(lines?), Vec::new());
    while (&mut lines).take(MAX_LINE).read_until(b'\n', &mut line).await.ok()? > 0 {
        let whole = String::from_utf8_lossy(line.trim_ascii_end());
        let marked =
            whole.split_once(' ').and_then(|(level, text)| Some((Level::parse(level).ok()?, text)));
        let (level, text) = marked.unwrap_or((Level::Error, &whole));
        write(level.max(Level::Error), format_args!("Connection from {client}: {text}"));
        line.clear();
    }
    None
}
