//! The programs `melange-ssh` and `melange-sshd`. `docs/ssh-client.md` and `docs/sshd.md` in the
//! repository are their manuals.

mod client;
mod config;
mod daemon;
mod modes;
mod pages;
mod sockets;

pub use client::main as client;
pub use daemon::main as daemon;

/// Runs `work` with its tasks on this thread. It does not wait for threads that are left blocked.
fn run<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build_local(tokio::runtime::LocalOptions::default())?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
