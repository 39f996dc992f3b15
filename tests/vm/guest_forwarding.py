# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs in the guest. The file's name keeps pytest from collecting it on the host."""

import os
import platform
import signal

import pytest

from lab import ECHO_PORT, VIP4, VIP6, Connection, Datagrams, Lab, wait_for


@pytest.fixture(scope="module")
def lab():
    with Lab(backends=2) as raised:
        for backend in raised.backends:
            backend.receive()
            backend.start_echo()
        yield raised


@pytest.fixture(scope="module")
def balancer(lab):
    """A daemon that has taken over from `ip link`, so that both have loaded the program."""
    lab.balancer.attach_by_ip_link()
    lab.balancer.start()
    lab.balancer.cli("service", "add", "echo", "--vip", VIP4, "--vip", VIP6, "--port", ECHO_PORT,
                     "--protocol", "tcp,udp", "--check-timeout", "10s")
    return lab.balancer


def serve(balancer, backends, family):
    balancer.cli("backend", "replace", "echo", "--file", "-",
                 stdin="\n".join(backend.address[family] for backend in backends))
    wait_for(lambda: [each["state"] for each in balancer.cli("backend", "list")].count("up")
             == len(backends), "the checks to pass")


def ask_once(lab, kind, vip):
    with kind(lab.client, vip) as flow:
        return flow.ask()


def test_this_is_the_stock_kernel():
    assert platform.release().startswith(os.environ["HALBACH_GUEST_KERNEL"] + ".")


def test_the_program_is_attached_natively(lab, balancer):
    [interface] = balancer.cli("status")["interfaces"]

    assert (interface["mode"], interface["program"]) == ("native", balancer.xdp_program())


@pytest.mark.parametrize("backend_family", [4, 6])
@pytest.mark.parametrize("forward", ["gue", "ipip", "l2"])
def test_real_traffic_reaches_every_backend(lab, balancer, forward, backend_family):
    balancer.cli("service", "set", "echo", "--forward", forward)
    serve(balancer, lab.backends, backend_family)

    for vip in (VIP4, VIP6):
        for kind in (Connection, Datagrams):
            reached = {ask_once(lab, kind, vip) for _ in range(30)}
            assert reached == {backend.name for backend in lab.backends}
        with Connection(lab.client, vip) as connection:
            connection.upload(os.urandom(200_000))


def test_a_connection_outlives_its_backends_removal_and_a_crash(lab, balancer):
    old, new = lab.backends
    serve(balancer, [old], 4)
    with Connection(lab.client, VIP4) as connection:
        serve(balancer, [new], 4)
        balancer.restart(signal.SIGKILL)

        assert connection.ask() == old.name
        assert ask_once(lab, Connection, VIP4) == new.name
    assert set(balancer.cli("table", "echo")["slots"]) == {new.address[4]}
    assert not balancer.cli("stats")["checks"]["failed"]
