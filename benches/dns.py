#!/usr/bin/env python3
"""melange-dns beside NSD, Knot and BIND, each on one core, with the load on another.

`benches/run dns [JOB...]` runs it, in a network namespace of its own.
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT.parent / "shared/tools"
PORT = 5300
NAMES = {"melange": "ours", "proxy": "ours", "nsd": "NSD", "knot": "Knot", "bind": "BIND", "unbound": "Unbound", "reflector": "The reflector"}
PEERS = ["nsd", "knot", "bind"]


def workload(work: Path, name: str, *options: object) -> Path:
    folder = work / name
    if not folder.exists():
        subprocess.run([sys.executable, TOOLS / "dns_workload.py", folder, *map(str, options)], check=True)
    return folder


def command(server: str, folder: Path) -> list:
    return {
        "melange": [ROOT / "target/release/melange-dns", "serve", "--listen", f"127.0.0.1:{PORT}",
                    "--threads", "1", "--zone-dir", folder / "zones"],
        "nsd": ["nsd", "-d", "-c", folder / "nsd.conf"],
        "knot": ["knotd", "-c", folder / "knot.conf"],
        "bind": ["named", "-f", "-n", "1", "-c", folder / "named.conf"],
        "proxy": [ROOT / "target/release/melange-dns", "proxy", "--listen", f"127.0.0.1:{PORT}",
                  "--threads", "1", "--upstream", f"127.0.0.1:{PORT + 1}"],
        "unbound": ["unbound", "-d", "-c", folder / "unbound.conf"],
        "reflector": [folder.parent / "dns_load", str(PORT), "--reflect", "3600"],
    }[server]


def answers(origin: str) -> bool:
    """Whether the server gives NOERROR for the SOA of `origin`."""
    name = b"".join(bytes([len(label)]) + label.encode() for label in origin.split(".") if label)
    with socket.socket(type=socket.SOCK_DGRAM) as client, contextlib.suppress(OSError):
        client.settimeout(0.01)
        client.connect(("127.0.0.1", PORT))
        client.send(b"\0\1\1\0\0\1\0\0\0\0\0\0" + name + b"\0\0\6\0\1")
        return client.recv(512)[3] & 15 == 0
    return False


@contextlib.contextmanager
def running(server: str, folder: Path):
    """Yields the seconds until every zone answers, and the process."""
    origins = [path.stem.replace("root", ".") for path in (folder / "zones").iterdir()]
    start = time.monotonic()
    process = subprocess.Popen(["taskset", "-c", "0", *command(server, folder)], start_new_session=True,
                               stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        for origin in origins:
            while not answers(origin):
                assert process.poll() is None and time.monotonic() < start + 120, f"{server} did not start"
                time.sleep(0.005)
        yield time.monotonic() - start, process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        time.sleep(0.3)


def megabytes(process: subprocess.Popen) -> float:
    """The proportional set size of the process and of those that it forked."""
    total = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.getsid(int(pid)) == process.pid:
                total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return total / 1024


def in_turn(work: str, units: dict, servers: list, measure) -> dict:
    """Measures each server in each round, and prints the results in each of `units`, for benches/run."""
    rounds = [{server: measure(server) for server in servers} for _ in range(ARGUMENTS.rounds)]
    for column, (detail, unit) in enumerate(units.items()):
        for server in servers if work else []:
            print("figure", work + detail, unit, NAMES[server], *(one[server][column] for one in rounds), sep="\t", flush=True)
    return rounds[-1]


def rate(job: str, folder: Path, servers: list, ours: str = "melange", source: str = "dns_load") -> dict:
    shares = set()

    def measure(server: str) -> list:
        with running(server, folder):
            load = ["taskset", "-c", "1", folder.parent / source, str(PORT), folder / "queries.txt"]
            if ours == "proxy":
                subprocess.run(["dnsperf", "-e", "-n", "1", "-s", "127.0.0.1", "-p", str(PORT), "-d", load[-1]],
                               stdout=subprocess.DEVNULL, check=True)
            for seconds in [1, ARGUMENTS.seconds]:
                figures = subprocess.check_output([*load, str(seconds)], text=True).split()
        if server != "reflector":
            shares.add(float(figures[2]))
        return [float(figures[0])]

    rates = in_turn(job, {"": "q/s"}, [ours, *servers], measure)
    assert max(shares) - min(shares) < 0.01, f"the shares of NXDOMAIN differ: {shares}"
    return rates


def latency(work: Path) -> None:
    folder = workload(work, "small")
    half = rate("", folder, ["nsd"])["nsd"][0] / 2

    def measure(server: str) -> list:
        with running(server, folder), tempfile.TemporaryFile("w+", dir="/dev/shm") as log:
            subprocess.run(["taskset", "-c", "1", "dnsperf", "-v", "-e", "-s", "127.0.0.1", "-p", str(PORT), "-d", folder / "queries.txt",
                            "-Q", str(int(half)), "-l", str(ARGUMENTS.seconds)], stdout=log, check=True)
            log.seek(0)
            times = sorted(float(line.split()[-1]) * 1e6 for line in log if line.startswith("> NO") or line.startswith("> NX"))
        return [times[len(times) // 2], times[len(times) * 99 // 100]]

    in_turn("Latency at half of NSD's rate", {", median": "µs", ", 99th percentile": "µs"}, ["melange", "nsd"], measure)


def load(job: str, folder: Path, servers: list) -> None:
    def measure(server: str) -> list:
        with running(server, folder) as (seconds, process):
            time.sleep(0.5)
            return [seconds, megabytes(process)]

    in_turn(job, {", to the first answer": "s", ", memory": "MB"}, ["melange", *servers], measure)


def variant(work: Path, name: str, old: str, new: str) -> str:
    """The load source, changed to set one more flag in its queries."""
    source = (TOOLS / "dns_load.c").read_text()
    assert source.count(old) == 1
    subprocess.run(["cc", "-O2", "-o", work / name, "-x", "c", "-"], check=True, text=True, input=source.replace(old, new))
    return name


def signed(work: Path) -> None:
    """The root zone, asked with the DO bit: half for names under its domains, half for none."""
    folder = work / "signed"
    if not folder.exists():
        workload(work, "signed", "--zones", 1, "--records", 10, "--queries", 1)
        (folder / "zones/site0.example.zone").unlink()
        zone = shutil.copy(TOOLS.parent / "data/zones/root/root-2017082100-signed.zone", folder / "zones/root.zone")
        for config in folder.glob("*.conf"):
            config.write_text(config.read_text().replace("site0.example.zone", "root.zone")
                              .replace("domain: site0.example", "domain: .\n    file: root.zone").replace("site0.example", '"."'))
        domains = sorted({line.split()[0] for line in open(zone) if line.split()[3:4] == ["NS"]} - {"."})
        rng = random.Random(1)
        rng.shuffle(domains)
        word = lambda: "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(7, 15)))
        tops = rng.choices(domains, [1 / rank**0.91 for rank in range(1, len(domains) + 1)], k=200_000)
        (folder / "queries.txt").write_text("".join(f"{word()}.{top if rng.random() < 0.5 else ''} A\n" for top in tops))
    rate("The signed root", folder, PEERS[:2], source=variant(work, "do", r"\xd0\0\0\0\0", r"\xd0\0\0\x80\0"))


def proxy(work: Path) -> None:
    """Each query is asked once before the measurement, and each cache has room for all."""
    folder = workload(work, "small")
    (folder / "unbound.conf").write_text(
        f'server:\n interface: 127.0.0.1@{PORT}\n num-threads: 1\n username: ""\n chroot: ""\n pidfile: ""\n'
        ' use-syslog: no\n module-config: "iterator"\n msg-cache-size: 128m\n rrset-cache-size: 256m\n'
        f' do-not-query-localhost: no\nforward-zone:\n name: "."\n forward-addr: 127.0.0.1@{PORT + 1}\n')
    upstream = subprocess.Popen([str(word).replace(f":{PORT}", f":{PORT + 1}") for word in command("melange", folder)],
                                stderr=subprocess.DEVNULL)
    try:
        time.sleep(1)
        rate("From the proxy's cache", folder, ["unbound"], ours="proxy", source=variant(work, "rd", "start[5] = 1", "start[2] = start[5] = 1"))
    finally:
        upstream.kill()


def million(work: Path) -> Path:
    return workload(work, "million", "--zones", 1, "--records", 10**6)


JOBS = {
    "small": lambda work: rate("30,000 records", workload(work, "small"), ["reflector", *PEERS]),
    "million": lambda work: rate("A million records", million(work), PEERS[:2]),
    "missing": lambda work: rate("All names missing", workload(work, "missing", "--missing", 1), PEERS[:2]),
    "signed": signed,
    "proxy": proxy,
    "latency": latency,
    "load": lambda work: load("Load a million records", million(work), PEERS),
    "ten": lambda work: load("Load ten million", workload(work, "ten", "--zones", 1, "--records", 10**7, "--queries", 1), []),
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seconds", type=int, default=2)
parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
ARGUMENTS = parser.parse_args()

if not ARGUMENTS.inside:
    os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv, "--inside"])
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
WORK = ROOT / "target/dns-bench"
WORK.mkdir(exist_ok=True)
subprocess.run(["cc", "-O2", "-o", WORK / "dns_load", TOOLS / "dns_load.c"], check=True)
for name in ARGUMENTS.jobs or JOBS:
    JOBS[name](WORK)
