# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The cost of a packet under each policy."""

import random
import socket
import statistics
from contextlib import ExitStack

from packet.frames import SYN
from packet.kernel import Xdp, on_one_cpu
from packet.layout import Maps

from .feeder import BenchError, Feeder, Traffic
from .rig import Rig, services
from .rounds import MILLION, Located, establish, interleave

PLAIN = "None"
SAMPLED = "While `top --clients` runs"
COPIES = 3
SOURCES = 1 << 22  # that the feeder has, from 100.64.0.0 on
QUIC_ID = bytes.fromhex("07c4605e4504cc4f")


def million_prefixes():
    """All among the feeder's sources, so that its packets reach every part of the filter."""
    return [socket.inet_ntoa((0x64400000 + number).to_bytes(4, "big"))
            for number in random.Random(1).sample(range(SOURCES), MILLION)]


def cases():
    """By label: a service's settings, and the traffic."""
    open_flows, new_flows = Traffic(), Traffic(flags=SYN, flows=0)
    least = {"balance": "least-connections"}
    quic = {"protocols": "udp", "quic": True}
    datagrams = Traffic(datagram=b"\x41" + QUIC_ID)
    return {
        PLAIN: ({}, open_flows),
        "`deny`, 10 prefixes": ({"deny": [f"203.0.{each}.0/24" for each in range(0, 20, 2)]},
                                open_flows),
        "`rate_limit`": ({"rate_limit": "1000000/s"}, open_flows),
        "Least-connections": (least, open_flows),
        "`persist`": ({"persist": "10m"}, open_flows),
        "`quic`, by `server_id`": ({**quic, "backends": [
            {"address": "10.0.1.11", "server_id": "c4605e"}]}, datagrams),
        "`quic`, by a learnt id": (quic, datagrams),
        "SYNs: none": ({}, new_flows),
        "SYNs: `rate_limit`": ({"rate_limit": "1000000/s"}, new_flows),
        "SYNs: `persist`": ({"persist": "10m"}, new_flows),
        "SYNs: least-connections, 8 backends": ({**least, "count": 8}, new_flows),
        "SYNs: least-connections, 64 backends": ({**least, "count": 64}, new_flows),
        "SYNs: least-connections, 100 backends": (least, new_flows),
        "SYNs: dropped by `deny`, 1M prefixes": (
            {"deny": million_prefixes(), "allow": "203.0.113.1"}, None),
    }


def teach_id(rig):
    handshake = Traffic(datagram=b"\xe0\0\0\0\1\x08" + QUIC_ID, flows=1)
    Located(rig, Feeder(rig.program, rig.ifindex, handshake)).run(3, True)


class Sampled(Located):
    """The program takes samples during its runs alone, so the same daemon serves to compare."""

    def run(self, packets, in_order=False):
        self._rig.host.api("GET", "/v1/clients")
        ns = super().run(packets, in_order)
        if not self._rig.host.api("GET", "/v1/clients")["samples"]:
            raise BenchError("no samples were taken")
        Maps(self._feeder.subject).end_sampling_lease()
        return ns


def measure():
    """Gross ns. For open flows each is the mean of several daemons, as in variants.py."""
    with ExitStack() as stack:
        feeders = {}
        for label, (settings, traffic) in cases().items():
            for copy in range(COPIES if traffic and traffic.flows else 1):
                rig = stack.enter_context(Rig({"ipv4": services(**settings)["ipv4"]}))
                if "learnt" in label:
                    teach_id(rig)
                feeder = Feeder(rig.program, rig.ifindex, traffic or Traffic(flags=SYN, flows=0),
                                bool(traffic), otherwise=Xdp.DROP)
                feeders[label, copy] = Located(rig, feeder)
                if label == PLAIN:
                    feeders[SAMPLED, copy] = Sampled(rig, feeder)
        stack.enter_context(on_one_cpu())
        establish([each for each in feeders.values() if each.traffic.flows])
        feeders["empty"] = Located(rig, Feeder("empty", rig.ifindex, Traffic(), forwards=False))
        gross = interleave(feeders)
    empty = gross.pop("empty")
    return {"empty": empty,
            **{label: statistics.mean(ns for key, ns in gross.items() if key[0] == label)
               for label, _ in gross}}
