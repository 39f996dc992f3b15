# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A backend on a veth that leads nowhere, with the receiver's program at hand."""

import json
from collections import Counter
from contextlib import contextmanager

from lab import HALBACH, LAN, VIP4, VIP6, Backend, Sandbox

from .harness import wire_up
from .frames import BACKENDS, BALANCER, ethernet
from .kernel import Tc, TcProgram

SECOND_PORT = 7001


def arriving(packet):
    return ethernet(packet, BALANCER, BACKENDS[0])


class Receiver(Sandbox):
    def populate(self):
        self.host = Backend(self, "backend", LAN, BACKENDS[0])
        wire_up(self, self.host)
        self.host.run(HALBACH, "receiver", "up", "--dev", "eth0", "--vip", VIP4, VIP6,
                      "--from", "10.0.1.0/29", "2001:db8:1::/125",
                      "--tunnel-port", 6080, SECOND_PORT)
        [attached] = json.loads(self.host.run(
            "tc", "-json", "filter", "show", "dev", "eth0", "ingress").stdout)[1:]
        self.program = TcProgram(attached["options"]["prog"]["id"], self.host.link()["ifindex"])
        self.names = list(json.loads(self.host.run(
            HALBACH, "--json", "receiver", "status", "--dev", "eth0").stdout)["counters"])

    def counters(self):
        counts = self.program.maps["rx_counters"]
        return Counter({name: counts.sums(index)[0] for index, name in enumerate(self.names)})

    @contextmanager
    def counting(self, name):
        before = self.counters()
        yield
        assert self.counters() - before == Counter([name] if name else [])

    def assert_unwraps(self, frame, inner, **how):
        with self.counting("unwrapped"):
            assert self.program.run(frame, **how) == (Tc.CONTINUE, arriving(inner))

    def assert_leaves(self, frame, counter=None):
        with self.counting(counter):
            assert self.program.run(frame) == (Tc.CONTINUE, frame)
