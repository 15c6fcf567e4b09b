//! `melange-plan node`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use melange_plan::nodeos::Ending;
use melange_plan::{Event, Observer, Router, config, printable};
use nix::sys::signal::{SigSet, Signal};

/// The most lines that wait to be printed, and the most bytes of each.
const BACKLOG: usize = 4096;
const LONGEST_LINE: usize = 4096;
/// The time that a line is worth, and each of its bytes, so that strangers cannot fill a disk quickly.
const PAUSE: Duration = Duration::from_micros(200);
const PAUSE_PER_BYTE: Duration = Duration::from_micros(2);

#[derive(Args)]
pub(crate) struct Arguments {
    /// The node's TOML file
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Also print each evaluation and each failure, on standard error
    #[arg(long)]
    trace: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let stop = stop_flag()?;
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let (driver, mut settings) = config::open(&arguments.config)?;
    (settings.observer, settings.trace) = (Some(printer()), arguments.trace);
    let (name, neighbours) =
        (settings.hosts.name(settings.host).to_string(), settings.neighbours.len());
    let router = Router::start(driver.node(), settings).context(crate::named(&arguments.config))?;
    let _running = driver.start()?;
    writeln!(io::stderr(), "melange-plan: {name} is up; neighbours: {neighbours}")?;

    let domain = router.domain().clone();
    std::thread::spawn(move || {
        stop.wait();
        domain.end();
    });
    match router.domain().wait() {
        Ending::Asked => {}
        ending => bail!("the router has ended: {ending}"),
    }
    let it = router.counters();
    let (forwarded, evaluated, failed, dropped) =
        (it.forwarded, it.evaluated, it.failed, it.dropped);
    writeln!(
        io::stderr(),
        "melange-plan: {name} has forwarded {forwarded}, evaluated {evaluated}, failed {failed} and dropped {dropped}"
    )?;
    Ok(ExitCode::SUCCESS)
}

/// Is set at SIGTERM or SIGINT. Call it before any thread is started.
pub(crate) fn stop_flag() -> Result<Arc<OnceLock<()>>> {
    let (signals, flag) =
        (SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]), Arc::new(OnceLock::new()));
    signals.thread_block()?;
    let own = flag.clone();
    std::thread::spawn(move || {
        let _ = signals.wait().map(|_| own.set(()));
        // A second signal ends a process that is stuck on its output.
        signals.wait().map(|_| std::process::exit(1))
    });
    Ok(flag)
}

/// Prints on a thread of its own, so that a slow reader does not hold up the router.
fn printer() -> Observer {
    let (sender, lines) = mpsc::sync_channel::<(u64, bool, String)>(BACKLOG);
    std::thread::spawn(move || {
        for (skipped, is_trace, text) in lines {
            // Nothing can be done about an output that is closed.
            if skipped != 0 {
                let _ = writeln!(
                    io::stderr(),
                    "melange-plan: {skipped} lines came too fast, and were not printed"
                );
            }
            let _ = if is_trace {
                writeln!(io::stderr(), "{}", printable(&text))
            } else {
                crate::screen::lines("", &text)
            };
            std::thread::sleep(
                PAUSE_PER_BYTE
                    .saturating_mul(text.len().try_into().unwrap_or(0))
                    .saturating_add(PAUSE),
            );
        }
    });
    let mut skipped = 0_u64;
    Box::new(move |event| {
        let (is_trace, text) = match event {
            Event::Printed(text) if text.len() > LONGEST_LINE => {
                (false, format!("{text:.LONGEST_LINE$}..."))
            }
            Event::Printed(text) => (false, text.into()),
            Event::Evaluating { entry, bound } => {
                (true, format!("evaluates {entry}, bound {bound}"))
            }
            Event::Failed(exception) => (true, format!("raises {exception}")),
            _ => return,
        };
        skipped =
            sender.try_send((skipped, is_trace, text)).map_or(skipped.saturating_add(1), |()| 0);
    })
}
