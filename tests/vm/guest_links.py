# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Real drivers, VLANs and bonds. Each test wires a balancer of its own."""

import itertools
import json
import os
import socket

import pytest

import stock
from lab import FAR, LAN, VIP, VIP4, Balancer, Connection, Datagrams, run, wait_for
from stock import assert_serves, follow_advice, problems, serve

VIRTIO, E1000, VMXNET3 = 0, 2, 3
NUMBERS = itertools.count(30)
MAY_FRAGMENT = socket.IPPROTO_IP, 10, 0  # IP_MTU_DISCOVER, IP_PMTUDISC_DONT


class Rig:
    def __init__(self):
        self.lab = stock.shared_lab()
        number = next(NUMBERS)
        self.host = Balancer(self.lab, f"balancer{number}", LAN, number)
        self.lab.adopt(self.host)
        self.port = f"port{number}"
        self.nics = []

    def add_nic(self, first, device="eth0"):
        """Gives the host one of the guest's NICs, and the switch the one that it is wired to."""
        run("modprobe", "-a", "virtio_net", "e1000", "vmxnet3", "8021q")
        names = {each.get("address"): each["ifname"]
                 for each in json.loads(run("ip", "-json", "link").stdout)}
        self.nics = [(self.host, device), (self.lab.switch, self.port)]
        for index, (namespace, name) in zip((first, first ^ 1), self.nics):
            run("ip", "link", "set", names[f"02:00:00:00:ee:0{index}"], "netns", namespace.netns,
                "name", name, "up")

    def add_veth(self, device="eth0", port=None):
        port = port or self.port
        self.lab.switch.ip(f"link add {port} type veth peer name {device} netns {self.host.netns}")
        self.lab.switch.run("ethtool", "-K", port, "gro", "on", "tx", "off")

    def add_vlan(self, *tags, device="eth0"):
        """Returns the names at both ends."""
        names = device, self.port
        for tag in tags:
            protocol = "802.1ad" if tag != tags[-1] else "802.1q"
            for namespace, name in zip((self.host, self.lab.switch), names):
                namespace.ip(f"link set {name} up", f"link add {name}.{tag} link {name} up "
                             f"type vlan protocol {protocol} id {tag}")
            names = [f"{name}.{tag}" for name in names]
        return names

    def connect(self, device, port, subnet):
        self.lab.switch.ip(f"link set {port} master {subnet.name} up")
        self.host.ip(f"link set {device} up", *(
            f"address add {subnet.interface_address(family, self.host.number)} dev {device}"
            for family in (4, 6)))
        if subnet == LAN:
            self.host.ip(*(f"route add default via {LAN.address(family, 1)}" for family in (4, 6)))
            self.lab.route_vips([self.host])

    def start(self, device, **settings):
        stock.start(self.host, interfaces=device, **settings)
        return self.host.api("GET", "/v1/status")["interfaces"][0]

    def close(self):
        stock.stop(self.host)
        self.lab.route_vips([self.lab.balancer])
        for namespace, name in self.nics:
            for each in namespace.ip_json("link show type vlan"):
                if each.get("link") == name:
                    namespace.ip(f"link del {each['ifname']}")
            namespace.ip(f"link set {name} netns 1 name spare{next(NUMBERS)}")


@pytest.fixture
def rig():
    made = Rig()
    yield made
    made.close()


def test_native_xdp_on_virtio_net_with_vlans(rig):
    rig.add_nic(VIRTIO)
    rig.connect(*rig.add_vlan(100), LAN)
    rig.connect(*rig.add_vlan(5, 200), FAR)
    assert rig.start("eth0.100")["mode"] == "native"
    assert rig.host.xdp_program("eth0") and not rig.host.xdp_program("eth0.100")

    for backend, family in ((rig.lab.far_backends[0], 6), (rig.lab.backends[0], 4)):
        serve(rig.host, [backend], family)
        rig.lab.client.ip("route flush cache")
        assert_serves(rig.lab, backend)
        with Datagrams(rig.lab.client, VIP4, timeout=1) as flow:
            flow.socket.setsockopt(*MAY_FRAGMENT)
            flow.ask(3000)
    near = LAN.address(4, 100)
    rig.host.api("PUT", "/v1/services/near", {"vips": near, "ports": 1})
    rig.lab.client.run("ping", "-c", 1, "-W", 20, near)
    assert not problems(rig.host)

    serve(rig.host, rig.lab.backends[1:], forward="nat")
    assert_serves(rig.lab, rig.lab.backends[1], seen_as=rig.host.address[4])


