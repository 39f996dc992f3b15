# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`on_shortage: reject`: resets and port unreachables, and what must get neither."""

import random

import pytest
from scapy.layers.inet import ICMP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import ICMPv6DestUnreach, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, PadN

from lab import VIP, wait_for

from .frames import (ACK, BALANCER, CLIENT, ETH_HLEN, FIN, HEADER_SIZE, ROUTER, RST, SYN, Flow,
                     backend, error_about, ethernet, ip, patched, scaled, tagged)
from .harness import pool, service
from .kernel import Xdp, needing_kernel_support
from .test_path_mtu import QUOTE_SIZE

TAGS = [(), (0x81000005,), (0x88a80005, 0x81000006)]
UNREACHABLE = {4: ICMP(type=3, code=3), 6: ICMPv6DestUnreach(code=4)}


def headers(family, options=0):
    """From the client, with so many times 8 bytes of options."""
    if family == 4:
        return ip(CLIENT[4], VIP[4], options=[IPOption_NOP()] * 8 * options)
    plain = ip(CLIENT[6], VIP[6])
    padding = [PadN(optdata=bytes(8 * options - 4))] if options else None
    return plain / IPv6ExtHdrDestOpt(options=padding) if options else plain


def answer(family, transport):
    return ethernet(ip(VIP[family], CLIENT[family]) / transport, BALANCER, ROUTER)


def reset(family, **fields):
    return answer(family, TCP(sport=80, dport=40000, window=0, **fields))


def unreachable(family, packet):
    return answer(family, UNREACHABLE[family] / bytes(packet)[:QUOTE_SIZE])


def exchanges(family, count):
    """Frames of every shape, each with its answer."""
    generator = random.Random(family)
    for _ in range(count):
        start = headers(family, generator.choice((0, 0, 1, 5)))
        data = generator.randbytes(generator.choice((0, 1, generator.randrange(300), 1400)))
        flags = generator.choice((SYN, SYN, ACK, SYN | ACK, FIN | ACK, FIN, SYN | FIN, 0, None))
        seq, ack = generator.choice((0xffffffff, generator.getrandbits(32))), 77
        if flags is None:
            packet = start / UDP(sport=40000, dport=80) / data
            expected = unreachable(family, packet)
        else:
            packet = start / TCP(sport=40000, dport=80, flags=flags, seq=seq, ack=ack,
                                 options=generator.choice(([], [("MSS", 1460)]))) / data
            end = seq + len(data) + bool(flags & SYN) + bool(flags & FIN) & 0xffffffff
            expected = (reset(family, flags=RST, seq=ack) if flags & ACK
                        else reset(family, flags=RST | ACK, ack=end))
        tags = generator.choice(TAGS)
        trailer = generator.randbytes(generator.choice((0, 0, 7)))
        yield tagged(ethernet(packet), *tags) + trailer, tagged(expected, *tags)


@pytest.fixture
def rejecting(bench):
    bench.serve(service(pool(1), min_healthy=2, on_shortage="reject"))
    return bench


def test_every_shape_of_packet_gets_its_answer(rejecting, family):
    for frame, expected in exchanges(family, scaled(600)):
        rejecting.assert_answers(frame, expected, "rejected")
    assert not rejecting.maps.occupied()


@pytest.mark.heavy
def test_so_does_a_split_frame(rejecting, family):
    generator = random.Random(1)
    with needing_kernel_support("split frames in test runs"):
        for frame, expected in exchanges(family, 600):
            linear = generator.choice((0, generator.randrange(min(len(frame), 100))))
            assert rejecting.program.run(frame, linear=linear) == (Xdp.TX, expected), linear


def test_what_must_not_be_answered(rejecting, family):
    tcp, udp = Flow.of(family), Flow.of(family, "udp")
    sources = {4: ["224.0.0.1", "255.255.255.255", "0.0.0.0", "127.0.0.1"],
               6: ["ff02::1", "::", "::1"]}[family]
    data_offset = ETH_HLEN + HEADER_SIZE[family] + 12
    for frame in (tcp.frame(RST), tcp.frame(RST | ACK), tcp.frame(RST | SYN),
                  *(patched(tcp.frame(SYN), data_offset, words << 4) for words in (4, 6)),
                  *(ethernet(error_about(flow, UNREACHABLE[family])) for flow in (tcp, udp)),
                  *(patched(flow.frame(SYN), 6, 1) for flow in (tcp, udp)),
                  *(flow._replace(source=source).frame(SYN)
                    for flow in (tcp, udp) for source in [*sources, VIP[family]])):
        rejecting.assert_drops(frame, "no_backend")


def test_only_the_first_fragment_is_answered(rejecting, family):
    def fragment(offset, data):
        if family == 4:
            return ip(CLIENT[4], VIP[4], protocol=17, id=9, flags="MF", frag=offset) / data
        return headers(6) / IPv6ExtHdrFragment(nh=17, id=9, m=1, offset=offset) / data

    data = bytes(UDP(sport=40000, dport=80, len=999, chksum=1)) + bytes(8)
    rejecting.assert_answers(ethernet(fragment(0, data)), unreachable(family, fragment(0, data)),
                             "rejected")
    rejecting.assert_drops(ethernet(fragment(2, data)), "no_backend")


@pytest.mark.heavy
def test_errors_are_limited_and_resets_are_not(rejecting):
    syn, datagram = Flow.of().frame(SYN), Flow.of(4, "udp").frame()
    wait_for(lambda: any(rejecting.run(datagram).verdict == Xdp.DROP for _ in range(2500)),
             "the limit")
    assert all(rejecting.run(syn).verdict == Xdp.TX for _ in range(6000))


@pytest.mark.parametrize("settings", [{}, {"table_size": 251}, {"second_chance": True},
                                      {"tracking": False}], ids=str)
def test_only_a_shortage_rejects_and_only_new_flows(bench, settings):
    [name] = bench.serve(service(pool(2), min_healthy=2, on_shortage="reject", **settings))
    old, new = Flow.of(source_port=1), Flow.of()
    assert bench.destination(old.frame(SYN)) == bench.destination(old.frame()) != ROUTER
    bench.change("drain", name, backend(12))
    bench.assert_answers(new.frame(SYN), reset(4, flags=RST | ACK, ack=1), "rejected")
    which = bench.cli("which", *new.words())
    assert "gets a reset" in "".join(which["explanation"])
    assert which["reason"] == ("table" if "second_chance" in settings else "rejected")
    assert (bench.destination(old.frame()) == ROUTER) == ("tracking" in settings)
    bench.change("enable", name, backend(12))
    assert bench.destination(new.frame(SYN)) != ROUTER


def test_no_connection_is_reset_before_the_first_verdicts(bench):
    """After a reboot the flow table is empty, but the connections are alive."""
    bench.serve(service(on_shortage="reject", check={"type": "tcp", "timeout": "1m"}))
    bench.assert_drops(Flow.of().frame(ACK), "no_backend")
    bench.assert_answers(Flow.of().frame(SYN), reset(4, flags=RST | ACK, ack=1), "rejected")
