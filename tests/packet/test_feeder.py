# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The benchmark's feeder must time real forwarding."""

import pytest

from bench.feeder import BenchError, Feeder, Traffic
from bench.nat_feeders import Opener, Replier, ReplyTraffic, translating
from lab import VIP

from .harness import pool, service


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
def test_short_connections_come_and_go(bench):
    bench.serve(service(pool(4)))
    feeder(bench, Traffic(flows=800, short=True)).run(800 * 8 * 5)
    assert sum(bench.sweep().values()) == pytest.approx(700, abs=10)
    assert len(bench.maps.occupied()) == pytest.approx(800 * 5 + 700, abs=10)


@pytest.mark.heavy
def test_handshakes_open_nat_sessions_and_only_their_packets_count_as_translated(own_bench):
    bench = own_bench
    bench.serve(service(pool(4, 6), forward="nat"), nat={"sessions": 1000})
    where = bench.program.id, bench.program.ifindex
    opener = Opener(*where, Traffic(flows=300, summed=True))
    with translating(opener, requests=2, replies=1):
        opener.run(300)
    assert sum(bench.sweep().values()) == len(set(opener.replies())) == 300
    replier = Replier(*where, ReplyTraffic.of("nat", 6, 300), opener.replies())
    with translating(replier, replies=1):
        replier.run(300)
    strangers = feeder(bench, Traffic(flows=301, summed=True))
    with pytest.raises(BenchError), translating(strangers, requests=1):
        strangers.run(301, in_order=True)
