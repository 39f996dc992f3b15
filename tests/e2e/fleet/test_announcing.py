# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Routes for the VIPs, `ready`, and the configurations that the docs ship for routing daemons."""

import shutil
import signal
import time

import pytest

from checking import checked, fail_checks, wait_all, wait_state
from lab import LAN, VIP4, VIP6, VIPS, bgp, wait_for
from lab.pair import start_keepalived
from scenario import (assert_unmoved, fingerprint, held_flows, is_answered, refusal, service,
                      write_config)

pytestmark = pytest.mark.shared_lab

BOTH = {VIP4, VIP6}


def routes(balancer, table=100):
    return {route["dst"] for family in (4, 6)
            for route in balancer.ip_json(f"-{family} route show table all")
            if route.get("table") == str(table)}


def ready(balancer, *options):
    return balancer.halbach("ready", *options, check=False)


def announcing(balancer, served, hold_down="1s"):
    write_config(balancer, {"echo": served}, announce={"table": 100, "hold_down": hold_down})
    balancer.start()


@pytest.mark.lab()
def test_routes_come_once_every_backend_has_been_judged(lab):
    balancer = lab.balancer
    assert ready(balancer, "--wait", "--timeout", "200ms").returncode == 3
    lab.backends[0].run("nft", "add table inet mute; add chain inet mute in "
                        "{ type filter hook input priority 0; }; add rule inet mute in "
                        "meta l4proto tcp drop")
    announcing(balancer, checked(lab.backends, check={"timeout": "2s"}))
    wait_state(balancer, lab.backends[1], "up")
    result = ready(balancer)
    assert result.returncode == 1 and "first health checks" in result.stdout
    assert not routes(balancer)

    assert ready(balancer, "--wait").returncode == 0
    assert routes(balancer) == BOTH
    balancer.cli("backend", "add", "echo", LAN.address(4, 77))
    assert routes(balancer) == BOTH and balancer.cli("ready")["ready"]


def test_a_restart_flaps_nothing(lab):
    balancer = lab.balancer
    announcing(balancer, checked(lab.backends, check={"interval": "1h"}))
    balancer.cli("ready", "--wait")
    balancer.cli("backend", "add", "echo", LAN.address(4, 77))
    balancer.monitor("route")
    log = balancer.directory / "route.log"
    wait_for(lambda: balancer.ip("route add 10.9.9.9 dev lo", "route del 10.9.9.9")
             or log.read_text(), "the monitor")
    for how in (signal.SIGTERM, signal.SIGKILL):
        balancer.restart(how)
        assert ready(balancer).returncode == 0
    assert "table 100" not in log.read_text()
    balancer.cli("withdraw")
    wait_for(lambda: "table 100" in log.read_text(), "the monitor to see a real change")


def test_withdrawal_keeps_forwarding_and_lasts_until_announce(lab):
    balancer = lab.balancer
    announcing(balancer, service(lab.backends), hold_down="1h")
    assert [balancer.cli("withdraw")["changed"] for _ in range(2)] == [True, False]
    assert not routes(balancer) and is_answered(lab)
    balancer.cli("config", "reset")
    balancer.restart()
    assert not routes(balancer) and "ready: no: withdrawn" in balancer.halbach("status").stdout
    assert balancer.cli("announce")["changed"] and routes(balancer) == BOTH


@pytest.mark.lab()
def test_a_shortage_withdraws_and_recovery_is_held_down(lab):
    balancer = lab.balancer
    announcing(balancer, checked(lab.backends, on_shortage="withdraw"), hold_down="3s")
    balancer.cli("ready", "--wait")
    for backend in lab.backends:
        fail_checks(backend)
    wait_for(lambda: not routes(balancer), "the withdrawal")
    began = time.monotonic()
    for backend in lab.backends:
        fail_checks(backend, False)
    wait_for(lambda: "held down" in ready(balancer).stdout, "the hold-down")
    wait_for(lambda: routes(balancer) == BOTH, "the routes")
    assert time.monotonic() - began >= 3
    assert [each["ready"] for each in balancer.cli("events") if each.get("vip") == VIP4] == [
        True, False, True]


def test_a_new_service_that_awaits_its_first_checks_withdraws_nothing(lab):
    balancer = lab.balancer
    announcing(balancer, service(lab.backends))
    balancer.api("PUT", "/v1/services/new", checked(
        [lab.backends[0], "192.0.2.200"], ports=[1], min_healthy=2, on_shortage="withdraw",
        check={"port": 7000, "timeout": "1m", "interval": "1h"}))
    wait_state(balancer, lab.backends[0], "up", "new")
    assert routes(balancer) == BOTH


@pytest.mark.lab()
def test_by_default_a_shortage_keeps_the_routes(lab):
    announcing(lab.balancer, checked(lab.backends))
    lab.balancer.cli("ready", "--wait")
    for backend in lab.backends:
        fail_checks(backend)
    wait_all(lab.balancer, "down")
    assert routes(lab.balancer) == BOTH


