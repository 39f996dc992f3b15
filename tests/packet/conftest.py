# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Tests share one daemon, because loading its program is slow on an emulated machine."""

from contextlib import nullcontext

import pytest

pytest.register_assert_rewrite(f"{__package__}.harness", f"{__package__}.nat_harness",
                               f"{__package__}.clients")

from .clients import PolicyBench  # noqa: E402
from .harness import Bench  # noqa: E402
from .nat_harness import NatBench  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "flows(count): the size of a heavy test's flow table")
    config.addinivalue_line("markers", "sessions(count): the test has a NAT bench of its own")


@pytest.fixture(scope="package")
def shared_bench():
    with Bench() as made:
        yield made


@pytest.fixture
def bench(request, shared_bench):
    """A bench with an empty flow table. The test runs inside its namespace.

    A heavy test has one of its own, since for some seconds after a flood the rules are others.
    """
    heavy = request.node.get_closest_marker("heavy")
    settings = {"flows": mark.args[0] for mark in request.node.iter_markers("flows")}
    with Bench(**settings) if heavy else nullcontext(shared_bench) as chosen, chosen.host.entered():
        chosen.maps.clear_flows()
        chosen.maps.forget_errors()
        yield chosen


@pytest.fixture
def own_bench():
    """For a test that leaves the slow path busy."""
    with Bench() as made, made.host.entered():
        yield made


@pytest.fixture(scope="package")
def shared_nat_bench():
    with NatBench() as made:
        yield made


@pytest.fixture
def nat(request):
    """A bench with the standing NAT services, and no sessions."""
    own = request.node.get_closest_marker("sessions")
    with NatBench(*own.args) if own else nullcontext(request.getfixturevalue("shared_nat_bench")) \
            as chosen, chosen.host.entered():
        chosen.restore()
        yield chosen


@pytest.fixture(scope="package")
def shared_policy_bench():
    with PolicyBench() as made:
        yield made


@pytest.fixture
def policies(shared_policy_bench):
    """A bench whose program has the tables of all policies."""
    with shared_policy_bench.host.entered():
        yield shared_policy_bench


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def family(request):
    """Of the client and the VIP."""
    return request.param


@pytest.fixture(params=[4, 6], ids=["over_ipv4", "over_ipv6"])
def outer(request):
    """The family of the backend's address."""
    return request.param
