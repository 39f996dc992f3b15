# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Connections against a model, in which each stays on the backend that its SYN reached.

Packets come on two CPUs, each of which may write the flow table at once or behind, or be flooded.
Between them come changes of every kind, pauses, and the daemon's death.
"""

import itertools
import os
import random
import socket
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

from lab import LAN
from lab.wait import wait_for

from .frames import ACK, BACKENDS, FIN, RST, SYN, Flow, backend, mac
from .harness import LONG, Bench, service
from .layout import TICK_SECONDS
from .tracking import crowd, crowd_service

CHECK_PORT = 8080
CHECK = {"type": "tcp", "via": "direct", "port": CHECK_PORT, "interval": "50ms", "timeout": "5s",
         "rise": 1, "fall": 1}
HOSTS = BACKENDS[:8]


@dataclass
class Connection:
    flow: Flow
    isn: int
    seq: int
    host: int = 0
    half_closed: bool = False
    reset: bool = False
    syn_seen: bool = True
    history: list = field(default_factory=list)


class Servers:
    """The backends, as far as their health checks go."""

    def __init__(self, wire):
        self.wire = wire
        self.listeners = {}
        for host in HOSTS:
            wire.ip(f"link add b{host} link wire address {mac(host)} up type macvlan",
                    f"address add {LAN.interface_address(4, host)} dev b{host}")
            self.toggle(host)

    def toggle(self, host):
        if host in self.listeners:
            self.listeners.pop(host).close()
            return
        self.listeners[host] = self.wire.socket(socket.AF_INET, socket.SOCK_STREAM)
        self.listeners[host].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.listeners[host].bind((backend(host), CHECK_PORT))
        self.listeners[host].listen(4096)
        self.listeners[host].setblocking(False)

    def accept_all(self):
        for listener in self.listeners.values():
            with suppress(BlockingIOError):
                while True:
                    listener.accept()[0].close()


class World:
    def __init__(self, bench, seed, cpus):
        self.bench = bench
        self.random = random.Random(seed)
        self.cpus = cpus
        self.servers = Servers(bench.namespaces[-1])
        self.members = list(HOSTS[:4])
        self.drained = set()
        self.connections = []
        self.ended = []
        self.steps = []
        self.kept_alive = time.monotonic()
        self.sizes = itertools.cycle([30_000, 20_000])
        self.name, _ = bench.serve(service(map(backend, self.members), check=CHECK),
                                   crowd_service())
        self.await_health()

    def await_health(self):
        def expected(host):
            if host in self.drained:
                return "draining"
            return "up" if host in self.servers.listeners else "down"

        wait_for(lambda: {each["address"]: each["state"] for each in self.bench.backends(self.name)}
                 == {backend(host): expected(host) for host in self.members}, "the checks")

    def serving(self):
        return [host for host in self.members
                if host not in self.drained and host in self.servers.listeners]

    def hop(self):
        os.sched_setaffinity(0, {self.random.choice(self.cpus)})

    def send(self, connection, flags=ACK, data=b"", seq=None):
        frame = connection.flow.frame(flags, connection.seq if seq is None else seq, data)
        connection.seq += len(data)
        host = self.bench.destination(frame)
        connection.host = connection.host or host
        connection.history.append((len(self.steps), flags, *os.sched_getaffinity(0)))
        assert host == connection.host, f"{connection} went to {host}, after {self.steps}"

    def some(self, most):
        return self.random.sample(self.connections, min(most, len(self.connections)))

    def open(self):
        for _ in range(self.random.randrange(1, 90)):
            reuse = self.ended and self.random.random() < 0.3
            if reuse:
                # Like any TCP, it starts beyond where the last one on these ports ended.
                last = self.ended.pop()
                flow, isn = last.flow, last.seq + self.random.randrange(1 << 16, 1 << 22)
            else:
                flow = Flow.random(self.random, self.random.choice((4, 6)))
                isn = self.random.getrandbits(32)
            connection = Connection(flow, isn, isn + 1)
            untracked = self.bench.maps.counters()["syns_untracked"]
            self.send(connection, SYN, seq=isn)
            connection.syn_seen = self.bench.maps.counters()["syns_untracked"] == untracked
            # After a resize or a flood, the old one's SYN is unknown.
            assert connection.host in self.serving() or reuse and last.reset and not last.syn_seen
            # An untracked SYN needs its ACK within half a second of a change.
            if self.random.random() < 0.7 or reuse or not connection.syn_seen:
                self.send(connection)
            self.connections.append(connection)

    def talk(self):
        for connection in self.some(self.random.choice((3, 200))):
            self.hop()
            self.send(connection, data=b"" if connection.half_closed else b"data")

    def repeat_syns(self):
        for connection in self.some(20):
            if (connection.host in self.servers.listeners and connection.syn_seen
                    and not connection.half_closed):
                self.send(connection, SYN, seq=connection.isn)

    def close(self):
        """Sweeps keep a close in order with packets in the other log, so that counts are exact."""
        self.bench.sweep()
        for connection in self.some(30):
            if not connection.half_closed and self.random.random() < 0.5:
                connection.half_closed = True
                self.send(connection, FIN | ACK)
                continue
            self.send(connection, RST)
            self.connections.remove(connection)
            self.ended.append(connection)
        self.bench.sweep()

    def reset(self):
        """By the server, so the balancer goes on counting them."""
        self.bench.sweep()
        for connection in self.some(10):
            if not connection.half_closed:
                connection.reset = True
                self.connections.remove(connection)
                self.ended.append(connection)

    def log(self):
        crowd(self.bench)

    def flood(self):
        crowd(self.bench, SYN, flows=100, packets=100_000)

    def add(self):
        if len(self.members) < len(HOSTS):
            self.members.append(HOSTS[len(self.members)])
            self.bench.change("add", self.name, backend(self.members[-1]))
            self.await_health()

    def dispensable(self):
        return self.random.choice([host for host in self.members if self.serving() != [host]])

    def drain(self):
        self.toggle_drain(self.dispensable())

    def toggle_drain(self, host):
        self.bench.change("enable" if host in self.drained else "drain", self.name, backend(host))
        self.drained ^= {host}
        self.await_health()

    def reweight(self):
        self.bench.change("set", self.name, {"address": backend(self.random.choice(self.members)),
                                             "weight": self.random.randrange(1, 300)})

    def rehash(self):
        self.bench.cli("service", "set", self.name, "--table-size",
                       self.random.choice((1009, 65537, 131101)))

    def fail(self):
        """A drained backend shows no health, so it is enabled until its check has noticed."""
        host = self.dispensable()
        self.servers.toggle(host)
        if host in self.drained:
            self.toggle_drain(host)
            self.toggle_drain(host)
        self.await_health()

    def resize(self):
        """One that had to wait would later replace the program in the middle of a step."""
        if self.bench.cli("status")["flows"]["resizing"]:
            return
        self.bench.edit(self.name, flows=next(self.sizes))
        self.bench.cli("reload")
        for connection in self.connections + self.ended:
            connection.syn_seen = False

    def settle(self):
        self.bench.settle()

    def pause(self):
        time.sleep(self.random.choice((0.1, 1.1)))

    def rest(self):
        """Long enough for the CPUs to stop logging, and for moves to settle by themselves."""
        time.sleep(3 * TICK_SECONDS + 1)

    def kill(self):
        self.bench.host.kill()
        self.open()
        self.talk()
        # The daemon inherits this.
        os.sched_setaffinity(0, self.cpus)
        self.bench.host.start()
        self.bench.cli("status")
        self.await_health()

    def change_after_burst(self):
        """The newest connections are only in a log, and nothing has asked for counts since."""
        for step in (self.log, self.settle, self.open, self.reweight):
            step()
        for connection in self.connections[-64:]:
            self.hop()
            self.send(connection)

    def keep_alive(self):
        """On a slow machine, silent handshakes would expire and the listeners' queues fill."""
        self.servers.accept_all()
        if time.monotonic() - self.kept_alive > 45:
            self.kept_alive = time.monotonic()
            for connection in self.connections:
                self.send(connection)

    def check_all(self):
        for connection in self.connections:
            self.hop()
            self.send(connection)
        completed, refused = self.seeming_open()
        assert completed <= self.counted() <= completed + refused

    def check_exactly(self):
        self.check_all()
        completed, _ = self.seeming_open()
        wait_for(lambda: self.counted() == completed, "the refused ones to count no longer")

    def counted(self):
        counts = self.bench.sweep()
        return Counter({host: counts.get(backend(host), 0) for host in HOSTS})

    def seeming_open(self):
        """By backend. One that was refused counts only until its handshake has had time to end."""
        completed, refused = Counter(), Counter()
        for each in [*(each for each in self.connections if not each.half_closed),
                     *(each for each in self.ended if each.reset)]:
            only_syns = all(flags == SYN for _, flags, _ in each.history)
            (refused if only_syns else completed)[each.host] += 1
        return completed, refused


WEIGHTS = {World.open: 30, World.talk: 14, World.close: 6, World.reset: 4, World.repeat_syns: 4,
           World.add: 3, World.drain: 12, World.reweight: 8, World.rehash: 1, World.fail: 5,
           World.settle: 8, World.log: 3, World.flood: 0.7, World.resize: 0.5, World.pause: 1,
           World.kill: 1, World.change_after_burst: 5, World.check_all: 2}


@pytest.mark.heavy
@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=LONG) for seed in range(2, 13))])
def test_no_connection_changes_its_backend(seed):
    allowed = os.sched_getaffinity(0)
    with Bench(flows=20_000) as bench, bench.host.entered():
        world = World(bench, seed, sorted(allowed)[:2])
        steps = [*WEIGHTS, *world.random.choices(list(WEIGHTS), WEIGHTS.values(), k=200)]
        world.random.shuffle(steps)
        steps.insert(150, World.rest)
        try:
            for step in [*steps, World.check_exactly]:
                world.hop()
                world.keep_alive()
                step(world)
                world.steps.append(step.__name__)
        finally:
            os.sched_setaffinity(0, allowed)
