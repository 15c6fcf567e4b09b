//! `melange-dns check`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use melange_dns::fleet::Role;
use melange_dns::text::{Mnemonic, PresentedData};
use melange_dns::wire::{NameBuf, Record};
use melange_dns::zonefile::{self, Severity};

use crate::{config, system};

/// Report every problem of a zone file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  melange-dns check --origin example.org example.org.zone
  melange-dns check --origin . --print root.zone
  melange-dns check --config melange-dns.toml")]
pub(crate) struct Arguments {
    /// The zone's name
    #[arg(long, required_unless_present = "config")]
    origin: Option<NameBuf>,
    /// Check a server's configuration and the file of each of its zones instead
    #[arg(long, value_name = "FILE.toml", conflicts_with_all = ["origin", "file"])]
    config: Option<PathBuf>,
    /// Print the zone, one record with absolute names on each line
    #[arg(long)]
    print: bool,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
    /// The zone file, or - for standard input
    #[arg(required_unless_present = "config")]
    file: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut zones = Vec::from_iter(arguments.origin.zip(arguments.file.clone()));
    if let Some(path) = &arguments.config {
        let (process, plan) = config::Arguments::of_config(path).resolve()?;
        process.tls.as_ref().map(config::Tls::identity).transpose()?;
        process.user.as_deref().map(system::find_user).transpose()?;
        zones.extend(plan.zones.into_iter().filter_map(|zone| {
            if let Role::Primary(plan) = zone.role { Some((zone.origin, plan.file)) } else { None }
        }));
    }
    let verdicts = zones
        .iter()
        .map(|(origin, file)| is_valid(origin, file, arguments))
        .collect::<Result<Vec<_>>>()?;
    Ok(if verdicts.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn is_valid(origin: &NameBuf, file: &Path, arguments: &Arguments) -> Result<bool> {
    let loaded =
        zonefile::load(origin.as_name(), if file == "-" { "/dev/stdin".as_ref() } else { file });
    let (mut output, mut log) =
        (BufWriter::new(io::stdout().lock()), BufWriter::new(io::stderr().lock()));
    // A reader of the problems that leaves early does not change the verdict.
    let _ = loaded.problems.iter().try_for_each(|problem| writeln!(log, "{problem}"));
    let errors =
        loaded.problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    let counts =
        format!("errors: {errors}, warnings: {}", loaded.problems.len().saturating_sub(errors));
    let Some(zone) = loaded.zone.filter(|_| !arguments.strict || loaded.problems.is_empty()) else {
        let _ = writeln!(log, "zone {origin} is not valid; {counts}");
        return Ok(false);
    };
    let _ = log.flush();
    if arguments.print {
        for (owner, records) in zone.names() {
            for record in records {
                let (ttl, rtype, data) = (
                    record.ttl(),
                    Mnemonic(record.rtype()),
                    PresentedData(Record::parse(record.as_bytes())?),
                );
                writeln!(output, "{owner}\t{ttl}\tIN\t{rtype}\t{data}")?;
            }
        }
    } else {
        writeln!(
            output,
            "zone {origin} is valid; serial: {}, records: {}, {counts}",
            zone.serial(),
            zone.record_count()
        )?;
    }
    output.flush()?;
    Ok(true)
}
