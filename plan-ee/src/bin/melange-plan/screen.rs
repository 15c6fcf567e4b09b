//! Shows what a node tells its application.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use melange_plan::{Hosts, Message, Value, printable};

pub(crate) struct Screen {
    /// Where blobs go.
    output: Option<(File, String)>,
    failed: bool,
}

impl Screen {
    pub(crate) fn new(output: Option<&Path>) -> Result<Self> {
        let open = |path| {
            File::create(path).context(crate::named(path)).map(|file| (file, crate::named(path)))
        };
        Ok(Self { output: output.map(open).transpose()?, failed: false })
    }

    /// Each line that it prints starts with `prefix`.
    pub(crate) fn show(&mut self, prefix: &str, message: &Message, hosts: &Hosts) -> Result<()> {
        match (message, &mut self.output) {
            (Message::Delivered(Value::Blob(bytes)), Some((file, name))) => {
                file.write_all(bytes).context(name.clone())?;
            }
            (Message::Delivered(value), _) => lines(prefix, &value.show(hosts).to_string())?,
            (Message::Printed(text), _) => lines(prefix, text)?,
            (Message::Failed(failure), _) => self.complain(&format!("{prefix}error: {failure}"))?,
            (Message::Refused(reason), _) => {
                self.complain(&format!("{prefix}error: {}", printable(reason)))?;
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn complain(&mut self, line: &str) -> io::Result<()> {
        self.failed = true;
        writeln!(io::stderr(), "{line}")
    }

    pub(crate) fn status(&self) -> ExitCode {
        if self.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

/// Prints at least one line.
pub(crate) fn lines(prefix: &str, text: &str) -> io::Result<()> {
    let mut lines = text.lines().chain(text.is_empty().then_some(""));
    lines.try_for_each(|line| writeln!(io::stdout(), "{prefix}{}", printable(line)))
}
