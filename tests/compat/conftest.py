# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each test has a lab of its own, because it chooses which build runs there."""

import functools

import pytest

import builds
from lab import Lab


@pytest.fixture
def install(monkeypatch):
    return functools.partial(builds.install, monkeypatch)


@pytest.fixture
def lab(request):
    """Hosts with nothing running on them."""
    shape = request.node.get_closest_marker("lab")
    with Lab(**(shape.kwargs if shape else {})) as raised:
        yield raised
