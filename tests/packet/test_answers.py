# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What a VIP answers by itself: ping, ARP and neighbour solicitation."""

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.inet6 import (ICMPv6EchoReply, ICMPv6EchoRequest, ICMPv6ND_NA, ICMPv6ND_NS,
                                ICMPv6NDOptDstLLAddr, ICMPv6NDOptSrcLLAddr)
from scapy.layers.l2 import ARP, Ether

from lab import LAN, VIP, VIP4, VIP6, wait_for

from .harness import service
from .frames import BALANCER, CLIENT, ROUTER, ethernet, ip, mac, patched
from .kernel import Xdp, needing_kernel_support

NEAR = {family: LAN.address(family, 100) for family in (4, 6)}
ASKER = {family: LAN.address(family, ROUTER) for family in (4, 6)}
BROADCAST = "ff:ff:ff:ff:ff:ff"


def echo(family, data, reply=False):
    if family == 4:
        return ICMP(type=0 if reply else 8, id=7, seq=9) / data
    return (ICMPv6EchoReply if reply else ICMPv6EchoRequest)(id=7, seq=9, data=data)


def arp(target, to=BROADCAST, **fields):
    return bytes(Ether(src=mac(ROUTER), dst=to)
                 / ARP(**{"hwsrc": mac(ROUTER), "psrc": ASKER[4], "pdst": target, **fields}))


def solicitation(target, *, source=ASKER[6], unicast=False, option=True, ttl=255, **fields):
    group = "ff02::1:ff00:" + target.rpartition(":")[2]
    packet = ip(source, target if unicast else group, ttl=ttl) / ICMPv6ND_NS(tgt=target, **fields)
    if option:
        packet /= ICMPv6NDOptSrcLLAddr(lladdr=mac(ROUTER))
    return bytes(Ether(src=mac(ROUTER), dst=mac(BALANCER) if unicast else "33:33:ff:00:01:00")
                 / packet)


@pytest.fixture
def on_link(bench):
    bench.serve(service(vips=[*NEAR.values(), VIP4, VIP6]))
    wait_for(lambda: all(bench.run(frame).verdict == Xdp.TX
                         for frame in (arp(NEAR[4]), solicitation(NEAR[6]))),
             "the balancer to answer for its VIPs")
    return bench


def test_ping(bench, family):
    bench.serve(service())
    for data in (b"", b"odd", bytes(range(200)) * 7):
        request = ip(CLIENT[family], VIP[family], ttl=3) / echo(family, data)
        reply = ip(VIP[family], CLIENT[family]) / echo(family, data, reply=True)
        bench.assert_answers(ethernet(request), ethernet(reply, BALANCER, ROUTER), "pings_answered")


def test_ping_is_not_answered_to_a_group_or_to_a_reply(bench, family):
    bench.serve(service())
    group = {4: "224.0.0.1", 6: "ff02::1"}[family]
    bench.assert_drops(ethernet(ip(group, VIP[family]) / echo(family, b"")), "malformed")
    bench.assert_drops(ethernet(ip(CLIENT[family], VIP[family]) / echo(family, b"", reply=True)),
                       "no_service")


def test_arp(on_link):
    reply = Ether(src=mac(BALANCER), dst=mac(ROUTER)) / ARP(
        op=2, hwsrc=mac(BALANCER), psrc=NEAR[4], hwdst=mac(ROUTER), pdst=ASKER[4])
    for to in (BROADCAST, mac(BALANCER)):
        on_link.assert_answers(arp(NEAR[4], to), reply, "neighbours_answered")


def test_arp_that_is_not_a_question_about_an_on_link_vip_passes(on_link):
    for frame in (arp(VIP4), arp(LAN.address(4, BALANCER)), arp(NEAR[4], op=2),
                  arp(NEAR[4], mac(99)), arp(NEAR[4], psrc=NEAR[4]), arp(NEAR[4])[:-1]):
        on_link.assert_passes(frame)


def test_neighbour_solicitation(on_link):
    reply = ethernet(ip(NEAR[6], ASKER[6], ttl=255) / ICMPv6ND_NA(R=0, S=1, O=1, tgt=NEAR[6])
                     / ICMPv6NDOptDstLLAddr(lladdr=mac(BALANCER)), BALANCER, ROUTER)
    for how in ({}, {"unicast": True}, {"unicast": True, "option": False}):
        on_link.assert_answers(solicitation(NEAR[6], **how), reply, "neighbours_answered")


def test_invalid_or_foreign_solicitations_pass(on_link):
    for frame in (solicitation(VIP6), solicitation(LAN.address(6, BALANCER)),
                  solicitation(NEAR[6], ttl=254), solicitation(NEAR[6], cksum=1),
                  solicitation(NEAR[6], code=1), solicitation(NEAR[6])[:-1],
                  patched(solicitation(NEAR[6], unicast=True), 5, 99)):
        on_link.assert_passes(frame)


def test_a_host_that_probes_for_the_vip_is_told_that_it_is_taken(on_link):
    reply = Ether(src=mac(BALANCER), dst=mac(ROUTER)) / ARP(
        op=2, hwsrc=mac(BALANCER), psrc=NEAR[4], hwdst=mac(ROUTER), pdst="0.0.0.0")
    on_link.assert_answers(arp(NEAR[4], psrc="0.0.0.0"), reply, "neighbours_answered")
    reply = (Ether(src=mac(BALANCER), dst="33:33:00:00:00:01") / ip(NEAR[6], "ff02::1", ttl=255)
             / ICMPv6ND_NA(R=0, S=0, O=1, tgt=NEAR[6]) / ICMPv6NDOptDstLLAddr(lladdr=mac(BALANCER)))
    on_link.assert_answers(solicitation(NEAR[6], source="::", option=False), reply,
                           "neighbours_answered")


def test_questions_whose_first_buffer_is_empty(on_link):
    for frame in (arp(NEAR[4]), solicitation(NEAR[6]), arp(VIP4), solicitation(VIP6),
                  solicitation(NEAR[6], unicast=True, option=False), arp(NEAR[4], mac(99)),
                  arp(NEAR[4], psrc=NEAR[4]), arp(NEAR[4], op=2)):
        with needing_kernel_support("split frames in test runs"):
            assert on_link.program.run(frame, linear=0) == on_link.run(frame)
