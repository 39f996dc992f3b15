# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs tests inside Debian's stock kernels, which have other verifiers, and real drivers.

The names of the guest_*.py files keep pytest from collecting them on the host.
"""

import platform

import pytest

from lab import ROOT, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64",
                                reason="the guest is x86-64, and runs the host's programs")

SUITES = {"networks": sorted(ROOT.glob("tests/vm/guest_*.py")),
          "packets": [ROOT / "tests/packet", "-m", "not heavy"]}


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
@pytest.mark.parametrize("suite", SUITES)
def test_in_guest(suite, kernel):
    # Plugins are slow to import under emulation, and none is needed.
    result = run(ROOT / "scripts/vm", "--kernel", kernel, "--timeout", 1000,
                 "env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", f"HALBACH_GUEST_KERNEL={kernel}",
                 "/usr/bin/python3", "-m", "pytest", "-q", "--color=no", *SUITES[suite],
                 check=False, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr
