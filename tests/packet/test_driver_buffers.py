# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Frames as drivers hand them over: with nothing in the first buffer, or with little headroom.

tests/packet/test_differential.py splits frames of every kind.
"""

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.inet6 import ICMPv6PacketTooBig

from lab import VIP, wait_for

from .frames import (BACKENDS, BALANCER, ETH_HLEN, Flow, backend, error_about, ethernet, overhead,
                     tagged)
from .harness import Bench, pool, service
from .kernel import Xdp, needing_kernel_support
from .test_hops import stops

pytestmark = pytest.mark.heavy  # the test runs of Linux 6.1 can imitate neither

# What a test run has, like most drivers: 256 bytes, less what the kernel keeps for itself.
HEADROOM = 216
INTEL, SFC, GVE = 152, 88, 0


def run_with(bench, frame, headroom=HEADROOM, linear=None):
    """Gives the result without the metadata that took the headroom up."""
    taken = HEADROOM - headroom
    with needing_kernel_support("large metadata and split frames in test runs"):
        verdict, sent = bench.program.run(frame, metadata=bytes(taken), linear=linear)
    return verdict, sent[taken:]


def test_mlx5_leaves_the_first_buffer_of_a_jumbo_frame_empty(bench, family, outer):
    bench.host.ip("link set eth0 mtu 9000")
    bench.serve(service(pool(3, outer)))
    for size in (0, 1400, 2048, 4097, 8900):
        for tags in ((), (0x81000005,)):
            frame = tagged(ethernet(Flow.of(family).packet(size=size)), *tags)
            whole = bench.run(frame)
            assert whole.verdict == Xdp.TX and run_with(bench, frame, linear=0) == whole
    assert len(bench.maps.occupied()) == 1
    others = ethernet(Flow.of(family, vip=backend(2, family)).packet(size=8000))
    assert run_with(bench, others, linear=0) == (Xdp.PASS, others)


def test_what_is_the_hosts_own_reaches_it_unchanged(bench, family):
    """Older mlx5 drivers would hand over a frame that was pulled without its headers."""
    bench.host.ip(f"address add {VIP[family]} dev lo")
    bench.serve(service([backend(BALANCER)], vips=[VIP[family]]),
                service(vips=[VIP[family]], ports=[81]))
    kind = ICMP(type=3, code=4) if family == 4 else ICMPv6PacketTooBig()
    for tags in ((), (0x88a80005, 0x81000006)):
        for port, verdict in ((22, Xdp.PASS), (80, Xdp.PASS), (81, Xdp.TX)):
            flow = Flow.of(family, port=port)
            for packet in (flow.packet(size=500), error_about(flow, kind)):
                frame = tagged(ethernet(packet), *tags)
                result = run_with(bench, frame, linear=0)
                assert result == bench.run(frame) and result[0] == verdict


@pytest.mark.parametrize("headroom, linear, count", [
    (HEADROOM, None, 8), (INTEL, None, 7), (SFC, None, 3), (HEADROOM, 0, 8)])
def test_a_list_of_hops_is_cut_to_the_headroom(bench, headroom, linear, count):
    bench.serve(service(pool(8, 6), second_chance=True, table_size=251))
    frame = Flow.of(4).frame()
    whole = stops(bench.run(frame).frame, 6)
    with bench.counting(**({"hops_cut": 1} if count < len(BACKENDS) else {})):
        verdict, sent = run_with(bench, frame, headroom, linear)
    assert verdict == Xdp.TX and stops(sent, 6) == whole[:count]
    assert sent[ETH_HLEN + overhead("gue", 6) + 4 + 16 * (count - 1):] == frame[ETH_HLEN:]


def interface(bench):
    return bench.host.api("GET", "/v1/status")["interfaces"][0]


def test_a_driver_with_no_headroom_gets_generic_mode_and_keeps_it():
    with Bench(xdp="auto") as bench, bench.host.entered():
        bench.serve(service())
        assert interface(bench)["mode"] == "native"
        with bench.counting(no_headroom=1):
            assert run_with(bench, Flow.of().frame(), GVE)[0] == Xdp.DROP
        wait_for(lambda: interface(bench)["mode"] == "generic", "the daemon to change the mode")
        bench.host.restart()
        assert "no headroom" in interface(bench)["reason"]
        assert "no headroom" in bench.host.halbach("doctor", check=False).stdout
        bench.serve(service(), xdp="native")
        assert (interface(bench)["mode"], interface(bench)["reason"]) == ("native", "")


def test_where_native_mode_was_asked_for_the_drops_are_named(bench):
    bench.serve(service())
    assert run_with(bench, Flow.of().frame(), GVE)[0] == Xdp.DROP
    [warning] = bench.host.api("GET", "/v1/status")["warnings"]
    assert "no_headroom" in warning and "xdp.mode" in warning
    doctor = bench.host.halbach("doctor", check=False)
    assert doctor.returncode == 1 and "no_headroom" in doctor.stdout
    assert interface(bench)["mode"] == "native"
