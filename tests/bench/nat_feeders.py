# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Feeders that open NAT sessions and send their replies, and the proof that NAT did its work."""

import random
from array import array
from contextlib import contextmanager

from lab import LAN, family_of
from packet.frames import ACK, BACKENDS, BALANCER, CLIENT, SYN, ethernet, ip
from packet.layout import DROPS
from scapy.layers.inet import TCP

from .feeder import FRAME_SIZE, BenchError, Feeder, Traffic

HANDSHAKE_PACKETS = 3


class Opener(Feeder):
    """Opens the flows of `traffic` in order, each by a whole handshake through the subject."""

    PROGRAM = "opener"

    def __init__(self, subject, ifindex, traffic):
        super().__init__(subject, ifindex, traffic._replace(flags=SYN), subject != "empty",
                         replies=traffic.flows)

    def run(self, handshakes):
        """Returns ns per handshake, feeder included."""
        ns = self._feed(HANDSHAKE_PACKETS * handshakes, handshakes, start_at=self.fed)
        self.fed += handshakes
        return ns

    def replies(self):
        """For each flow, the `struct reply` of feeder.bpf.c as a number."""
        return self.program.maps["replies"].words()


class ReplyTraffic(Traffic):
    """From the backends of that family, to an address like `destination`."""

    @classmethod
    def of(cls, mode, family, flows):
        return cls(CLIENT[family] if mode == "dnat" else LAN.address(family, BALANCER), flows=flows)

    def frame(self):
        packet = (ip(LAN.address(family_of(self.destination), BACKENDS[0]), self.destination)
                  / TCP(sport=self.port, flags=ACK, seq=1, ack=1))
        return ethernet(packet / bytes(FRAME_SIZE - len(ethernet(packet))), source=BACKENDS[0])


class Replier(Feeder):
    """Each run sends these replies from the first on, and may not outlast them."""

    PROGRAM = "replier"

    def __init__(self, subject, ifindex, traffic, replies):
        super().__init__(subject, ifindex, traffic, subject != "empty", replies=len(replies))
        self.program.maps["replies"].words()[:] = replies

    def run(self, packets):
        self.fed += packets
        return self._feed(packets, packets)


def drawn(replies, count):
    return array("Q", random.Random(1).choices(replies, k=count))


def _counts(program):
    def packets(name):
        counters = program.maps[name]
        return sum(counters.sums(index)[0] for index in range(counters.entries))
    drops = dict(zip(DROPS, program.maps["hb_counters"].sums(0)))
    return {"requests": packets("hb_traffic"), "replies": packets("hb_replies"), **drops}


@contextmanager
def translating(feeder, requests=0, replies=0):
    """For each packet or handshake that is fed, NAT must send so many on, and drop none. The
    feeder's own count would take a reset for a translated packet."""
    before, start = _counts(feeder.subject), feeder.fed
    yield
    found = {name: count - before[name] for name, count in _counts(feeder.subject).items()}
    fed = feeder.fed - start
    wanted = {"requests": requests * fed, "replies": replies * fed}
    if found != {**dict.fromkeys(found, 0), **wanted}:
        risen = {name: count for name, count in found.items() if count}
        raise BenchError(f"NAT counted {risen} instead of {wanted}")
