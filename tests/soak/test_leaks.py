# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Ten minutes of churn, reloads and traffic. `scripts/test soak` runs it; CI does not."""

import itertools
import json
import os
import time
from pathlib import Path

import pytest

from checking import checked, fail_checks
from lab import VIP4, Connection, Datagrams, run
from scenario import assert_unmoved, held_flows, spread, write_config

pytestmark = pytest.mark.soak

SECONDS = 600


def usage(balancer):
    status = Path(f"/proc/{balancer.daemon.pid}/status").read_text()
    return {"KiB": int(status.partition("RssAnon:")[2].split()[0]),
            "descriptors": len(os.listdir(f"/proc/{balancer.daemon.pid}/fd")),
            "mappings": len(Path(f"/proc/{balancer.daemon.pid}/maps").read_text().splitlines()),
            "maps": len(json.loads(run("bpftool", "--json", "map").stdout))}


def churn(lab, number):
    balancer, last = lab.balancer, lab.backends[-1]
    passing = checked([f"10.64.{number % 250}.1"], ports=[1], second_chance=number % 2 == 0,
                      check={"type": "http"})
    write_config(balancer, {"echo": checked(lab.backends, on_down="keep", tracking=True),
                            f"passing{number}": passing},
                 metrics="127.0.0.1:9465", announce={"table": 100})
    balancer.api("POST", "/v1/reload")
    for action in ("drain", "enable"):
        balancer.api("POST", f"/v1/backends/{action}",
                     {"service": "echo", "backends": [lab.backends[0].address[4]]})
        spread(lab, count=20)
    fail_checks(last, number % 4 < 2)
    with Datagrams(lab.client, VIP4) as flow:
        flow.ask(3000)
    balancer.run("curl", "-sSf", "--noproxy", "*", "http://127.0.0.1:9465/metrics")
    for words in (["status"], ["events"], ["config", "show"], ["table", "echo"],
                  ["capture", "--duration", "10ms", "--output", "/dev/null"]):
        balancer.halbach(*words)


@pytest.mark.lab(backends=4)
def test_memory_descriptors_and_maps_stay_flat(lab, record_property):
    write_config(lab.balancer, {"echo": checked(lab.backends)})
    lab.balancer.start()
    lab.balancer.cli("ready", "--wait")
    began = time.monotonic()
    fifths = [[] for _ in range(5)]
    with held_flows(lab, 200, [Connection]) as flows:
        for number in itertools.takewhile(lambda _: time.monotonic() < began + SECONDS,
                                          itertools.count()):
            samples = fifths[int(5 * (time.monotonic() - began) / SECONDS) % 5]
            churn(lab, number)
            assert_unmoved(flows)
            samples.append(usage(lab.balancer))
    lows = {name: [min(each[name] for each in samples) for samples in fifths]
            for name in fifths[0][0]}
    record_property(f"the least in each fifth of {number} rounds", lows)
    # By the third fifth the ring of events is full.
    assert lows["KiB"][-1] <= lows["KiB"][2] + 512
    assert all(lows[name][-1] <= lows[name][1] + 2 for name in ("descriptors", "mappings", "maps"))