@pytest.mark.lab()
def test_routes_follow_the_link_the_program_and_the_configuration(lab):
    balancer = lab.balancer
    announcing(balancer, service(lab.backends), hold_down="0s")
    for host, command, expected in (
            (lab.switch, "link set lan2 down", set()), (lab.switch, "link set lan2 up", BOTH),
            (balancer, "route flush table 100", BOTH), (balancer, "link set eth0 xdp off", set())):
        host.ip(command)
        wait_for(lambda: routes(balancer) == expected, f"the routes after: {command}")
    balancer.ip("route add blackhole 10.9.9.9 table 100")
    write_config(balancer, {"echo": service(lab.backends, vips=[VIP4]),
                            "empty": service(vips=[VIP6])}, announce={"table": 1000})
    balancer.restart()
    # The next hops went with the link, and their MACs with the program: ARP must answer first.
    assert ready(balancer, "--wait").returncode == 0
    assert (routes(balancer), routes(balancer, 1000)) == ({"10.9.9.9"}, {VIP4})
    write_config(balancer, {"echo": service(lab.backends)}, announce={"table": 254})
    assert "the host routes by table 254" in refusal(balancer, "reload")


@pytest.mark.thorough(but=["daemon"])
@pytest.mark.parametrize("daemon", [True, False], ids=["daemon", "no_daemon"])
def test_detach_withdraws(lab, daemon):
    announcing(lab.balancer, service(lab.backends))
    lab.balancer.cli("ready", "--wait")
    if not daemon:
        lab.balancer.stop()
    assert routes(lab.balancer) == BOTH
    lab.balancer.cli("detach")
    assert not routes(lab.balancer) and not lab.balancer.xdp_program()


@pytest.mark.thorough
@pytest.mark.lab(balancers=2)
def test_fingerprints_in_status_show_who_disagrees(lab):
    for balancer, key in zip(lab.balancers, ("one", "two")):
        write_config(balancer, {"echo": service(lab.backends), "empty": service(ports=[1])},
                     hash_key=key)
        balancer.start()
    first, second = lab.balancers
    assert fingerprint(first) in first.halbach("status").stdout
    assert all(fingerprint(first, name) != fingerprint(second, name) for name in ("echo", "empty"))
    second.config_file.write_text(first.config_file.read_text())
    second.cli("reload")
    assert fingerprint(first) in second.halbach("status").stdout


def start_frr(balancer):
    home = balancer.directory / "frr"
    home.mkdir()
    shutil.chown(home, "frr", "frr")
    (home / "vtysh.conf").touch()
    (home / "frr.conf").write_text(bgp.example("frr.conf", balancer))
    for name in ("zebra", "bgpd"):
        balancer.spawn(f"/usr/lib/frr/{name}", "-f", "/dev/null", "-i", home / f"{name}.pid",
                       "-z", home / "zserv", "--vty_socket", home, "-P", 0, log="frr.log")
        wait_for((home / f"{name}.vty").exists, name)
    balancer.run("vtysh", "--vty_socket", home, "--config_dir", home, "-f", home / "frr.conf")


@pytest.mark.thorough(but=["bird"])
@pytest.mark.parametrize("start, families", [(bgp.start_bird, (4, 6)), (start_frr, (4,))],
                         ids=["bird", "frr"])
@pytest.mark.lab()
def test_the_bgp_examples(lab, start, families):
    balancer = lab.balancer
    bgp.start_router(lab)
    announcing(balancer, checked(lab.backends))
    start(balancer)
    for command, expected in (("announce", [balancer]), ("withdraw", []), ("announce", [balancer])):
        balancer.cli(command)
        bgp.wait_for_routes(lab, expected, families)
        assert is_answered(lab) == bool(expected)
    wait_all(balancer)


@pytest.mark.thorough
@pytest.mark.lab(balancers=2)
@pytest.mark.parametrize("vip", [VIP4, LAN.address(4, 250)], ids=["routed", "on_link"])
def test_the_keepalived_example(lab, vip):
    shared = LAN.address(4, 250)
    lab.router.ip(f"route replace {VIPS.cidr(4)} via {shared}")
    for backend in lab.backends:
        backend.receive([vip])
    for balancer in lab.balancers:
        write_config(balancer, {"echo": service(lab.backends, vips=[vip])})
        balancer.start()
        start_keepalived(balancer)

    def masters():
        return [each for each in lab.balancers if each.ip_json(f"address show to {shared}")]

    wait_for(lambda: all("VRRP_Script(halbach) succeeded" in log for name, log in lab.logs().items()
                         if "keepalived" in name)
             and len(masters()) == 1 and is_answered(lab, vip), "a master")
    wait_for(lambda: all(each.halbach("doctor", check=False).returncode == 0
                         for each in lab.balancers), "the doctors to find nothing")
    with held_flows(lab, vips=[vip]) as flows:
        [master] = masters()
        master.cli("withdraw")
        wait_for(lambda: masters() == [each for each in lab.balancers if each != master],
                 "the other to take over", timeout=30)
        master.cli("detach")
        assert_unmoved(flows)
        [other] = masters()
    lab.switch.ip(f"link set lan{master.number} nomaster")
    assert is_answered(lab, vip) and not other.cli("status")["warnings"]


def test_ready_names_the_vip_that_fails(lab):
    lab.balancer.ip("route add unreachable 10.9.9.9")
    announcing(lab.balancer, service(lab.backends, vips=[VIP4]))
    lab.balancer.api("PUT", "/v1/services/lost", service(["10.9.9.9"], vips=[VIP6]))
    result = ready(lab.balancer)
    assert result.returncode == 1 and VIP4 not in result.stdout
    assert f"{VIP6}: there is no way to any backend" in result.stdout
