#!/usr/bin/env python3
"""melange-sshd and melange-ssh beside OpenSSH 10.5, in namespaces of their own. It needs 3 GB of memory.

`benches/run sshd [bulk crowded cpu sftp echo channels connect]` runs it.
"""
import contextlib
import filecmp
import hashlib
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

ROOT = Path(__file__).resolve().parent.parent
OPENSSH, OURS, LAB = ROOT / "target/openssh/bin", ROOT / "target/release", Path("/run/lab")
SERVERS = {"ours": (OURS / "melange-sshd", 2201), "openssh": (OPENSSH / "sshd", 2202)}
CLIENTS = {"ours": OURS / "melange-ssh", "openssh": OPENSSH / "ssh"}
CIPHERS = ["chacha20-poly1305@openssh.com", "aes128-gcm@openssh.com"]
SIZE, ROUNDS = 1 << 30, int(os.environ.get("ROUNDS", 5))
listeners = {}


def prepare():
    subprocess.run(["bash", "-ec", f"""
        ip link set lo up; mount -t tmpfs -o mode=755,size=4g run /run; mount -t tmpfs -o mode=755 var /var
        mkdir -p /var/empty {LAB}/.ssh {LAB}/small; cd {LAB}
        ssh-keygen -qN '' -t ed25519 -f key; cp key.pub .ssh/authorized_keys; echo "* $(cat key.pub)" >known_hosts
        (cat /etc/passwd; echo bench:x:4242:65534::{LAB}:/bin/sh) >/run/passwd; echo 'bench:*:20000::::::' >/run/shadow
        mount --bind /run/passwd /etc/passwd; mount --bind /run/shadow /etc/shadow
        head -c {SIZE} /dev/urandom >large; chown -R bench .ssh; chown bench ."""], check=True)
    os.chdir(LAB)
    sizes = random.Random(1)
    for number in range(10_000):
        Path(f"small/{number}").write_bytes(sizes.randbytes(sizes.randint(100, 8000)))
    Path("sshd_config").write_text(f"HostKey {LAB}/key\nPidFile none\nSubsystem sftp internal-sftp\nMaxSessions 100\nPrintMotd no\n")
    hosts = "".join(f"Host {name}\nPort {port}\n" for name, (_, port) in SERVERS.items())
    Path("config").write_text(f"{hosts}Host *\nHostName 127.0.0.1\nUser bench\nIdentityFile key\nUserKnownHostsFile known_hosts\n"
                              "ObscureKeystrokeTiming no\nUpdateHostKeys no\nIdentityAgent none\n")
    os.sched_setaffinity(0, {0})
    for name, (program, port) in SERVERS.items():
        listeners[name] = Popen([program, "-D", "-E", LAB / "log", "-f", "sshd_config", "-p", str(port)])
        until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    os.sched_setaffinity(0, {1})


def until(holds):
    for _ in range(500):
        if holds():
            return
        time.sleep(0.01)
    raise TimeoutError


def ssh(client, *arguments):
    return [CLIENTS[client], "-F", "config", *arguments]


def timed(command, **how):
    start = time.perf_counter()
    subprocess.run(command, check=True, **{"stdin": DEVNULL, "stdout": DEVNULL, **how})
    return time.perf_counter() - start


def compare(title, unit, measure, rounds=ROUNDS):
    """Runs ours and OpenSSH's in turn, and prints each round for benches/run."""
    pairs = [{name: measure(name) for name in sorted(SERVERS, reverse=bool(turn % 2))} for turn in range(rounds)]
    for name in SERVERS:
        report(title, unit, name, *(pair[name] for pair in pairs))


def report(title, unit, name, *results):
    print("figure", title.replace("@openssh.com", ""), unit, name.replace("openssh", "OpenSSH"), *results, sep="\t", flush=True)


def family(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()]
    return [pid] + [other for child in children for other in family(child)]


def daemons(server):
    return [pid for pid in family(listeners[server].pid)[1:] if "sshd" in Path(f"/proc/{pid}/comm").read_text()]


def bulk():
    for cipher in CIPHERS:
        for name in SERVERS:
            with open("large", "rb") as file, Popen(ssh(name, "-c", cipher, name, "cat"), stdin=file, stdout=PIPE) as echo:
                subprocess.run(["cmp", "large"], stdin=echo.stdout, check=True)
        compare(f"Download, {cipher}", "GB/s", lambda name: SIZE / 1e9 / timed(ssh(name, "-c", cipher, name, "cat large")))
        compare(f"Upload, {cipher}", "GB/s", lambda name: SIZE / 1e9 / timed(ssh(name, "-c", cipher, name, "cat >/dev/null"), stdin=open("large")))


def crowded():
    hogs = [Popen(["taskset", "-c", core, "sh", "-c", "while :; do :; done"]) for core in "01"]
    try:
        compare("Download beside a busy process on each core", "GB/s", lambda name: 0.3 / timed(ssh(name, name, "head -c 300000000 large")))
    finally:
        for hog in hogs:
            hog.kill()


