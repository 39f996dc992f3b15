# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What is not for a service reaches the stack byte for byte, however odd it is."""

import random

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.inet6 import ICMPv6EchoRequest, ICMPv6ND_NS, ICMPv6PacketTooBig
from scapy.layers.l2 import ARP, Dot1Q, Ether

from lab import BPF_OBJECT, LAN, VIP, VIP4, VIP6, Balancer, wait_for

from .harness import LONG, service, wire_up
from .frames import (BALANCER, CLIENT, ETH_HLEN, ROUTER, SYN, Flow, error_about, ethernet, ip, mac,
                     packed, tunnel)
from .kernel import Xdp, XdpProgram
from .layout import DROPS

DESTINATION = {b"\x08\x00": (slice(30, 34), VIP4), b"\x86\xdd": (slice(38, 54), VIP6)}


def samples(addresses):
    """Frames of every kind that the program looks into, sent to those addresses."""
    link = Ether(src=mac(ROUTER), dst=mac(BALANCER))
    packets = [ip(CLIENT[4], addresses[4]) / ICMP(),
               ip(CLIENT[6], addresses[6]) / ICMPv6EchoRequest(),
               ip(CLIENT[6], "ff02::1:ff00:2", ttl=255) / ICMPv6ND_NS(tgt=addresses[6])]
    for family, error in ((4, ICMP(type=3, code=4)), (6, ICMPv6PacketTooBig())):
        tcp, udp = (Flow.of(family, each, vip=addresses[family]) for each in ("tcp", "udp"))
        packets += [tcp.packet(SYN), udp.packet(size=1500), error_about(tcp, error),
                    Flow.of(family, source=VIP[family], vip=addresses[family]).packet(),
                    tunnel("gue", family, Flow.of(family).packet()),
                    tunnel("ipip", family, Flow.of(family).packet())]
    return [*map(ethernet, packets), bytes(link / Dot1Q(vlan=7) / packets[0]),
            bytes(link / ARP(hwsrc=mac(ROUTER), psrc=CLIENT[4], pdst=addresses[4]))]


def mutations(frames, count, seed):
    generator = random.Random(seed)
    for _ in range(count):
        frame = bytearray(generator.choice(frames))
        for _ in range(generator.randrange(5)):
            frame[generator.randrange(min(len(frame), 100))] = generator.randrange(256)
        if generator.random() < 0.3:
            del frame[generator.randrange(ETH_HLEN, len(frame)):]
        if generator.random() < 0.2:
            frame += generator.randbytes(generator.randrange(64))
        yield bytes(frame)


def is_for_a_vip(frame):
    where, vip = DESTINATION.get(frame[12:14], (None, None))
    return vip is not None and frame[where] == packed(vip)


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=LONG)])
def test_traffic_for_other_addresses(bench, count):
    bench.serve(service(ports="any"))
    frames = samples({4: "192.0.2.11", 6: "2001:db8:f::11"})
    frames += samples({family: LAN.address(family, BALANCER) for family in (4, 6)})
    with bench.counting():
        for frame in (*frames, *mutations(frames, count, seed=3)):
            if not is_for_a_vip(frame):
                bench.assert_passes(frame)
    assert not bench.maps.occupied()


def test_mutated_traffic_for_a_vip_is_sent_passed_whole_or_counted(own_bench):
    bench = own_bench
    bench.serve(service())
    verdicts = []
    with bench.host.paused():
        for frame in mutations(samples(VIP), 3000, seed=4):
            verdict, result = bench.run(frame)
            assert verdict != Xdp.PASS or result == frame
            verdicts.append(verdict)
        rise = bench.maps.counters()
    assert set(verdicts) == {Xdp.PASS, Xdp.DROP, Xdp.TX}
    assert sum(rise[name] for name in (*DROPS, "fragments_held", "packets_split")) \
        == verdicts.count(Xdp.DROP)


def test_vip_that_the_host_has_too_keeps_what_no_service_claims(bench, family):
    bench.serve(service(protocols=["tcp"]))
    unclaimed = Flow.of(family, port=22).frame()
    bench.host.ip(f"address add {VIP[family]} dev lo")
    try:
        wait_for(lambda: bench.run(unclaimed).verdict == Xdp.PASS, "the address to be noticed")
        ping = ICMP() if family == 4 else ICMPv6EchoRequest()
        for frame in (unclaimed, Flow.of(family, "udp").frame(), unclaimed[:-1],
                      ethernet(ip(CLIENT[family], VIP[family]) / ping)):
            bench.assert_passes(frame)
        bench.assert_forwards(Flow.of(family).packet())
    finally:
        bench.host.ip(f"address del {VIP[family]}/{32 if family == 4 else 128} dev lo")
    wait_for(lambda: bench.run(unclaimed).verdict == Xdp.DROP, "its removal to be noticed")


@pytest.mark.parametrize("section", ["xdp", "xdp.frags"])
def test_loose_object_without_a_daemon_passes_everything(sandbox, section):
    host = Balancer(sandbox, "balancer", LAN, BALANCER)
    wire_up(sandbox, host)
    host.ip(f"link set dev eth0 xdpdrv obj {BPF_OBJECT} sec {section}")
    frames = samples(VIP) + samples({4: "0.0.0.0", 6: "::"})
    with host.entered():
        program = XdpProgram(host.xdp_program(), host.link()["ifindex"])
        for frame in (*frames, *mutations(frames, 1000, seed=5)):
            assert program.run(frame) == (Xdp.PASS, frame)
