#!/usr/bin/env python3
"""Counts lines of code, without comments, blank lines and tests, in our crates and in their peers.

The C peers are Debian's source packages, and the Rust ones those that the benchmarks build.
"""
import json
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target/sources"
SKIPPED = "test,tests,tests-fuzz,regress,fuzz,example,examples,contrib,doc,debian,win32,openbsd-compat,.pc"


def lines(*paths):
    command = ["cloc", "--json", "--include-lang=C,C/C++ Header,Rust,yacc,lex", f"--exclude-dir={SKIPPED}", r"--not-match-f=tests?\.rs$"]
    return json.loads(subprocess.check_output([*command, *paths]))["SUM"]["code"]


def specs(paths):
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*.rs"))]
    found = (call for file in files for call in re.findall(r"^mpl! \{(?:.*\}$|(?s:.*?)^\})", file.read_text(), re.M))
    with tempfile.NamedTemporaryFile("w", suffix=".rs") as joined:
        print("\n".join(found), file=joined, flush=True)
        return lines(joined.name)


def debian(package, *parts):
    if not (WORK / package).exists():
        # The machine's own sources of packages, as sources of their source.
        lists = WORK / "apt"
        (lists / "lists/partial").mkdir(parents=True, exist_ok=True)
        (lists / "own.sources").write_text(Path("/etc/apt/sources.list.d/debian.sources").read_text().replace("Types: deb", "Types: deb-src"))
        apt = ["apt-get", "-qq", "-o", f"Dir::Etc::SourceParts={lists}", "-o", f"Dir::State::Lists={lists}/lists"]
        subprocess.run([*apt, "update"], check=True)
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            subprocess.run([*apt, "source", package], cwd=folder, check=True, stdout=subprocess.DEVNULL)
            next(path for path in Path(folder).iterdir() if path.is_dir()).rename(WORK / package)
    return lines(*(WORK / package / part for part in parts or [""]))


def crate(name):
    packages = json.loads(subprocess.check_output(["cargo", "metadata", "--format-version=1"], cwd=ROOT))["packages"]
    source = Path(next(package for package in packages if package["name"] == name)["manifest_path"]).with_name("src")
    with tempfile.NamedTemporaryFile("w", suffix=".rs") as joined:
        # These keep their tests at the end of each file.
        code = (re.split(r"^#\[cfg\(test\)\]\n(?:pub.* )?mod \w+ \{", file.read_text(), flags=re.M)[0] for file in source.rglob("*.rs") if "test" not in file.stem and "tests" not in file.parts)
        print("\n".join(code), file=joined, flush=True)
        return lines(joined.name)


headers = [f"protocols/src/{name}.rs" for name in "arp ethernet icmp icmpv6 igmp ip ipv4 ipv6 link tcp udp".split()]
for work, paths, peers in [
    ("Headers from Ethernet to TCP", headers, {"etherparse": crate("etherparse"), "pnet_packet": crate("pnet_packet")}),
    ("DNS", ["dns/src", "protocols/src/dns"], {"Knot": debian("knot", "src"), "BIND": debian("bind9", "bin", "lib")}),
    ("SSH", ["ssh/src", "protocols/src/ssh", "protocols/src/sftp.rs", "protocols/src/socks.rs"], {"OpenSSH": debian("openssh")}),
    ("TCP/IP", ["netstack/src", *headers], {"smoltcp": crate("smoltcp"), "lwIP": debian("lwip", "src/core", "src/api", "src/netif/ethernet.c")}),
    ("Groups", ["group/src"], {"corosync": debian("corosync")}),
    ("The NodeOS and PLAN", ["nodeos/src", "plan-ee/src"], {}),
]:
    paths = [ROOT / path for path in paths]
    for name, count in {"ours": lines(*paths), **peers}.items():
        print("figure", f"{work}, with {specs(paths)} lines of spec", "lines", name, count, sep="\t")
