# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs tests inside Debian's stock kernel, whose verifier is stricter than a recent one's."""

import platform

import pytest

from lab import ROOT, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64",
                                reason="the guest is x86-64, and runs the host's programs")

KERNELS = ["6.1"]


def pytest_in_guest(kernel, *arguments):
    # Plugins are slow to import under emulation, and none is needed.
    result = run(ROOT / "scripts/vm", "--kernel", kernel, "--timeout", 600,
                 "env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", f"HALBACH_GUEST_KERNEL={kernel}",
                 "/usr/bin/python3", "-m", "pytest", "-qx", "--color=no", *arguments,
                 check=False, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_program_loads_and_forwards(kernel):
    pytest_in_guest(kernel, ROOT / "tests/vm/guest_forwarding.py")
