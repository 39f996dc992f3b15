# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Path MTU in both directions: too-big replies, and ICMP errors steered to their backend."""

import random

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.inet6 import (ICMPv6DestUnreach, ICMPv6PacketTooBig, ICMPv6ParamProblem,
                                ICMPv6TimeExceeded)

from lab import wait_for

from .harness import pool, service
from .frames import (BALANCER, HEADER_SIZE, MODES, MTU, ROUTER, SYN, Flow, backend, error_about,
                     ethernet, ip, overhead)

QUOTE_SIZE = 256
ERRORS = {4: [ICMP(type=3, code=4, nexthopmtu=1280), ICMP(type=3, code=3), ICMP(type=11),
              ICMP(type=12)],
          6: [ICMPv6PacketTooBig(mtu=1280), ICMPv6DestUnreach(), ICMPv6TimeExceeded(),
              ICMPv6ParamProblem()]}


def too_big(packet, mtu):
    kind = (ICMP(type=3, code=4, nexthopmtu=mtu) if packet.version == 4
            else ICMPv6PacketTooBig(mtu=mtu))
    return ethernet(ip(packet.dst, packet.src) / kind / bytes(packet)[:QUOTE_SIZE],
                    BALANCER, ROUTER)


@pytest.mark.parametrize("forward", MODES)
def test_one_byte_too_many_gets_a_reply(bench, forward, family, outer):
    bench.serve(service(pool(1, outer), forward=forward))
    mtu = MTU - overhead(forward, outer)
    for protocol in ("tcp", "udp"):
        flow = Flow.of(family, protocol)
        bench.assert_forwards(flow.packet(size=mtu), forward, outer)
        for size in (mtu + 1, 3000):
            packet = flow.packet(size=size, traffic_class=0xb9)
            bench.assert_answers(ethernet(packet), too_big(packet, mtu), "too_big_sent")


def test_reply_follows_the_live_mtu(bench, family):
    bench.serve(service(forward="ipip"))
    packet = Flow.of(family).packet(size=1381)
    bench.host.ip("link set eth0 mtu 1400")
    try:
        wait_for(lambda: bench.send(packet).frame == too_big(packet, 1380), "the lower MTU")
    finally:
        bench.host.ip(f"link set eth0 mtu {MTU}")
    largest = Flow.of(family).packet(size=MTU - 20)
    wait_for(lambda: bench.destination(ethernet(largest)) != ROUTER, "the MTU to be back")


@pytest.mark.parametrize("forward", MODES)
def test_errors_are_carried_whole(bench, forward, family, outer):
    bench.serve(service(pool(1, outer), forward=forward))
    for kind in ERRORS[family]:
        for quote in (HEADER_SIZE[family] + 8, None):
            with bench.counting(icmp_steered=1):
                bench.assert_forwards(error_about(Flow.of(family), kind, quote), forward, outer)


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize("hashing", ["5-tuple", "source"])
def test_error_about_an_unseen_flow_finds_its_backend_and_leaves_no_state(
        bench, family, protocol, hashing):
    bench.serve(service(pool(8), hash=hashing))
    generator = random.Random(2)
    flows = [Flow.random(generator, family, protocol) for _ in range(16)]
    steered = [bench.destination(ethernet(error_about(flow, ERRORS[family][0]))) for flow in flows]
    assert not bench.maps.occupied()
    assert steered == [bench.destination(flow.frame()) for flow in flows]
    assert len(set(steered)) > 1


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_error_follows_a_tracked_flow_without_refreshing_it(bench, family, protocol):
    [name] = bench.serve(service(pool(2)))
    flow = Flow.of(family, protocol)
    first = bench.destination(flow.frame(SYN))
    bench.change("drain", name, backend(first))
    bench.maps.age_all(20)
    [position] = bench.maps.occupied()
    before = bench.maps.entry(position)
    assert bench.destination(ethernet(error_about(flow, ERRORS[family][0]))) == first
    assert bench.maps.entry(position) == before


def test_errors_about_no_flow_of_the_vip_are_dropped(bench, family):
    other_vip = {4: "192.0.2.11", 6: "2001:db8:f::11"}[family]
    bench.serve(service(), service(vips=[other_vip]))
    kind = ERRORS[family][0]
    misaddressed = error_about(Flow.of(family), kind)
    misaddressed.dst = other_vip
    bench.assert_drops(ethernet(misaddressed), "no_service")
    bench.assert_drops(ethernet(error_about(Flow.of(family, port=81), kind)), "no_service")
    bench.assert_drops(ethernet(error_about(Flow.of(family), kind, HEADER_SIZE[family] + 3)),
                       "malformed")
