#!/usr/bin/env bash
# `mpl dump` beside `tcpdump -nn`, on a pcap file repeated to a million frames.
# `benches/run tools` runs it.
set -euo pipefail
sample=samples/tour.pcap
cd "$(dirname "$0")/.."
work=$(mktemp -d) && trap 'rm -r "$work"' EXIT

tail -c +25 "$sample" >"$work/records"
for ((frames = $(target/release/mpl dump "$sample" | wc -l); frames < 1000000; frames *= 2)); do
  cat "$work/records" "$work/records" >"$work/double" && mv "$work/double" "$work/records"
done
cat <(head -c 24 "$sample") "$work/records" >"$work/more.pcap"
tcpdump -r "$work/more.pcap" -c 1000000 -w - >"$work/million.pcap" 2>/dev/null

run() { /usr/bin/time -a -o "$work/$1" -f '%e %M' taskset -c 0 "${@:2}" >/dev/null 2>&1; }
for _ in 1 2 3 4 5; do
  run mpl target/release/mpl dump "$work/million.pcap"
  TZ=UTC run utc tcpdump -nn -r "$work/million.pcap"
  run tcpdump tcpdump -nn -r "$work/million.pcap"
done
figure() { printf 'figure\t%s\t%s\t%s\t%s\n' "$1" "$2" "$3" "$(cut -d' ' -f"$5" "$work/$4" | paste -s)"; }
figure 'Dump a million frames' s ours mpl 1
figure 'Dump a million frames' s tcpdump tcpdump 1
figure 'Dump a million frames' s 'tcpdump with `TZ=UTC`' utc 1
figure 'Memory for that' KB ours mpl 2
