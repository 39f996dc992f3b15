# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The flow table when it is full, and when it is flooded."""

import itertools
import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.feeder import Feeder, Traffic

from .harness import service
from .frames import ACK, FIN, SYN, backend, numbered_flow, numbered_frames
from .kernel import on_one_cpu
from .layout import SET_ENTRIES, TICK_SECONDS
from .tracking import NEW, OLD

pytestmark = pytest.mark.heavy

RATED = 50_000
# Protocol, and the flags and data of each packet. None stands for a pause of a tick.
CONNECTIONS = {
    "syn": ("tcp", [(SYN, b"")]),
    "ack": ("tcp", [(ACK, b"")]),
    "fin": ("tcp", [(FIN | ACK, b"")]),
    "udp": ("udp", [(ACK, b"")]),
    "handshake": ("tcp", [(SYN, b""), (ACK, b"")]),
    "udp_pair": ("udp", [(ACK, b"")] * 2),
    "request": ("tcp", [(SYN, b""), (ACK, b"data")]),
    "lasting_acks": ("tcp", [(ACK, b""), None, (ACK, b"")]),
    "lasting_udp": ("udp", [(ACK, b""), None, (ACK, b"")]),
    "half_closed": ("tcp", [(SYN, b""), (ACK, b"data"), (FIN | ACK, b"")]),
    "established": ("tcp", [(SYN, b""), (ACK, b"data"), None, (ACK, b"")]),
}


def send(bench, numbers, flags=ACK):
    for frame in numbered_frames(numbers, flags):
        bench.run(frame)


def connect(bench, numbers, kind):
    protocol, packets = CONNECTIONS[kind]
    for paused, burst in itertools.groupby(packets, lambda packet: packet is None):
        if paused:
            bench.sweep()
            bench.maps.age_all(TICK_SECONDS)
            continue
        for frames in zip(*(numbered_frames(numbers, flags, protocol, data)
                            for flags, data in burst)):
            for frame in frames:
                bench.run(frame)


def replace_backend(bench, name, old, new):
    """Afterwards only a tracked flow gets to `old`."""
    bench.change("add", name, backend(new))
    bench.change("drain", name, backend(old))


def count_at(bench, numbers, host):
    return sum(bench.destination(frame) == host for frame in numbered_frames(numbers))


