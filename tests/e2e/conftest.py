# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The end-to-end tests take their labs from tests/lib/fixtures.py."""

from fixtures import balancer, family, lab, serving  # noqa: F401
