# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Three balancers behind BGP and ECMP, eight backends, and long connections through them."""

import json
import sys
from collections import Counter
from pathlib import Path

from . import bgp
from .addresses import ECHO_PORT, VIP, VIP4
from .backend import Backend
from .balancer import Balancer
from .crowd import LONGEST_RUN, Crowd
from .paths import HALBACH
from .topology import Lab
from .wait import wait_for

CONNECTIONS = 2000


class Fleet(Lab):
    def __init__(self, *, name: str | None = None, family: int = 4, sync: bool = False,
                 **settings: object) -> None:
        """`family` is that of the backends' addresses, and `settings` are the service's."""
        super().__init__(backends=8, balancers=3, name=name)
        self.family = family
        self.sync = sync
        self.settings = settings
        self.weights: dict[Backend, int] = {}
        self.draining: list[Backend] = []
        self.serving: list[Balancer] = []
        self.crowd = Crowd(self.client, list(VIP.values()))

    def populate(self) -> None:
        super().populate()
        bgp.start_router(self)
        for backend in self.backends:
            self._ready_backend(backend)
        self.join(*self.balancers)

    def close(self) -> None:
        self.crowd.close()
        super().close()

    def _ready_backend(self, backend: Backend) -> None:
        # So that a flood fills the queue of half-open connections at once.
        backend.sysctl({"net.core.somaxconn": 64})
        backend.receive()
        backend.start_echo()

    def _write_config(self, balancer: Balancer) -> None:
        backends = [{"address": each.address[self.family], "weight": self.weights.get(each, 100),
                     "state": "draining" if each in self.draining else "up"}
                    for each in self.backends]
        balancer.config_file.write_text(json.dumps({
            "interfaces": "eth0", "flows": 200_000, "announce": {"table": 100},
            "sync": balancer.sync_with(self.balancers) if self.sync else {},
            "services": {"echo": {"vips": list(VIP.values()), "ports": ECHO_PORT,
                                  "backends": backends, **self.settings}}}))

    def _reload(self) -> None:
        for balancer in self.serving:
            self._write_config(balancer)
            balancer.api("POST", "/v1/reload")

    def join(self, *balancers: Balancer) -> None:
        """They know nothing but the file."""
        for balancer in balancers:
            self._write_config(balancer)
            balancer.launch()
            bgp.start_bird(balancer)
        self.serving += balancers
        bgp.wait_for_routes(self, self.serving)

    def withdraw(self, balancer: Balancer) -> None:
        balancer.cli("withdraw")
        self.serving.remove(balancer)
        bgp.wait_for_routes(self, self.serving)

    def crash(self, balancer: Balancer) -> None:
        """The router learns of it only when BGP's hold time has run out."""
        balancer.ip("link set eth0 down")
        for process in balancer.processes:
            process.kill()
        self.serving.remove(balancer)
        bgp.wait_for_routes(self, self.serving)

    def reboot(self, balancer: Balancer) -> None:
        """As the docs say to, but it keeps nothing."""
        self.withdraw(balancer)
        self.crowd.wait_for_a_round()
        self.power_off(balancer)
        self.power_on(balancer)
        self.join(balancer)

    def reweigh(self, backend: Backend, weight: int) -> None:
        self.weights[backend] = weight
        self._reload()

    def drain(self, backends: list[Backend]) -> None:
        self.draining += backends
        self._reload()

    def grow(self) -> Backend:
        """Every balancer knows the newcomer before any gives it a connection."""
        backend = self.add_backend()
        self._ready_backend(backend)
        self.drain([backend])
        self.draining.remove(backend)
        self._reload()
        wait_for(lambda: len(self.fingerprints()) == 1 and all(
            each.api("GET", "/v1/backends")[-1]["state"] == "up" for each in self.serving),
            "the balancers to agree")
        return backend

    def fingerprints(self) -> set[str]:
        return {each.api("GET", "/v1/services/echo")["fingerprint"] for each in self.serving}

    def start_flood(self) -> None:
        self.router.ip("route add blackhole 198.18.0.0/15")
        self.client.spawn(sys.executable, "-IS", Path(__file__).with_name("flood.py"), VIP4,
                          ECHO_PORT, LONGEST_RUN, log="flood.log")

    def receiver_counters(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for backend in self.backends:
            status = backend.run(HALBACH, "--json", "receiver", "status", "--dev", "eth0")
            total.update(json.loads(status.stdout)["counters"])
        return total

    def hops_per_packet(self) -> float:
        before = self.receiver_counters()
        self.crowd.wait_for_a_round()
        rise = self.receiver_counters() - before
        return rise["passed_on"] / rise["unwrapped"]
