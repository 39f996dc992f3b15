# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The cost of a packet under each policy."""

import random
import socket
import statistics
from contextlib import ExitStack

from lab import HALBACH
from packet.frames import SYN
from packet.kernel import on_one_cpu

from .feeder import Feeder, Traffic
from .rig import Rig, services
from .rounds import MILLION, Located, establish, interleave

PLAIN = "None"
SAMPLED = "While `top --clients` runs"
COPIES = {PLAIN: 3, SAMPLED: 3}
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
        SAMPLED: ({}, open_flows),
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


def measure():
    """Gross ns. Those that are close to each other have several daemons, as in variants.py."""
    with ExitStack() as stack:
        feeders = {}
        for label, (settings, traffic) in cases().items():
            for copy in range(COPIES.get(label, 1)):
                rig = stack.enter_context(Rig({"ipv4": services(**settings)["ipv4"]}))
                if label == SAMPLED:
                    rig.host.spawn("sh", "-c", 'while "$@"; do :; done', "sh", HALBACH, "--socket",
                                   rig.host.control_socket, "top", "--clients", log="top")
                if "learnt" in label:
                    teach_id(rig)
                feeders[label, copy] = Located(rig, Feeder(
                    rig.program, rig.ifindex, traffic or Traffic(flags=SYN, flows=0), bool(traffic)))
        stack.enter_context(on_one_cpu())
        establish([each for each in feeders.values() if each.traffic.flows])
        feeders["empty"] = Located(rig, Feeder("empty", rig.ifindex, Traffic(), forwards=False))
        gross = interleave(feeders)
    labels = dict.fromkeys(key[0] for key in gross if key != "empty")
    return {"empty": gross["empty"],
            **{label: statistics.mean(gross[label, copy] for copy in range(COPIES.get(label, 1)))
               for label in labels}}
