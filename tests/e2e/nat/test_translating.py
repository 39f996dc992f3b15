# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Real sockets through NAT, to backends that have nothing of Halbach's."""

import random
import signal
from contextlib import ExitStack

import pytest

from lab import ECHO_PORT, LAN, VIPS, Connection, Datagrams, wait_for
from scenario import assert_unmoved, names
from translating import WAYS, configure, dial, every_way, nat_lab, services_for_every_way

pytestmark = pytest.mark.xdist_group("nat-translating")

CLOSED_PORT = ECHO_PORT + 1
KINDS = (Connection, Datagrams)
both_kinds = pytest.mark.parametrize("kind", KINDS)


def serve(lab, **nat):
    configure(lab.balancer, services_for_every_way(lab.backends, ports=[ECHO_PORT, CLOSED_PORT]),
              nat)


@pytest.fixture(scope="module")
def lab():
    with nat_lab(backends=2) as raised:
        serve(raised)
        yield raised


def hold(stack, lab, **options):
    flows = [stack.enter_context(dial(lab, way, kind, **options)) for way in WAYS for kind in KINDS]
    return {flow: flow.ask() for flow in flows}


def assert_all_are_reached(lab, way, kind, **options):
    reached = set()
    for _ in range(30):
        with dial(lab, way, kind, **options) as flow:
            answers = {flow.ask() for _ in range(3)}
        assert len(answers) == 1
        reached |= answers
    assert reached == names(lab.backends)


@every_way
@both_kinds
def test_flows_reach_every_backend_and_stay(lab, way, kind):
    assert_all_are_reached(lab, way, kind)


@every_way
def test_full_segments_pass_both_ways(lab, way):
    with dial(lab, way, Connection) as connection:
        assert connection.upload(random.randbytes(1_000_000)) == connection.download(1_000_000)


@every_way
def test_fragments_pass_both_ways(lab, way):
    with dial(lab, way, Datagrams) as flow:
        flow.socket.settimeout(1)
        # In IPv6 the first may be lost while its sender learns the MTU.
        assert wait_for(lambda: is_answered(flow, 5000), "a large datagram", timeout=10)
        assert len({flow.ask(size) for size in (1400, 3000, 9000, 20_000)}) == 1


def is_answered(flow, size):
    try:
        return flow.ask(size)
    except OSError:
        return False


@every_way
@both_kinds
def test_a_backends_refusal_reaches_the_client(lab, way, kind):
    with pytest.raises(ConnectionRefusedError), dial(lab, way, kind, CLOSED_PORT) as flow:
        flow.ask()


@both_kinds
def test_a_backend_is_a_client_of_its_own_service(lab, kind):
    """It reaches itself, and a backend on its own link."""
    client = lab.backends[0]
    client.ip(*(f"route replace {VIPS.cidr(family)} via {lab.balancer.address[family]}"
                for family in (4, 6)))
    for way in WAYS:
        if way[0] == "nat":
            assert_all_are_reached(lab, way, kind, client=client)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_sessions_last_and_open_without_the_daemon(lab, how):
    with ExitStack() as stack:
        flows = hold(stack, lab)
        lab.balancer.stop(how)
        try:
            flows |= hold(stack, lab)
            assert_unmoved(flows)
        finally:
            lab.balancer.start()
        assert_unmoved(flows)


@pytest.mark.parametrize("number, is_the_hosts", [(5, True), (6, False)], ids=["own", "lacking"])
def test_sessions_keep_the_source_that_they_began_with(lab, number, is_the_hosts):
    source = {family: LAN.address(family, number) for family in (4, 6)}
    if is_the_hosts:
        lab.balancer.ip(f"address add {source[4]}/32 dev eth0",
                        f"address add {source[6]}/128 dev eth0 nodad preferred_lft 0")
    with ExitStack() as stack:
        flows = hold(stack, lab)
        serve(lab, source=list(source.values()))
        try:
            flows |= hold(stack, lab, source=source)
        finally:
            serve(lab)
        for backend in lab.backends:
            backend.ip("neighbour flush all")
        flows |= hold(stack, lab)
        assert_unmoved(flows)
