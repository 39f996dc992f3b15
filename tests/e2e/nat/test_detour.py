# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""NAT to the places that XDP cannot reach: the balancer's host, its bridge, and an unlisted NIC."""

import itertools
import json
import os
import sys
from contextlib import ExitStack, contextmanager

import pytest

from lab import (ECHO_PORT, FAR, OUTSIDE, VIP, Connection, Datagrams, Host, Lab, Subnet,
                 endpoint, start_echo, wait_for)
from scenario import (backend_field, interface, refusal, service, status_without_daemon,
                      write_config)

BRIDGED = Subnet("docker0", "172.17.0.", "2001:db8:d::")
BACKEND_PORT = 7443
CLOSED_PORT = 7444
ACROSS_FAMILIES = {4: "192.0.0.8", 6: "100::1"}
# As under Docker, where connection tracking also reassembles what crosses the bridge.
FIREWALL = """table inet docker {
    chain forward { type filter hook forward priority 0; policy drop; ct state invalid drop; }
}"""

PLACES = ["host", "container", "nic"]
# The service's name, but for its place and its backend's family.
KINDS = ["nat", "dnat", "proxy", "closed"]


class Site(Lab):
    """A balancer that forwards nothing, with two containers, and a backend behind its eth1."""

    def __init__(self):
        super().__init__(backends=1)

    def populate(self):
        super().populate()
        balancer = self.balancer
        balancer.ip("link add docker0 address 02:42:00:00:00:01 up type bridge",
                    *self._addresses(BRIDGED, 1, "docker0"))
        balancer.run("nft", "-f", "-", stdin=FIREWALL)
        self.plug(balancer, "eth1", FAR, 1)
        self.container, self.visitor = (self._add_container(name, number) for number, name
                                        in enumerate(("container", "visitor"), 2))
        self.places = {"host": balancer, "container": self.container,
                       "nic": self.add_backend(FAR), "lan": self.backends[0]}
        for host in self.places.values():
            start_echo(host, [BACKEND_PORT])

    @staticmethod
    def _addresses(subnet, number, device):
        return [f"address add {subnet.interface_address(4, number)} dev {device}",
                f"address add {subnet.interface_address(6, number)} dev {device} nodad"]

    def _add_container(self, name, number):
        container = Host(self, name, BRIDGED, number)
        self.adopt(container)
        self.balancer.ip(f"link add {name} type veth peer name eth0 netns {container.netns}",
                         f"link set {name} master docker0 up")
        container.ip(*self._addresses(BRIDGED, number, "eth0"), "link set eth0 up",
                     *(f"route add default via {BRIDGED.address(each, 1)}" for each in (4, 6)))
        return container

    @staticmethod
    def port(place, family=4, kind="nat"):
        return 1000 + 100 * [*PLACES, "lan"].index(place) + 10 * KINDS.index(kind) + family

    def service(self, place, family=4, kind="nat"):
        """Only dnat cannot cross families, so the others have both VIPs."""
        backend = endpoint(self.places[place].address[family],
                           CLOSED_PORT if kind == "closed" else BACKEND_PORT)
        special = {"dnat": {"forward": "dnat", "vips": [VIP[family]]},
                   "proxy": {"proxy_protocol": "v1", "protocols": ["tcp"]}}.get(kind, {})
        return service([backend], **{"forward": "nat", "ports": [self.port(place, family, kind)],
                                     "table_size": 251, **special})

    def configure(self, places, kinds=("nat",), services=None, **settings):
        made = {f"{place}-{kind}{family}": self.service(place, family, kind)
                for place in places for kind in kinds for family in (4, 6)}
        write_config(self.balancer, {**made, **(services or {})},
                     **{"nat": {"sessions": 10_000}, **settings})

    def start(self, *arguments, **settings):
        self.configure(*arguments, **settings)
        self.balancer.start()
        self.wait_for_paths()

    def reload(self, *arguments, **settings):
        self.configure(*arguments, **settings)
        self.balancer.cli("reload")
        self.wait_for_paths()

    def problems(self):
        return self.balancer.api("GET", "/v1/status")["warnings"]

    def wait_for_paths(self):
        wait_for(lambda: not any("unresolved" in line for line in self.problems()), "next hops")

    def open(self, flow_class, place, family=4, kind="nat", client=None, vip=None):
        """A flow that expects the backend to see the address that the mode promises."""
        vip = vip or VIP[family]
        flow = flow_class(client or self.client, vip, self.port(place, family, kind), timeout=5)
        if place == "host" and vip != VIP[family]:
            flow.seen_as = ACROSS_FAMILIES[family]
        elif place != "host" and kind != "dnat":
            own_number = self.balancer.number if place == "lan" else 1
            flow.seen_as = self.places[place].subnet.address(family, own_number)
        return flow

    def assert_serves(self, place, *arguments, **options):
        name = self.places[place].name
        with self.open(Connection, place, *arguments, **options) as connection:
            assert connection.ask() == name
            assert_echoes_bulk(connection, name)
        with self.open(Datagrams, place, *arguments, **options) as datagrams:
            assert [datagrams.ask(size) for size in (0, 1300, 9000, 60_000)] == [name] * 4

    def traces(self):
        """The detour's devices, and the devices that have a qdisc for filters."""
        links = [link["ifname"] for link in self.balancer.ip_json("link show")]
        qdiscs = json.loads(self.balancer.run("tc", "-json", "qdisc", "show").stdout)
        return ({name for name in links if name.startswith("halbach")}
                | {qdisc["dev"] for qdisc in qdiscs if qdisc["kind"] == "clsact"})

    def diverted(self):
        return self.balancer.ip_json("-s link show dev halbach0")[0]["stats64"]["tx"]["packets"]


