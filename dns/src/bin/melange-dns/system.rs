//! What a server asks of the operating system: logs, signals, descriptors and its user.

use std::ffi::CString;
use std::io;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Uid, User, initgroups, setgid, setuid};

/// Starts the log, and holds back the signals that the result then waits for. No thread may
/// have been started yet.
pub(crate) fn prepare() -> Result<SigSet> {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let signals = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    Ok(signals)
}

pub(crate) fn find_user(name: &str) -> Result<User> {
    User::from_name(name)?.with_context(|| format!("there is no user {name:?}"))
}

/// Becomes the user `name`, for good.
pub(crate) fn become_user(name: Option<&str>) -> Result<()> {
    let Some(name) = name else {
        if Uid::effective().is_root() {
            tracing::warn!("running as root; name another user with --user");
        }
        return Ok(());
    };
    let user = find_user(name)?;
    if user.uid != Uid::effective() {
        let become_user = || {
            initgroups(&CString::new(name)?, user.gid)?;
            setgid(user.gid)?;
            anyhow::Ok(setuid(user.uid)?)
        };
        become_user().with_context(|| format!("cannot become the user {name}"))?;
    }
    Ok(())
}
