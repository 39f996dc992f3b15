# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The benchmark's feeder must time real forwarding; and the floods that only it can make."""

import pytest

from bench.feeder import BenchError, Feeder, Traffic
from lab import VIP

from .harness import pool, service
from .frames import ACK, FIN, SYN, Flow
from .kernel import on_one_cpu
from .layout import State


def feeder(bench, traffic, **options):
    return Feeder(bench.program.id, bench.program.ifindex, traffic, **options)


@pytest.mark.parametrize("forward", ["ipip", "l2"])
@pytest.mark.parametrize("family", [4, 6])
def test_every_repeat_is_a_fresh_packet_of_one_of_the_flows(bench, forward, family):
    [name] = bench.serve(service(pool(4), forward=forward))
    bench.maps.clear_flows()
    feeder(bench, Traffic(VIP[family], flows=300)).run(20_000)
    assert len(bench.maps.occupied()) == 300
    backends = bench.backends(name)
    assert sum(each["packets"] for each in backends) == 20_000
    assert sum(each["bytes"] for each in backends) == 20_000 * 66


def test_a_run_fails_unless_the_packets_fare_as_expected(bench):
    bench.serve(service(pool(4)))
    for traffic, forwards in ((Traffic(port=81), True), (Traffic("192.0.2.99"), True),
                              (Traffic(port=81), False), (Traffic(), False)):
        with pytest.raises(BenchError):
            feeder(bench, traffic, forwards=forwards).run(100)


@pytest.mark.heavy
def test_in_a_flood_syns_skip_the_flow_table_except_on_slots_that_moved(bench):
    [name] = bench.serve(service(pool(8)))
    flood = feeder(bench, Traffic(flags=SYN, flows=0))

    def share_untracked():
        before = bench.maps.counters()["syns_untracked"]
        flood.run(2_000_000)
        return (bench.maps.counters()["syns_untracked"] - before) / 2_000_000

    assert share_untracked() > 0
    bench.cli("backend", "drain", name, *pool(4))
    assert share_untracked() < 0.51
    bench.cli("service", "set", name, "--hash", "source")
    assert share_untracked() == 0


@pytest.mark.heavy
def test_a_port_that_is_reused_during_a_flood_does_not_stay_closed(bench):
    bench.serve(service(pool(4), ports=[80, 81]))
    reused, ending = Flow.of(source_port=1), Flow.of(source_port=2)
    with on_one_cpu():
        for flags in (SYN, ACK, FIN):
            bench.run(reused.frame(flags))
        bench.maps.age_all(20)
        feeder(bench, Traffic(port=81, flags=SYN, flows=10)).run(200_000)
        # Without its SYN, which a flood may leave untracked.
        for flow, flags in ((reused, ACK), (ending, FIN), (ending, ACK)):
            bench.run(flow.frame(flags))
    states = [bench.maps.entry(bench.maps.find(bench.secret_hash(flow))).state
              for flow in (reused, ending)]
    assert states == [State.ONCE, State.CLOSED]