def cpu():
    """The time of the daemon's processes, without that of `cat`."""
    def measure(server, cipher, line, source):
        command = ssh("openssh", "-c", cipher, server, f"{line}; echo >&2; exec sleep 0.3")
        with Popen(command, stdin=source, stdout=DEVNULL, stderr=PIPE) as client:
            assert client.stderr.readline() == b"\n"
            tasks = [task for pid in daemons(server) for task in Path(f"/proc/{pid}/task").iterdir()]
            return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / SIZE
    for cipher in CIPHERS:
        compare(f"The daemon's CPU, download, {cipher}", "s a GB", lambda name: measure(name, cipher, "cat large", DEVNULL))
        compare(f"The daemon's CPU, upload, {cipher}", "s a GB", lambda name: measure(name, cipher, "cat >/dev/null", open("large")))


def sftp():
    def measure(server, order, name):
        Path("batch").write_text(f"{order} -R {name} copy\n")
        seconds = timed([OPENSSH / "sftp", "-q", "-S", CLIENTS["openssh"], "-F", "config", "-b", "batch", server])
        if name == "large":
            assert filecmp.cmp(name, "copy", shallow=False)
            os.remove("copy")
        else:
            subprocess.run(["diff", "-r", name, "copy"], check=True)
            shutil.rmtree("copy")
        return seconds
    for name in "large", "small":
        for order in "get", "put":
            compare(f"`sftp` {order}, {name}", "s", lambda server: measure(server, order, name))


@contextlib.contextmanager
def shared(server, *flags):
    """The arguments that open a channel in one connection of the stock client."""
    with Popen(ssh("openssh", "-MN", "-S", "master", *flags, server), stderr=DEVNULL) as master:
        try:
            until(Path("master").exists)
            yield ["-S", "master", server]
        finally:
            master.terminate()


def echo():
    def measure(server, loader):
        with shared(server) as channel:
            load = Popen((ssh(loader, server) if loader else ssh("openssh", *channel)) + ["while cat large; do :; done"], stdin=DEVNULL, stdout=DEVNULL)
            line = "stty raw -echo; printf .; exec cat"
            keys = Popen(ssh("openssh", "-qtt", *channel, line), stdin=PIPE, stdout=PIPE, bufsize=0)
            assert keys.stdout.read(1) == b"."
            time.sleep(0.3)
            delays = []
            for _ in range(500):
                start = time.perf_counter()
                keys.stdin.write(b"a")
                assert keys.stdout.read(1) == b"a"
                delays.append(time.perf_counter() - start)
                time.sleep(0.003)
            assert load.poll() is None
            for client in load, keys:
                client.kill()
                client.wait()
        return statistics.quantiles(delays, n=100)[98] * 1e3
    compare("Echo, 99th percentile; bulk in the same connection", "ms", lambda name: measure(name, None), 9)
    for loader in CLIENTS:
        compare(f"Echo; bulk in another, by {'our' if loader == 'ours' else 'the stock'} client", "ms", lambda name: measure(name, loader), 9)


def channels():
    size = 100_000_000
    with open("large", "rb") as file:
        expected = hashlib.sha256(file.read(size)).digest()
    for server in SERVERS:
        with shared(server, "-v", "-E", f"{server}.debug") as channel, ThreadPoolExecutor(10) as pool:
            def fetch(_):
                with Popen(ssh("openssh", *channel, f"head -c {size} large"), stdin=DEVNULL, stdout=PIPE) as client:
                    return hashlib.file_digest(client.stdout, "sha256").digest()
            start, memory = time.perf_counter(), []
            for _ in range(10):
                assert set(pool.map(fetch, range(10))) == {expected}
                time.sleep(0.05)
                memory.append(sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in daemons(server)) * 4096 / 1e6)
            seconds = time.perf_counter() - start
        rekeys = Path(f"{server}.debug").read_text().count("NEWKEYS received") - 1
        assert rekeys > 0
        report("10 GB in 100 channels, with rekeys", "s", server, seconds)
        report("The daemon's memory after the first of those GB", "MB", server, memory[0])
        report("After the last", "MB", server, memory[-1])


def connect():
    def measure(client, server):
        return 20 / sum(timed(ssh(client, server, "true")) for _ in range(20))
    compare("Log in and run `true`, each with its own client", "logins/s", lambda name: measure(name, name))
    compare("Log in and run `true`, under the stock client", "logins/s", lambda name: measure("openssh", name))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (bulk, crowded, cpu, sftp, echo, channels, connect)}
    if not set(sys.argv[1:]) <= set(jobs):
        sys.exit(__doc__)
    if "IN_NAMESPACES" not in os.environ:
        os.execvpe("unshare", ["unshare", "-nm", sys.executable, *sys.argv], {**os.environ, "IN_NAMESPACES": "1"})
    try:
        prepare()
        for name in sys.argv[1:] or jobs:
            jobs[name]()
    finally:
        for listener in listeners.values():
            listener.terminate()
