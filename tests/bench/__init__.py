# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Benchmarks. `make bench` runs them; docs/performance.md has the method and the figures."""
