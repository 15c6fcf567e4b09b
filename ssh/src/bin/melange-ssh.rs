//! The `melange-ssh` command.

fn main() {
    melange_ssh::programs::client();
}
