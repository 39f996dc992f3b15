# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""This daemon takes over from the last release's: its running program and its state directory."""

import json
import signal
import socket
import struct
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

import scenario
from builds import CURRENT, RELEASE
from checking import fail_checks, health_events, wait_for_checks, wait_state
from lab import ECHO_PORT, FAR, VIP, VIP4, Connection, Datagrams, wait_for
from lab.wait import PATIENCE
from scenario import (add_service, addresses, interface, is_answered, names, reached,
                      status_without_daemon, write_config)
from traffic import assert_unmoved, busy, open_flows

PORTS = {name: port for port, name in enumerate(
    ["echo", "small", "hops", "direct", "stream", "typed", "later"], ECHO_PORT)}
CLOSED_PORT = 9
CHECK = {"interval": f"{200 * PATIENCE:g}ms", "timeout": f"{2 * PATIENCE:g}s", "rise": 2, "fall": 2}
SETTINGS = {"flows": 100_000, "hash_key": "not the built-in one"}
BOTH = (Connection, Datagrams)
RTMGRP_LINK, RTM_NEWLINK = 1, 16
IFLA_XDP, IFLA_XDP_PROG_ID = 43, 4

# An emulated machine gets fewer. With 32, all miss some one of three backends once in 140,000 runs.
FLOWS = 32 if PATIENCE > 1 else 60


@pytest.fixture
def old(lab, install):
    """The balancer, not yet started. The release is installed, and its receivers run."""
    install(RELEASE)
    for backend in lab.backends + lab.far_backends:
        backend.receive(VIP.values(), "--from", FAR.cidr(4))
        backend.start_echo(PORTS.values())
    return lab.balancer


def service(*arguments, **settings):
    """Under emulation a test outlasts the default timeout of a silent flow."""
    return scenario.service(*arguments, idle={"udp": "2h"}, **settings)


def attributes(data):
    found = {}
    while data:
        size, kind = struct.unpack_from("HH", data)
        found[kind & 0x3fff] = data[4:size]
        data = data[(size + 3) & ~3:]
    return found


@contextmanager
def watching_programs(balancer):
    """Yields a list that gets the device's index and program id (or 0) at each change of a link."""
    changes = []
    with balancer.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK) as netlink:
        netlink.bind((0, RTMGRP_LINK))
        yield changes
        while True:
            try:
                message = netlink.recv(65536)
            except BlockingIOError:
                break
            kind, ifindex = struct.unpack_from("4x H 14x i", message)
            assert kind == RTM_NEWLINK
            xdp = attributes(attributes(message[32:]).get(IFLA_XDP, b""))
            changes.append((ifindex, int.from_bytes(xdp.get(IFLA_XDP_PROG_ID, b""), "little")))


def upgrade(balancer, install, how=signal.SIGTERM, devices=("eth0",)):
    """Each device must go from the old program to a new one, and never be without."""
    before = {balancer.link(device)["ifindex"]: balancer.xdp_program(device) for device in devices}
    with watching_programs(balancer) as changes:
        balancer.stop(how)
        install(CURRENT)
        balancer.start()
    after = {balancer.link(device)["ifindex"]: balancer.xdp_program(device) for device in devices}
    assert all(program for _, program in changes), changes
    assert dict(changes) == after
    assert not set(before.values()) & set(after.values())


def backends(balancer, *fields):
    return {(each["service"], each["address"]): {field: each[field] for field in fields}
            for each in balancer.api("GET", "/v1/backends")}


def decisions(balancer, flows):
    """All that the daemon says about where packets go, and why."""
    def which(flow):
        protocol = "tcp" if isinstance(flow, Connection) else "udp"
        answer = balancer.api(
            "GET", f"/v1/which?protocol={protocol}&from={flow.source}&to={flow.destination}")
        return [answer[key] for key in ("service", "backend", "reason", "slot", "table_backend")]

    config = balancer.api("GET", "/v1/config")
    return {"config": config, "overlay": balancer.api("GET", "/v1/config/diff"),
            "backends": backends(balancer, "state", "since", "weight", "backup", "share", "path"),
            "which": [which(flow) for flow in flows],
            **{f"table of {name}": balancer.api("GET", f"/v1/services/{name}/table")
               for name in config["services"]}}


