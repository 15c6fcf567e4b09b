//! Running a user's program, and hanging it up if its client goes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use pty_process::blocking::Pts;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{spawn_blocking, spawn_local};

use super::link::{Link, unexpected};
use super::log::log;
use super::mask::with_mask;
use super::message::{
    MessageBody as Body, MessageBodyBuilder as Reply, MessageRunProgram as Asked, TerminalRequest,
};
use super::user::{User, pass_connections};
use super::{environment, sftp};
use crate::programs::config::{Family, Mask, read_file};
use crate::programs::modes;
use crate::programs::sockets::{Acceptor, Rules};
use crate::{Endpoint, Exit, Size};

/// How long a program whose client has gone has to end by itself.
const GRACE: Duration = Duration::from_millis(250);
const SYSTEM_RC: &str = "/etc/ssh/sshrc";

/// The ends that a program has.
enum Streams {
    Terminal(Pts),
    Pipes([OwnedFd; 3]),
}

/// A program that is about to run, or runs.
struct Job<'a> {
    user: &'a User,
    /// With none, the user's shell.
    command: Option<&'a [u8]>,
    environment: BTreeMap<OsString, OsString>,
    /// The leader of its group of processes. Until that is reaped, no other group gets its number.
    leader: Cell<Option<Pid>>,
}

pub(super) async fn serve(user: &User, request: Body<'_>, link: &Link) -> Result<()> {
    let Body::Run { terminal, agent, variables, program, .. } = request else {
        bail!(unexpected())
    };
    let asked = match program {
        Asked::Shell => None,
        Asked::Command { line } => Some(line),
        Asked::Subsystem { name } => {
            let found = user.options.subsystem.0.iter().find(|(own, _)| own == name);
            Some(found.with_context(|| format!("there is no subsystem {name}"))?.1.as_bytes())
        }
    };
    let (forced, is_subsystem) =
        (user.permissions.command.as_deref(), matches!(program, Asked::Subsystem { .. }));
    // The words of a client are for its shell alone, which may be one that restricts it.
    if let Some(flags) = forced.or(asked.filter(|_| is_subsystem)).and_then(sftp::Flags::of_command)
    {
        return serve_files(user, flags?, is_subsystem, link).await;
    }
    ensure!(terminal.is_none() || user.permissions.terminal, unexpected());
    let mut own: Vec<_> = forced
        .and(asked)
        .map(|line| ("SSH_ORIGINAL_COMMAND", OsStr::from_bytes(line).into()))
        .into_iter()
        .collect();
    let (streams, far) = terminal.map_or_else(
        || pipes().map(|(near, far)| (Streams::Pipes(near), far)),
        |it| open_terminal(&it, &mut own),
    )?;
    let mut agent =
        match (agent && user.permissions.agent_forwarding).then(|| agent_socket(&mut own)) {
            Some(socket) => socket
                .await
                .inspect_err(|error| log!(Info, "the agent cannot be forwarded: {error}"))
                .ok(),
            None => None,
        };
    link.send(&Reply::Yes, far).await?;

    let environment = environment::of(user, variables.map(|it| (it.name(), it.value())), own);
    let job = Job { user, command: forced.or(asked), environment, leader: Cell::new(None) };
    let work = async {
        report(&job.run(streams).await?, link).await?;
        std::future::pending().await
    };
    let forward = async {
        let Some((acceptor, _)) = &mut agent else { return std::future::pending().await };
        pass_connections(acceptor, link).await
    };
    let outcome = tokio::select! {
        outcome = job.obey(link, forced.is_none() && !is_subsystem) => outcome,
        Err::<(), _>(error) = work => Err(error),
        Err(error) = forward => Err(error),
    };
    drop(agent);
    if let Some(leader) = job.leader.get() {
        if !matches!(outcome, Ok(true)) {
            // Each fails if nothing is left of the group.
            let _ = tokio::time::timeout(GRACE, ended(leader, WaitPidFlag::WNOWAIT)).await;
            let _ = (killpg(leader, Signal::SIGHUP), killpg(leader, Signal::SIGCONT));
        }
        spawn_local(ended(leader, WaitPidFlag::empty()));
    }
    outcome.map(drop)
}

