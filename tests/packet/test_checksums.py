# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Outer IPv4 checksums, which the program finishes from a partial sum."""

import random
import struct

import pytest

from lab import VIP4, VIP6

from . import model
from .harness import LONG, service
from .frames import ETH_HLEN, Flow, packed
from .kernel import Xdp

PORTS = {"gue": 80, "ipip": 81}
LARGEST = 1468


def random_frames(generator, count):
    """Random sources, ports, classes and lengths, in both families."""
    links = {family: Flow.of(family).frame()[:ETH_HLEN] for family in (4, 6)}
    vip4, vip6 = packed(VIP4), packed(VIP6)
    for _ in range(count):
        noise = generator.randbytes(24)
        size = 48 + int.from_bytes(noise[20:22], "big") % (LARGEST - 47)
        if noise[22] & 1:
            headers = links[4] + struct.pack("!BBH4xBB2x4s4s", 0x45, noise[23], size, 64, 17,
                                             noise, vip4)
        else:
            headers = links[6] + struct.pack("!IHBB16s16s", 6 << 28 | noise[23] << 20, size - 40,
                                             17, 64, noise, vip6)
        yield (headers + noise[16:18] + bytes([0, 80 + (noise[18] & 1)])).ljust(ETH_HLEN + size)


def test_the_check_itself():
    header = bytes.fromhex("4500 0073 0000 4000 4011 b861 c0a8 0001 c0a8 00c7")
    assert model.checksum_holds(header)
    assert not model.checksum_holds(header[:-1] + b"\xc8")


@pytest.mark.parametrize("count", [2000, pytest.param(1_000_000, marks=LONG)])
def test_outer_checksums(bench, count):
    generator = random.Random(6)
    # Reached through the gateway. Their addresses give partial sums of all sizes.
    backends = [".".join(map(str, [generator.randrange(128, 190), *generator.randbytes(3)]))
                for _ in range(200)]
    bench.serve(*(service(backends, ports=[port], forward=forward, tracking=False)
                  for forward, port in PORTS.items()))
    for frame in random_frames(generator, count):
        verdict, sent = bench.run(frame)
        assert verdict == Xdp.TX and model.checksum_holds(sent[ETH_HLEN:ETH_HLEN + 20]), frame.hex()