def assert_same(before, after):
    assert before.keys() == after.keys()
    for key in before:
        # pytest takes minutes to explain how two tables differ.
        same = before[key] == after[key]
        assert same, f"{key} changed from {str(before[key])[:3000]} to {str(after[key])[:3000]}"


def wait_for_flow_counts(balancer, lab, flows):
    address = {backend.name: backend.address for backend in lab.backends}
    expected = Counter((name, address[backend][6 if name == "small" else 4])
                       for name, held in flows.items() if name != "hops"
                       for backend in held.values())

    def counted():
        return +Counter({key: each["flows"] for key, each in backends(balancer, "flows").items()})

    try:
        wait_for(lambda: counted() == expected, "the flows to be counted")
    except TimeoutError:
        assert counted() == expected


def send_to_closed_port(lab, count):
    with lab.client.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for _ in range(count):
            sender.sendto(b"", (VIP4, CLOSED_PORT))


def wait_for_drops(balancer, count):
    wait_for(lambda: balancer.api("GET", "/v1/stats")["drops"]["no_service"] == count,
             f"{count} drops")


def start_with_everything(lab, balancer):
    """Six services. Only the checks of "echo" notice that the last backend is failing."""
    pool, failing = lab.backends[:3], lab.backends[3]
    fail_checks(failing)
    services = {
        "echo": service(lab.backends, check=CHECK),
        "small": service(pool, 6, ports=[PORTS["small"]], forward="ipip", table_size=251,
                         check=CHECK),
        "hops": service(pool, ports=[PORTS["hops"]], protocols=["tcp"], second_chance=True,
                        tracking=False),
        "direct": service(pool, ports=[PORTS["direct"]], forward="l2", algorithm="ring"),
        "stream": service(pool, ports=[PORTS["stream"]], protocols=["udp"], forward="fou"),
    }
    write_config(balancer, services, **SETTINGS)
    balancer.start()
    # Under emulation a test outlasts the default timeout of a removal too.
    add_service(balancer, pool, "typed", ports=[PORTS["typed"]], forward="gre", idle_udp="2h",
                drain_timeout="2h")
    for backend in pool:
        wait_state(balancer, backend, "up")
        wait_state(balancer, backend, "up", "small", 6)
    wait_state(balancer, failing, "down")


def change_by_command(lab, balancer):
    """Afterwards only the flow table, or a hop, keeps the flows of backend1 where they are."""
    first, second, _, last = lab.backends
    for name in ("echo", "hops", "stream"):
        balancer.cli("backend", "drain", name, first.address[4])
    balancer.cli("backend", "drain", "small", first.address[6])
    balancer.cli("backend", "remove", "typed", first.address[4])
    balancer.cli("backend", "set", "echo", second.address[4], "--weight", 300)
    balancer.cli("backend", "add", "direct", last.address[4])
    balancer.cli("service", "set", "direct", "--idle-udp", "1h")


