# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A balancer at the documented limits, whose backends are all checked."""

import json
import socket
from contextlib import ExitStack

from lab import VIP4, Lab, wait_for
from packet.frames import BALANCER, mac

from .rig import other_services, routed_backend

SERVICES_MAX, BACKENDS_MAX = 4096, 32_000
FLOWS = 2_000_000
METRICS = ("127.0.0.1", 9465)
WATCHED_PORT = 8080
# The checks of the first are made to fail, and the second takes its flows.
VICTIM, SURVIVOR = routed_backend(0), routed_backend(1)
# It is in every service but the watched one.
COMMON = routed_backend(2)
POOL = [routed_backend(3 + number) for number in range(256)]
# Seconds that anything may take at this size.
SLOW = 300


def _backends(index, count):
    """The first two from the pool are a pair that no other service has."""
    first, second = index % 64, 64 + index // 64
    rest = (128 + (index + 19 * each) % 128 for each in range(count - 3))
    return [COMMON, *(POOL[number] for number in (first, second, *rest))]


def backend_count(services):
    return BACKENDS_MAX * services // SERVICES_MAX


def _others(services):
    each, more = divmod(backend_count(services) - 2, services - 1)
    return other_services(services - 1, lambda index: _backends(index, each + (index < more)))


def probe_count(services):
    return 2 + len({address for each in _others(services).values() for address in each["backends"]})


class FullLab(Lab):
    """One host has all the backends' addresses. The caller answers the watched service's checks."""

    def __init__(self, services):
        super().__init__(backends=1)
        self.backend_count = backend_count(services)
        self.others = _others(services)
        self.flows = FLOWS
        self.weight = 100
        self._sockets = ExitStack()

    def populate(self):
        super().populate()
        [host] = self.backends
        host.ip("route add local 10.64.0.0/16 dev lo")
        self.balancer.ip(f"link set eth0 address {mac(BALANCER)}",
                         f"route add 10.64.0.0/16 via {host.address[4]}")
        with host.entered():
            # The default check resets before its ACK, so nothing needs to accept on port 80.
            self._sockets.enter_context(socket.create_server(("", 80), backlog=1024))
            self.watched_listener = self._sockets.enter_context(
                socket.create_server(("", WATCHED_PORT), backlog=128))
        self.write()

    def close(self):
        self._sockets.close()
        super().close()

    def config(self, weight):
        """`weight` is that of each service's first backend."""
        def weighted(backends):
            return [{"address": backends[0], "weight": weight}, *backends[1:]]

        # Direct checks leave out the VIP, so all services that have a backend share its probe.
        services = {name: {**each, "check": {"type": "tcp", "via": "direct", "timeout": "5s"},
                           "forward": "ipip", "backends": weighted(each["backends"])}
                    for name, each in self.others.items()}
        services["watched"] = {
            "vips": VIP4, "ports": 80, "forward": "ipip", "backends": weighted([VICTIM, SURVIVOR]),
            "check": {"type": "http", "via": "direct", "port": WATCHED_PORT, "fall": 1, "rise": 1,
                      "interval": "100ms", "timeout": "1m"}}
        return json.dumps({"interfaces": "eth0", "flows": self.flows,
                           "metrics": "%s:%d" % METRICS, "services": services})

    def write(self):
        self.balancer.config_file.write_text(self.config(self.weight))

    def start(self):
        self.balancer.start()
        self.wait_until_up()

    def wait_until_up(self):
        def all_up():
            states = [each["state"] for each in self.balancer.api("GET", "/v1/backends")]
            return states == ["up"] * self.backend_count

        wait_for(all_up, "all backends to be up", timeout=SLOW, pause=1)
