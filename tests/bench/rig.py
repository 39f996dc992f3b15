# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A real daemon on a veth that leads nowhere, with the benchmark's services."""

import json
import os
from contextlib import ExitStack
from ipaddress import ip_address

from lab import LAN, VIP, Balancer, Sandbox, wait_for
from packet.harness import SYNC_ADDRESSES, sync_settings, wire_for_sync, wire_up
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
    # With sync, each rig has a `peer`: another with the same services, which gets no packets.
    syncs = False

    def __init__(self, served, start=True, *, sync=None, has_peer=None, **settings):
        super().__init__()
        self._settings = {"interfaces": "eth0", **settings}
        self.host = Balancer(self, "balancer", LAN, BALANCER)
        self._served = served
        self._start = start
        self._sync = self.syncs if sync is None else sync
        self._has_peer = self._sync if has_peer is None else has_peer
        self._peers = ExitStack()
        self.peer = None

    def populate(self):
        wire_up(self, self.host)
        self.host.ip(*(f"neighbour replace {LAN.address(family, number)} lladdr {mac(number)} "
                       "dev eth0" for family in (4, 6) for number in BACKEND_NUMBERS))
        if self._sync:
            self._settings["sync"] = sync_settings(self.host)
        self.write(self._served)
        if self._has_peer:
            self.add_peer().start()
        if self._start:
            self.start()
        if self._start and self._has_peer:
            self.wait_for_dump()

    def add_peer(self):
        """It has yet to start."""
        settings = {key: value for key, value in self._settings.items() if key != "sync"}
        self.peer = self._peers.enter_context(
            Rig(self._served, start=False, sync=True, has_peer=False, **settings))
        wire_for_sync(self.host, self.peer.host)
        return self.peer

    def wait_for_dump(self):
        wait_for(lambda: self.peer.host.peers()[SYNC_ADDRESSES[0]]["state"] == "synced",
                 "the peer to fetch the flows", timeout=60)

    def close(self):
        self._peers.close()
        super().close()

    def start(self):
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
