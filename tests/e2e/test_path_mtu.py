# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Path MTU discovery works in both directions with no configuration."""

import errno
import random
import socket

import pytest

from lab import VIP, VIPS, Connection, Datagrams, wait_for
from scenario import add_service, events, named, which

IP_HEADER = {4: 20, 6: 40}
UDP_HEADER = 8
GUE_HEADER = 4

# IP_MTU_DISCOVER and IPV6_MTU_DISCOVER, set to PMTUDISC_DO.
DONT_FRAGMENT = {4: (socket.IPPROTO_IP, 10, 2), 6: (socket.IPPROTO_IPV6, 23, 2)}

TUNNELS = pytest.mark.parametrize("forward, backend_family",
                                  [("ipip", 4), ("ipip", 6), ("gue", 4), ("gue", 6)])


def overhead(forward, backend_family):
    return IP_HEADER[backend_family] + (UDP_HEADER + GUE_HEADER if forward == "gue" else 0)


def learned_mtu(host, address):
    words = host.run("ip", "route", "get", address).stdout.split()
    return int(words[words.index("mtu") + 1]) if "mtu" in words else None


def send_packet(lab, family, size):
    """Sends one IP packet of this size that may not be fragmented, and awaits the answer."""
    with Datagrams(lab.client, VIP[family]) as flow:
        flow.socket.setsockopt(*DONT_FRAGMENT[family])
        flow.ask(size - IP_HEADER[family] - UDP_HEADER)


def assert_largest_packet(lab, family, size):
    send_packet(lab, family, size)
    assert learned_mtu(lab.client, VIP[family]) is None

    with pytest.raises(OSError) as failure:
        send_packet(lab, family, size + 1)
    assert failure.value.errno == errno.EMSGSIZE
    assert learned_mtu(lab.client, VIP[family]) == size


@TUNNELS
def test_one_byte_too_many_lowers_the_clients_route_mtu(lab, balancer, family, forward,
                                                        backend_family):
    add_service(balancer, lab.backends, family=backend_family, forward=forward)

    assert_largest_packet(lab, family, 1500 - overhead(forward, backend_family))
    assert events(balancer)["too_big_sent"] == 1


def test_l2_carries_full_sized_packets(lab, balancer, family):
    add_service(balancer, lab.backends, forward="l2")

    send_packet(lab, family, 1500)


@TUNNELS
def test_a_10_mb_upload_completes(lab, balancer, family, forward, backend_family):
    add_service(balancer, lab.backends, family=backend_family, forward=forward)

    with Connection(lab.client, VIP[family], timeout=60) as connection:
        connection.upload(random.randbytes(10_000_000))

    assert learned_mtu(lab.client, VIP[family]) == 1500 - overhead(forward, backend_family)


def test_the_limit_follows_the_live_mtu(lab, serving, family):
    limit = 1400 - overhead("gue", 4)

    def is_refused():
        try:
            send_packet(lab, family, limit + 1)
        except OSError as error:
            return error.errno == errno.EMSGSIZE

    serving.ip("link set eth0 mtu 1400")

    wait_for(is_refused, "the new MTU to be enforced")
    assert learned_mtu(lab.client, VIP[family]) == limit
    send_packet(lab, family, limit)


@pytest.mark.lab(balancers=2)
@pytest.mark.parametrize("forward", ["gue", "ipip", "l2"])
def test_an_error_from_the_way_back_finds_the_backend_through_another_balancer(lab, family,
                                                                               forward):
    for balancer in lab.balancers:
        balancer.start()
        add_service(balancer, lab.backends, forward=forward)
    carrier, stranger = lab.balancers
    client = lab.client.address[family]
    lab.route_vips([carrier])
    lab.router.ip(f"route add {client} dev eth1 mtu lock 1280",
                  f"route add {VIPS.cidr(family)} via {stranger.address[family]} table 100")
    lab.router.run("ip", f"-{family}", "rule", "add", "to", VIPS.cidr(family),
                   "ipproto", {4: socket.IPPROTO_ICMP, 6: socket.IPPROTO_ICMPV6}[family],
                   "table", 100)

    with Connection(lab.client, VIP[family]) as connection:
        backend = named(lab, connection.download(1_000_000))

        assert [each for each in lab.backends if learned_mtu(each, client) == 1280] == [backend]
        assert events(stranger)["icmp_steered"] > 0 == events(carrier)["icmp_steered"]
        assert which(carrier, connection)["reason"] == "flow"
        assert which(stranger, connection)["reason"] == "table"