@pytest.mark.lab(backends=4)
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_an_upgrade_under_load_keeps_everything(lab, old, install, how):
    start_with_everything(lab, old)
    with ExitStack() as stack:
        flows = {name: stack.enter_context(open_flows(lab, PORTS[name], FLOWS, kinds))
                 for name, kinds in (("echo", BOTH), ("small", BOTH), ("hops", [Connection]),
                                     ("direct", BOTH), ("stream", [Datagrams]), ("typed", BOTH))}
        stream = flows["stream"]
        others = {flow: backend for held in flows.values() if held is not stream
                  for flow, backend in held.items()}
        change_by_command(lab, old)
        send_to_closed_port(lab, 7)
        wait_for_drops(old, 7)
        wait_for_flow_counts(old, lab, flows)
        before = decisions(old, others)
        assert any(reason == "flow" and backend != by_table
                   for _, backend, reason, _, by_table in before["which"])
        traffic = backends(old, "packets", "bytes")
        events = old.api("GET", "/v1/stats")["events"]
        # `since` is in whole seconds, and one that is set anew must differ.
        latest = max(each["since"] for each in before["backends"].values())
        wait_for(lambda: time.time() > latest + 1, "the next second")

        # The other flows are silent throughout, so no packet of theirs can put an entry back.
        with busy(dict(list(others.items())[::5])), busy(stream) as streamed:
            upgrade(old, install, how)
            wait_for_checks(old, "passed", 18)
            wait_for_checks(old, "failed", 3)

        assert not health_events(old)
        assert_same(before, decisions(old, others))
        wait_for_flow_counts(old, lab, flows)
        counted = backends(old, "packets", "bytes")
        assert all(counted[key][field] >= value
                   for key, each in traffic.items() for field, value in each.items())
        sent = Counter(stream.values()) + Counter(streamed)
        assert sent == +Counter({each.name: counted["stream", each.address[4]]["packets"]
                                 for each in lab.backends[:3]})
        now = old.api("GET", "/v1/stats")["events"]
        assert all(now[name] >= count for name, count in events.items())
        send_to_closed_port(lab, 5)
        wait_for_drops(old, 12)
        assert_unmoved(others)

        # What the new daemon has stored serves a restart, which leaves the program where it is.
        program = old.xdp_program()
        with busy(stream), watching_programs(old) as changes:
            old.restart(how)
        assert (old.xdp_program(), changes) == (program, [])
        assert_same(before, decisions(old, others))
        assert_unmoved(others)

    with open_flows(lab, ECHO_PORT, FLOWS) as fresh:
        assert set(fresh.values()) == names(lab.backends[1:3])


@pytest.mark.lab(backends=4)
def test_the_state_directory_alone_restores_commands_and_drains(lab, old, install):
    """As when the host reboots into the new version."""
    start_with_everything(lab, old)
    with open_flows(lab, PORTS["typed"], FLOWS):
        change_by_command(lab, old)
        before = decisions(old, [])
        old.kill()
    old.ip("link set dev eth0 xdp off")
    install(CURRENT)
    old.start()

    for backend in lab.backends[1:3]:
        wait_state(old, backend, "up")
        wait_state(old, backend, "up", "small", 6)
    after = decisions(old, [])
    del before["backends"], after["backends"]
    assert_same(before, after)
    assert reached(lab) == names(lab.backends[1:3])


@pytest.mark.parametrize("name", ["echo", "renamed"])
def test_the_file_changes_between_the_two_daemons(lab, old, install, name):
    first, second, newcomer = lab.backends
    write_config(old, {"echo": service([first, second])}, **SETTINGS)
    old.start()
    with open_flows(lab, ECHO_PORT, FLOWS, BOTH) as flows:
        old.cli("backend", "drain", "echo", first.address[4])
        # Listed first, so that ids given out in order would differ from those in the maps.
        write_config(old, {"added": service([newcomer, first], ports=[PORTS["later"]]),
                           name: service([newcomer, first, second])}, **SETTINGS)
        with busy(dict(list(flows.items())[::3])):
            upgrade(old, install)

        assert_unmoved(flows)
    assert reached(lab) == names([second, newcomer])
    assert reached(lab, port=PORTS["later"]) == names([newcomer, first])


