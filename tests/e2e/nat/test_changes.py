# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Connections through NAT outlive changes and crashes."""

import random
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest

from lab import ECHO_PORT, LAN, VIP, VIP4, Connection, endpoint, wait_for
from scenario import assert_unmoved, refusal, service, short_and_long
from translating import configure, flow_count, nat_lab

pytestmark = pytest.mark.xdist_group("nat-changes")

PORTS = (ECHO_PORT, ECHO_PORT + 1)
# The last byte of nat.source: none, an address of the balancer's, and two that it lacks.
OWN_SOURCE = 5
SOURCES = (None, OWN_SOURCE, 6, 7)


class Churn:
    """A service for each family, and one whose backends are of both. Methods make one change."""

    def __init__(self, lab, connections):
        self.lab = lab
        self.dice = random.Random(2016)
        self.sizes = [connections * factor for factor in (4, 6, 8)]
        self.sessions = self.sizes[1]
        self.source = None
        self.services = [self._service(*families) for families in ([4], [6], [4, 6])]

    def _service(self, *families):
        spare = [endpoint(backend.address[family], port) for port in PORTS
                 for backend in self.lab.backends for family in families]
        return {"name": "s" + "".join(map(str, families)), "families": families, "forward": "nat",
                "vips": [f"{VIP[family]}{len(families)}" for family in families],
                "backends": {spare.pop(): {} for _ in range(3)}, "spare": spare}

    def apply(self):
        def backend(name, settings):
            address, _, port = name.rpartition(":")
            return {"address": address.strip("[]"), "port": int(port), **settings}

        sources = [LAN.address(family, self.source) for family in (4, 6) if self.source]
        configure(self.lab.balancer, {
            each["name"]: service([backend(*item) for item in each["backends"].items()],
                                  vips=each["vips"], forward=each["forward"], drain_timeout="1h")
            for each in self.services}, {"sessions": self.sessions, "source": sources})

    def _other(self, choices, present):
        return self.dice.choice([each for each in choices if each != present])

    def _dispensable(self):
        """A service and any of its backends but the first, which always takes new flows."""
        return self.dice.choice([(each, name) for each in self.services
                                 for name in list(each["backends"])[1:]])

    def add(self):
        chosen = self.dice.choice([each for each in self.services if each["spare"]])
        chosen["backends"][chosen["spare"].pop(0)] = {}

    def remove(self):
        chosen, name = self._dispensable()
        del chosen["backends"][name]
        chosen["spare"].append(name)

    def drain_or_enable(self):
        chosen, name = self._dispensable()
        settings = chosen["backends"][name]
        settings["state"] = self._other(("up", "draining"), settings.get("state", "up"))

    def reweight(self):
        chosen, name = self._dispensable()
        chosen["backends"][name]["weight"] = self.dice.randint(1, 1000)

    def rename(self):
        self.dice.choice(self.services)["name"] = f"s{self.dice.getrandbits(32)}"

    def change_mode(self):
        chosen = self.dice.choice(self.services[:2])
        chosen["forward"] = self._other(("nat", "dnat"), chosen["forward"])

    def resize(self):
        self.sessions = self._other(self.sizes, self.sessions)

    def change_source(self):
        self.source = self._other(SOURCES, self.source)

    def changes(self, count):
        """Every kind comes once in each round."""
        kinds = [self.add, self.remove, self.drain_or_enable, self.reweight, self.rename,
                 self.change_mode, self.resize, self.change_source]
        for _ in range(count // len(kinds)):
            yield from self.dice.sample(kinds, len(kinds))

    def connect(self):
        """The backend must see an address that the settings allow, and then always that one."""
        chosen = self.dice.choice(self.services)
        connection = Connection(self.lab.client, self.dice.choice(chosen["vips"]))
        connection.socket.send(b"\n")
        name, connection.seen_as = connection.socket.recv(256).decode().split()
        assert connection.seen_as in (
            [connection.source_address] if chosen["forward"] == "dnat" else
            [LAN.address(family, self.source or self.lab.balancer.number) for family in (4, 6)])
        return connection, name


@pytest.fixture(scope="module")
def lab():
    with nat_lab(PORTS) as raised:
        raised.balancer.ip(f"address add {LAN.address(4, OWN_SOURCE)}/32 dev eth0",
                           f"address add {LAN.address(6, OWN_SOURCE)} dev eth0 preferred_lft 0")
        yield raised


def wait_for_capacity(balancer, sessions):
    wait_for(lambda: balancer.api("GET", "/v1/status")["nat"]["capacity"] == sessions,
             f"a table for {sessions} sessions", timeout=30)


def assert_all_answer(flows):
    for flow, _ in flows:
        flow.send()
    assert [flow.receive() for flow, _ in flows] == [name for _, name in flows]


@short_and_long("connections, changes", (300, 16), (2000, 200))
def test_churn_breaks_no_connection(lab, connections, changes):
    """After each change a few connections are replaced, so that there are some of every age."""
    churn = Churn(lab, connections)
    churn.apply()
    flows = [churn.connect() for _ in range(connections)]

    def amid_traffic(step):
        running = pool.submit(step)
        while not wait([running], timeout=0.02).done:
            assert_all_answer(churn.dice.sample(flows, 20))
        running.result()
        assert_all_answer(flows)

    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.callback(lambda: [flow.close() for flow, _ in flows])
        for number, change in enumerate(churn.changes(changes), 1):
            print(number, change.__name__)
            change()
            amid_traffic(churn.apply)
            wait_for_capacity(lab.balancer, churn.sessions)
            if number % 10 == 0:
                lab.balancer.kill()
                lab.backends[number % 3].ip("neighbour flush all")
                amid_traffic(lab.balancer.start)
            for index in churn.dice.sample(range(connections), 10):
                flows[index][0].close()
                flows[index] = churn.connect()
        wait_for(lambda: flow_count(lab.balancer) == connections, "the exact count")


def test_sessions_outlast_a_table_that_is_too_small_for_them():
    with nat_lab(backends=1) as lab, ExitStack() as stack:
        services = {"echo": service(lab.backends, forward="nat")}
        configure(lab.balancer, services)
        opened = [stack.enter_context(Connection(lab.client, VIP4, seen_as=lab.balancer.address[4]))
                  for _ in range(300)]
        flows = {flow: flow.ask() for flow in opened}

        configure(lab.balancer, services, {"sessions": 100})

        wait_for_capacity(lab.balancer, 100)
        wait_for(lambda: flow_count(lab.balancer) == len(flows), "the exact count")
        assert_unmoved(flows)

        configure(lab.balancer, services, {"sessions": 1000})

        wait_for_capacity(lab.balancer, 1000)
        assert_unmoved(flows)
        with Connection(lab.client, VIP4, seen_as=lab.balancer.address[4]) as newcomer:
            assert newcomer.ask()
        stack.close()
        wait_for(lambda: not flow_count(lab.balancer), "the flows to close")


def test_open_flows_hold_up_a_change_between_nat_and_direct_return():
    with nat_lab(backends=1) as lab:
        balancer, [backend] = lab.balancer, lab.backends
        backend.ip("route flush via " + balancer.address[4])
        backend.receive()
        configure(balancer, {"echo": service(lab.backends, forward="nat")})

        def connect(mode):
            return Connection(lab.client, VIP4, seen_as=balancer.address[4] * (mode == "nat"))

        def command(mode):
            return "service", "set", "echo", "--forward", mode

        def change_when_idle(before, after):
            with connect(before) as flow:
                flows = {flow: flow.ask()}
                assert "--force" in refusal(balancer, *command(after))
                assert_unmoved(flows)
            wait_for(lambda: not flow_count(balancer), "the flow to end")
            balancer.cli(*command(after))

        def force(before, after):
            with connect(before) as flow:
                flow.ask()
                balancer.cli(*command(after), "--force")
                with pytest.raises(ConnectionResetError):
                    flow.ask()

        change_when_idle("nat", "gue")
        change_when_idle("gue", "nat")
        force("nat", "gue")
        force("gue", "nat")
        with connect("nat") as flow:
            flow.ask()
