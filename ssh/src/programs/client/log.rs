//! Messages for the user, on standard error or in a file.

use std::fmt::Arguments;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::printable;
use crate::programs::config::Level;

static LOG: OnceLock<(Level, Option<File>)> = OnceLock::new();

/// Logs at a [`Level`].
macro_rules! log {
    ($level:ident, $($text:tt)*) => {
        $crate::programs::client::log::write($crate::programs::config::Level::$level, format_args!($($text)*))
    };
}
pub(super) use log;

pub(super) fn start(level: Level, path: Option<&str>) -> Result<()> {
    let file = path
        .map(|path| {
            File::options().append(true).create(true).open(path).with_context(|| path.to_owned())
        })
        .transpose()?;
    LOG.get_or_init(|| (level, file));
    Ok(())
}

pub(super) fn write(level: Level, text: Arguments<'_>) {
    let (most, file) = LOG.get().map_or((Level::Info, None), |(most, file)| (*most, file.as_ref()));
    if level <= most {
        // The terminal may be raw.
        let end = if file.is_none() && io::stderr().is_terminal() { "\r\n" } else { "\n" };
        let line = [
            if level >= Level::Debug { "debug1: " } else { "" },
            &printable(text.to_string().as_bytes()),
            end,
        ]
        .concat();
        // There is nowhere to report that the log has failed.
        let _ = file.map_or_else(
            || io::stderr().write_all(line.as_bytes()),
            |mut file| file.write_all(line.as_bytes()),
        );
    }
}
