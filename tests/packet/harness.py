# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A real daemon on a veth that leads nowhere, with static neighbours."""

import itertools
import json
import socket
import time
from collections import Counter
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest

from lab import LAN, VIP4, VIP6, Balancer, Sandbox
from lab.wait import PATIENCE, wait_for

from . import model
from .frames import BACKENDS, BALANCER, ROUTER, backend, ethernet, forwarded, mac
from .kernel import Xdp, XdpProgram, attached_program
from .layout import Maps

# Marks the long form of a test.
LONG = [pytest.mark.heavy, pytest.mark.soak]
SYNC_ADDRESSES = ["10.9.0.1", "10.9.0.2"]


def wire_up(sandbox, host):
    """Gives a host its eth0, whose other end is in a namespace without addresses."""
    sandbox.adopt(host)
    wire = sandbox.namespace(f"{host.name}-wire")
    wire.sysctl({"net.ipv6.conf.default.disable_ipv6": 1})
    wire.ip(f"link add wire up type veth peer name eth0 netns {host.netns}")
    host.ip(f"link set eth0 address {mac(host.number)} up",
            f"address add {LAN.interface_address(4, host.number)} dev eth0",
            f"address add {LAN.interface_address(6, host.number)} dev eth0 nodad",
            *(f"neighbour add {LAN.address(family, number)} lladdr {mac(number)} dev eth0"
              for family in (4, 6) for number in (ROUTER, *BACKENDS) if number != host.number),
            *(f"route add default via {LAN.address(family, ROUTER)}" for family in (4, 6)))


def sync_settings(host):
    """For one of the two hosts that `wire_for_sync` is to join."""
    return {**host.sync_with([]), "peers": SYNC_ADDRESSES}


def wire_for_sync(*hosts):
    """Gives two hosts a link of their own."""
    hosts[0].ip(f"link add sync0 type veth peer name sync0 netns {hosts[1].netns}")
    for host, address in zip(hosts, SYNC_ADDRESSES):
        host.ip(f"address add {address}/24 dev sync0", "link set sync0 up")


def service(backends=(backend(BACKENDS[0]),), **settings):
    """TCP and UDP port 80 on both VIPs. Nothing answers health checks here."""
    return {"vips": [VIP4, VIP6], "ports": [80], "protocols": ["tcp", "udp"], "check": "none",
            "backends": list(backends), **settings}


def pool(count, family=4):
    return [backend(number, family) for number in BACKENDS[:count]]


def swept_backends(host, **waiting):
    """The list of backends, with the flow counts of a sweep that begins from now on."""
    began = time.monotonic()

    def fresh():
        waited = time.monotonic() - began
        listed = host.api("GET", "/v1/backends")
        return (listed[0]["flows_age_ms"] + 1) / 1000 < waited and listed
    return wait_for(fresh, "a sweep", **waiting)


class Bench(Sandbox):
    def __init__(self, **settings):
        super().__init__()
        self.settings = {"interfaces": ["eth0"], "flows": 10_000, "xdp": "native", **settings}
        self.host = Balancer(self, "balancer", LAN, BALANCER)
        self.program = None
        self._serial = itertools.count()

    def populate(self):
        wire_up(self, self.host)
        self.write_first_config()
        self.host.start()
        self._follow_program()

    def write_first_config(self):
        self.host.config_file.write_text(json.dumps(self.settings))

    def _follow_program(self):
        """A change may make the daemon load its program again."""
        with self.host.entered():
            ifindex = socket.if_nametoindex("eth0")
            attached = attached_program(ifindex)
        if not self.program or self.program.id != attached:
            self.program = XdpProgram(attached, ifindex)
            self.maps = Maps(self.program)

    def change(self, action, name, *backends, **options):
        """By the API, since starting a process is slow on an emulated machine."""
        self.host.api("POST", f"/v1/backends/{action}",
                      {"service": name, "backends": backends, **options})
        self._follow_program()

    def backends(self, name):
        return self.host.api("GET", f"/v1/backends?service={name}")

    def which(self, flow):
        query = urlencode(dict(zip(("protocol", "from", "to"), flow.words())))
        return self.host.api("GET", f"/v1/which?{query}")["backend"]

    def cli(self, *words):
        answer = self.host.cli(*words)
        self._follow_program()
        return answer

    def serve(self, *services, **settings):
        """Replaces all services, by way of none so that they inherit nothing. Gives the names."""
        named = {f"service{next(self._serial)}": each for each in services}
        self.host.api("POST", "/v1/config/reset")
        for served in ({}, named):
            self.host.config_file.write_text(
                json.dumps({**self.settings, **settings, "services": served}))
            self.host.api("POST", "/v1/reload?allow_empty=true")
        self._follow_program()
        return list(named)

    def edit(self, name, backends=None, **settings):
        """Changes the file, but does not reload it."""
        content = json.loads(self.host.config_file.read_text())
        if backends:
            content["services"][name]["backends"] = backends
        self.host.config_file.write_text(json.dumps({**content, **settings}))

    def run(self, frame):
        return self.program.run(frame)

    def send(self, packet):
        return self.run(ethernet(packet))

    def destination(self, frame):
        """The number of the host that the frame is sent on to."""
        verdict, sent = self.program.run(frame)
        assert verdict == Xdp.TX
        return sent[5]

    def sweep(self):
        """Waits for a sweep that begins from now on, and gives the open flows by backend."""
        return {each["address"]: each["flows"] for each in swept_backends(self.host)}

    def settle(self):
        """Has the moves so far settle, without the usual wait."""
        def settled():
            self.maps.hasten_settling()
            self.sweep()
            return not self.maps.is_unsettled()
        wait_for(settled, "the moves to settle")

    def secret_hash(self, flow):
        return model.tuple_hash(self.maps.secret, flow)

    @contextmanager
    def counting(self, **expected):
        """Checks that these counters, and no others, rise by so much."""
        before = self.maps.counters()
        yield
        assert self.maps.counters() - before == Counter(expected)

    def assert_drops(self, frame, reason):
        with self.counting(**{reason: 1}):
            assert self.run(frame).verdict == Xdp.DROP

    def assert_passes(self, frame):
        assert self.run(frame) == (Xdp.PASS, bytes(frame))

    def assert_forwards(self, packet, forward="gue", family=4, trailer=b"", **where):
        packet = bytes(packet)
        result = self.run(ethernet(packet) + trailer)
        assert result.verdict == Xdp.TX
        assert result.frame == forwarded(forward, family, packet, result.frame, **where)

    def assert_answers(self, frame, answer, event):
        with self.counting(**{event: 1}):
            assert self.run(frame) == (Xdp.TX, bytes(answer))

    @contextmanager
    def wiretap(self, hosts=BACKENDS):
        """Gives a function that returns the next frame which the host sends to one of these."""
        with self.namespaces[-1].socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)) as tap:
            tap.settimeout(10 * PATIENCE)

            def next_frame():
                while (frame := tap.recv(65536))[0] & 1 or frame[5] not in hosts:
                    pass
                return frame
            yield next_frame