def test_leaving_by_a_virtio_net_that_is_not_listed(rig):
    rig.add_veth()
    rig.connect("eth0", rig.port, LAN)
    rig.port += "b"
    rig.add_nic(VIRTIO, "eth1")
    rig.connect("eth1", rig.port, FAR)
    rig.start("eth0")

    serve(rig.host, rig.lab.far_backends)
    assert_serves(rig.lab, rig.lab.far_backends[0])


def offloads(host):
    return host.run("ethtool", "-k", "eth0").stdout


def test_a_nic_that_strips_tags_stops_until_the_program_is_detached(rig):
    rig.add_nic(E1000)
    rig.connect(*rig.add_vlan(100), LAN)
    rig.connect(*rig.add_vlan(200), FAR)
    wait_for(lambda: rig.host.link()["operstate"] == "UP", "a carrier")
    assert "does not support XDP in native mode" in rig.start("eth0.100")["reason"]

    assert "eth0: turned rxvlan off" in rig.host.log()
    serve(rig.host, rig.lab.far_backends)
    assert_serves(rig.lab, rig.lab.far_backends[0], 20_000)
    rig.lab.client.run("ping", "-c", 1, "-W", 20, VIP4)
    with open("/dev/kmsg", "w") as log:
        log.write("e1000 0000:00:01.0 eth0: XDP needs what this line says\n")
    [finding] = problems(rig.host)
    assert finding["check"] == "generic" and "needs what this line says" in finding["problem"]
    rig.host.api("POST", "/v1/detach")
    assert "rx-vlan-offload: on" in offloads(rig.host)


def test_a_veth_whose_peer_keeps_tags_apart(rig):
    rig.add_veth()
    rig.connect(*rig.add_vlan(100), LAN)
    rig.start("eth0.100")

    [finding] = problems(rig.host)
    assert finding["check"] == "vlan"
    follow_advice(rig.host, [finding])
    serve(rig.host, rig.lab.backends[:1])
    assert_serves(rig.lab, rig.lab.backends[0], 20_000)
    rig.lab.client.run("ping", "-c", 1, "-W", 20, VIP4)


def test_a_flow_that_moves_to_a_bonds_other_member_and_another_cpu(rig):
    lab, bond = rig.lab, rig.port
    rig.host.ip("link add bond0 type bond mode balance-xor")
    lab.switch.ip(f"link add {bond} type bond mode active-backup all_slaves_active 1")
    for member in "ab":
        rig.add_veth(f"eth{member}", bond + member)
        rig.host.ip(f"link set eth{member} master bond0")
        lab.switch.ip(f"link set {bond}{member} master {bond}")
    rig.connect("bond0", bond, LAN)
    assert rig.start("bond0")["mode"] == "native"
    old, new = lab.backends[0], lab.far_backends[0]
    serve(rig.host, [old])
    cpus = os.sched_getaffinity(0)

    def received(device):
        return rig.host.ip_json(f"-stats link show {device}")[0]["stats64"]["rx"]["packets"]

    try:
        os.sched_setaffinity(0, {0})
        with Connection(lab.client, VIP4) as connection:
            for action, backend in (("add", new), ("drain", old)):
                rig.host.cli("backend", action, "echo", backend.address[4])
            lab.switch.ip(f"link set {bond} type bond active_slave {bond}b")
            os.sched_setaffinity(0, {1})
            before = received("ethb")
            assert {connection.ask() for _ in range(20)} == {old.name}
            assert received("ethb") >= before + 20
    finally:
        os.sched_setaffinity(0, cpus)
    assert not problems(rig.host)


def test_lro_is_turned_off_below_a_bond_and_put_back(rig):
    rig.add_nic(VMXNET3)
    rig.host.ip("link add bond0 up type bond", "link set eth0 down", "link set eth0 master bond0")
    rig.host.run("ethtool", "-K", "eth0", "lro", "on", "gro", "on")
    before = offloads(rig.host)
    rig.start("bond0", xdp="generic")

    for name in ("large", "generic"):
        assert f"{name}-receive-offload: on" in before
        assert f"{name}-receive-offload: off" in offloads(rig.host)
    rig.host.api("POST", "/v1/detach")
    assert offloads(rig.host) == before


