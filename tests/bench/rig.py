# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A real daemon on a veth that leads nowhere, with the benchmark's services."""

import json
import os
from ipaddress import ip_address

from lab import LAN, VIP, Balancer, Sandbox
from packet.harness import wire_up
from packet.frames import BALANCER, mac

BACKEND_NUMBERS = range(11, 111)


def backends(family):
    return [LAN.address(family, number) for number in BACKEND_NUMBERS]


def routed_backend(number):
    """Behind the gateway, so that any number of them needs one neighbour."""
    return str(ip_address("10.64.0.1") + number)


def services(count=len(BACKEND_NUMBERS), **settings):
    """What a peer must serve too: TCP port 80 on each VIP, to backends of its family."""
    return {f"ipv{family}": {"vips": VIP[family], "ports": 80, "forward": "ipip", "check": "none",
                             "backends": backends(family)[:count], **settings}
            for family in (4, 6)}


def other_services(count, backends_of):
    return {f"other{index}": {"vips": str(ip_address("198.18.0.1") + index), "ports": 80,
                              "check": "none", "backends": backends_of(index)}
            for index in range(count)}


class Rig(Sandbox):
    def __init__(self, served, start=True, **settings):
        super().__init__()
        self._settings = {"interfaces": "eth0", **settings}
        self.host = Balancer(self, "balancer", LAN, BALANCER)
        self._served = served
        self._start = start

    def populate(self):
        wire_up(self, self.host)
        self.host.ip(*(f"neighbour replace {LAN.address(family, number)} lladdr {mac(number)} "
                       "dev eth0" for family in (4, 6) for number in BACKEND_NUMBERS))
        self.write(self._served)
        if self._start:
            self.host.start()
            # Its sweep still competes for the shared cache, as it does in production.
            for thread in os.listdir(f"/proc/{self.host.daemon.pid}/task"):
                os.sched_setaffinity(int(thread), {min(os.sched_getaffinity(0))})

    def write(self, served):
        self.host.config_file.write_text(json.dumps({**self._settings, "services": served}))

    @property
    def ifindex(self):
        return self.host.link()["ifindex"]

    @property
    def program(self):
        return self.host.xdp_program()
