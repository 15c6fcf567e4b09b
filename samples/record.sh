#!/usr/bin/env bash
# Records tour.pcap between two new network namespaces joined by a veth pair.
# Usage, as root: samples/record.sh [OUTPUT]
# Needs iproute2, ethtool, tcpdump, ping, curl and python3.
set -euo pipefail

out=${1:-$(dirname "$0")/tour.pcap}
((EUID == 0)) || { echo "record.sh: run as root, to create network namespaces" >&2; exit 1; }

client=tour-client-$$
server=tour-server-$$
tmp=$(mktemp -d)
pids=()
namespaces=()

cleanup() {
    for pid in "${pids[@]}"; do kill "$pid" 2>/dev/null || true; done
    wait
    for ns in "${namespaces[@]}"; do ip netns delete "$ns"; done
    rm -r "$tmp"
}
trap cleanup EXIT

# await TEXT FILE
await() {
    for _ in {1..100}; do
        grep -qs "$1" "$2" && return
        sleep 0.1
    done
    echo "record.sh: timed out waiting for '$1'" >&2
    cat "$2" >&2
    return 1
}

# configure NAMESPACE HOST_NUMBER
configure() {
    # No link-local address, so no router solicitations either.
    ip -n "$1" link set eth0 address "02:00:00:00:00:0$2" addrgenmode none
    # With offload on, the capture would hold unfinished checksums.
    ip netns exec "$1" ethtool -K eth0 rx off tx off tso off gso off gro off >/dev/null
    ip -n "$1" address add "192.0.2.$2/24" dev eth0
    ip -n "$1" address add "2001:db8::$2/64" dev eth0 nodad
    ip -n "$1" link set eth0 up
}

for ns in "$client" "$server"; do
    ip netns add "$ns"
    namespaces+=("$ns")
done
ip -n "$client" link add eth0 type veth peer name eth0 netns "$server"
configure "$client" 1
configure "$server" 2

ip netns exec "$server" python3 - >"$tmp/server.log" 2>&1 <<'PY' &
import signal, socket, struct

http = socket.create_server(("192.0.2.2", 80))
dns = socket.socket(type=socket.SOCK_DGRAM)
dns.bind(("192.0.2.2", 53))
print("ready", flush=True)

query, peer = dns.recvfrom(512)
header = query[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0)
# 0xC00C is a compression pointer to the name in the question.
answer = struct.pack("!3HIH", 0xC00C, 1, 1, 300, 4) + socket.inet_aton("192.0.2.2")
dns.sendto(header + query[12:] + answer, peer)

connection, _ = http.accept()
connection.recv(1024)
connection.sendall(
    b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 14\r\n\r\n"
    b"Hello, world!\n"
)
connection.recv(1)  # The client closes first.
connection.close()
signal.pause()
PY
pids+=($!)
await ready "$tmp/server.log"

# Let the multicast listener reports that follow link-up pass unrecorded.
sleep 3

ip netns exec "$client" tcpdump -i eth0 -n --immediate-mode -U -w - \
    >"$tmp/tour.pcap" 2>"$tmp/tcpdump.log" &
pids+=($!)
await listening "$tmp/tcpdump.log"

in_client() { ip netns exec "$client" "$@"; }

in_client ping -n -c 2 -i 0.2 192.0.2.2 >/dev/null
in_client ping -n -c 2 -i 0.2 2001:db8::2 >/dev/null
in_client python3 - <<'PY'
import socket, struct

dns = socket.socket(type=socket.SOCK_DGRAM)
dns.settimeout(2)
header = struct.pack("!6H", 0x1234, 0x0100, 1, 0, 0, 0)
dns.sendto(header + b"\x07example\x03com\x00" + struct.pack("!2H", 1, 1), ("192.0.2.2", 53))
dns.recv(512)
PY
in_client curl -q -fsS --max-time 2 --noproxy '*' --user-agent tour \
    --resolve example.com:80:192.0.2.2 http://example.com/ >/dev/null
sleep 0.1
# Nothing listens on port 9, so each datagram comes back quoted in an ICMP error.
in_client bash -c 'printf "anyone there?" >/dev/udp/192.0.2.2/9'
in_client bash -c 'printf "anyone there?" >/dev/udp/2001:db8::2/9'
sleep 0.5

# tcpdump -U has already flushed every packet.
cp "$tmp/tour.pcap" "$out"