def test_a_vlan_on_a_bond_in_either_mode(rig):
    rig.add_veth("eth1")
    rig.lab.switch.run("ethtool", "-K", rig.port, "txvlan", "off")
    rig.host.ip("link add eth0 type bond mode balance-xor", "link set eth1 master eth0")
    rig.connect(*rig.add_vlan(100), LAN)
    vlans = ["eth0.100", rig.add_vlan(200)[0]]
    rig.start(vlans, xdp="generic")
    serve(rig.host, rig.lab.backends[:1], check="none")

    for mode, devices in (("generic", vlans), ("native", ["eth0"]), ("generic", vlans)):
        settings = json.loads(rig.host.config_file.read_text())
        rig.host.config_file.write_text(json.dumps({**settings, "xdp": mode}))
        rig.host.api("POST", "/v1/reload")
        assert [name for name in ("eth0", *vlans) if rig.host.xdp_program(name)] == devices
        assert_serves(rig.lab, rig.lab.backends[0], 5000)
    rig.host.api("POST", "/v1/detach")
    rig.host.api("POST", "/v1/reload")
    assert not any("xdp" in each for each in rig.host.ip_json("link show"))


def test_a_program_below_another_is_attached_and_removed(rig):
    """The kernel refuses either while the link above has a program."""
    rig.add_veth()
    rig.host.ip("link add br0 up type bridge", "link set eth0 master br0 up",
                "link add br0.100 link br0 up type vlan id 100")
    rig.start("br0.100")

    for devices in (["br0", "br0.100"], ["br0.100"], ["br0", "br0.100"]):
        settings = json.loads(rig.host.config_file.read_text())
        rig.host.config_file.write_text(json.dumps({**settings, "interfaces": devices}))
        rig.host.api("POST", "/v1/reload")
        assert [name for name in ("br0", "br0.100") if rig.host.xdp_program(name)] == devices
    rig.host.api("POST", "/v1/detach")
    assert not any("xdp" in each for each in rig.host.ip_json("link show"))


def test_a_vrf_on_the_balancer_and_on_a_backend(rig):
    backend = rig.lab.add_backend()
    rig.add_veth()
    rig.connect("eth0", rig.port, LAN)
    for host in (rig.host, backend):
        host.sysctl({"net.ipv6.conf.eth0.keep_addr_on_down": 1})
        host.ip("link add red up type vrf table 10", "link set eth0 master red",
                *(f"route add default via {LAN.address(family, 1)} vrf red" for family in (4, 6)))
    backend.sysctl({"net.ipv4.tcp_l3mdev_accept": 1, "net.ipv4.udp_l3mdev_accept": 1})
    backend.receive()
    backend.start_echo()
    rig.start("eth0")

    serve(rig.host, [backend], protocols=["tcp"])
    for vip in VIP.values():
        with Connection(rig.lab.client, vip, timeout=3) as connection:
            assert connection.upload(bytes(20_000)) == backend.name
    assert not problems(rig.host) and not problems(backend)
    rig.lab.backends.remove(backend)


def test_a_vlan_on_a_bridge_and_two_tags_on_the_way_out(rig):
    rig.add_veth()
    rig.host.ip("link add br0 up type bridge", "link set eth0 master br0 up",
                "link add br0.100 link br0 up type vlan id 100")
    rig.lab.switch.ip(f"link set {rig.port} up",
                      f"link add {rig.port}.100 link {rig.port} up type vlan id 100")
    rig.connect("br0.100", f"{rig.port}.100", LAN)
    rig.port += "b"
    rig.add_veth("eth1")
    rig.connect(*rig.add_vlan(5, 200, device="eth1"), FAR)
    rig.start("br0.100", xdp="generic")
    [far] = rig.lab.far_backends
    serve(rig.host, [far])

    assert rig.host.api("GET", "/v1/backends")[0]["path"]["mtu"] == 1464
    with Datagrams(rig.lab.client, VIP4, timeout=1) as flow:
        flow.socket.setsockopt(*MAY_FRAGMENT)
        for size in (1464, 1465, 1468):
            assert flow.ask(size - 28) == far.name
    rig.lab.client.run("ping", "-c", 1, "-W", 20, VIP4)