async fn serve_files(
    user: &User,
    flags: sftp::Flags,
    is_subsystem: bool,
    link: &Link,
) -> Result<()> {
    let ([input, output, errors], far) = pipes()?;
    link.send(&Reply::Yes, far).await?;
    let (name, home) = (user.name.clone(), user.home.clone());
    let serve = spawn_blocking(move || {
        let served = if is_subsystem {
            sftp::serve(input.into(), output.into(), &flags, &name, &home)
        } else {
            Err(anyhow::anyhow!("This service allows sftp connections only."))
        };
        // The client may have gone.
        served.inspect_err(|error| _ = writeln!(File::from(errors), "{error:#}")).is_err()
    });
    // It ends with its input, also if the client goes.
    report(&Exit::Code(serve.await?.into()), link).await
}

impl Job<'_> {
    async fn run(&self, streams: Streams) -> Result<Exit> {
        let (output, errors) = match &streams {
            Streams::Terminal(terminal) => (terminal.as_fd(), terminal.as_fd()),
            Streams::Pipes([_, output, errors]) => (output.as_fd(), errors.as_fd()),
        };
        let (output, mut errors) =
            (output.try_clone_to_owned()?, File::from(errors.try_clone_to_owned()?));
        if self.command.is_none() && matches!(streams, Streams::Terminal(_)) {
            self.greet(output.try_clone()?.into()).await?;
        }
        self.prepare(output, errors.try_clone()?).await?;
        let mut command = self.shell(self.command);
        let started = self.lead(move || match streams {
            Streams::Terminal(terminal) => {
                Ok(pty_process::blocking::Command::from(command).spawn(terminal)?)
            }
            Streams::Pipes([input, output, errors]) => {
                Ok(command.stdin(input).stdout(output).stderr(errors).process_group(0).spawn()?)
            }
        });
        match started {
            Ok(leader) => {
                drop(errors);
                ended(leader, WaitPidFlag::WNOWAIT).await
            }
            Err(error) => {
                Ok(writeln!(errors, "{}: {error}", self.user.shell).map(|()| Exit::Code(1))?)
            }
        }
    }

    async fn greet(&self, mut terminal: File) -> Result<()> {
        if self.user.options.print_motd
            && !Path::new(&self.user.home).join(".hushlogin").exists()
            && let Ok(text) = read_file("/etc/motd")
        {
            spawn_blocking(move || terminal.write_all(text.as_bytes())).await??;
        }
        Ok(())
    }

    /// Runs the user's `rc`, or else the system's.
    async fn prepare(&self, output: OwnedFd, errors: File) -> Result<()> {
        let own = format!("{}/.ssh/rc", self.user.home);
        let mut command = if self.user.runs_rc && Path::new(&own).exists() {
            // A shell that restricts its user must get to refuse it.
            self.shell(Some(format!("/bin/sh {}", shlex::try_quote(&own)?).as_bytes()))
        } else if Path::new(SYSTEM_RC).exists() {
            let mut command = Command::new("/bin/sh");
            command.arg(SYSTEM_RC).env_clear().envs(&self.environment);
            command
        } else {
            return Ok(());
        };
        // If the shell cannot start, the program proper says so.
        if let Ok(leader) = self.lead(move || {
            Ok(command
                .stdin(Stdio::piped())
                .stdout(output)
                .stderr(errors)
                .process_group(0)
                .spawn()?)
        }) {
            ended(leader, WaitPidFlag::empty()).await?;
            self.leader.set(None);
        }
        Ok(())
    }

    /// The user's shell, for `line` or else for a login.
    fn shell(&self, line: Option<&[u8]>) -> Command {
        let path = &self.user.shell;
        let (mut command, name) = (Command::new(path), path.rsplit('/').next().unwrap_or(path));
        command.env_clear().envs(&self.environment);
        match line {
            Some(line) => command.arg0(name).arg("-c").arg(OsStr::from_bytes(line)),
            None => command.arg0(format!("-{name}")),
        };
        command
    }

    fn lead(&self, spawn: impl FnOnce() -> Result<std::process::Child>) -> Result<Pid> {
        let leader = Pid::from_raw(with_mask(None, spawn)?.id().try_into()?);
        self.leader.set(Some(leader));
        Ok(leader)
    }

    /// Passes on signals. It returns whether the session has run to its end.
    async fn obey(&self, link: &Link, takes_signals: bool) -> Result<bool> {
        while let Some(order) = link.next().await? {
            let Body::Signal { name } = order.body()? else { return Ok(true) };
            if let (true, Some(leader), Ok(signal)) =
                (takes_signals, self.leader.get(), format!("SIG{name}").parse::<Signal>())
            {
                // Nothing may be left of the group.
                let _ = killpg(leader, signal);
            }
        }
        Ok(false)
    }
}

