# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""NAT and its detour, whose tc programs and veths differ from one kernel to the next."""

import pytest

import stock
from lab import ECHO_PORT, VIP, Connection, Datagrams
from lab.backend import start_echo
from stock import assert_serves, serve


@pytest.fixture(scope="module")
def lab():
    shared = stock.shared_lab()
    stock.start(shared.balancer)
    yield shared
    stock.stop(shared.balancer)


@pytest.mark.parametrize("family", [4, 6])
def test_a_backend_that_has_nothing(lab, family):
    backend = lab.backends[1]
    serve(lab.balancer, [backend], family, forward="nat")
    assert_serves(lab, backend, 50_000, seen_as=lab.balancer.address[family])


def test_a_backend_on_the_balancers_host(lab):
    server = start_echo(lab.balancer, [ECHO_PORT + 1])
    serve(lab.balancer, [lab.balancer], forward="nat", backend_port=ECHO_PORT + 1)
    for vip, seen_as in ((VIP[4], ""), (VIP[6], "192.0.0.8")):
        with Datagrams(lab.client, vip, seen_as=seen_as) as flow:
            assert flow.ask() == lab.balancer.name
        with Connection(lab.client, vip, seen_as=seen_as) as connection:
            assert connection.download(100_000) == lab.balancer.name
    server.kill()
