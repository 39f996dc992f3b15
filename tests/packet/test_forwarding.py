# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What leaves the balancer, compared whole with frames that scapy builds."""

import random

import pytest

from lab import FAR, LAN

from . import model
from .harness import pool, service
from .frames import (ACK, BALANCER, ETH_HLEN, FIN, MODES, MTU, ROUTER, RST, SYN, Flow, backend,
                     entropy_of, ethernet, forwarded, ip, overhead, tunnel)
from .kernel import Xdp

modes = pytest.mark.parametrize("forward", MODES)


@modes
def test_whole_frames(bench, forward, family, outer):
    bench.serve(service(pool(1, outer), forward=forward))
    tcp, udp = Flow.of(family, "tcp"), Flow.of(family, "udp")
    packets = [tcp.packet(flags) for flags in (SYN, ACK, ACK, FIN | ACK, RST)]
    packets += [flow.packet(size=size)
                for flow in (tcp, udp) for size in (0, 101, MTU - overhead(forward, outer))]
    packets += [udp.packet(traffic_class=value) for value in (1, 2, 3, 0xb8, 0xff)]
    packets += [udp.packet(ttl=ttl) for ttl in (2, 255)]
    packets += [udp.packet(fl=0xabcde) if family == 6 else udp.packet(flags=0, id=0x1234)]
    with bench.counting():
        for packet in packets:
            bench.assert_forwards(packet, forward, outer)


@modes
def test_padding_is_not_counted_in_lengths(bench, forward, family, outer):
    bench.serve(service(pool(1, outer), forward=forward))
    packet, padding = Flow.of(family, "udp").packet(), b"\xaa" * 18
    verdict, frame = bench.run(ethernet(packet) + padding)
    # Past the end of the IP packet it is padding again, so it may stay or go.
    assert verdict == Xdp.TX
    assert frame.removesuffix(padding) == forwarded(forward, outer, packet, frame)
    # But it must not push a frame over the link's MTU.
    largest = Flow.of(family).packet(size=MTU - overhead(forward, outer))
    bench.assert_forwards(largest, forward, outer, trailer=b"\xaa" * 4)


def test_tunnels_carry_a_last_hop_unchanged(bench, family):
    bench.serve(service())
    bench.assert_forwards(Flow.of(family).packet(ttl=1))


def test_l2_keeps_the_checksum_right_where_it_wraps(bench):
    bench.serve(service(forward="l2"))
    checksum = int.from_bytes(bytes(Flow.of(4).packet())[10:12], "big")
    for wanted in (0x0000, 0x0001, 0xfefe, 0xfeff, 0xff00, 0xfffe):
        packet = Flow.of(4).packet(id=(checksum - wanted) % 0xffff)
        verdict, frame = bench.send(packet)
        assert verdict == Xdp.TX and model.checksum_holds(frame[ETH_HLEN:ETH_HLEN + 20])


def test_tunnel_port(bench, outer):
    bench.serve(service(pool(1, outer), tunnel_port=7001))
    bench.assert_forwards(Flow.of().packet(), "gue", outer, port=7001)


def test_routed_backend_is_reached_through_the_gateway(bench, outer):
    far = FAR.address(outer, 11)
    bench.serve(service([far], forward="ipip"))
    packet = Flow.of().packet()
    verdict, frame = bench.send(packet)
    header = ip(LAN.address(outer, BALANCER), far, protocol=4, **entropy_of(frame))
    assert (verdict, frame) == (Xdp.TX, ethernet(header / packet, BALANCER, ROUTER))


def test_configured_source(bench, outer):
    source = FAR.address(outer, 2)
    bench.serve(service(pool(1, outer)), source=[source])
    packet = Flow.of().packet()
    frame = bench.send(packet).frame
    assert frame[ETH_HLEN:] == bytes(tunnel("gue", outer, packet, source=source,
                                            **entropy_of(frame)))


def test_entropy_is_steady_within_a_flow_and_spread_between_flows(bench, family):
    bench.serve(service(pool(1, 6)))
    generator = random.Random(1)
    seen = []
    for _ in range(64):
        flow = Flow.random(generator, family)
        first, later = (entropy_of(bench.run(flow.frame(flags)).frame) for flags in (SYN, ACK))
        assert first == later and first["source_port"] >= 49152
        seen.append(first)
    assert all(len({each[field] for each in seen}) > 56 for field in ("source_port", "fl"))


@modes
def test_each_backend_counts_its_packets_and_their_bytes(bench, forward):
    [name] = bench.serve(service(pool(3), forward=forward))
    expected = {address: [0, 0] for address in pool(3)}
    for port in range(60):
        flow = Flow.of(4 if port % 2 else 6, source_port=port)
        counts = expected[backend(bench.destination(ethernet(flow.packet(size=100 + port))))]
        counts[0] += 1
        counts[1] += 100 + port
    assert all(packets for packets, _ in expected.values())
    assert {each["address"]: [each["packets"], each["bytes"]]
            for each in bench.backends(name)} == expected
