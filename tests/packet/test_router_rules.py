# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The balancer forwards and answers only as a router would (RFC 1812, RFC 4443)."""

import random
import time

import pytest

from lab import VIP, wait_for

from .frames import BALANCER, CLIENT, MTU, Flow, ethernet, ip, mac, tagged
from .harness import service
from .kernel import Xdp, XdpProgram
from .test_answers import echo

VRRP = "00:00:5e:00:01:0a"
PER_SENDER, IN_ALL = 1000, 5000


def sent_to(address, frame):
    return bytes.fromhex(address.replace(":", "")) + frame[6:]


def test_a_frame_for_another_mac_address_is_left_to_the_stack(bench, family):
    bench.serve(service())
    frames = [Flow.of(family).frame(), tagged(Flow.of(family).frame(), 0x81000005),
              ethernet(Flow.of(family).packet(size=MTU)), Flow.of(family, port=1).frame(),
              ethernet(ip(CLIENT[family], VIP[family]) / echo(family, b""))]
    for address in (mac(99), "12" + mac(BALANCER)[2:], VRRP, "ff:ff:ff:ff:ff:ff",
                    "01:00:5e:00:00:01"):
        for frame in frames:
            with bench.counting(other_mac=1):
                bench.assert_passes(sent_to(address, frame))
    assert not bench.maps.occupied()


@pytest.mark.heavy
def test_a_macvlans_frames_are_this_hosts_while_it_is_up(bench):
    bench.serve(service())
    # The second has the same last byte as eth0's own, and so competes for its place.
    addresses = [VRRP, "06" + mac(BALANCER)[2:]]

    def await_verdicts(verdict):
        wait_for(lambda: all(bench.run(sent_to(each, Flow.of().frame())).verdict == verdict
                             for each in addresses), verdict.name)
        assert bench.run(Flow.of().frame()).verdict == Xdp.TX

    bench.host.ip(*(f"link add vrrp{index} link eth0 address {address} up type macvlan"
                    for index, address in enumerate(addresses)))
    await_verdicts(Xdp.TX)
    bench.host.ip("link set vrrp0 down", "link del vrrp1")
    await_verdicts(Xdp.PASS)
    bench.host.ip(f"link set eth0 address {mac(3)}")
    wait_for(lambda: bench.run(Flow.of().frame()).verdict == Xdp.PASS, "the old address to go")


@pytest.mark.heavy
def test_each_interface_takes_only_its_own_frames(bench):
    bench.host.ip(f"link add eth1 address {mac(3)} up type veth peer name other",
                  "link set other up")
    bench.serve(service(), interfaces=["eth0", "eth1"])
    second = XdpProgram(bench.program.id, bench.host.link("eth1")["ifindex"])
    frames = Flow.of().frame(), sent_to(mac(3), Flow.of().frame())
    assert [bench.run(frame).verdict for frame in frames] == [Xdp.TX, Xdp.PASS]
    assert [second.run(frame).verdict for frame in frames] == [Xdp.PASS, Xdp.REDIRECT]


def answered(bench, frames):
    """How many get an error, and in how many of the limit's periods they can have come."""
    began = time.monotonic()
    count = sum(bench.run(frame).verdict == Xdp.TX for frame in frames)
    return count, int(time.monotonic() - began) + 2


@pytest.mark.heavy
def test_errors_are_limited_in_rate_and_one_sender_takes_none_of_anothers(bench, family):
    bench.serve(service())
    data = bytes(1440)
    count, periods = answered(bench, [Flow.of(family).frame(data=data)] * 20 * PER_SENDER)
    assert PER_SENDER <= count <= PER_SENDER * periods
    generator = random.Random(1)
    frames = [Flow.random(generator, family).frame(data=data) for _ in range(8 * IN_ALL)]
    assert answered(bench, frames[:20])[0] >= 19
    count, periods = answered(bench, frames)
    assert 2 * PER_SENDER < count <= IN_ALL * periods