async fn ended(child: Pid, flags: WaitPidFlag) -> Result<Exit> {
    let mut changes = signal(SignalKind::child())?;
    loop {
        match waitid(Id::Pid(child), WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | flags)? {
            WaitStatus::Exited(_, code) => return Ok(Exit::Code(code.cast_unsigned())),
            WaitStatus::Signaled(_, signal, core_dumped) => {
                return Ok(Exit::Signal {
                    name: signal.as_str().trim_start_matches("SIG").into(),
                    core_dumped,
                });
            }
            _ => changes.recv().await,
        };
    }
}

async fn report(exit: &Exit, link: &Link) -> Result<()> {
    let (code, signal, core_dumped) = match exit {
        Exit::Code(code) => (*code, "", false),
        Exit::Signal { name, core_dumped } => (0, name.as_str(), *core_dumped),
        Exit::Missing => (255, "", false),
    };
    link.send(&Reply::Exited { code, signal, core_dumped }, Vec::new()).await
}

/// The ends of a program, and those for the network process.
fn pipes() -> Result<([OwnedFd; 3], Vec<OwnedFd>)> {
    let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let far: Vec<OwnedFd> = vec![input.1.into(), output.0.into(), errors.0.into()];
    far.iter().try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
    Ok(([input.0.into(), output.1.into(), errors.1.into()], far))
}

fn open_terminal(
    asked: &TerminalRequest<'_>,
    variables: &mut Vec<(&str, OsString)>,
) -> Result<(Streams, Vec<OwnedFd>)> {
    let (far, near) = pty_process::blocking::open().context("a terminal cannot be opened")?;
    modes::set(&near, &asked.modes().map(|mode| (mode.opcode(), mode.argument())).collect())?;
    modes::resize(
        &near,
        Size {
            columns: asked.columns(),
            rows: asked.rows(),
            width: asked.width(),
            height: asked.height(),
        },
    )?;
    rustix::io::ioctl_fionbio(&far, true)?;
    variables.push((
        "SSH_TTY",
        OsStr::from_bytes(rustix::pty::ptsname(&far, Vec::new())?.as_bytes()).into(),
    ));
    variables.extend((!asked.name().is_empty()).then(|| ("TERM", asked.name().into())));
    Ok((Streams::Terminal(near), vec![far.into()]))
}

/// A socket in a directory that only the user can enter. Dropping them removes both.
async fn agent_socket(
    variables: &mut Vec<(&str, OsString)>,
) -> io::Result<(Acceptor, tempfile::TempDir)> {
    let folder = tempfile::Builder::new()
        .prefix("ssh-")
        .rand_bytes(10)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in("/tmp")?;
    let path = folder.path().join("agent").display().to_string();
    let acceptor = Acceptor::bind(
        &Endpoint::Unix(path.clone()),
        Rules { family: Family::Any, mask: Mask(0o177), unlink: false },
    )
    .await?;
    variables.push(("SSH_AUTH_SOCK", path.into()));
    Ok((acceptor, folder))
}
