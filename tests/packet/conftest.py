# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Tests share one daemon, because loading its program is slow on an emulated machine."""

import pytest

pytest.register_assert_rewrite(f"{__package__}.bench")

from .bench import Bench  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "heavy: too many packets for an emulated machine")


@pytest.fixture(scope="package")
def shared_bench():
    with Bench() as made:
        yield made


@pytest.fixture
def bench(shared_bench):
    """The shared bench with an empty flow table. The test runs inside its namespace."""
    shared_bench.maps.clear_flows()
    with shared_bench.host.entered():
        yield shared_bench


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def family(request):
    """Of the client and the VIP."""
    return request.param


@pytest.fixture(params=[4, 6], ids=["over_ipv4", "over_ipv6"])
def outer(request):
    """The family of the backend's address."""
    return request.param
