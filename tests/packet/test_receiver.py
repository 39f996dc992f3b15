# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The receiver's tc program, as `halbach receiver up` sets it up."""

import random

import pytest
from scapy.layers.inet import IPOption_Router_Alert, UDP
from scapy.layers.l2 import ARP, Ether

from lab import LAN, VIP4

from .frames import (BACKENDS, BALANCER, CLIENT, ETH_HLEN, HEADER_SIZE, ROUTER, TUNNELS, Flow,
                     backend, ethernet, hop_list, mac, overhead, patched, tunnel)
from .kernel import SKB_CHECKSUM_COMPLETE, Tc, needing_kernel_support
from .receiver import SECOND_PORT, Receiver, arriving

NOT_ECT, ECT_1, ECT_0, CE = range(4)

tunnels = pytest.mark.parametrize("forward", TUNNELS)


@pytest.fixture(scope="module")
def shared_receiver():
    with Receiver() as made:
        yield made


@pytest.fixture
def receiver(shared_receiver):
    with shared_receiver.host.entered():
        yield shared_receiver


@tunnels
def test_unwraps(receiver, forward, family, outer):
    for protocol, size in (("udp", 0), ("tcp", 0), ("tcp", 1500 - overhead(forward, outer))):
        inner = Flow.of(family, protocol).packet(size=size, traffic_class=0x28, ttl=7)
        receiver.assert_unwraps(arriving(tunnel(forward, outer, inner, traffic_class=0xb8)), inner)


def test_gue_ports_options_and_checksums(receiver, family, outer):
    inner = Flow.of(family).packet()
    checksummed = tunnel("gue", outer, inner)
    checksummed[UDP].chksum = None
    for packet in (checksummed, tunnel("gue", outer, inner, port=SECOND_PORT),
                   tunnel("gue", outer, inner, gue_options=b"\1" * 4),
                   tunnel("gue", outer, inner, gue_options=b"\1" * 124)):
        receiver.assert_unwraps(arriving(packet), inner)
    for port in (0, 6081):
        receiver.assert_leaves(arriving(tunnel("gue", outer, inner, port=port)))


def test_inner_options_and_fragments_are_left_to_the_stack(receiver, outer):
    for fields in ({"options": [IPOption_Router_Alert()]}, {"flags": "MF"}, {"frag": 100}):
        inner = Flow.of(4).packet(**fields)
        receiver.assert_unwraps(arriving(tunnel("gue", outer, inner)), inner)


@tunnels
def test_ecn_follows_rfc_6040(receiver, forward, family, outer):
    # Figure 4: a row for each inner mark, a column for each outer one. None is a drop.
    columns = (NOT_ECT, ECT_0, ECT_1, CE)
    rows = {NOT_ECT: (NOT_ECT, NOT_ECT, NOT_ECT, None), ECT_0: (ECT_0, ECT_0, ECT_1, CE),
            ECT_1: (ECT_1, ECT_1, ECT_1, CE), CE: (CE, CE, CE, CE)}
    marked = {ecn: bytes(Flow.of(family).packet(traffic_class=0xb8 | ecn)) for ecn in columns}
    for inner_mark, row in rows.items():
        for outer_mark, result in zip(columns, row):
            frame = arriving(tunnel(forward, outer, marked[inner_mark], traffic_class=outer_mark))
            if result is None:
                with receiver.counting("congested"):
                    assert receiver.program.run(frame).verdict == Tc.SHOT
            else:
                receiver.assert_unwraps(frame, marked[result])


@tunnels
@pytest.mark.parametrize("feature, how", [
    ("paged buffers", {"linear": ETH_HLEN + 40}),
    # The kernel sums the packet before and after, and fails the run if the two disagree.
    ("CHECKSUM_COMPLETE", {"flags": SKB_CHECKSUM_COMPLETE}),
], ids=["paged", "summed_by_the_nic"])
def test_buffers_as_drivers_make_them(receiver, forward, family, outer, feature, how):
    sent, expected = (Flow.of(family).packet(size=999, traffic_class=ecn) for ecn in (ECT_0, CE))
    with needing_kernel_support(feature):
        receiver.assert_unwraps(arriving(tunnel(forward, outer, sent, traffic_class=CE)), expected,
                                **how)


@tunnels
def test_only_trusted_sources_and_given_vips(receiver, forward, family, outer):
    inner = bytes(Flow.of(family).packet())
    receiver.assert_unwraps(
        arriving(tunnel(forward, outer, inner, source=LAN.address(outer, 7))), inner)
    # The last begins with the bytes of the other family's trusted prefix.
    for source in (LAN.address(outer, 8), CLIENT[outer], {4: "32.1.13.184", 6: "a00:102::"}[outer]):
        receiver.assert_leaves(arriving(tunnel(forward, outer, inner, source=source)),
                               "untrusted_source")
    for vip in {4: ("192.0.2.11", "127.0.0.1"), 6: ("2001:db8:f::11", "c000:20a::")}[family]:
        receiver.assert_leaves(arriving(tunnel(forward, outer, Flow.of(family, vip=vip).packet())),
                               "unknown_vip")


