# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What default health checks cost the daemon."""

import json
import os
import statistics
import time
from pathlib import Path

from lab import VIP4, Lab, wait_for

from .control import timed
from .feeder import BenchError
from .rig import routed_backend

SECONDS = 20


def cpu_seconds(pid):
    """It includes the lab's switch and backend, which the kernel runs inside the daemon's calls."""
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(count):
    """The share of a core, checks a second, and the median and slowest API read in ms."""
    with Lab(backends=1) as lab:
        balancer, [backend] = lab.balancer, lab.backends
        # One host has all the backends' addresses.
        backend.ip("route add local 10.64.0.0/16 dev lo")
        balancer.ip(f"route add 10.64.0.0/16 via {backend.address[4]}")
        backend.receive()
        backend.start_nginx()
        balancer.config_file.write_text(json.dumps({"interfaces": "eth0", "services": {
            "web": {"vips": VIP4, "ports": 80, "backends": list(map(routed_backend, range(count)))}
        }}))
        balancer.start()
        wait_for(lambda: all(each["state"] == "up" for each in balancer.api("GET", "/v1/backends")),
                 "all backends to be up")

        counted_from = time.monotonic()
        before = balancer.api("GET", "/v1/stats")["checks"]
        start, cpu, reads = time.monotonic(), cpu_seconds(balancer.daemon.pid), []
        while time.monotonic() < start + SECONDS:
            time.sleep(0.5)
            reads.append(timed(balancer.api, "GET",
                               f"/v1/which?protocol=tcp&from=10.0.0.1:1&to={VIP4}:80"))
        cpu, elapsed = cpu_seconds(balancer.daemon.pid) - cpu, time.monotonic() - start
        counted_for = time.monotonic() - counted_from
        after = balancer.api("GET", "/v1/stats")["checks"]
    if after["failed"] or after["inconclusive"]:
        raise BenchError(f"checks of a healthy backend did not all pass: {after}")
    return (cpu / elapsed, (after["passed"] - before["passed"]) / counted_for,
            statistics.median(reads), max(reads))
