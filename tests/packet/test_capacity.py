# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The flow table when it is full, and when it is flooded."""

import random

import pytest

from .harness import Bench, service
from .frames import ACK, FIN, SYN, Flow, backend, numbered_frames
from .kernel import on_one_cpu
from .layout import TICK_SECONDS, State

pytestmark = pytest.mark.heavy

OLD, NEW = 11, 12
RATED = 50_000


def send(bench, numbers, flags=ACK, protocol="tcp", times=1):
    for frame in numbered_frames(numbers, flags, protocol):
        for _ in range(times):
            bench.run(frame)


def establish(bench, numbers):
    for handshake in zip(numbered_frames(numbers, SYN), numbered_frames(numbers, ACK)):
        for frame in handshake:
            bench.run(frame)
    bench.maps.age_all(TICK_SECONDS)
    send(bench, numbers, ACK)


def replace_backend(bench, name, old, new):
    """Afterwards only a tracked flow gets to `old`."""
    bench.change("add", name, backend(new))
    bench.change("drain", name, backend(old))


def count_at(bench, numbers, host):
    return sum(bench.destination(frame) == host for frame in numbered_frames(numbers))


@pytest.fixture
def rated_bench():
    with Bench(flows=RATED) as made, made.host.entered():
        yield made


def test_rated_capacity_under_turnover(rated_bench, record_property):
    bench = rated_bench
    [name] = bench.serve(service([backend(OLD)]))
    generator = random.Random(7)
    live = list(range(RATED))
    establish(bench, live)
    # Enough for closed flows to fill what the live ones leave.
    for first in range(RATED, 5 * RATED, RATED // 2):
        generator.shuffle(live)
        newcomers = range(first, first + RATED // 2)
        send(bench, live[:len(newcomers)], FIN | ACK)
        establish(bench, newcomers)
        live[:len(newcomers)] = newcomers
    replace_backend(bench, name, OLD, NEW)
    kept = count_at(bench, live, OLD) / RATED
    bytes_per_flow = bench.maps.flows.nbytes / RATED
    record_property("kept", f"{kept:.4%} of {RATED:,} flows, in {bytes_per_flow:.1f} bytes a flow")
    assert kept >= 0.9999 and bytes_per_flow <= 33


@pytest.mark.parametrize("times", [1, 2], ids=["singles", "pairs"])
@pytest.mark.parametrize("protocol, flags", [("tcp", SYN), ("tcp", ACK), ("udp", ACK)],
                         ids=["syn", "ack", "udp"])
def test_flood_displaces_no_established_flow(bench, protocol, flags, times):
    capacity = bench.settings["flows"]
    [name] = bench.serve(service([backend(OLD)]))
    establish(bench, range(capacity))
    tracked = bench.maps.occupied()
    # Now and then a set overflows, and its last two flows take turns at one entry.
    established = sum(bench.maps.entry(position).state == State.ESTABLISHED
                      for position in tracked)
    assert established >= 0.999 * capacity
    replace_backend(bench, name, OLD, NEW)
    send(bench, range(capacity, 11 * capacity), flags, protocol, times)
    assert len(bench.maps.occupied()) > 0.99 * len(bench.maps.flows)
    assert established <= count_at(bench, range(capacity), OLD) <= len(tracked)
    # Nor has it locked the table. In one tick, newcomers would rank no higher than the flood.
    latecomers = range(11 * capacity, 11 * capacity + 20)
    for number in latecomers:
        establish(bench, [number])
    replace_backend(bench, name, NEW, 13)
    assert count_at(bench, latecomers, NEW) == len(latecomers)


def test_duplicate_syn_stays_during_a_syn_flood(bench):
    name, _ = bench.serve(service([backend(OLD)]), service(ports=[81], forward="l2"))
    establish(bench, range(50))
    replace_backend(bench, name, OLD, NEW)
    # Under l2 a frame stays addressed to the VIP, so the kernel can repeat it at full speed.
    flood = Flow.of(port=81).frame(SYN)
    with on_one_cpu():
        for _ in range(5):
            bench.program.run(flood, repeat=50_000)
            assert {bench.destination(frame) for frame in numbered_frames(range(50), SYN)} == {OLD}