def assert_echoes_bulk(connection, name):
    line = os.urandom(500_000).hex().encode() + b"\n"
    connection.socket.sendall(line)
    with connection.socket.makefile("rb") as stream:
        intact = stream.readline() == f"{name} {connection.seen_as} ".encode() + line
    assert intact


@contextmanager
def held_connections(site):
    """Gives a function which asserts that connections to every place still work."""
    with ExitStack() as stack:
        flows = {stack.enter_context(site.open(kind, place)): site.places[place].name
                 for place in PLACES for kind in (Connection, Datagrams)}

        def assert_open():
            assert {flow: flow.ask() for flow in flows} == flows

        assert_open()
        yield assert_open


@pytest.fixture
def site():
    with Site() as made:
        yield made


@pytest.fixture(scope="module",
                params=[{}, {"interfaces": ["eth0", "docker0"]}, {"xdp": {"mode": "generic"}}],
                ids=["native", "listed-bridge", "generic"])
def served(request):
    with Site() as made:
        made.start([*PLACES, "lan"], KINDS, **request.param)
        yield made


@pytest.mark.parametrize("kind", ["nat", "dnat"])
@pytest.mark.parametrize("place", PLACES)
def test_a_backend_is_served(served, place, kind, family):
    served.assert_serves(place, family, kind)


@pytest.mark.parametrize("place", PLACES)
def test_a_backend_of_the_other_family_is_served(served, place, family):
    served.assert_serves(place, family, vip=VIP[10 - family])


@pytest.mark.parametrize("place", [*PLACES, "lan"])
def test_a_container_is_a_client(served, place, family):
    served.assert_serves(place, family, client=served.visitor)


def test_a_container_is_its_own_client(served, family):
    served.assert_serves("container", family, client=served.container)


@pytest.mark.parametrize("place", PLACES)
def test_a_closed_port_refuses_the_client(served, place, family):
    with pytest.raises(ConnectionRefusedError):
        served.open(Connection, place, family, "closed")
    with served.open(Datagrams, place, family, "closed") as datagrams, \
            pytest.raises(ConnectionRefusedError):
        datagrams.ask()


@pytest.mark.parametrize("place", PLACES)
def test_the_proxy_header_comes_first(served, place, family):
    with served.open(Connection, place, family, "proxy") as connection:
        header = (f"PROXY TCP{family} {served.client.address[family]} {VIP[family]} "
                  f"{connection.source_port} {served.port(place, family, 'proxy')}\r\n")
        with connection.socket.makefile("rb") as stream:
            assert stream.readline().split(b" ", 2)[2] == header.encode()
        assert_echoes_bulk(connection, served.places[place].name)


