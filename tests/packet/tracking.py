# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the tests of the flow table share."""

from bench.feeder import Feeder, Traffic

from .frames import ACK, RST, Flow, backend
from .harness import service

OLD, NEW = 11, 12
MINUTE, HOUR = 60, 3600
# The clock runs on while a test does, which makes entries a little older still.
MARGIN = 40
CROWD_PORT = 81


def crowd_service():
    return service([backend(OLD, 6)], ports=[CROWD_PORT])


def crowd(bench, flags=RST, flows=1, packets=40_000):
    """Traffic to crowd_service(). By default it makes one entry, but with so many writes that the
    calling thread's CPU begins to log, and does so for at least four seconds."""
    Feeder(bench.program.id, bench.program.ifindex,
           Traffic(port=CROWD_PORT, flags=flags, flows=flows)).run(packets)
    assert bench.maps.is_logging()


class Tracked:
    """A flow of a service whose table says OLD, and after `drain` says NEW."""

    def __init__(self, bench, family=4, protocol="tcp", others=(), **settings):
        self.bench = bench
        self.flow = Flow.of(family, protocol)
        backends = [backend(OLD), {"address": backend(NEW), "weight": 0}]
        self.name, *_ = bench.serve(service(backends, **settings), *others)

    def send(self, flags=ACK, seq=0, data=b""):
        return self.bench.destination(self.flow.frame(flags, seq, data))

    def drain(self):
        self.bench.change("set", self.name, {"address": backend(NEW), "weight": 100})
        self.bench.change("drain", self.name, backend(OLD))

    def begin(self, *flags):
        """Sends these packets to OLD, then drains it."""
        assert {self.send(each) for each in flags} == {OLD}
        self.drain()
        return self

    def position(self):
        return self.bench.maps.find(self.bench.secret_hash(self.flow))

    def entry(self):
        return self.bench.maps.entry(self.position())

    def rest(self, seconds):
        self.bench.maps.store(self.position(), self.entry().older(seconds))

    def is_open(self):
        """As `drain --wait` sees it."""
        counts = self.bench.sweep()
        return bool(counts[backend(OLD)] + counts[backend(NEW)])
