# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What each version of clang makes of the BPF programs, judged by Linux 6.1."""

import platform
import re

import pytest

import stack_depth
from builds import BUILDS, COMPILERS
from lab import ROOT, run

# Of the verifier's 512. The rest is for what later compilers and features will need.
STACK_MAX = 384
# One boot serves them all.
IN_GUEST = [
    "guest_verifier.py",
    "test_upgrade_balancer.py::test_an_upgrade_under_load_keeps_everything[kill]",
    "test_upgrade_receiver.py::test_up_replaces_it_under_load_and_keeps_what_it_knew",
]


@pytest.mark.skipif(platform.machine() != "x86_64",
                    reason="the guest is x86-64, and runs the host's programs")
def test_in_linux_6_1():
    # Plugins are slow to import under emulation, and none is needed.
    result = run(ROOT / "scripts/vm", "--kernel", "6.1", "--timeout", 1500,
                 "env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "/usr/bin/python3", "-m", "pytest",
                 "-q", "--color=no", *(ROOT / "tests/compat" / each for each in IN_GUEST),
                 check=False, timeout=1700)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_stack_has_room(compiler, record_property):
    depths = {}
    for name in ("halbach", "receiver", "receiver_ct", "probe"):
        elf = (BUILDS / compiler / f"{name}.bpf.o").read_bytes()
        loader = BUILDS / compiler / ("halbach" if "receiver" in name else "halbachd")
        made_by = re.search(rb"clang version (\d+)", elf)[1].decode()
        embedded = elf in loader.read_bytes()
        assert f"clang-{made_by}" == compiler
        assert embedded, f"{loader} embeds another {name}.bpf.o"
        depths[name] = stack_depth.depth(stack_depth.deepest_chain(stack_depth.read_functions(elf)))
    record_property("bytes of stack", ", ".join(f"{name} {size}" for name, size in depths.items()))

    assert max(depths.values()) <= STACK_MAX, depths
