# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each test gets a lab of its own, in one of three stages of readiness."""

import pytest

from lab import Lab
from scenario import add_service


@pytest.fixture
def lab(request):
    """Backends that hold the VIPs and run the echo server; no daemon yet."""
    shape = request.node.get_closest_marker("lab")
    with Lab(**(shape.kwargs if shape else {})) as raised:
        for backend in raised.backends + raised.far_backends:
            backend.receive()
            backend.start_echo()
        yield raised


@pytest.fixture
def balancer(lab):
    """A running daemon with no services."""
    lab.balancer.start()
    return lab.balancer


@pytest.fixture
def serving(lab, balancer):
    """A running daemon with the service "echo" on all of the lab's backends."""
    add_service(balancer, lab.backends)
    return balancer


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def family(request):
    return request.param
