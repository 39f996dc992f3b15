# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""New flows from one client."""

import pytest
from scapy.layers.inet import UDP, fragment

from lab import VIP, wait_for

from .clients import Connection, address, connect, every_mode
from .frames import SYN, Flow, backend, ethernet, ip, numbered_frames
from .kernel import Xdp


def admitted(bench, source, count, protocol="tcp"):
    return sum(bool(connect(bench, source, protocol).backend) for _ in range(count))


@every_mode
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_client_gets_its_allowance_and_no_more(policies, forward, family, protocol):
    policies.offer(forward=forward, rate_limit="5/h")
    client = address(1, family)
    first = connect(policies, client, protocol)
    assert "may open 4 more" in policies.explain(Flow.of(family, source=client))["explanation"][1]
    assert admitted(policies, client, 8, protocol) == 4
    refused = Connection(policies, client, protocol)
    for _ in range(2):
        policies.assert_drops(refused.frame(SYN), "rate_limited")
    assert policies.explain(refused.flow)["reason"] == "rate_limited"
    assert {first.send(data=b"more") for _ in range(10)} == {first.backend}
    assert policies.explain(first.flow)["reason"] == "flow"
    assert admitted(policies, address(2, family), 8, protocol) == 5


@every_mode
def test_a_repeated_syn_is_free_but_one_on_used_ports_is_not(policies, forward):
    policies.offer(forward=forward, rate_limit="3/h")
    connection = Connection(policies, address(1))
    assert all(connection.begin().backend for _ in range(5))
    connection.complete()
    assert [bool(connection.send(SYN)) for _ in range(3)] == [True, True, False]


def test_an_ipv6_client_is_its_64(policies):
    policies.offer(rate_limit="3/h")
    assert sum(admitted(policies, f"2001:db8:9::{host}", 1) for host in range(1, 9)) == 3
    assert admitted(policies, "2001:db8:9:1::1", 1)


@pytest.mark.parametrize("settings", [{"second_chance": True}, {"tracking": False}], ids=str)
def test_other_ways_to_schedule_tcp(policies, settings):
    policies.offer(rate_limit="3/h", protocols=["tcp"], **settings)
    assert admitted(policies, address(1), 6) == 3


def test_the_allowance_comes_back(policies):
    policies.offer(rate_limit="60/m")
    wait_for(lambda: admitted(policies, address(1), 30) < 30, "a refusal")
    wait_for(lambda: admitted(policies, address(1), 1), "another flow")


def test_no_fragment_of_a_refused_datagram_passes(policies):
    policies.offer(rate_limit="1/h")
    assert admitted(policies, address(1), 1)
    for piece in fragment(ip(address(1), VIP[4], flags=0, id=77) / UDP(dport=80) / bytes(200), 104):
        policies.assert_drops(ethernet(piece), "rate_limited")


@pytest.mark.heavy
def test_all_cpus_share_it(policies):
    policies.offer(rate_limit="500/h")
    results = policies.on_cpus([Flow.of(source_port=port).frame(SYN) for port in range(4000)])
    assert sum(verdict == Xdp.TX for verdict, _ in results) == 500


@pytest.mark.heavy
@pytest.mark.thorough
@pytest.mark.parametrize("limit", [1, 3])
def test_forged_sources_neither_free_an_abuser_nor_keep_others_out(policies, limit):
    policies.offer(rate_limit=f"{limit}/h")
    abusers = [f"33.0.0.{number}" for number in range(50)]
    assert all(admitted(policies, each, 4) == limit for each in abusers)
    for frame in numbered_frames(range(1_200_000), SYN):
        policies.run(frame)
    assert not any(admitted(policies, each, 1) for each in abusers)
    assert all(admitted(policies, f"34.0.0.{number}", 4) == limit for number in range(50))


@every_mode
def test_udp_flows_whose_backend_lets_them_go_are_not_charged(policies, forward):
    name = policies.offer([{"address": backend(11), "backup": True}], forward=forward,
                          rate_limit="5/h")
    flows = [connect(policies, address(1), "udp") for _ in range(5)]
    policies.change("add", name, backend(12))
    assert [each.send() for each in flows] == [12] * 5
