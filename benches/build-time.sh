#!/usr/bin/env bash
# The time to compile the whole protocol library, once its dependencies are built.
set -euo pipefail
cd "$(dirname "$0")/.."
for profile in dev release; do
  cargo build --quiet --profile $profile -p melange-protocols
  cargo clean --quiet --profile $profile -p melange-protocols
  TIMEFORMAT="$profile: %1R s"
  time cargo build --quiet --profile $profile -p melange-protocols
done
