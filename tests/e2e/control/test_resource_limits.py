# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Hostile input, and a host that has run out of something."""

import http.client
import json
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from checking import check_counts, checked, health_events, wait_for_checks
from lab import HALBACH, CommandError, Connection, run, wait_for
from scenario import backend_field, light_load, refusal, service, write_config

pytestmark = pytest.mark.shared_lab

HEAD = "interfaces: eth0\n"
WEB = HEAD + "services: {web: {vips: 192.0.2.10, ports: 80, "


def addresses(count, first=0):
    return [f"10.{64 + (each >> 16)}.{each >> 8 & 255}.{each & 255}"
            for each in range(first, first + count)]


def services(count, backends=0):
    return json.dumps({"interfaces": "eth0", "services": {
        f"s{index}": service(addresses(backends, index * backends), ports=[1 + index])
        for index in range(count)}})


HOSTILE = {
    "laughs": (lambda: "a0: &a0 [x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(14)), "1000000 values"),
    "big-alias": (lambda: f"a: &a {'x' * 8_000_000}\nb: [{'*a,' * 900_000}]", "64 MiB"),
    "merges": (lambda: "a: &a {" + "".join(f"k{n}: 1," for n in range(100_000))
               + "}\nb: [" + "{<<: *a}," * 10_000 + "]", "1000000 values"),
    "brackets": (lambda: "[" * 16_000_000, "16 levels"),
    "dashes": (lambda: "- " * 8_000_000, "16 levels"),
    "values": (lambda: "[" + "{}," * 5_000_000 + "]", "1000000 values"),
    "size": (lambda: HEAD + "#" * (64 << 20), "64 MiB"),
    "services": (lambda: services(4097), "4096"),
    "backends": (lambda: WEB + f"backends: {addresses(400_000)}}}}}", "4096"),
    "all-backends": (lambda: services(100, 4000), "32000"),
    "combinations": (lambda: HEAD + "services: {web: {ports: [1-999, 1000-65535], "
                     f"vips: {addresses(60_000)}}}}}", "65536"),
    "interfaces": (lambda: f"interfaces: {[f'e{n}' for n in range(100_000)]}", "64"),
    "flows": (lambda: HEAD + "flows: " + "9" * 1_000_000, "100000000"),
    "ring": (lambda: WEB + "algorithm: ring, ring_points: 10000, "
             "backends: {address: 10.0.1.1, weight: 65535}}}", "5000000"),
}


@pytest.mark.thorough(but=["laughs"])
@pytest.mark.parametrize("make, limit", HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_file_is_refused_within_512_mib_and_10_s_of_cpu(tmp_path, make, limit):
    (tmp_path / "file").write_text(make())
    result = run("prlimit", f"--as={512 << 20}", "--cpu=10", HALBACH, "config", "check",
                 tmp_path / "file", check=False)
    assert result.returncode == 1 and limit in result.stderr, result


def memory(balancer, field):
    status = Path(f"/proc/{balancer.daemon.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) << 10


def test_hostile_bodies_are_refused_within_256_mib(lab, serving):
    cap = memory(serving, "VmSize") + (256 << 20)
    resource.prlimit(serving.daemon.pid, resource.RLIMIT_AS, (cap, cap))
    for body, cause in (("[" * 100_000, "depth"), ("[" + "{}," * 5_000_000, "1000000 values"),
                        (json.dumps({"backends": addresses(200_000)}), "4096")):
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(str(serving.control_socket))
        connection.request("PUT", "/v1/services/big", body)
        response = connection.getresponse()
        assert response.status == 400 and cause in response.read().decode()
        connection.close()
    assert len(serving.cli("service", "list")) == 1


@pytest.mark.thorough(but=["cut"])
@pytest.mark.parametrize("damage", [b"", b"\0" * 300, b'{"format": 1, "overl', b"[]", None],
                         ids=["empty", "zeros", "cut", "other", "deleted"])
def test_damaged_state_loses_no_change_and_stops_no_packet(lab, serving, damage):
    serving.cli("backend", "set", "echo", "10.0.1.11", "--weight", 7)
    with light_load(lab):
        for pattern in ("state.json", "spare.json", "file-*.yaml", "state.json"):
            serving.kill()
            [path] = serving.state_directory.glob(pattern)
            whole = path.read_bytes()
            path.unlink() if damage is None else path.write_bytes(damage)
            serving.start()
            assert backend_field(serving, "weight")["10.0.1.11"] == 7
            assert path.read_bytes() == whole


@pytest.mark.thorough
def test_state_that_is_beyond_repair_is_refused_while_the_program_forwards(lab, serving):
    serving.stop()
    for path in serving.state_directory.glob("*.json"):
        path.write_text("{")
    with light_load(lab), pytest.raises(CommandError, match="state.json .restore it"):
        serving.start()


@pytest.mark.thorough
def test_a_full_disk_refuses_changes_and_loses_none(lab, serving):
    state = serving.state_directory
    serving.stop()
    kept = {path: path.read_bytes() for path in state.iterdir()}
    run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", state)
    try:
        for path, content in kept.items():
            path.write_bytes(content)
        serving.start()
        serving.cli("backend", "set", "echo", "10.0.1.11", "--weight", 7)
        with light_load(lab):
            with pytest.raises(OSError):
                (state / "filler").write_bytes(bytes(2 << 20))
            assert "No space" in refusal(serving, "backend", "set", "echo", "10.0.1.11",
                                         "--weight", 8)
            serving.restart()
            assert backend_field(serving, "weight")["10.0.1.11"] == 7
    finally:
        run("umount", "--lazy", state)


@pytest.fixture
def watching(lab):
    write_config(lab.balancer, {"echo": checked(lab.backends)}, metrics="127.0.0.1:9465")
    lab.balancer.start()
    lab.balancer.cli("ready", "--wait")
    return lab.balancer


def descriptors(balancer):
    return len(os.listdir(f"/proc/{balancer.daemon.pid}/fd"))


def stall(stack, balancer, family, count=1000):
    for _ in range(count):
        client = stack.enter_context(balancer.socket(family, socket.SOCK_STREAM))
        client.connect(("127.0.0.1", 9465) if family == socket.AF_INET
                       else str(balancer.control_socket))
        client.sendall(b"GET /metrics HTTP/1.1\r\nHost: ")


@pytest.mark.thorough
@pytest.mark.parametrize("family, limit", [(socket.AF_UNIX, 4096), (socket.AF_INET, 256)],
                         ids=["api", "metrics"])
def test_1000_stalled_clients_hold_nothing_up(lab, watching, family, limit):
    resource.prlimit(watching.daemon.pid, resource.RLIMIT_NOFILE, (limit, limit))
    before = descriptors(watching)
    with light_load(lab), ExitStack() as stack:
        stall(stack, watching, family)
        assert watching.cli("backend", "drain", "echo", "10.0.1.11")["changed"]
        wait_for_checks(watching, "passed", 20)
        assert not check_counts(watching)["inconclusive"]
    wait_for(lambda: descriptors(watching) < before + 10, "their descriptors to be closed")


@pytest.mark.thorough
def test_a_client_that_asks_without_reading_is_not_buffered(watching):
    with Connection(watching, "127.0.0.1", 9465, timeout=1) as greedy:
        with pytest.raises(OSError):
            greedy.socket.sendall(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 2_000_000)
        assert memory(watching, "RssAnon") < 32 << 20


@pytest.mark.thorough
def test_with_no_descriptor_left_nothing_is_lost_and_all_recovers(lab, watching):
    watching.cli("backend", "set", "echo", "10.0.1.11", "--weight", 7)
    changes = len(health_events(watching))
    limits = resource.prlimit(watching.daemon.pid, resource.RLIMIT_NOFILE)
    with light_load(lab), ThreadPoolExecutor(1) as pool:
        resource.prlimit(watching.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        late = pool.submit(watching.cli, "backend", "set", "echo", "10.0.1.12", "--weight", 8)
        watching.ip("route add 10.9.0.0/16 dev eth0")
        wait_for(lambda: "counts against no backend" in watching.log(), "the checks to notice")
        resource.prlimit(watching.daemon.pid, resource.RLIMIT_NOFILE, limits)
        assert late.result()["changed"]
    assert list(backend_field(watching, "weight").values()) == [7, 8, 100]
    assert len(health_events(watching)) == changes
    wait_for(lambda: watching.api("GET", "/v1/ready")["ready"], "readiness")


@pytest.mark.thorough
def test_50_writers_at_once_all_land_and_outlive_a_crash(lab, serving):
    added = addresses(50)
    with light_load(lab):
        with ThreadPoolExecutor(50) as pool:
            assert all(pool.map(lambda each: serving.cli(
                "backend", "add", "echo", each, "--weight", 0)["changed"], added))
        serving.kill()
        serving.start()
    assert set(added) < set(backend_field(serving, "weight"))
