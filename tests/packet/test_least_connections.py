# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""New flows go where the fewest are."""

import random
import time
from collections import Counter

import pytest

from lab import LAN

from .clients import Connection, PolicyBench, address, connect, every_mode
from .frames import ACK, BACKENDS, SYN, backend, mac, numbered_frames, scaled
from .harness import pool, service

LEAST = {"balance": "least-connections"}
# Handshakes count in full for at most this long.
HANDSHAKE_SECONDS = .5


def opened(bench, count, family=4, protocol="tcp"):
    return [connect(bench, address(1, family), protocol) for _ in range(count)]


def spread(connections):
    return Counter(each.backend for each in connections)


def gap(counts, backends):
    return max(counts.values()) - (min(counts.values()) if len(counts) == backends else 0)


@every_mode
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_newcomer_catches_up(policies, forward, family, protocol):
    name = policies.offer(forward=forward, **LEAST)
    first = opened(policies, 80, family, protocol)
    assert gap(spread(first), 2) <= 2
    policies.change("add", name, backend(13))
    answer = policies.explain(Connection(policies, address(1, family), protocol).flow)
    assert (answer["reason"], answer["backend"]) == ("least_connections", backend(13))
    assert spread(opened(policies, 30, family, protocol))[13] >= 28
    assert all(each.send() == each.backend for each in first)


@every_mode
def test_closed_connections_are_made_up_for(policies, forward):
    policies.offer(4, forward=forward, **LEAST)
    generator = random.Random(1)
    connections = opened(policies, 40)
    for _ in range(scaled(20)):
        generator.shuffle(connections)
        for each in connections[:12]:
            each.close()
        connections = connections[12:] + opened(policies, 12)
        assert gap(spread(connections), 4) <= 2


def add_neighbours(bench, count):
    numbers = range(20, 20 + count)
    bench.host.ip(*(f"neighbour replace {LAN.address(4, number)} lladdr {mac(number)} dev eth0"
                    for number in numbers))
    return [backend(number) for number in numbers]


@pytest.mark.heavy
@pytest.mark.parametrize("backends, most", [(64, 2), (200, 3)])
def test_many_backends(backends, most):
    with PolicyBench() as bench, bench.host.entered():
        bench.offer(add_neighbours(bench, backends), **LEAST)
        connections = []
        for _ in range(20):
            connections += opened(bench, backends // 2)
            assert gap(spread(connections), backends) <= most + (backends > 64)


@pytest.mark.heavy
@pytest.mark.parametrize("forward", ["gue", "nat"])
def test_which_foresees_the_choice_among_many(forward):
    with PolicyBench() as bench, bench.host.entered():
        bench.offer(add_neighbours(bench, 70), forward=forward, **LEAST)
        opened(bench, 70)
        for number in range(1000, 1025):
            connection = Connection(bench, address(number))
            foreseen = bench.explain(connection.flow)["backend"]
            assert bench.explain(connection.open().flow)["backend"] == foreseen


def test_weights_count_and_drains_hold(policies):
    name = policies.offer([{"address": backend(number), "weight": weight}
                           for number, weight in zip(BACKENDS, (10, 30, 60, 0, 100))], **LEAST)
    policies.change("drain", name, backend(15))
    assert spread(opened(policies, 100)) == pytest.approx({11: 10, 12: 30, 13: 60}, abs=1)


def test_slow_start_is_obeyed(policies):
    name = policies.offer(**LEAST)
    opened(policies, 80)
    policies.set(slow_start="1h")
    policies.change("add", name, backend(13))
    weights = [each["share"] for each in policies.backends(name)]
    expected = 110 * weights[2]
    assert spread(opened(policies, 30))[13] == pytest.approx(min(expected, 30), abs=2)


@pytest.mark.heavy
def test_turning_it_on_knows_the_connections_that_are_open():
    with PolicyBench(services={}) as bench, bench.host.entered():
        bench.STANDING = {}
        name = bench.offer(1)
        first = opened(bench, 20)
        bench.reload({name: service(pool(2), **LEAST)})
        later = opened(bench, 20)
        assert spread(later) == {12: 20}
        bench.set(balance="hash")
        assert all(each.send() == each.backend for each in first + later)


def test_flows_that_expire_stop_counting(policies):
    policies.offer(**LEAST)
    connections = opened(policies, 20, protocol="udp")
    policies.maps.age_all(100)
    for each in connections:
        assert each.backend == 12 or each.send()
    policies.maps.age_all(100)
    policies.sweep()
    assert spread(opened(policies, 10, protocol="udp")) == {12: 10}


@pytest.mark.heavy
def test_a_burst_on_several_cpus_is_spread():
    with PolicyBench() as bench, bench.host.entered():
        name = bench.offer(3, **LEAST)
        opened(bench, 30)
        bench.change("add", name, backend(14))
        counts = Counter(frame[5] for _, frame in bench.on_cpus(
            list(numbered_frames(range(1000, 1200), SYN))))
        assert max(counts.values()) <= 80 and min(counts.values()) >= 40 and len(counts) == 4


@pytest.mark.heavy
@every_mode
def test_half_open_attempts_do_not_skew_it(forward):
    with PolicyBench() as bench, bench.host.entered():
        name = bench.offer(forward=forward, **LEAST)
        first = opened(bench, 80)
        bench.change("add", name, backend(13))
        for frame in numbered_frames(range(1000, 1500), SYN):
            bench.run(frame)
        time.sleep(HANDSHAKE_SECONDS)
        later = opened(bench, 30)
        assert spread(later)[13] >= 28
        for frame in numbered_frames(range(2000, 2060), SYN):
            bench.run(frame)
            later += opened(bench, 1)
        time.sleep(HANDSHAKE_SECONDS)
        assert gap(spread(first + later + opened(bench, 30)), 3) <= 2


@pytest.mark.heavy
@pytest.mark.parametrize("flags, data", [(SYN, b""), (ACK, b"x")], ids=["syns", "lasting"])
def test_handshakes_complete_when_the_flow_table_is_full(flags, data):
    with PolicyBench(flows=1000) as bench, bench.host.entered():
        bench.offer(4, **LEAST)
        for _ in range(3):
            for frame in numbered_frames(range(8000), flags, data=data):
                bench.run(frame)
            bench.maps.age_all(8)
        for turn in range(10):
            begun = [Connection(bench, f"40.0.{turn}.{each}").begin() for each in range(20)]
            for frame in numbered_frames(range(10_000 * turn, 10_000 * turn + 1000), SYN):
                bench.run(frame)
            assert all(each.send() == each.backend for each in begun)
