#!/usr/bin/env bash
# `mpl dump` beside `tcpdump -nn`, on a pcap file repeated to a million frames.
# Usage: benches/dump.sh [FILE.pcap]. Needs tcpdump and GNU time.
set -euo pipefail
sample=$(realpath "${1:-$(dirname "$0")/../samples/tour.pcap}")
cd "$(dirname "$0")/.."
cargo build --quiet --release -p mpl-cli
work=$(mktemp -d) && trap 'rm -r "$work"' EXIT

tail -c +25 "$sample" >"$work/records"
for ((frames = $(target/release/mpl dump "$sample" | wc -l); frames < 1000000; frames *= 2)); do
  cat "$work/records" "$work/records" >"$work/double" && mv "$work/double" "$work/records"
done
cat <(head -c 24 "$sample") "$work/records" >"$work/more.pcap"
tcpdump -r "$work/more.pcap" -c 1000000 -w - >"$work/million.pcap" 2>/dev/null

run() { /usr/bin/time -a -o "$work/$1" -f '%e s, %M KB' taskset -c 0 "${@:2}" >/dev/null 2>&1; }
for _ in 1 2 3 4 5; do
  run mpl target/release/mpl dump "$work/million.pcap"
  run tcpdump tcpdump -nn -r "$work/million.pcap"
done
for name in mpl tcpdump; do echo "$name: median $(sort -n "$work/$name" | sed -n 3p)"; done