def test_other_traffic_goes_its_usual_way(site):
    checked = {**site.service("container"), "ports": [ECHO_PORT], "check": "tcp"}
    site.start(PLACES, services={"checked": checked})
    wait_for(lambda: set(backend_field(site.balancer, "state", "checked").values()) == {"up"},
             "a check to pass")
    for family in (4, 6):
        for client, server in [(site.client, site.balancer), (site.container, site.balancer),
                               (site.balancer, site.container),
                               (site.balancer, site.places["nic"])]:
            for kind in (Connection, Datagrams):
                with kind(client, server.address[family], BACKEND_PORT) as flow:
                    assert flow.ask() == server.name
            with Datagrams(client, server.address[family], CLOSED_PORT) as flow, \
                    pytest.raises(ConnectionRefusedError):
                flow.ask()
    assert site.diverted() == 0

    # Fragments do not say whose they are, so they take the detour and are given back.
    for family in (4, 6):
        for client, server in [(site.client, site.balancer), (site.balancer, site.container),
                               (site.balancer, site.places["nic"])]:
            with Datagrams(client, server.address[family], BACKEND_PORT) as flow:
                assert flow.ask(9000) == server.name
    assert site.diverted() > 0

    assert not site.problems()
    assert [site.balancer.xdp_program(each) for each in ("eth1", "docker0")] == [None, None]
    assert not any(site.balancer.ip_json(f"address show dev halbach{end}")[0]["addr_info"]
                   for end in (0, 1))
    site.configure(PLACES, interfaces=["eth0", "halbach1"])
    assert "halbach1 is Halbach's own" in refusal(site.balancer, "reload")


def test_replies_from_a_listed_bridge_leave_with_finished_checksums(site):
    site.switch.set_offloads(f"outside{site.client.number}", tx=False)
    site.start(["container"], interfaces=["eth0", "docker0"])
    for kind, vip in itertools.product((Connection, Datagrams), VIP.values()):
        with site.open(kind, "container", vip=vip) as flow:
            assert flow.ask() == flow.ask() == site.container.name


def test_a_container_cannot_name_a_device_by_its_mac(site):
    site.start(["container"])
    mark = b"\x02\x48" + site.balancer.link()["ifindex"].to_bytes(4, sys.byteorder)
    site.container.ip(f"link set eth0 address {mark.hex(':')}")
    site.balancer.ip("neighbour flush dev docker0")
    with pytest.raises(TimeoutError):
        Connection(site.container, VIP[4], site.port("container"), timeout=0.3)
    assert site.diverted() == 0


def test_generic_xdp_takes_replies_to_a_source_that_the_host_lacks(site):
    sources = {family: site.places["lan"].subnet.address(family, 5) for family in (4, 6)}
    site.start(["lan"], xdp={"mode": "generic"}, nat={"source": list(sources.values())})
    for family, source in sources.items():
        with site.open(Connection, "lan", family) as connection, \
                site.open(Datagrams, "lan", family) as datagrams:
            connection.seen_as = datagrams.seen_as = source
            assert connection.download(100_000) == datagrams.ask(4000) == site.places["lan"].name


@pytest.mark.parametrize("mode", ["native", "generic"])
def test_the_vip_may_be_the_only_address_of_the_host(site, mode):
    own = site.balancer.address
    site.start([], xdp={"mode": mode}, services={
        f"{place}{family}": {**site.service(place, family), "vips": [own[family]]}
        for place in ("host", "container") for family in (4, 6)})
    for family in (4, 6):
        for place, seen in [("host", site.client.address[family]),
                            ("container", BRIDGED.address(family, 1))]:
            for kind in (Connection, Datagrams):
                with kind(site.client, own[family], site.port(place, family)) as flow:
                    flow.seen_as = seen
                    assert flow.ask() == site.places[place].name
        with Connection(site.client, own[family], BACKEND_PORT) as straight:
            assert straight.ask() == site.balancer.name


