# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Three balancers behind BGP and ECMP, eight backends, and long connections through them."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from . import bgp
from .addresses import ECHO_PORT, VIP, VIP4
from .backend import Backend
from .balancer import Balancer
from .client import Connection
from .paths import HALBACH
from .topology import Lab
from .wait import wait_for

CONNECTIONS = 2000
LONGEST_RUN = 300  # seconds


class Crowd:
    """Connections that take turns to ask, and must each hear their own backend answer."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.live: dict[Connection, str] = {}
        self.broken: list[str] = []
        self.rounds = 0

    def open(self, count: int) -> None:
        for index in range(count):
            connection = Connection(self.lab.client, VIP[6 if index % 2 else 4], timeout=60)
            self.live[connection] = connection.ask()

    def _break(self, connection: Connection, error: OSError) -> None:
        self.broken.append(f"{connection.source} to {self.live.pop(connection)}: {error}")
        connection.close()

    def ask_all(self) -> None:
        asked = []
        for connection in list(self.live):
            try:
                connection.send()
                asked.append(connection)
            except OSError as error:
                self._break(connection, error)
        for connection in asked:
            try:
                if connection.receive() != self.live[connection]:
                    raise ConnectionError("another backend answered")
            except OSError as error:
                self._break(connection, error)
        self.rounds += 1

    def wait_for_a_round(self) -> None:
        """Until every connection has asked, and been answered, since this call."""
        target = self.rounds + 2
        wait_for(lambda: self.rounds >= target, "a round of questions", timeout=90)

    @contextmanager
    def talking(self) -> Iterator[None]:
        done = Event()
        deadline = time.monotonic() + LONGEST_RUN

        def talk() -> None:
            while not done.wait(0.2) and time.monotonic() < deadline:
                self.ask_all()

        thread = Thread(target=talk, daemon=True)
        thread.start()
        try:
            yield
            self.wait_for_a_round()
        finally:
            done.set()


class Fleet(Lab):
    def __init__(self, *, name: str | None = None, family: int = 4, **settings: object) -> None:
        """`family` is that of the backends' addresses, and `settings` are the service's."""
        super().__init__(backends=8, balancers=3, name=name)
        self.family = family
        self.settings = settings
        self.draining: list[Backend] = []
        self.serving: list[Balancer] = []
        self.crowd = Crowd(self)

    def populate(self) -> None:
        super().populate()
        bgp.start_router(self)
        for backend in self.backends:
            self._ready_backend(backend)
        self.join(*self.balancers)

    def close(self) -> None:
        for connection in list(self.crowd.live):
            connection.close()
        super().close()

    def _ready_backend(self, backend: Backend) -> None:
        # So that a flood fills the queue of half-open connections at once.
        backend.sysctl({"net.core.somaxconn": 64})
        backend.receive()
        backend.start_echo()

    def _write_config(self, balancer: Balancer) -> None:
        backends = [{"address": each.address[self.family],
                     "state": "draining" if each in self.draining else "up"}
                    for each in self.backends]
        balancer.config_file.write_text(json.dumps({
            "interfaces": "eth0", "flows": 200_000, "announce": {"table": 100},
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
