# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""scripts/demo runs as the README says, and leaves nothing behind."""

import os
import secrets
import signal
import subprocess
from pathlib import Path

import pytest

from lab import ROOT, VIP4, run, wait_for

DEMO = ROOT / "scripts/demo"


@pytest.fixture
def name():
    chosen = f"test{secrets.token_hex(4)}"
    yield chosen
    run(DEMO, "--down", "--name", chosen)


def traces(name):
    """The lab's namespaces, files and processes. The daemon and nginx name it in their options."""
    sandbox = f"halbach-{name}"
    return [line for command in (["ip", "netns", "list"], ["ls", "/run"], ["ps", "-eww", "-ocmd"])
            for line in run(*command).stdout.splitlines() if sandbox in line]


def host_network():
    return [run("ip", "-brief", "link").stdout, run("ip", "-brief", "address").stdout]


def test_the_demo_runs_and_cleans_up(name):
    before = host_network()

    shown = run(DEMO, "--name", name, timeout=300).stdout

    assert shown.index("--forward nat") < shown.index("receiver add")
    assert "backend4" in shown and "draining" in shown and "long connections still" in shown
    assert traces(name) == []
    assert host_network() == before


def test_a_kept_lab_serves_until_it_is_taken_down(name):
    run(DEMO, "--keep", "--name", name, timeout=300)

    page = run("ip", "netns", "exec", f"halbach-{name}-client",
               "curl", "--silent", "--noproxy", "*", "--max-time", 10, f"http://{VIP4}/")
    assert page.stdout.startswith("backend")
    assert "--down" in run(DEMO, "--name", name, check=False).stderr
    assert traces(name)

    run(DEMO, "--down", "--name", name)
    assert traces(name) == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "term"])
@pytest.mark.parametrize("moment", ["client", "backend1/nginx.log"], ids=["raising", "serving"])
def test_an_interrupted_demo_cleans_up(name, how, moment):
    with subprocess.Popen([DEMO, "--name", name], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True, start_new_session=True) as demo:
        marker = Path("/run", f"halbach-{name}", moment)
        wait_for(marker.exists, "the demo to get going", timeout=300)
        os.killpg(demo.pid, how)

        assert "interrupted" in demo.communicate(timeout=60)[1]
    assert traces(name) == []


@pytest.mark.compat
def test_the_fleet_demo(name):
    shown = run(DEMO, "fleet", "--name", name, timeout=300).stdout

    assert shown.count("2000 connections answer, 0 broken") == 4 and "balancer4" in shown
    assert traces(name) == []