def test_connections_outlast_the_daemon_a_resize_and_a_deleted_pair(site):
    balancer = site.balancer
    site.start(PLACES)
    loop = balancer.link("halbach1")["ifindex"]
    with held_connections(site) as assert_open:
        balancer.kill()
        assert_open()
        with site.open(Connection, "container") as connection:
            assert_echoes_bulk(connection, site.container.name)
        assert [each["name"] for each in status_without_daemon(balancer)["interfaces"]] == ["eth0"]
        balancer.start()
        assert_open()

        before = balancer.xdp_program()
        site.reload(PLACES, nat={"sessions": 40_000})
        assert balancer.xdp_program("halbach1") == balancer.xdp_program() != before
        assert balancer.link("halbach1")["ifindex"] == loop
        assert_open()
        for place in PLACES:
            site.assert_serves(place)

        balancer.ip("link del halbach0")
        wait_for(lambda: "halbach1" in site.traces() and balancer.xdp_program("halbach1"),
                 "a new pair")
        balancer.cli("reload")
        assert_open()


def test_only_what_is_needed_is_on_the_host(site):
    pair = {"halbach0", "halbach1"}
    site.start(["lan"])
    assert site.traces() == set()
    site.reload(["container"])
    assert site.traces() == pair | {"docker0"}
    site.assert_serves("container")
    site.reload(["host"])
    assert site.traces() == pair | {"eth0", "eth1", "docker0"}
    site.assert_serves("host")
    site.reload(["lan"])
    assert site.traces() == set()
    site.reload(["lan"], interfaces=["eth0", "docker0"])
    assert site.traces() == pair | {"docker0"}
    site.assert_serves("lan", client=site.visitor)
    site.reload([], services={"direct": service(site.backends)}, interfaces=["eth0", "docker0"])
    assert site.traces() == set()

    site.reload(["nic"])
    site.assert_serves("nic")
    site.balancer.kill()
    site.start(["container"])
    assert site.traces() == pair | {"docker0"}
    site.balancer.cli("detach")
    assert site.traces() == set()

    site.balancer.restart()
    site.assert_serves("container")
    site.balancer.stop()
    assert "halbach0, halbach1: removed" in site.balancer.cli("detach")["changes"]
    assert site.traces() == set()


def test_the_route_to_a_client_leaves_by_an_unlisted_interface(site):
    balancer = site.balancer
    balancer.sysctl({f"net.ipv4.conf.{each}.rp_filter": 0 for each in ("all", "eth0")})
    balancer.ip(*(f"route add {OUTSIDE.cidr(family)} via {site.places['nic'].address[family]}"
                  for family in (4, 6)))
    # A device that takes no filter may well carry no reply, so it refuses no change.
    balancer.run("tc", "qdisc", "add", "dev", "docker0", "ingress")
    site.start([])
    site.reload(["host"])
    for family in (4, 6):
        site.assert_serves("host", family)
    assert any("docker0: its ingress qdisc" in line for line in site.problems())


def test_an_abandoned_pair_is_removed_and_a_stranger_keeps_its_name(site):
    site.balancer.ip("link add halbach0 type bridge")
    site.start(["container"])
    assert site.traces() == {"halbach0", "halbach2", "halbach3", "docker0"}
    site.assert_serves("container")
    site.balancer.kill()
    site.balancer.ip("link set eth0 xdp off")
    site.start(["lan"])
    assert site.traces() == {"halbach0"}


def test_a_detour_that_cannot_be_made_refuses_a_change_or_is_a_problem(site):
    site.balancer.run("tc", "qdisc", "add", "dev", "eth0", "ingress")
    site.start([])
    site.configure(["host"])
    assert "eth0: its ingress qdisc takes no egress filter" in refusal(site.balancer, "reload")
    assert site.traces() == set()
    assert interface(site.balancer)["state"] == "attached"

    site.balancer.restart()
    assert any("eth0: its ingress qdisc" in line for line in site.problems())
    site.balancer.run("tc", "qdisc", "del", "dev", "eth0", "ingress")
    wait_for(lambda: not site.problems(), "the problem to end")
    site.assert_serves("host")
