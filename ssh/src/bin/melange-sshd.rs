//! The `melange-sshd` command.

fn main() {
    melange_ssh::programs::daemon();
}
