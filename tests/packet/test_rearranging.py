# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Flows follow their VIP, port and backend through renames, splits and merges."""

import json
from collections import Counter

import pytest

from .frames import ACK, RST, SYN, Flow, backend
from .harness import service
from .kernel import on_one_cpu
from .tracking import NEW, OLD, crowd, crowd_service

BACKENDS = [backend(OLD), backend(NEW)]
ONLY_OLD = [backend(OLD), {"address": backend(NEW), "weight": 0}]
ONLY_NEW = [{"address": backend(OLD), "weight": 0}, backend(NEW)]
SHAPES = {
    "one": {"web": {"ports": [80, 443]}},
    "renamed": {"www": {"ports": [80, 443]}},
    "by port": {"web": {"ports": [80]}, "tls": {"ports": [443]}},
    "swapped": {"web": {"ports": [443]}, "tls": {"ports": [80]}},
    "by protocol": {"tcp": {"ports": ["70-500"], "protocols": "tcp"},
                    "udp": {"ports": [80, 443], "protocols": "udp"}},
    "any": {"rest": {"ports": "any"}},
    "out of any": {"rest": {"ports": "any"}, "tls": {"ports": [443]}},
}
FLOWS = [Flow.of(family, protocol, port=port)
         for family in (4, 6) for protocol in ("tcp", "udp") for port in (80, 443)]


def write(bench, shape, backends, **others):
    services = {name: service(backends, **settings) for name, settings in SHAPES[shape].items()}
    bench.host.config_file.write_text(
        json.dumps({**bench.settings, "services": {**services, **others}}))


def arrange(bench, shape, backends, **others):
    write(bench, shape, backends, **others)
    return bench.host.api("POST", "/v1/reload")


def destinations(bench, flows=FLOWS, flags=ACK):
    return {bench.destination(flow.frame(flags)) for flow in flows}


def open_on_old(bench, shape, **others):
    bench.serve()
    arrange(bench, shape, ONLY_OLD, **others)
    assert destinations(bench, flags=SYN) | destinations(bench) == {OLD}


def open_flows(bench):
    bench.sweep()
    counts = Counter()
    for each in bench.host.api("GET", "/v1/backends"):
        counts[each["service"]] += each["flows"]
    return counts


@pytest.mark.parametrize("shapes", [
    ("one", "renamed"), ("one", "by port"), ("by port", "one"), ("by port", "swapped"),
    ("any", "out of any"), ("out of any", "any"),
    ("one", "by protocol", "swapped", "out of any", "renamed")], ids=" to ".join)
def test_silent_flows_keep_a_backend_that_their_new_table_lacks(bench, shapes):
    open_on_old(bench, shapes[0])
    for shape in shapes[1:]:
        arrange(bench, shape, ONLY_NEW)
        bench.sweep()
    assert {bench.which(flow) for flow in FLOWS} == {backend(OLD)}
    assert destinations(bench) == {OLD}
    assert destinations(bench, [Flow.of(source_port=1), Flow.of(port=443, source_port=1)],
                        RST) == {NEW}


def test_silent_flows_count_for_each_part_until_they_show_which_is_theirs(bench):
    open_on_old(bench, "one", x=service(ONLY_OLD, ports=[1, 2]))
    arrange(bench, "by port", ONLY_NEW, x=service(ONLY_OLD, ports=1), y=service(ONLY_OLD, ports=2))
    assert open_flows(bench) == {"web": len(FLOWS), "tls": len(FLOWS), "x": 0, "y": 0}
    [lost] = bench.host.api("DELETE", "/v1/services/tls?dry_run=true")["breaks"]
    assert lost["at_most"]
    destinations(bench)
    assert +open_flows(bench) == {"web": len(FLOWS) / 2, "tls": len(FLOWS) / 2}


def test_a_backend_that_one_part_removes_keeps_its_flows_in_the_other(bench):
    open_on_old(bench, "one")
    arrange(bench, "by port", ONLY_NEW)
    bench.change("remove", "web", backend(OLD), now=True)
    bench.sweep()
    bench.change("add", "web", {"address": backend(OLD), "weight": 0})
    assert {(flow.port, *destinations(bench, [flow])) for flow in FLOWS} == {(80, NEW), (443, OLD)}


@pytest.mark.heavy
def test_a_busy_cpu_keeps_them_too_and_so_does_the_next_daemon(bench):
    with on_one_cpu():
        open_on_old(bench, "one")
        bench.host.kill()
        write(bench, "by port", ONLY_NEW, crowd=crowd_service())
        bench.host.start()
        bench.settle()
        crowd(bench)
        assert destinations(bench) == {OLD}


def foreseen(bench, content):
    answer = bench.host.api("POST", "/v1/reload?dry_run=true&allow_empty=true",
                            {**bench.settings, "services": content})
    return [(each["flows"], each["at_most"], each["reason"]) for each in answer["breaks"]]


def test_a_dry_run_counts_the_flows_that_would_break_and_says_why(bench):
    def web(backends=BACKENDS, **settings):
        return {"web": service(backends, **{"ports": [80, 443], **settings})}

    open_on_old(bench, "one")
    assert foreseen(bench, web(ONLY_NEW)) == []
    assert foreseen(bench, {"a": service(BACKENDS), "b": service(BACKENDS, ports=443)}) == []
    for content, at_most, reason in (
            ({}, False, "no service would have its VIPs"),
            (web(vips="192.0.2.99"), False, "no service would have its VIPs"),
            (web(ports=80), True, "some of its VIPs, protocols or ports"),
            (web([backend(NEW)]), False, "only for drain_timeout (5m)"),
            (web(idle={"udp": "1s"}), True, "forgotten sooner"),
            (web(tracking=False), True, "tracking ends"),
            (web([{"address": backend(OLD), "backup": True}, backend(NEW)]), True, "UDP flows")):
        [(flows, bound, said)] = foreseen(bench, content)
        assert (flows, bound) == (len(FLOWS), at_most) and reason in said, said
    assert destinations(bench) == {OLD}

    write(bench, "one", [backend(NEW)])
    assert "web: 8 open flows would break: " in bench.host.halbach("reload", "--dry-run").stdout
    arrange(bench, "one", BACKENDS)
    assert "no open flow would break" in bench.host.halbach("reload", "--dry-run").stdout
    bench.host.api("PATCH", "/v1/services/web", {"tracking": False})
    [(flows, _, said)] = foreseen(bench, web([*BACKENDS, backend(13)], check="tcp"))
    assert flows is None and "does not track" in said
