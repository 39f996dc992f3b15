# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The builds that scripts/compat makes for these tests."""

import lab.backend
import lab.balancer
from lab import BUILD, ROOT

BUILDS = ROOT / "build/compat"
CURRENT = BUILD
# The last release, out of the git history.
RELEASE = BUILDS / "release"
COMPILERS = ["clang-14", "clang-16", "clang-17", "clang-18", "clang-19"]


def install(monkeypatch, build):
    """Like installing a package: commands and later daemons are that build's. What runs, stays."""
    assert (build / "halbachd").exists(), f"scripts/compat has not built {build}"
    monkeypatch.setattr(lab.balancer, "HALBACHD", build / "halbachd")
    monkeypatch.setattr(lab.balancer, "BPF_OBJECT", build / "halbach.bpf.o")
    for module in (lab.balancer, lab.backend):
        monkeypatch.setattr(module, "HALBACH", build / "halbach")
