# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Who may connect: allow, deny and blocks."""

import ipaddress
import itertools
import random
import threading
import time

import pytest
from scapy.layers.inet import ICMP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import (ICMPv6EchoRequest, ICMPv6PacketTooBig, IPv6ExtHdrDestOpt,
                                IPv6ExtHdrFragment, fragment6)

from lab import VIP, wait_for

from .clients import Connection, PolicyBench, address, connect, every_mode
from .frames import ACK, BALANCER, ETH_HLEN, SYN, Flow, backend, error_about, ethernet, ip, scaled
from .harness import pool, service
from .kernel import Xdp


def block(bench, *prefixes, **end):
    return bench.host.api("POST", "/v1/blocks/add", {"prefixes": prefixes, **end})


def admits(bench, source):
    flow = Flow.of(ipaddress.ip_address(source).version, source=str(source))
    return bench.run(flow.frame()).verdict == Xdp.TX


def random_prefix(generator, near):
    """Often inside or beside an earlier one, and often at an end of the family."""
    base = generator.choice(near)
    bits = base.max_prefixlen
    length = generator.choice([generator.randrange(1, bits + 1), bits,
                               min(base.prefixlen + 1, bits)])
    first = int(base[generator.choice([0, -1])]) ^ generator.getrandbits(generator.randrange(bits))
    return type(base)((first, length), strict=False)


@pytest.mark.parametrize("seed, count, allows",
                         [(1, 3, 0), (2, 40, .5), (3, 200, 1), (4, 3000, .5)])
def test_the_longest_prefix_decides(policies, seed, count, allows):
    generator = random.Random(seed)
    prefixes = [ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("::/0")]
    for _ in range(count):
        prefixes.append(random_prefix(generator, prefixes[:2] + prefixes[-20:]))
    allow = {each for each in prefixes[2:] if generator.random() < allows}
    deny = {each for each in prefixes[2:] if each not in allow or generator.random() < .1}
    policies.offer(allow=list(map(str, allow)), deny=list(map(str, deny)))
    for prefix in prefixes[:2] + generator.sample(prefixes, min(count, scaled(150))):
        for number in (int(prefix[0]) - 1, int(prefix[0]), int(prefix[-1]), int(prefix[-1]) + 1):
            source = type(prefix[0])(number % (1 << prefix.max_prefixlen))
            around = (ipaddress.ip_network((source, length), strict=False)
                      for length in range(source.max_prefixlen, -1, -1))
            longest = next((each for each in around if each in allow or each in deny), None)
            expected = longest not in deny if longest else not allow
            assert admits(policies, source) == expected, (source, longest)


def odd_packets(flow):
    """All that a client can send of one UDP flow, or cause to be sent."""
    datagram = UDP(sport=flow.source_port, dport=flow.port) / bytes(200)
    if ":" in flow.source:
        head = ip(flow.source, flow.vip)
        return [head / datagram, head / IPv6ExtHdrDestOpt() / datagram,
                *fragment6(head / IPv6ExtHdrFragment(id=flow.source_port) / datagram, 160),
                error_about(flow, ICMPv6PacketTooBig(mtu=1280))]
    return [ip(flow.source, flow.vip) / datagram,
            ip(flow.source, flow.vip, options=[IPOption_NOP()] * 4) / datagram,
            *fragment(ip(flow.source, flow.vip, flags=0, id=flow.source_port) / datagram, 104),
            error_about(flow, ICMP(type=3, code=4, nexthopmtu=1280))]


@every_mode
@pytest.mark.parametrize("way", ["service", "global", "block"])
def test_open_flows_fragments_and_options_are_kept_out(policies, forward, family, way):
    name = policies.offer(forward=forward)
    client, neighbour = address(1, family), address(2, family)
    stream, datagrams = (connect(policies, client, protocol) for protocol in ("tcp", "udp"))
    other = connect(policies, neighbour, "udp")
    if way == "service":
        policies.set(deny=[client])
    elif way == "global":
        policies.reload({name: service(pool(2), forward=forward)}, allow=[neighbour])
    else:
        block(policies, client)
    reason = "blocked" if way == "block" else "denied"
    for frame in (stream.frame(), Connection(policies, client).frame(SYN),
                  Connection(policies, client).frame(ACK),
                  *map(ethernet, odd_packets(datagrams.flow))):
        policies.assert_drops(frame, reason)
    assert all(policies.destination(ethernet(each)) == other.backend
               for each in odd_packets(other.flow))
    assert policies.explain(stream.flow)["reason"] == reason
    ping = ethernet(ip(client, VIP[family]) / (ICMP() if family == 4 else ICMPv6EchoRequest()))
    assert policies.run(ping).verdict == (Xdp.TX if way == "service" else Xdp.DROP)

    if way == "block":
        policies.host.cli("unblock", client)
    else:
        policies.host.api("POST", "/v1/config/reset")
        policies.reload({name: service(pool(2), forward=forward)})
    assert stream.send() == stream.backend


def test_both_the_global_lists_and_the_services_must_admit(policies):
    policies.offer(allow=["32.0.0.0/24", "33.0.0.0/24"],
                   globally={"deny": ["32.0.0.0/8"], "allow": ["0.0.0.0/0", "32.0.0.8/29"]})
    verdicts = {"32.0.0.1": False, "32.0.0.9": True, "33.0.0.1": True, "34.0.0.1": False}
    assert {source: admits(policies, source) for source in verdicts} == verdicts
    for source, words in (("32.0.0.1", "the global deny has 32.0.0.0/8"),
                          ("34.0.0.1", "the service's allow does not have the client")):
        assert words in policies.explain(Flow.of(source=source))["explanation"][-1]


