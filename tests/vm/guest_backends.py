# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Backends that use only the kernel's own tunnel devices, set up as docs/backends.md says."""

import platform
import re
import signal

import pytest

import stock
from lab import HALBACH, ROOT, VIP4, Connection, wait_for
from stock import assert_serves, follow_advice, problems, serve

MODES = ["gue", "ipip", "gre", "fou", "l2"]


@pytest.fixture(scope="module")
def lab():
    return stock.shared_lab()


@pytest.fixture(scope="module")
def balancer(lab):
    """A daemon that has taken over from `ip link`, so that both have loaded the program."""
    section = (ROOT / "docs/backends.md").read_text().partition("## Without the receiver")[2]
    lab.backends[1].run("sh", "-ec", re.search(r"```sh\n(.*?)```", section, re.S)[1])
    lab.balancer.attach_by_ip_link()
    stock.start(lab.balancer)
    yield lab.balancer
    stock.stop(lab.balancer)


def test_this_is_the_stock_kernel():
    assert platform.release().startswith(stock.KERNEL + ".")


@pytest.mark.parametrize("backend_family", [4, 6])
@pytest.mark.parametrize("forward", MODES)
@pytest.mark.parametrize("index", [0, 1], ids=["receiver", "stock"])
def test_a_large_upload(lab, balancer, index, forward, backend_family):
    backend = lab.backends[index]
    serve(balancer, [backend], backend_family, forward=forward)
    lab.client.ip("route flush cache")

    assert_serves(lab, backend)


@pytest.mark.parametrize("backend_family", [4, 6])
def test_second_chance_ends_at_a_stock_backend(lab, balancer, backend_family):
    receiver, plain = lab.backends
    serve(balancer, [plain], backend_family, second_chance=True, tracking=False, table_size=251)
    assert_serves(lab, plain, 20_000)
    with Connection(lab.client, VIP4) as connection:
        for action, backend in (("add", receiver), ("drain", plain)):
            balancer.api("POST", f"/v1/backends/{action}",
                         {"service": "echo", "backends": [backend.address[backend_family]]})
        wait_for(lambda: balancer.api("GET", "/v1/backends")[0]["share"] == 1, "the receiver")

        assert connection.ask() == plain.name
    # The receiver has had conntrack's module loaded, and asks it.
    assert "conntrack" not in receiver.run(HALBACH, "doctor").stdout


def test_the_doctor_finds_rp_filter_on_a_tunnel_device(lab, balancer):
    backend = lab.backends[1]
    assert not problems(backend, "--vip", VIP4)
    backend.sysctl({"net.ipv4.conf.tunl0.rp_filter": 2})
    [finding] = problems(backend, "--vip", VIP4)
    assert (finding["check"], finding["subject"]) == ("rp_filter", "tunl0")
    follow_advice(backend, [finding])
    assert not problems(backend, "--vip", VIP4)


def test_a_connection_outlives_its_backends_drain_and_a_crash(lab, balancer):
    old, new = lab.backends
    serve(balancer, [old], check="none")
    with Connection(lab.client, VIP4) as connection:
        for action, backend in (("add", new), ("drain", old)):
            balancer.cli("backend", action, "echo", backend.address[4])
        balancer.restart(signal.SIGKILL)

        assert connection.ask() == old.name
    assert_serves(lab, new)
    assert set(balancer.cli("table", "echo")["slots"]) == {new.address[4]}
