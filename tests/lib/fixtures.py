# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A lab for each test, in one of three stages of readiness."""

from contextlib import contextmanager

import pytest

from lab import Lab
from scenario import FLOWS, add_service
from shared_lab import borrow_lab, start_backends


@contextmanager
def own_lab(**shape):
    with Lab(**shape) as raised:
        start_backends(raised)
        yield raised


@pytest.fixture
def lab(request):
    """Backends that hold the VIPs and run the echo server; no daemon yet."""
    shape = request.node.get_closest_marker("lab")
    shares = request.node.get_closest_marker("shared_lab") and not shape
    with (borrow_lab(request.config) if shares else
          own_lab(**(shape.kwargs if shape else {}))) as chosen:
        for each in chosen.balancers:
            each.first_config += f"flows: {FLOWS}\n"
        yield chosen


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
