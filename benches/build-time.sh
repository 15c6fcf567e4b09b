#!/usr/bin/env bash
# The time to compile the whole protocol library, once its dependencies are built. `benches/run tools` runs it.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=target/build-time
cargo build --quiet -p melange-protocols
cargo clean --quiet -p melange-protocols
TIMEFORMAT=$'figure\tCompile all of `melange-protocols`\ts\tours\t%1R'
{ time cargo build --quiet -p melange-protocols; } 2>&1
