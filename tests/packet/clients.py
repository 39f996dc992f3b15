# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Clients that open flows through a bench in any forwarding mode, for the policies' tests."""

import itertools
import json
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import family_of

from .frames import ACK, ETH_HLEN, FIN, SYN, Flow, ethernet, packed
from .harness import Bench, pool, service
from .kernel import Xdp, XdpProgram
from .nat_frames import Ends, Segment

MODES = ["gue", "l2", "nat"]
every_mode = pytest.mark.parametrize("forward", MODES)
_ports = itertools.cycle(range(1024, 65536))


def address(number, family=4):
    """Each is a client of its own, also by its /64."""
    if family == 4:
        return socket.inet_ntoa((0x20000000 + number).to_bytes(4, "big"))
    return f"2001:db8:{0x8000 + (number >> 16):x}:{number & 0xffff:x}::1"


class Connection:
    """A TCP connection or a UDP flow. `backend` is where its first packet went, or None."""

    def __init__(self, bench, source, protocol="tcp", port=80, source_port=None):
        self.bench = bench
        self.flow = Flow.of(family_of(source), protocol, source_port or next(_ports), port,
                            source=source)
        self.is_tcp = protocol == "tcp"
        self.backend = self._inner = None
        self.seq = 1000

    def frame(self, flags=ACK, data=b""):
        ends = Ends(packed(self.flow.source), packed(self.flow.vip), self.flow.source_port,
                    self.flow.port, self.flow.protocol)
        return ethernet(ends.packet(flags, self.seq + (flags != SYN), 5001 * (flags != SYN), data))

    def send(self, flags=ACK, data=b"", by=None):
        """Gives the number of the host that it goes to, or None if it is dropped."""
        verdict, frame = (by or self.bench).run(self.frame(flags, data))
        if verdict == Xdp.DROP:
            return None
        assert verdict == Xdp.TX
        # Only NAT sends from an address of its own, with the client's protocol and the VIP's port.
        if frame[ETH_HLEN + 9] == socket.IPPROTO_TCP and frame[ETH_HLEN] == 0x45 and \
                frame[ETH_HLEN + 16:ETH_HLEN + 20] != packed(self.flow.vip):
            self._inner = Segment.read(frame[ETH_HLEN:]).ends
        return frame[5]

    def begin(self, data=b""):
        self.backend = self.send(SYN, data)
        return self

    def complete(self):
        if self._inner:
            answer = self._inner.reversed().packet(SYN | ACK, 5000, self.seq + 1)
            assert self.bench.run(ethernet(answer, self.backend)).verdict == Xdp.TX
        assert self.send() == self.backend
        return self

    def open(self):
        return self.complete() if self.begin().backend else self

    def close(self):
        assert self.send(FIN | ACK) == self.backend


def connect(bench, source, *arguments, **options):
    return Connection(bench, source, *arguments, **options).open()


def quic_long(kind, identifier, version=1, payload=bytes(30)):
    """`kind` is 0 for an Initial, 1 for 0-RTT and 2 for a Handshake packet."""
    first = 0xc0 | (kind + (version != 1)) % 4 << 4
    return (struct.pack("!BIB", first, version, len(identifier)) + identifier + b"\x03abc"
            + b"\x05token" * (kind == 0) + struct.pack("!H", 0x4000 | len(payload)) + payload)


def quic_short(identifier):
    return b"\x41" + identifier + bytes(range(25))


def with_every_table(**settings):
    """Beside this service a bench keeps its program, whatever the others use."""
    return service(pool(1), ports=[9], forward="nat", persist="1m", quic=True, rate_limit="1/s",
                   balance="least-connections", **settings)


class PolicyBench(Bench):
    STANDING = {"standing": with_every_table()}

    def __init__(self, **settings):
        super().__init__(**{"nat": {"sessions": 4000}, "persist_clients": 4000, "quic_ids": 4000,
                            "services": self.STANDING, **settings})

    def reload(self, services, **settings):
        self.host.config_file.write_text(json.dumps(
            {**self.settings, **settings, "services": {**self.STANDING, **services}}))
        self.host.api("POST", "/v1/reload?force=true")
        self._follow_program()

    def offer(self, backends=2, globally=None, **settings):
        """A new service on port 80, which inherits nothing. Gives its name."""
        self.offered = f"service{next(self._serial)}"
        self.host.api("POST", "/v1/config/reset?force=true")
        if blocked := [each["prefix"] for each in self.host.api("GET", "/v1/blocks")]:
            self.host.api("POST", "/v1/blocks/remove", {"prefixes": blocked})
        self.reload({})
        if self.STANDING:
            self.sweep()
        listed = pool(backends) if isinstance(backends, int) else backends
        self.reload({self.offered: service(listed, **settings)}, **(globally or {}))
        return self.offered

    def set(self, **settings):
        self.host.api("PATCH", f"/v1/services/{self.offered}", settings)
        self._follow_program()

    def on_cpus(self, frames):
        """Runs them on up to four CPUs at once. Gives the results."""
        cpus = sorted(os.sched_getaffinity(0))[:4]

        def run_share(place):
            os.sched_setaffinity(0, {cpus[place]})
            with self.host.entered():
                program = XdpProgram(self.program.id, socket.if_nametoindex("eth0"))
                return [program.run(frame) for frame in frames[place::len(cpus)]]
        with ThreadPoolExecutor(len(cpus)) as threads:
            return list(itertools.chain(*threads.map(run_share, range(len(cpus)))))

    def explain(self, flow, *words):
        return self.host.cli("which", *flow.words(), *words)
