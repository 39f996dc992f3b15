# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Real sockets through NAT, to backends that have nothing of Halbach's."""

import random

import pytest

from lab import ECHO_PORT, OUTSIDE, VIP, Connection, Datagrams, Lab, wait_for
from scenario import names, service, write_config

PORT = ECHO_PORT + 1


@pytest.fixture(scope="module")
def lab():
    with Lab(backends=2) as raised:
        for backend in raised.backends:
            backend.start_echo([ECHO_PORT, PORT])
            backend.ip(*(f"route add {OUTSIDE.cidr(family)} via {raised.balancer.address[family]}"
                         for family in (4, 6)))
        write_config(raised.balancer, {
            **{f"nat{family}": service(raised.backends, family, forward="nat", ports=[family],
                                       backend_port=PORT) for family in (4, 6)},
            **{f"dnat{family}": service(raised.backends, family, forward="dnat",
                                        vips=[VIP[family]]) for family in (4, 6)},
        }, nat={"sessions": 10_000})
        raised.balancer.start()
        yield raised


@pytest.fixture(params=["4-4", "6-6", "4-6", "6-4", "dnat4", "dnat6"])
def dial(request, lab):
    """Opens a flow that expects the backend to see the right address."""
    if "dnat" in request.param:
        return lambda kind: kind(lab.client, VIP[int(request.param[-1])])
    outer, inner = map(int, request.param.split("-"))
    return lambda kind: kind(lab.client, VIP[outer], inner, seen_as=lab.balancer.address[inner])


@pytest.mark.parametrize("kind", [Connection, Datagrams])
def test_flows_reach_every_backend_and_stay(lab, dial, kind):
    reached = set()
    for _ in range(30):
        with dial(kind) as flow:
            answers = {flow.ask() for _ in range(5)}
        assert len(answers) == 1
        reached |= answers
    assert reached == names(lab.backends)


def test_full_segments_pass_both_ways(dial):
    with dial(Connection) as connection:
        assert connection.upload(random.randbytes(2_000_000)) == connection.download(2_000_000)


def test_fragments_pass_both_ways(dial):
    with dial(Datagrams) as flow:
        flow.socket.settimeout(1)
        # In IPv6 the first may be lost while its sender learns the MTU.
        assert wait_for(lambda: is_answered(flow, 5000), "a large datagram", timeout=10)
        assert len({flow.ask(size) for size in (1400, 3000, 9000, 20_000)}) == 1


def is_answered(flow, size):
    try:
        return flow.ask(size)
    except OSError:
        return False