@pytest.mark.heavy
def test_lists_are_swapped_atomically(policies):
    """Both lists keep one client out and let another in, by different prefixes."""
    lists = [{"allow": ["32.0.0.0/8"], "deny": ["32.0.0.1"]},
             {"allow": ["32.0.0.2", *map(address, range(1000, 9000, 2))], "deny": []}]
    policies.offer(**lists[0])
    swaps = threading.Thread(target=lambda: [
        policies.host.api("PATCH", f"/v1/services/{policies.offered}", lists[turn % 2])
        for turn in range(12)])
    swaps.start()
    seen = set()
    while swaps.is_alive():
        seen.add((admits(policies, "32.0.0.1"), admits(policies, "32.0.0.2")))
    assert seen == {(False, True)}


@pytest.mark.heavy
def test_blocks_end_and_last_without_a_daemon():
    with PolicyBench() as bench, bench.host.entered():
        bench.offer()
        block(bench, "32.0.0.0/24", "32.0.1.1", **{"for": "1h"})
        block(bench, "32.0.2.2")
        began = time.monotonic()
        block(bench, "32.0.0.1", "32.0.2.0/24", **{"for": "1s"})
        bench.host.stop()
        wait_for(lambda: admits(bench, "32.0.2.1"), "the block to end")
        assert time.monotonic() - began >= 1
        assert not any(admits(bench, source) for source in ("32.0.0.1", "32.0.1.1", "32.0.2.2"))
        bench.host.start()
        assert [each["prefix"] for each in bench.host.api("GET", "/v1/blocks")] == [
            "32.0.0.0/24", "32.0.1.1", "32.0.2.2"]
        assert not admits(bench, "32.0.0.1")


@pytest.mark.heavy
@pytest.mark.thorough
def test_a_million_prefixes(family):
    with PolicyBench() as bench, bench.host.entered():
        bench.offer(deny=[address(2 * number, family) for number in range(1_000_000)])
        for number in random.Random(1).sample(range(2_000_000), 2000):
            assert admits(bench, address(number, family)) == number % 2
        assert bench.host.api("GET", "/v1/services")[0]["deny"] == {"count": 1_000_000}


def test_a_blocked_clients_early_fragments_are_not_held(policies):
    policies.offer()
    block(policies, address(1))
    pieces = fragment(ip(address(1), VIP[4], flags=0, id=7) / UDP(dport=80) / bytes(200), 104)
    policies.assert_drops(ethernet(pieces[1]), "blocked")


@pytest.mark.heavy
@pytest.mark.parametrize("ports", [[[80], [81]], [[80]]], ids=["split", "closed"])
def test_a_port_that_leaves_its_service_stays_guarded(ports):
    with PolicyBench() as bench, bench.host.entered():
        name = bench.offer(ports=[80, 81], allow=["10.0.0.0/8"])
        lists = {name: {"deny": ["203.0.113.0/24"]}, "admin": {"allow": ["10.0.0.0/8"]}}
        change = threading.Thread(target=bench.reload, args=[{
            each: service(pool(2), ports=own, **lists[each]) for each, own in zip(lists, ports)}])
        frame = Flow.of(source=address(1), port=81).frame(SYN)
        change.start()
        verdicts = set()
        while change.is_alive():
            verdicts.add(bench.run(frame).verdict)
        assert verdicts == {Xdp.DROP} and admits(bench, address(1))


@pytest.mark.parametrize("settings", [{"persist": "1h"}, {"balance": "least-connections"}], ids=str)
def test_what_another_balancer_sends_here_is_not_judged_again(settings):
    with PolicyBench() as bench, bench.host.entered():
        bench.host.ip(*(f"address add {vip} dev lo" for vip in VIP.values()))
        bench.offer([backend(BALANCER), *pool(2)], forward="l2", rate_limit="1/h",
                    deny=[address(1)], **settings)
        connections = [Connection(bench, address(number % 2)) for number in range(30)]
        for each, flags in itertools.product(connections, (SYN, ACK)):
            bench.assert_passes(ethernet(each.frame(flags)[ETH_HLEN:], 11))
        # From the router, as after that balancer has failed.
        assert [bench.run(each.frame(data=b"x")).verdict for each in connections] == [
            Xdp.PASS, Xdp.DROP] * 15


def test_ports_that_go_to_other_backends_keep_what_a_command_has_allowed(policies):
    name = policies.offer(ports=[80, 81])
    policies.set(allow=[address(2)])
    policies.reload({name: service(pool(2), ports=[81]), "other": service(pool(4)[2:])})
    assert [admits(policies, address(number)) for number in (1, 2)] == [False, True]


def test_a_dry_run_foresees_that_open_flows_may_be_dropped(policies):
    name = policies.offer()
    connect(policies, address(1))
    for method, path, request in (("PATCH", f"services/{name}", {"deny": [address(1)]}),
                                  ("POST", "blocks/add", {"prefixes": [address(1)]})):
        breaks = policies.host.api(method, f"/v1/{path}?dry_run=true", request)["breaks"]
        assert [(each["flows"], each["at_most"]) for each in breaks] == [(1, True)]


def test_a_block_that_is_wider_than_it_looks_is_pointed_out(policies):
    policies.offer()
    assert block(policies, "32.0.0.7/8", "33.0.0.0/8", "34.0.0.1")["warnings"] == [
        "32.0.0.7/8 stands for all of 32.0.0.0/8"]
