# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""NAT on a host with one address, and on one that is the backends' router."""

import random
import socket
from contextlib import ExitStack

import pytest

from checking import wait_all
from lab import ECHO_PORT, FAR, Connection, Datagrams, Lab, start_echo, wait_for
from lab.addresses import SOCKET_FAMILY
from scenario import assert_unmoved, interface
from translating import WAYS, configure, dial, every_way, services_for_every_way, vip_of

pytestmark = pytest.mark.xdist_group("nat-topologies")

KINDS = (Connection, Datagrams)


def start_instance(host, port):
    """An echo server that answers with its port for a name."""
    return start_echo(host, [port], name=str(port))


def test_the_vip_is_the_only_address_and_instances_share_a_host():
    with Lab(backends=1) as lab, ExitStack() as stack:
        balancer, [backend] = lab.balancer, lab.backends
        vip, address = balancer.address[4], backend.address[4]
        instances = {port: start_instance(backend, port) for port in (8443, 8444)}
        start_echo(balancer, [22])

        def reached(client):
            flows = [stack.enter_context(Connection(client, vip, 443, seen_as=vip))
                     for _ in range(30)]
            return {flow.ask() for flow in flows}

        def hosts_own_flows():
            flows = [stack.enter_context(kind(*ends)) for kind in KINDS for ends in (
                (lab.client, vip, 22), (backend, vip, 22), (balancer, address, 8443))]
            return {flow: flow.ask() for flow in flows}

        def states():
            return {each["port"]: each["state"] for each in balancer.cli("backend", "list")}

        own = hosts_own_flows()
        configure(balancer, {})
        balancer.cli("service", "add", "web", "--vip", vip, "--port", 443, "--forward", "nat",
                     "--backend", f"{address}:8443,{address}:8444")
        wait_all(balancer, name="web")

        assert reached(lab.client) == reached(lab.router) == reached(backend) == {"8443", "8444"}
        assert_unmoved(own | hosts_own_flows())
        lab.client.run("ping", "-c", 1, vip)
        balancer.run("ping", "-c", 1, address)

        instances[8444].kill()
        wait_for(lambda: states() == {8443: "up", 8444: "down"}, "one instance to be down")
        assert reached(lab.client) == {"8443"}


@pytest.fixture(scope="module", params=["native", "generic"])
def two_armed(request):
    with Lab(backends=0) as lab:
        balancer = lab.balancer
        lab.plug_for_xdp(balancer, "eth1", FAR, 1)
        balancer.sysctl({"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1})
        lab.router.ip(*(f"route add {FAR.cidr(family)} via {balancer.address[family]}"
                        for family in (4, 6)))
        lab.add_backend(FAR).start_echo()
        configure(balancer, services_for_every_way(lab.far_backends), interfaces=["eth0", "eth1"],
                  xdp={"mode": request.param})
        assert interface(balancer, "eth1")["mode"] == request.param
        yield lab


@every_way
def test_a_balancer_has_two_arms(two_armed, way):
    source = {family: FAR.address(family, 1) for family in (4, 6)}
    with dial(two_armed, way, Connection, source=source) as connection:
        connection.upload(random.randbytes(300_000))
        connection.download(300_000)
    with dial(two_armed, way, Datagrams, source=source) as flow:
        flow.ask()


def dnat_way(family):
    return next(way for way in WAYS if way[:2] == ("dnat", family))


@pytest.mark.parametrize("kind", KINDS)
def test_dnat_leaves_flows_straight_to_the_backend_alone(two_armed, family, kind):
    """Even from the port that has just been used for the VIP."""
    address = two_armed.far_backends[0].address[family]
    with kind(two_armed.client, address) as straight:
        for port in range(20_000, 20_003):
            with dial(two_armed, dnat_way(family), kind, source_port=port) as balanced:
                assert balanced.ask() == straight.ask() == balanced.ask()
                if kind is Connection:
                    balanced.socket.shutdown(socket.SHUT_WR)
                    assert balanced.socket.recv(1) == b""
            with kind(two_armed.client, address, source_port=port) as again:
                again.ask()


def test_one_socket_is_answered_from_the_vip_and_from_the_backend(two_armed, family):
    targets = [vip_of(dnat_way(family)), two_armed.far_backends[0].address[family]]
    with two_armed.client.socket(SOCKET_FAMILY[family], socket.SOCK_DGRAM) as client:
        client.settimeout(10)
        for target in targets * 3:
            client.sendto(b"?", (target, ECHO_PORT))
            assert client.recvfrom(100)[1][:2] == (target, ECHO_PORT)
