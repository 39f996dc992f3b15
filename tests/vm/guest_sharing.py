# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Sharing an interface through libxdp's dispatcher."""

import json
import signal

import pytest

import stock
from lab import VIP4, CommandError, Datagrams, run
from stock import assert_serves, lossless, serve

LIBXDP = tuple(map(int, run("pkg-config", "--modversion", "libxdp").stdout.split(".")))
CAN_SHARE = stock.KERNEL == "6.1" or LIBXDP >= (1, 5, 5)
needs_sharing = pytest.mark.skipif(not CAN_SHARE, reason="it takes Linux 6.1, or a newer libxdp")


@pytest.fixture
def lab(monkeypatch, tmp_path):
    # `ip netns exec` hides /sys/fs/bpf.
    run("mount", "-t", "bpf", "bpf", tmp_path)
    monkeypatch.setenv("LIBXDP_BPFFS", str(tmp_path))
    made = stock.shared_lab()
    yield made
    stock.stop(made.balancer)
    made.balancer.ip("link set eth0 xdp off")
    run("umount", "--lazy", tmp_path)


def members(balancer):
    lines = balancer.run("xdp-loader", "status", "eth0").stdout.splitlines()
    return [line.split()[2] for line in lines if "=>" in line]


@needs_sharing
def test_behind_xdp_filter_through_a_crash(lab):
    balancer, backend = lab.balancer, lab.backends[0]
    balancer.run("xdp-filter", "load", "eth0", "--features", "udp")
    [theirs] = members(balancer)
    stock.start(balancer)
    serve(balancer, [backend], check="none")
    [interface] = balancer.api("GET", "/v1/status")["interfaces"]
    assert interface["shared"] and interface["mode"] == "native"
    assert_serves(lab, backend)

    dispatcher = balancer.xdp_program()
    with lossless(lab):
        balancer.restart(signal.SIGKILL)
        assert balancer.xdp_program() == dispatcher
        # Another size of flow table takes another program.
        balancer.config_file.write_text(json.dumps({"interfaces": ["eth0"], "flows": 20_000}))
        balancer.api("POST", "/v1/reload")
    assert balancer.xdp_program() != dispatcher
    assert members(balancer) == [theirs, "halbach_frags"]

    balancer.run("xdp-filter", "port", "--mode", "src", 4444)
    with Datagrams(lab.client, VIP4, source_port=4444, timeout=0.1) as flow:
        with pytest.raises(TimeoutError):
            flow.ask()
    balancer.stop()
    assert balancer.cli("detach")["changed"]
    assert members(balancer) == [theirs]


@needs_sharing
def test_a_program_that_comes_later_finds_room(lab):
    balancer = lab.balancer
    stock.start(balancer, xdp={"shared": True})
    serve(balancer, lab.backends[:1], check="none")
    balancer.run("xdp-filter", "load", "eth0", "--features", "udp")

    assert_serves(lab, lab.backends[0], 20_000)
    assert len(members(balancer)) == 2
    balancer.api("POST", "/v1/detach")
    assert len(members(balancer)) == 1


@pytest.mark.skipif(CAN_SHARE, reason="it takes Linux 6.12 and a libxdp before 1.5.5")
@pytest.mark.parametrize("dispatcher", [False, True], ids=["empty", "dispatcher"])
def test_a_libxdp_that_is_too_old_is_named_and_changes_nothing(lab, dispatcher):
    balancer = lab.balancer
    if dispatcher:
        balancer.run("xdp-filter", "load", "eth0", "--features", "udp")
    before = balancer.xdp_program()

    with pytest.raises(CommandError, match="install libxdp 1.5.5 or later"):
        stock.start(balancer, xdp={"shared": not dispatcher})
    assert balancer.xdp_program() == before