@pytest.mark.flows(RATED)
def test_rated_capacity_under_turnover(bench, record_property):
    [name] = bench.serve(service([backend(OLD)]))
    generator = random.Random(7)
    live = list(range(RATED))
    connect(bench, live, "established")
    # Enough for closed flows to fill what the live ones leave.
    for first in range(RATED, 5 * RATED, RATED // 2):
        generator.shuffle(live)
        newcomers = range(first, first + RATED // 2)
        send(bench, live[:len(newcomers)], FIN | ACK)
        connect(bench, newcomers, "established")
        live[:len(newcomers)] = newcomers
    replace_backend(bench, name, OLD, NEW)
    kept = count_at(bench, live, OLD) / RATED
    bytes_per_flow = sum(bench.program.maps[each].value_size * bench.program.maps[each].entries
                         for each in ("hb_flows", "hb_seqs")) / RATED
    record_property("kept", f"{kept:.4%} of {RATED:,} flows, in {bytes_per_flow:.1f} bytes a flow")
    assert kept >= 0.9999 and bytes_per_flow <= 40


@pytest.mark.parametrize("flood", ["syn", "ack", "fin", "udp", "handshake", "udp_pair", "request",
                                   "lasting_acks", "lasting_udp"])
def test_flood_displaces_no_live_flow_and_keeps_no_new_one_out(bench, flood):
    """At a tenth of the rated load. The backends change only afterwards, or before as well."""
    name, = bench.serve(service([backend(OLD)]))
    size = bench.settings["flows"]
    numbers = itertools.count(0, 100)

    def open_live(*kinds):
        groups = [range(first, first + 100) for _, first in zip(kinds, numbers)]
        for group, kind in zip(groups, kinds):
            connect(bench, group, kind)
        return [*itertools.chain(*groups)]

    exceptions = open_live("syn", "handshake", "request", "half_closed", "established")
    replace_backend(bench, name, OLD, NEW)
    # With no data to show, a connection is no match for a flood that has some, or that lasts.
    unproven = [] if flood in ("request", "lasting_acks", "lasting_udp") else ["handshake",
                                                                               "half_closed"]
    earlier = open_live("request", "established", *unproven)
    connect(bench, range(size, 8 * size), flood)
    bench.sweep()
    assert len(bench.maps.occupied()) > 0.99 * len(bench.maps.flows)
    bench.maps.age_all(TICK_SECONDS)
    later = open_live("request", "established")
    replace_backend(bench, name, NEW, 13)
    assert count_at(bench, exceptions, OLD) == len(exceptions)
    assert count_at(bench, earlier + later, NEW) == len(earlier + later)


def test_half_closed_flows_outlast_a_flood_with_data_at_the_rated_load(bench, record_property):
    [name] = bench.serve(service([backend(OLD)]))
    size = bench.settings["flows"]
    half_closed = range(size // 10)
    connect(bench, range(len(half_closed), size), "established")
    connect(bench, half_closed, "half_closed")
    connect(bench, range(size, 6 * size), "request")
    replace_backend(bench, name, OLD, NEW)
    kept = count_at(bench, half_closed, OLD) / len(half_closed)
    record_property("kept", f"{kept:.1%} of {len(half_closed):,} half-closed flows")
    assert kept >= 0.9


def numbers_that_fit(bench, count):
    """Of flows that do not happen to fill a set."""
    loads = Counter()

    def fits(number):
        first = min(bench.maps.positions(bench.secret_hash(numbered_flow(number))))
        loads[first] += 1
        return loads[first] <= SET_ENTRIES
    return list(itertools.islice(filter(fits, itertools.count()), count))


@pytest.mark.flows(1000)
def test_table_that_refuses_flows_shows_in_status_and_doctor(bench):
    def findings():
        return bench.host.halbach("doctor", check=False).stdout

    bench.serve(service([backend(OLD)]))
    numbers = numbers_that_fit(bench, 1100)
    connect(bench, numbers[:900], "established")
    bench.sweep()
    assert not bench.cli("status")["warnings"] and "flow table" not in findings()
    connect(bench, numbers, "established")
    bench.sweep()
    [warning] = bench.cli("status")["warnings"]
    assert "more flows are established than the 1000" in warning
    for _ in range(4):
        connect(bench, range(6000), "established")
    status = bench.cli("status")
    assert status["flows"]["refusing"] and "no room" in status["warnings"][0]
    assert "no room" in findings() and "raise flows" in findings()


@pytest.mark.flows(1_600_000)
def test_flow_that_begins_on_two_cpus_at_once_gets_one_entry(bench):
    """Both send the same new flows in order. The one behind has less to do, and so catches up."""
    flows = bench.settings["flows"] // 4
    bench.serve(service([backend(OLD)]))

    def feed(cpu, feeder):
        os.sched_setaffinity(0, {cpu})
        with bench.host.entered():
            feeder.run(flows, in_order=True)

    feeders = [Feeder(bench.program.id, bench.program.ifindex, Traffic(flows=0)) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool, bench.counting():
        list(pool.map(feed, itertools.cycle(os.sched_getaffinity(0)), feeders))
    # Each flow is open only if both its packets reached one entry.
    assert bench.sweep() == {backend(OLD): (tracked := bench.cli("status")["flows"]["tracked"])}
    # In one run of 2,700, two flows of a set have the same fingerprint.
    assert tracked in (flows - 1, flows)


def test_duplicate_syn_stays_during_a_syn_flood(bench):
    name, _ = bench.serve(service([backend(OLD)]), service(ports=[81]))
    connect(bench, range(50), "established")
    replace_backend(bench, name, OLD, NEW)
    flood = Feeder(bench.program.id, bench.program.ifindex, Traffic(port=81, flags=SYN, flows=1))
    with on_one_cpu():
        for _ in range(5):
            flood.run(50_000)
            assert {bench.destination(frame) for frame in numbered_frames(range(50), SYN)} == {OLD}
    assert bench.maps.counters()["syns_untracked"]
