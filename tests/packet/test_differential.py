# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Generated and mutated frames get the verdict and the bytes that reference.py predicts."""

import itertools
import random
import struct
from collections import Counter

import pytest

from lab import LAN, VIP

from .harness import pool, service
from .frames import (BACKENDS, BALANCER, ETH_HLEN, MODES, MTU, backend, ethernet, packed, scaled,
                     tagged)
from .kernel import Xdp, needing_kernel_support
from .reference import (DROP, ECHO, ERRORS, FRAGMENT, ICMP, PASS, SEND, TCP, UDP, Reference, Route)

SERVICES = dict(enumerate(itertools.product(MODES, (4, 6)), 80))
VERDICTS = {PASS: Xdp.PASS, DROP: Xdp.DROP, SEND: Xdp.TX}
TAGS = [(), (), (), (0x81000064,), (0x8100e000,), (0x88a80005, 0x81000006), (0x81000001,) * 3]


class Generator(random.Random):
    def packet(self, family, source, destination, protocol, body, fragment=None):
        """`fragment` is an offset and whether more follow."""
        offset, more = fragment or (0, 0)
        ttl, traffic_class = self.choice((1, 2, 64, 64, 255)), self.randrange(256)
        if family == 4:
            options = b"\1" * 4 * self.choice((0, 0, 0, 1, 10))
            bits = offset | more << 13 | (0 if fragment else self.choice((0, 0x4000)))
            return struct.pack("!BBHHHBB2s", 0x45 + len(options) // 4, traffic_class,
                               20 + len(options) + len(body), 7, bits, ttl, protocol,
                               self.randbytes(2)) + source + destination + options + body
        if fragment:
            body = struct.pack("!BxHI", protocol, offset << 3 | more, 7) + body
            protocol = FRAGMENT
        for _ in range(self.choice((0, 0, 0, 1, 2, 7, 8, 9))):
            extra = self.choice((0, 0, 1, 5))
            body = bytes([protocol, extra]) + bytes(6 + 8 * extra) + body
            protocol = self.choice((0, 43, 60))
        return struct.pack("!IHBB", 6 << 28 | traffic_class << 20, len(body), protocol,
                           ttl) + source + destination + body

    def packets(self):
        """One packet, or two fragments of a datagram, from a client that is never seen again."""
        family = self.choice((4, 6))
        client = self.randbytes(4 if family == 4 else 16)
        vip = packed(VIP[family] if self.random() < 0.9 else LAN.address(family, BALANCER))
        ports = struct.pack("!HH", self.randrange(1 << 16), self.choice([*SERVICES, 22]))
        protocol = self.choice((TCP, UDP))
        filler = self.randbytes(self.choice((4, 16, 16, 40, self.randrange(1380, 1500))))
        kind = self.choice(("plain", "plain", "fragments", "orphan", "error", "ping", "nested"))
        ends = family, client, vip
        if kind == "fragments":
            return [self.packet(*ends, protocol, ports + filler, (0, 1)),
                    self.packet(*ends, protocol, filler, (200, self.randrange(2)))]
        if kind == "error":
            quote = self.packet(family, vip, client, protocol, ports[2:] + ports[:2] + filler,
                                self.choice((None, None, (0, 1), (9, 0))))
            protocol, body = ICMP[family], bytes([self.choice(ERRORS[family]), *bytes(7)]) + quote
        elif kind == "ping":
            protocol, body = ICMP[family], bytes([self.choice(ECHO[family])]) + ports + filler
        elif kind == "nested":
            protocol, body = self.choice((4, 41, 47)), self.packets()[0]
        else:
            body = ports + filler
        return [self.packet(*ends, protocol, body, (5, 0) if kind == "orphan" else None)]

    def mutated(self, packet):
        data = bytearray(packet)
        if self.random() < 0.15:
            at = 2 if data[0] >> 4 == 4 else 4
            lie = self.choice((0, 19, 20, 27, 39, len(data) - 41, len(data) + 1, 0xffff))
            data[at:at + 2] = max(lie, 0).to_bytes(2, "big")
        frame = bytearray(tagged(ethernet(data), *self.choice(TAGS)))
        for _ in range(self.choice((0, 0, 1, 1, 3))):
            frame[self.randrange(min(len(frame), 130))] = self.randrange(256)
        return bytes(frame) + self.randbytes(self.choice((0, 0, 0, 1, 18)))

    def frames(self):
        while True:
            for frame in map(self.mutated, self.packets()):
                if self.random() < 0.003:
                    yield from (frame[:size] for size in range(ETH_HLEN, min(len(frame), 200)))
                yield frame


def serve_every_way(bench, *others):
    bench.serve(*(service(pool(1, outer), ports=[port], forward=forward)
                  for port, (forward, outer) in SERVICES.items()), *others)
    macs = ethernet(b"\x45", BALANCER, BACKENDS[0])[:12]
    routes = {port: Route(forward, packed(backend(BALANCER, outer)),
                          packed(backend(BACKENDS[0], outer)), macs)
              for port, (forward, outer) in SERVICES.items()}
    return Reference(macs[6:], set(map(packed, VIP.values())), routes, bench.maps.secret, MTU)


def test_every_frame_gets_what_the_reference_predicts(own_bench):
    bench = own_bench
    reference = serve_every_way(bench)
    verdicts = Counter()
    # The slow path's replays would race with the frames that follow.
    with bench.host.paused():
        for frame in itertools.islice(Generator(6).frames(), scaled(100_000)):
            verdict, expected, trailer = reference.predict(frame)
            result = bench.run(frame)
            assert result.verdict == VERDICTS[verdict], frame.hex()
            assert verdict == DROP or result.frame in (expected, expected + trailer), frame.hex()
            verdicts[verdict] += 1
    assert all(verdicts[each] > verdicts.total() / 10 for each in VERDICTS)


@pytest.mark.heavy
def test_so_does_a_frame_that_is_split_anywhere_in_its_headers(bench):
    reference = serve_every_way(bench)
    generator = Generator(7)
    verdicts = Counter()
    with bench.host.paused(), needing_kernel_support("split frames in test runs"):
        for frame in itertools.islice(generator.frames(), 30_000):
            verdict, expected, trailer = reference.predict(frame)
            linear = generator.choice((0, 0, generator.randrange(min(len(frame), 100))))
            result = bench.program.run(frame, linear=linear)
            if result.verdict == Xdp.DROP and verdict == SEND and is_a_long_ping(frame, expected):
                continue
            assert result.verdict == VERDICTS[verdict], (linear, frame.hex())
            assert verdict == DROP or result.frame in (expected, expected + trailer), frame.hex()
            verdicts[verdict] += 1
    assert all(verdicts[each] > verdicts.total() / 10 for each in VERDICTS)


def is_a_long_ping(frame, answer):
    """With more extension headers than fit into the first buffer."""
    return answer[:6] == frame[6:12] and len(frame) - len(answer) > 88