@tunnels
def test_packets_for_other_hosts_are_left_alone(receiver, forward, outer):
    inner = Flow.of(4).packet()
    ours = tunnel(forward, outer, inner)
    receiver.assert_leaves(ethernet(ours, BALANCER, BACKENDS[1]))
    receiver.assert_leaves(b"\xff" * 6 + arriving(ours)[6:])
    forwarding = f"net.ipv{outer}.conf.all.forwarding"
    receiver.host.sysctl({forwarding: 1})
    try:
        receiver.assert_leaves(arriving(tunnel(forward, outer, inner, to=BACKENDS[1])))
        receiver.assert_unwraps(arriving(ours), inner)
    finally:
        receiver.host.sysctl({forwarding: 0})


@tunnels
def test_malformed_packets_are_counted_and_left_alone(receiver, forward, family, outer):
    inner = bytes(Flow.of(family).packet())
    whole = arriving(tunnel(forward, outer, inner))
    shim = ETH_HLEN + HEADER_SIZE[outer]
    start = len(whole) - len(inner)
    frames = [whole[:size] for size in range(shim + 8, len(whole))]
    frames += [arriving(tunnel(forward, outer, inner[:size])) for size in range(1, len(inner))]
    frames += [arriving(tunnel(forward, outer, inner + b"\0")),
               patched(whole, start, 0x55 if forward == "fou" else {4: 0x65, 6: 0x45}[family])]
    if family == 4:
        frames += [patched(whole, start, 0x44), patched(whole, start, 0x4f)]
    if outer == 4:
        frames += [arriving(tunnel(forward, 4, inner, **fields)) for fields in (
            {"flags": "MF"}, {"chksum": 1}, {"options": [IPOption_Router_Alert()]})]
    if forward == "gue":
        frames += [patched(whole, shim + offset, value) for offset, value in (
            (5, 0), (8, 0x40), (8, 0x80), (8, 0x20), (8, 0x1f), (9, 6))]
    if forward == "gre":
        frames += [patched(whole, shim, 0x20), patched(whole, shim + 2, 0x65)]
    for frame in frames:
        receiver.assert_leaves(frame, "malformed")


def test_other_traffic_is_neither_touched_nor_counted(receiver):
    receiver.assert_leaves(bytes(Ether(src=mac(ROUTER), dst=mac(BACKENDS[0]))
                                 / ARP(hwsrc=mac(ROUTER), psrc=CLIENT[4], pdst=VIP4)))
    receiver.assert_leaves(arriving(tunnel("gue", 4, Flow.of(4).packet(), frag=1)))
    for family in (4, 6):
        receiver.assert_leaves(arriving(Flow.of(family, "tcp", port=6080).packet()))
        receiver.assert_leaves(arriving(Flow.of(family, "udp").packet()))


@tunnels
def test_mutated_frames_are_unwrapped_or_untouched(receiver, forward, family, outer):
    generator = random.Random(f"{forward} {family} {outer}")
    whole = arriving(tunnel(forward, outer, Flow.of(family).packet(traffic_class=CE)))
    start = ETH_HLEN + overhead(forward, outer)
    outcomes = set()
    for _ in range(300):
        frame = patched(whole, generator.randrange(ETH_HLEN, len(whole)), generator.randrange(256))
        verdict, result = receiver.program.run(frame)
        assert verdict == Tc.CONTINUE
        assert result == frame or result == arriving(frame[start:])
        outcomes.add(result == frame)
    assert outcomes == {True, False}


def with_hops(outer, inner, hops, next_hop=0, **where):
    return tunnel("gue", outer, inner, gue_options=hop_list(outer, hops, next_hop), **where)


def test_a_segment_of_no_local_connection_goes_to_the_next_trusted_hop(receiver, family, outer):
    inner = Flow.of(family).packet()
    for hops, start, taken in (([3, 4], 0, 0), ([3, 4], 1, 1), ([99, 4, 5], 0, 1)):
        before = receiver.counters()
        result = receiver.program.run(arriving(with_hops(outer, inner, hops, start)))
        assert result == (Tc.REDIRECT, arriving(with_hops(
            outer, inner, hops, taken + 1, source=backend(BACKENDS[0], outer), to=hops[taken])))
        assert receiver.counters() - before == {
            "passed_on": 1, **({"untrusted_hop": 1} if 99 in hops else {})}


def test_a_hop_that_is_this_host_is_stepped_over(receiver, family, outer):
    inner, own = Flow.of(family).packet(), BACKENDS[0]
    receiver.assert_unwraps(arriving(with_hops(outer, inner, [own])), inner)
    assert receiver.program.run(arriving(with_hops(outer, inner, [own, 3]))) == (
        Tc.REDIRECT,
        arriving(with_hops(outer, inner, [own, 3], 2, source=backend(own, outer), to=3)))


def test_what_cannot_or_need_not_go_on_is_unwrapped(receiver, family, outer):
    segment = Flow.of(family).packet()
    for inner in (Flow.of(family).packet(tcp_flags="S"), Flow.of(family, "udp").packet()):
        receiver.assert_unwraps(arriving(with_hops(outer, inner, [3])), inner)
    for hops, start in (([], 0), ([3], 1), ([3], 200), *([([3] * 30, 7)] if outer == 4 else [])):
        receiver.assert_unwraps(arriving(with_hops(outer, segment, hops, start)), segment)
    for lie in (b"\0\7\0\1", hop_list(outer, [3, 4])[:4]):
        options = lie + hop_list(outer, [3])[4:]
        receiver.assert_unwraps(arriving(tunnel("gue", outer, segment, gue_options=options)),
                                segment)
