# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Fragments in XDP and on the slow path, whose frames the daemon sends on the wire."""

import itertools
import random
import struct

import pytest
from scapy.layers.inet import IP, IPOption_Router_Alert, IPOption_Timestamp, fragment
from scapy.layers.inet6 import IPv6ExtHdrFragment, fragment6

from lab import wait_for

from . import model
from .harness import pool, service
from .frames import ETH_HLEN, MTU, Flow, backend, ethernet, forwarded, numbered_frames, overhead
from .kernel import Xdp

IDS = itertools.count(1)


def fragments(flow, size=3000, piece=1200):
    packet = flow.packet(size=size)
    if packet.version == 4:
        packet.flags, packet.id = 0, next(IDS)
        return [bytes(each) for each in fragment(packet, piece)]
    header = packet.copy()
    header.remove_payload()
    whole = header / IPv6ExtHdrFragment(id=next(IDS)) / packet.payload
    return [bytes(each) for each in fragment6(whole, piece)]


def test_fragments_in_order_follow_their_flow_without_the_daemon(bench, family):
    [name] = bench.serve(service(pool(8)))
    generator = random.Random(9)
    flows = [Flow.random(generator, family, "udp") for _ in range(8)]
    homes = [bench.destination(flow.frame()) for flow in flows]
    bench.change("drain", name, backend(homes[0]))
    with bench.host.paused(), bench.counting():
        for flow, home in zip(flows, homes):
            assert {bench.destination(ethernet(each)) for each in fragments(flow)} == {home}


def test_early_fragments_wait_for_the_first(bench, family):
    bench.serve(service(pool(8)))
    flow = Flow.of(family, "udp")
    home = bench.destination(flow.frame())
    first, *others = fragments(flow)
    with bench.wiretap() as next_frame, bench.counting(fragments_held=len(others)):
        with bench.host.paused():
            assert {bench.send(each).verdict for each in reversed(others)} == {Xdp.DROP}
            model_frame = bench.send(first).frame
        assert {next_frame() for _ in others} == {
            forwarded("gue", 4, each, model_frame, to=home) for each in others}


def test_a_fragment_whose_first_never_comes_is_dropped_and_counted(bench, family):
    bench.serve(service())
    before = bench.maps.counters()["fragment"]
    with bench.counting(fragments_held=1, fragment=1):
        bench.send(fragments(Flow.of(family, "udp"))[1])
        wait_for(lambda: bench.maps.counters()["fragment"] > before, "the fragment to expire")


def test_a_reused_id_does_not_inherit_the_last_datagrams_flow(bench):
    bench.serve(service(pool(8)))
    flows = [Flow.of(4, "udp", port) for port in range(40)]
    homes = {bench.destination(flow.frame()): flow for flow in flows}
    (_, earlier), (home, later) = list(homes.items())[:2]
    old, new = ([bytes(each) for each in fragment(flow.packet(size=2000, flags=0, id=60000), 1200)]
                for flow in (earlier, later))
    with bench.wiretap() as next_frame:
        with bench.host.paused():
            for each in (*old, *reversed(new)):
                bench.send(each)
        assert next_frame()[5] == home


def test_a_packet_without_df_is_cut_to_fit(bench, outer):
    bench.serve(service(pool(1, outer)))
    packet = Flow.of(4, "udp").packet(size=MTU, flags=0, id=5,
                                      options=[IPOption_Router_Alert(), IPOption_Timestamp()])
    with bench.wiretap() as next_frame, bench.counting(packets_split=1):
        assert bench.send(packet).verdict == Xdp.DROP
        frames = [next_frame(), next_frame()]
    assert all(len(frame) <= ETH_HLEN + MTU for frame in frames)
    first, last = (frame[ETH_HLEN + overhead("gue", outer):] for frame in frames)
    whole = bytes(packet)
    size = whole[0] % 16 * 4
    assert first[size:] + last[size:] == whole[size:]
    assert all(model.checksum_holds(each[:size]) for each in (first, last))
    assert [(IP(each).flags, IP(each).frag * 8, IP(each).len) for each in (first, last)] == [
        ("MF", 0, len(first)), (0, len(first) - size, len(last))]
    assert first[20:size] == whole[20:size]
    assert last[20:size] == whole[20:24].ljust(size - 20, b"\1")


@pytest.mark.parametrize("stopped", [False, True], ids=["daemon", "no_daemon"])
def test_a_flood_of_orphans_is_bounded_and_every_one_is_counted(own_bench, stopped):
    bench = own_bench
    bench.serve(service())
    count = 5000
    if stopped:
        bench.host.stop()
    for frame in numbered_frames(range(count), protocol="udp"):
        bench.run(frame[:ETH_HLEN + 6] + struct.pack("!H", 100) + frame[ETH_HLEN + 8:])
    counters = bench.maps.counters()
    assert counters["fragments_held"] + counters["slow_path_full"] == count
    bench.assert_forwards(Flow.of().packet())
    if stopped:
        assert 0 < counters["fragments_held"] < 1400
        bench.host.start()

    def dropped():
        drops = bench.host.api("GET", "/v1/stats")["drops"]
        return drops["fragment"] + drops["slow_path_full"]

    wait_for(lambda: dropped() == count, "all to be counted")
