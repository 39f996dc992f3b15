# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Transfers through NAT cross a hop that is narrower than the links of all three hosts."""

import random
import socket
from contextlib import contextmanager

import pytest

from lab import FAR, LAN, OUTSIDE, VIPS, Connection
from scenario import short_and_long
from translating import configure, dial, every_way, nat_lab, services_for_every_way

pytestmark = pytest.mark.xdist_group("nat-narrow-hops")

NARROW = 1320
# IP's, and TCP's with timestamps.
HEADERS = {4: 52, 6: 72}


@pytest.fixture(scope="module")
def lab():
    with nat_lab(backends=0, far_backends=1) as raised:
        configure(raised.balancer, services_for_every_way(raised.far_backends))
        yield raised


def routes_through(lab, side, family):
    """The router on that side, and a route for each direction, more specific than its own."""
    balancer = lab.balancer.address[family]
    narrower = {4: ("/24", "/25"), 6: ("/64", "/65")}[family]
    if side == "client":
        return lab.router, [f"{lab.client.address[family]} dev eth1",
                            f"{VIPS.cidr(family).replace(*narrower)} via {balancer}"]
    return lab.gateway, [f"{FAR.cidr(family).replace(*narrower)} dev eth1",
                         f"{LAN.cidr(family).replace(*narrower)} dev eth0",
                         f"{OUTSIDE.cidr(family).replace(*narrower)} via {balancer}"]


@contextmanager
def narrow_hop(lab, side, family):
    router, routes = routes_through(lab, side, family)
    router.ip(*(f"route add {route} mtu lock {NARROW}" for route in routes))
    try:
        yield
    finally:
        router.ip(*(f"route del {route}" for route in routes))
        for host in (lab.client, *lab.far_backends):
            host.run("sh", "-c", "ip -4 route flush cache && ip -6 route flush cache")


def transfer_each_way(lab, way, side, size):
    family = way[1] if side == "client" else way[2]
    with narrow_hop(lab, side, family), dial(lab, way, Connection, timeout=120) as connection:
        def segment():
            return connection.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)

        assert segment() > NARROW
        connection.upload(random.randbytes(size))
        connection.download(size)
        assert segment() == NARROW - HEADERS[family]


@short_and_long("size", (1_000_000,), (100_000_000,))
@pytest.mark.parametrize("side", ["client", "backend"])
@every_way
def test_a_transfer_each_way_crosses_a_narrow_hop(lab, way, side, size):
    transfer_each_way(lab, way, side, size)


def test_100_mb_each_way_cross_a_narrow_hop_and_the_families(lab):
    transfer_each_way(lab, ("nat", 4, 6), "backend", 100_000_000)
