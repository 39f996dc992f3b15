# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each test breaks the lab in one way, and runs the fix that the doctor gives."""

import json

import pytest

from checking import add_checked, cut_tunnels, wait_state
from lab import BUILD, FAR, HALBACH, LAN, OUTSIDE, VIP4, VIP6, run, wait_for
from scenario import add_service, interface, is_answered, write_config

pytestmark = pytest.mark.lab(backends=1)


def findings(host, *options, severity="problem"):
    result = host.run(HALBACH, "--socket", host.directory / "control.sock", "--json", "doctor",
                      *options, check=False)
    report = json.loads(result.stdout)
    assert result.returncode == (not report["healthy"]) and not result.stderr
    return [each for each in report["findings"] if each["severity"] == severity]


def cure(host, check, *options):
    """The one problem is of that kind, and its fix ends it."""
    [finding] = findings(host, *options)
    assert finding["check"] == check
    # `ip netns exec` hides the namespaces' names from what it runs.
    command = "sh", "-c", f"PATH={BUILD}:$PATH; {finding['fix']}"
    run("nsenter", f"--net=/run/netns/{host.netns}", *command)
    wait_for(lambda: not findings(host, *options), "the fix to work")
    return finding


def test_a_sound_lab_has_no_problem(lab, serving):
    assert is_answered(lab)
    assert not findings(serving) and not findings(lab.backends[0])
    [note] = findings(serving, severity="note")
    assert note["check"] == "mtu" and note["fix"].endswith("ip link set eth0 mtu 1532")
    assert "Nothing was found that stops packets" in serving.halbach("doctor").stdout


def test_a_host_that_is_neither(lab):
    assert [each["check"] for each in findings(lab.client)] == ["role"]


@pytest.mark.parametrize("feature, value", [("gro", "off"), ("tx", "on")])
def test_veth_offloads(lab, serving, feature, value):
    lab.switch.run("ethtool", "-K", "lan2", feature, value)
    assert not is_answered(lab)
    assert feature in cure(serving, "veth")["fix"]
    assert is_answered(lab)


def test_generic_mode_and_why(lab):
    lab.balancer.ip("link add br0 up type bridge")
    write_config(lab.balancer, {}, interfaces=["br0"])
    lab.balancer.start()
    [finding] = findings(lab.balancer)
    assert finding["check"] == "generic" and "does not support XDP" in finding["problem"]


def test_generic_mode_by_choice(lab):
    write_config(lab.balancer, {}, xdp="generic")
    lab.balancer.start()
    [finding] = findings(lab.balancer)
    assert "xdp.mode asks for it" in finding["problem"] and "native" in finding["fix"]


def test_a_peer_with_a_smaller_mtu(lab, serving):
    lab.switch.ip("link set lan2 mtu 1400")
    cure(serving, "mtu")


def test_an_mtu_that_leaves_ipv6_too_little(lab, serving):
    serving.ip("link set eth0 mtu 1300")
    wait_for(lambda: findings(serving), "the MTU to be noticed")
    assert cure(serving, "mtu")["fix"] == "ip link set eth0 mtu 1312"


def test_an_unresolved_next_hop_and_a_missing_route(lab, balancer):
    balancer.ip(f"route add {FAR.cidr(4)} via {LAN.address(4, 99)}",
                "route add unreachable 10.9.0.0/16")
    add_service(balancer, [FAR.address(4, 11), "10.9.0.1"])
    unresolved, unrouted = findings(balancer)
    assert unresolved["check"] == "next_hop" and LAN.address(4, 99) in unresolved["fix"]
    assert (unrouted["check"], unrouted["subject"]) == ("route", "10.9.0.1")


def test_a_backend_that_is_down(lab, balancer):
    add_checked(balancer, lab.backends)
    cut_tunnels(lab, lab.backends[0])
    wait_state(balancer, lab.backends[0], "down")
    assert "health" in [each["check"] for each in findings(balancer)]


def test_a_program_that_was_taken_off_and_a_dead_daemon(lab, serving):
    serving.kill()
    assert [each["check"] for each in findings(serving)] == ["daemon"]
    serving.start()
    serving.ip("link set eth0 xdp off")
    wait_for(lambda: interface(serving)["state"] == "detached", "the daemon to notice")
    assert [each["check"] for each in findings(serving)] == ["attach"]


@pytest.mark.parametrize("vip", [f"{VIP4}/32", f"{VIP6}/128"])
def test_a_missing_vip(lab, serving, vip):
    [backend] = lab.backends
    backend.ip(f"address del {vip} dev lo")
    assert not is_answered(lab, vip.partition("/")[0])
    cure(backend, "vip")
    assert is_answered(lab, vip.partition("/")[0])


def test_a_vip_that_the_receiver_was_not_given(lab, serving):
    lab.backends[0].receive([VIP6])
    assert not is_answered(lab)
    assert cure(lab.backends[0], "vip")["subject"] == VIP4
    assert is_answered(lab)


def test_a_source_that_the_receiver_does_not_trust(lab, serving):
    [backend] = lab.backends
    backend.run(HALBACH, "receiver", "up", "--dev", "eth0", "--vip", VIP4, "--from", "10.9.0.0/16")
    assert not is_answered(lab)
    assert cure(backend, "source")["subject"] == serving.address[4]
    assert is_answered(lab)


def test_rp_filter_and_a_missing_clamp(lab, serving):
    [backend] = lab.backends
    lab.plug(backend, "eth1", OUTSIDE, 11)
    backend.ip(f"route replace default via {OUTSIDE.address(4, 1)}")
    cure(backend, "mtu")
    backend.sysctl({"net.ipv4.conf.all.rp_filter": 1})
    assert not is_answered(lab)
    cure(backend, "rp_filter")
    assert is_answered(lab)


@pytest.mark.parametrize("setting", ["arp_ignore", "arp_announce"])
def test_arp_settings(lab, setting):
    lab.backends[0].sysctl({f"net.ipv4.conf.all.{setting}": 0})
    assert cure(lab.backends[0], "arp")["subject"] == setting


def test_a_backend_without_a_receiver(lab):
    found = findings(lab.client, "--vip", VIP4)
    assert [each["check"] for each in found] == ["vip", "arp", "arp"]
