# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Options, extension headers, VLAN tags and jumbo frames, against frames that scapy builds."""

import pytest
from scapy.layers.inet import ICMP, UDP, IPOption_Router_Alert
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrHopByHop, IPv6ExtHdrRouting, PadN

from lab import VIP, wait_for

from .harness import pool, service
from .frames import (BALANCER, CLIENT, MODES, MTU, ROUTER, SYN, Flow, backend, ethernet, forwarded,
                     ip, tagged)
from .kernel import Xdp

TAGS = [(0x81000064,), (0x88a8a005, 0x81000006)]


def with_options(family, source_port=40000):
    udp = UDP(sport=source_port, dport=80) / b"data"
    if family == 4:
        return ip(CLIENT[4], VIP[4], options=[IPOption_Router_Alert()]) / udp
    return (ip(CLIENT[6], VIP[6]) / IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting()
            / IPv6ExtHdrDestOpt(options=[PadN(optdata=bytes(200))]) / udp)


@pytest.mark.parametrize("forward", MODES)
def test_options_are_carried_whole(bench, forward, family, outer):
    bench.serve(service(pool(1, outer), forward=forward))
    with bench.counting():
        bench.assert_forwards(with_options(family), forward, outer)


def test_a_packet_with_options_stays_with_its_flow(bench, family):
    [name] = bench.serve(service(pool(8)))
    ports = range(40000, 40016)
    homes = [bench.destination(Flow.of(family, "udp", port).frame()) for port in ports]
    bench.change("drain", name, backend(homes[0]))
    assert [bench.destination(ethernet(with_options(family, port))) for port in ports] == homes


@pytest.mark.parametrize("tags", TAGS, ids=["single", "double"])
def test_tags_come_off_what_is_forwarded_and_stay_on_answers(bench, tags, family):
    bench.serve(service())
    for packet in (Flow.of(family).packet(SYN), with_options(family)):
        verdict, sent = bench.run(tagged(ethernet(packet), *tags))
        assert (verdict, sent) == (Xdp.TX, forwarded("gue", 4, packet, sent))
    answer = ethernet(ip(VIP[4], CLIENT[4]) / ICMP(type=0), BALANCER, ROUTER)
    bench.assert_answers(tagged(ethernet(ip(CLIENT[4], VIP[4]) / ICMP()), *tags),
                         tagged(answer, *tags), "pings_answered")
    bench.assert_passes(tagged(Flow.of(family, vip=backend(BALANCER, family)).frame(), *tags))


def test_jumbo_frames_span_buffers(bench, family, outer):
    bench.serve(service(pool(1, outer)))
    packet = Flow.of(family, "udp").packet(size=8000)
    wire = bench.namespaces[-1]
    try:
        wire.ip("link set wire mtu 9000")
        bench.host.ip("link set eth0 mtu 9000")
        wait_for(lambda: bench.destination(ethernet(packet)) != ROUTER, "the higher MTU")
        bench.assert_forwards(packet, "gue", outer)
        assert bench.destination(ethernet(Flow.of(family).packet(size=9000))) == ROUTER
    finally:
        bench.host.ip(f"link set eth0 mtu {MTU}")
        wait_for(lambda: bench.destination(ethernet(packet)) == ROUTER, "the MTU to be back")