@pytest.mark.lab(backends=2, far_backends=1)
@pytest.mark.parametrize("interfaces", [["eth0", "eth1"], ["eth0"]], ids=["listed", "exit"])
def test_two_interfaces(lab, old, install, interfaces):
    """The far backend is reached through eth1, which has a program whether it is listed or not."""
    old.ip(*(f"route del {FAR.cidr(family)}" for family in (4, 6)))
    lab.plug_for_xdp(old, "eth1", FAR, 2)
    pool = lab.backends + lab.far_backends
    write_config(old, {"echo": service(pool, check=CHECK)}, interfaces=interfaces, **SETTINGS)
    old.start()
    for backend in pool:
        wait_state(old, backend, "up")
    with open_flows(lab, ECHO_PORT, FLOWS, BOTH) as flows:
        assert set(flows.values()) == names(pool)
        old.cli("backend", "drain", "echo", lab.far_backends[0].address[4])
        before = decisions(old, flows)
        with busy(flows):
            upgrade(old, install, devices=interfaces)
            wait_for_checks(old, "passed", 9)

        assert not health_events(old)
        assert_same(before, decisions(old, flows))
    assert old.cli("status")["exits"] == ["eth0", "eth1"][len(interfaces):]


def test_a_resize_of_the_flow_table_is_under_way(lab, old, install):
    services = {"echo": service(lab.backends)}
    write_config(old, services, flows=100_000)
    old.start()
    with open_flows(lab, ECHO_PORT, FLOWS, BOTH) as silent, \
            open_flows(lab, ECHO_PORT, FLOWS, BOTH) as moved:
        old.cli("backend", "drain", "echo", lab.backends[0].address[4])
        write_config(old, services, flows=300_000)
        old.cli("reload")
        assert_unmoved(moved)
        assert old.cli("status")["flows"]["resizing"]
        with busy(moved):
            upgrade(old, install)

        shown = old.cli("status")["flows"]
        assert (shown["capacity"], shown["resizing"]) == (300_000, True)
        assert_unmoved(silent)
        wait_for(lambda: not old.cli("status")["flows"]["resizing"], "the old table to go", 30)
        assert_unmoved(silent | moved)


@pytest.mark.parametrize("flag, mode", [("xdpdrv", "native"), ("xdpgeneric", "generic")])
def test_a_blank_program_that_ip_link_attached(lab, old, install, flag, mode):
    old.attach_by_ip_link(mode=flag)
    blank = old.xdp_program()
    write_config(old, {"echo": service(lab.backends)})
    install(CURRENT)
    with watching_programs(old) as changes:
        old.start()

    assert changes and all(program not in (0, blank) for _, program in changes)
    assert (interface(old)["state"], interface(old)["mode"]) == ("attached", mode)
    assert reached(lab) == names(lab.backends)


def check_filters(balancer):
    return json.loads(balancer.run("tc", "-json", "filter", "show", "dev", "eth0", "egress").stdout)


def test_status_and_detach_need_no_daemon(lab, old, install):
    write_config(old, {"echo": service(lab.backends, check=CHECK)})
    old.start()
    for address in addresses(lab.backends):
        wait_state(old, address, "up")
    old.kill()
    before = status_without_daemon(old)
    assert before["forwarding"] and check_filters(old)
    install(CURRENT)

    assert status_without_daemon(old) == before
    assert is_answered(lab)
    assert old.cli("detach")["changed"]
    assert old.xdp_program() is None and not check_filters(old)
    assert not status_without_daemon(old)["forwarding"]


def test_after_an_upgrade_that_fails_at_attaching_the_release_takes_over_again(lab, old, install):
    write_config(old, {"echo": service(lab.backends)}, xdp={"mode": "native"}, **SETTINGS)
    old.start()
    program = old.xdp_program()
    # A bridge has no native XDP.
    old.ip("link add br0 up type bridge")
    with open_flows(lab, ECHO_PORT, FLOWS, BOTH) as flows:
        old.cli("backend", "drain", "echo", lab.backends[0].address[4])
        before = decisions(old, flows)
        with busy(flows):
            old.stop()
            install(CURRENT)
            result = old.run(*old.daemon_command("--interface", "br0", "--interface", "eth0"),
                             check=False)
            assert result.returncode == 1 and "br0 refused" in result.stderr
            assert old.xdp_program() == program
            install(RELEASE)
            old.start()

        assert_same(before, decisions(old, flows))
