# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Real HTTP through the lab, with wrk, by Halbach and by the usual alternatives."""

import os
import re
import statistics
from contextlib import contextmanager
from pathlib import Path

from lab import VIP4, Lab, http_get, wait_for

from .feeder import BenchError

SECONDS = 3
ROUNDS = 3
MODES = {"keep-alive": [], "new connections": ["-H", "Connection: close"]}

NFTABLES = """
table ip balance {{
    chain pre {{
        type nat hook prerouting priority dstnat
        ip daddr {vip} tcp dport 80 dnat to jhash ip saddr . tcp sport mod {count} map {{ {to} }}
    }}
    chain post {{
        type nat hook postrouting priority srcnat
        ct status dnat masquerade
    }}
}}
"""

HAPROXY = """
defaults
    mode tcp
    {options}
    timeout connect 5s
    timeout client 30s
    timeout server 30s
listen web
    bind {vip}:80
{servers}
"""


def direct(lab, _):
    """No balancer: the router spreads flows over the backends itself."""
    for backend in lab.backends:
        backend.receive()
    lab.route_vips(lab.backends)


def halbach(lab, host):
    for backend in lab.backends:
        backend.receive()
    host.start()
    host.cli("service", "add", "web", "--vip", VIP4, "--port", 80, "--backend",
             ",".join(backend.address[4] for backend in lab.backends))


def nftables(lab, host):
    targets = ", ".join(f"{index} : {each.address[4]}" for index, each in enumerate(lab.backends))
    host.sysctl({"net.ipv4.ip_forward": 1})
    host.run("nft", "-f", "-",
             stdin=NFTABLES.format(vip=VIP4, count=len(lab.backends), to=targets))


def haproxy(lab, host, options=""):
    config = host.directory / "haproxy.cfg"
    config.write_text(HAPROXY.format(vip=VIP4, options=options, servers="\n".join(
        f"    server {each.name} {each.address[4]}:80" for each in lab.backends)))
    host.ip(f"address add {VIP4} dev lo")
    host.sysctl({"net.ipv4.tcp_tw_reuse": 1})
    host.spawn("haproxy", "-db", "-n", 1000, "-f", config, log="haproxy.log")


SETUPS = {"No balancer": direct, "Halbach": halbach, "nftables DNAT": nftables,
          "HAProxy, TCP mode": haproxy}


def answers(lab):
    try:
        return http_get(lab.client, VIP4)
    except OSError:
        return None


@contextmanager
def serving(setup):
    with Lab() as lab:
        for backend in lab.backends:
            backend.start_nginx()
        setup(lab, lab.balancer)
        wait_for(lambda: answers(lab), "the VIP to answer")
        yield lab


def busy_seconds(stat=None):
    """Of the whole machine: the client, the network and the servers are in it too."""
    stat = stat or Path("/proc/stat").read_text()
    user, nice, system, _, _, irq, softirq = map(int, stat.split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def load(lab, options):
    """Requests a second, and µs of CPU for each."""
    before = busy_seconds()
    output = lab.client.run("wrk", "-t1", "-c64", f"-d{SECONDS}", *options,
                            f"http://{VIP4}/").stdout
    busy = busy_seconds() - before
    if "errors" in output or "Non-2xx" in output:
        raise BenchError(f"wrk saw failures:\n{output}")
    requests = int(re.search(r"(\d+) requests in", output)[1])
    return float(re.search(r"Requests/sec:\s+(\S+)", output)[1]), 1e6 * busy / requests


def measure():
    """For each set-up, the two figures of `load` in each mode."""
    rounds = {name: [] for name in SETUPS}
    for _ in range(ROUNDS):
        for name, setup in SETUPS.items():
            with serving(setup) as lab:
                rounds[name].append([figure for options in MODES.values()
                                     for figure in load(lab, options)])
    return {name: [statistics.median(each) for each in zip(*runs)] for name, runs in rounds.items()}
