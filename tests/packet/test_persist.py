# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Clients that stay with their backend."""

import pytest
from scapy.layers.inet import ICMP

from lab import wait_for

from .clients import Connection, PolicyBench, address, connect, every_mode
from .frames import ACK, SYN, backend, error_about, ethernet, numbered_frames
from .harness import pool, service

PORTS = [80, "5000-5100"]


def places(bench, clients, **how):
    return {client: connect(bench, client, **how).backend for client in clients}


def some(family=4, first=0, count=30):
    return [address(number, family) for number in range(first, first + count)]


def listed(bench, query=""):
    return {each["client"]: each["address"]
            for each in bench.host.api(
                "GET", f"/v1/flows?service={bench.offered}{query}")["clients"]}


@every_mode
@pytest.mark.parametrize("balance", ["hash", "least-connections"])
def test_across_ports_protocols_and_changes(policies, forward, family, balance):
    name = policies.offer(forward=forward, ports=PORTS, persist="10m", balance=balance)
    before = places(policies, some(family))
    assert set(before.values()) == {11, 12}
    policies.change("add", name, *pool(6)[2:])
    policies.change("drain", name, backend(11))
    assert places(policies, before, port=5050) == before
    assert places(policies, before, protocol="udp") == before
    newcomers = set(places(policies, some(family, 100)).values())
    assert len(newcomers) > 2 and 11 not in newcomers
    answer = policies.explain(Connection(policies, address(0, family)).flow)
    assert (answer["reason"], answer["backend"]) == ("persist", backend(before[address(0, family)]))


def test_a_prefix_is_one_client(policies):
    policies.offer(8, persist="10m", persist_prefix={"ipv4": 20, "ipv6": 47})
    for sources in ([f"32.0.{third}.{third}" for third in range(16)],
                    [f"2001:db8:{third % 2}:{third}::1" for third in range(16)]):
        assert len(set(places(policies, sources).values())) == 1
    places(policies, ["32.0.16.1", "2001:db8:2::1"])
    assert list(listed(policies)) == ["32.0.0.0/20", "32.0.16.0/20", "2001:db8::/47",
                                      "2001:db8:2::/47"]
    assert list(listed(policies, "&client=32.0.3.4")) == ["32.0.0.0/20"]


@every_mode
def test_any_packet_keeps_a_client_and_silence_ends_it(policies, forward):
    name = policies.offer(1, forward=forward, persist="100s")
    talker, silent = (connect(policies, client) for client in some(count=2))
    policies.change("add", name, backend(12))
    policies.change("drain", name, backend(11))
    for _ in range(3):
        policies.maps.age_affinities(60)
        talker.send()
    assert list(places(policies, some(count=2)).values()) == [11, 12]
    assert silent.send() == 11


@pytest.mark.heavy
def test_a_draining_backend_keeps_its_clients_for_drain_timeout():
    with PolicyBench() as bench, bench.host.entered():
        name = bench.offer(1, persist="1h", drain_timeout="1h")
        first = connect(bench, address(1))
        bench.change("add", name, backend(12))
        bench.change("drain", name, backend(11))
        bench.sweep()
        drained = bench.backends(name)[0]
        assert drained["persistent_clients"] == 1 and drained["unseen_flows_ms"] > 3_000_000
        bench.set(drain_timeout="2s")
        bench.host.stop()
        wait_for(lambda: connect(bench, address(1)).backend == 12, "the drain to end")
        assert first.send() == 11
        assert connect(bench, address(1)).backend == 12


def test_a_removal_waits_for_clients_unless_told(policies):
    name = policies.offer(1, persist="1h")
    connect(policies, address(1))
    policies.maps.clear_flows()
    policies.change("add", name, backend(12))
    policies.change("remove", name, backend(11))
    policies.sweep()
    policies.sweep()
    assert connect(policies, address(1)).backend == 11
    policies.change("remove", name, backend(11), now=True)
    assert connect(policies, address(1)).backend == 12


def test_turning_it_on_takes_up_the_flows_that_are_open(policies):
    policies.offer(8)
    connections = [connect(policies, client) for client in some()]
    policies.set(persist="10m")
    assert all(each.send() == each.backend for each in connections)
    assert list(places(policies, some()).values()) == [each.backend for each in connections]


def test_errors_follow_without_a_flow_entry(policies):
    name = policies.offer(1, persist="10m", tracking=False)
    connections = [connect(policies, client) for client in some()]
    policies.change("add", name, *pool(8)[1:])
    assert {policies.destination(ethernet(error_about(each.flow, ICMP(type=3, code=4))))
            for each in connections} == {11}


@pytest.mark.heavy
def test_clients_outlast_restarts_resizes_renames_and_splits():
    with PolicyBench() as bench, bench.host.entered():
        name = bench.offer(ports=[80, 81], persist="1h")
        before = places(bench, some())
        bench.reload({name: service(pool(8), ports=[80, 81], persist="1h")})
        bench.host.stop()
        assert places(bench, before) == before
        bench.host.start()
        for size in (100_000, 500):
            bench.reload({f"size{size}": service(pool(8), ports=[80, 81], persist="1h")},
                         persist_clients=size)
            assert places(bench, before) == before
        bench.reload({f"port{port}": service(pool(8), ports=[port], persist="1h")
                      for port in (80, 81)})
        bench.sweep()
        assert places(bench, before) == places(bench, before, port=81) == before


@pytest.mark.heavy
@pytest.mark.parametrize("flags, protocol", [(SYN, "tcp"), (ACK, "tcp"), (0, "udp")])
def test_a_flood_of_sources_displaces_no_active_client(flags, protocol):
    with PolicyBench(persist_clients=1000, flows=200_000) as bench, bench.host.entered():
        name = bench.offer(persist="1h")
        before = places(bench, some(first=1 << 20, count=200))
        before |= {client: Connection(bench, client, "udp").begin().backend
                   for client in some(first=2 << 20, count=200)}
        for frame in numbered_frames(range(30_000), flags, protocol):
            bench.run(frame)
        before |= places(bench, some(first=3 << 20, count=200))
        for frame in numbered_frames(range(30_000, 40_000), flags, protocol):
            bench.run(frame)
        bench.change("add", name, *pool(8)[2:])
        assert places(bench, before) == before


@pytest.mark.heavy
def test_a_full_table_is_reported_and_clients_still_have_one_backend():
    with PolicyBench(persist_clients=16) as bench, bench.host.entered():
        bench.offer(8, persist="1h", ports=PORTS)
        before = places(bench, some(count=100))
        assert places(bench, before, port=5000) == before
        assert any("raise persist_clients" in line
                   for line in bench.host.api("GET", "/v1/status")["warnings"])
