# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Timing programs side by side, in interleaved rounds."""

import statistics
import time
from collections import deque

from lab import VIP, family_of
from packet.frames import ETH_HLEN, packed
from packet.kernel import on_one_cpu
from packet.layout import TICK_SECONDS

from .feeder import FRAME_SIZE, BenchError, Feeder
from .rig import backends

MILLION = 1_000_000
PEER_UNTRACKED_PORT = 81
SLOWEST_ADMISSION = 100_000  # new flows a second


def establish(feeders):
    """A flow is established once it has been seen in two ticks, and a peer may admit new flows at
    a limited rate. So each gets all of them, over and over, for longer than both take."""
    end = time.monotonic() + max(each.traffic.flows for each in feeders) / SLOWEST_ADMISSION
    while time.monotonic() < end:
        for feeder in feeders:
            feeder.run(feeder.traffic.flows, in_order=True)
    time.sleep(TICK_SECONDS)
    for feeder in feeders:
        feeder.run(feeder.traffic.flows, in_order=True)


def assert_tunnelled(feeder):
    """The last frame must be a whole packet, in IP-in-IP to one of the backends."""
    family = family_of(feeder.traffic.destination)
    outer = feeder.last[ETH_HLEN:-(FRAME_SIZE - ETH_HLEN)]
    address_size = len(packed(VIP[family]))
    if outer[-address_size:] not in map(packed, backends(family)) or \
            packed(feeder.traffic.destination)[:-1] not in feeder.last[ETH_HLEN + len(outer):]:
        raise BenchError(f"program {feeder.subject.id} sent {feeder.last.hex()}")


def round_size(flows):
    return max(100_000, 2 * (flows or MILLION))


def interleave(feeders, packets=None, count=None):
    """Gross ns for each: the median of its time beyond that of "empty" in the same round, plus the
    median of that. Short rounds meet the same noise, but each must warm the caches."""
    packets = packets or round_size(feeders["empty"].traffic.flows)
    turns = deque(feeders.items())
    rounds = []
    for _ in range(count or min(61, max(5, 18 * MILLION // packets))):
        rounds.append({name: feeder.run(packets) for name, feeder in turns})
        turns.rotate()
    empty = statistics.median(each["empty"] for each in rounds)
    return {name: empty + statistics.median(each[name] - each["empty"] for each in rounds)
            for name in feeders}


def compare(rig, traffic, peer, *, forwards=True, prepare=establish, peer_traffic=None,
            peer_untracked=False):
    with rig.host.entered(), on_one_cpu():
        feeders = {"halbach": Feeder(rig.program, rig.ifindex, traffic, forwards)}
        if peer:
            feeders["peer"] = Feeder(peer, rig.ifindex, peer_traffic or traffic, forwards)
        if peer and peer_untracked:
            feeders["peer, untracked"] = Feeder(
                peer, rig.ifindex, traffic._replace(port=PEER_UNTRACKED_PORT))
        if forwards:
            prepare(feeders.values())
            for feeder in feeders.values():
                assert_tunnelled(feeder)
            feeders["floor"] = Feeder(f"floor{family_of(traffic.destination)}", rig.ifindex,
                                      traffic)
        feeders["empty"] = Feeder("empty", rig.ifindex, traffic, forwards=False)
        return interleave(feeders)


class Located:
    """A feeder that enters its rig's namespace to run."""

    def __init__(self, rig, feeder):
        self._rig = rig
        self._feeder = feeder
        self.traffic = feeder.traffic

    def run(self, packets, in_order=False):
        with self._rig.host.entered():
            return self._feeder.run(packets, in_order)
