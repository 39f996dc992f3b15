# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What real HTTP costs the whole machine, through each of nat_setups.py and through nothing."""

import json
import statistics
from collections import defaultdict, deque, namedtuple
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab import OUTSIDE, VIP4, Lab, wait_for
from lab.namespace import CommandError
from lab.wait import PATIENCE

from . import web
from .feeder import BenchError
from .nat_setups import SETUPS

# An emulated machine takes a second just to open the connections.
ROUNDS, SECONDS = (3, 2) if PATIENCE == 1 else (1, 6)
BASELINE = "No balancer"
BULK_SIZE = 16 << 20

Load = namedtuple("Load", "unit options path", defaults=("",))
LOADS = {"Keep-alive requests": Load("requests", ["-c64"]),
         "New connections": Load("connections", ["-c64", "-H", "Connection: close"]),
         "Bulk downloads": Load("MB", ["-c8"], "bulk")}

# In the load's units. `failed` counts requests.
Figures = namedtuple("Figures", "rate per_cpu_second failed")


def run_load(lab, name, load):
    output = lab.client.run("wrk", "-t1", f"-d{SECONDS}", "--timeout", 60, "--script",
                            Path(__file__).with_name("wrk.lua"), *load.options,
                            f"http://{VIP4}/{load.path}").stdout
    summary = json.loads(output.splitlines()[-1])
    done = summary["bytes"] / 1e6 if load.path else summary["requests"]
    if not done:
        raise BenchError(f"{name}: wrk got no answers:\n{output}")
    before, after = map(web.busy_seconds, summary["cpu"])
    return Figures(1e6 * done / summary["microseconds"], done / (after - before), summary["failed"])


def start_hosts(lab):
    """By name, the host of each set-up that this kernel can run; and why it cannot run the rest."""
    hosts, lacking = {}, {}
    for name, setup in SETUPS.items():
        host = lab.add_balancer()
        try:
            setup.start(lab, host)
        except CommandError as error:
            if not setup.is_optional:
                raise
            lacking[name] = str(error).splitlines()[1]
            continue
        hosts[name] = host
        if not host.xdp_program():
            # Only XDP needs the switch to finish checksums, and to poll for its frames.
            lab.switch.set_offloads(f"{host.subnet.name}{host.number}", gro=False, tx=True)
    return hosts, lacking


def route_through(lab, host, is_gateway):
    lab.route_vips([host] if host else lab.backends)
    for backend in lab.backends:
        backend.ip(f"route replace {OUTSIDE.cidr(4)} "
                   f"via {(host if is_gateway else lab.router).address[4]}")
    wait_for(lambda: web.answers(lab), "the VIP to answer")


@contextmanager
def only_running(host, daemons):
    """A daemon's sweeps must count against its own row alone."""
    with ExitStack() as stack:
        for each in daemons:
            if each is not host:
                stack.enter_context(each.paused())
        yield


def warm_up(lab):
    route_through(lab, None, is_gateway=False)
    for load in LOADS.values():
        run_load(lab, BASELINE, load)


def summarise(runs):
    rates, per_cpu_second, failed = zip(*runs)
    return Figures(statistics.median(rates), statistics.median(per_cpu_second), sum(failed))


def measure():
    """Figures by load and set-up; and by set-up, why it is missing."""
    runs = defaultdict(list)
    with Lab(balancers=0) as lab:
        for backend in lab.backends:
            (backend.directory / "bulk").write_bytes(bytes(BULK_SIZE))
            backend.ip(f"address add {VIP4} dev lo")
            backend.start_nginx()
        hosts, lacking = start_hosts(lab)
        daemons = [host for host in hosts.values() if host.xdp_program()]
        warm_up(lab)
        names = [BASELINE, *hosts]
        turns = deque(names)
        for _ in range(ROUNDS):
            for name in turns:
                with only_running(hosts.get(name), daemons):
                    route_through(lab, hosts.get(name), name in hosts and SETUPS[name].is_gateway)
                    for label, load in LOADS.items():
                        runs[label, name].append(run_load(lab, name, load))
            turns.rotate(len(turns) // ROUNDS)
    return {label: {name: summarise(runs[label, name]) for name in names}
            for label in LOADS}, lacking
