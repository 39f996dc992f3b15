# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Bad input is refused with its place and cause, and changes nothing."""

import re
import socket
from pathlib import Path

import pytest

from fixtures import own_lab
from lab import VIP4, wait_for
from scenario import add_service_command, names, reached, refusal, service, write_config

pytestmark = pytest.mark.shared_lab
on_one_worker = pytest.mark.xdist_group("refusals")

# Valid, and different from what runs, so that a half-applied file would show.
HEAD = f"""\
interfaces: [eth0]
services:
  echo: {{vips: {VIP4}, ports: 7000, check: none, backends: [10.0.1.11]}}
  last:
    check: none
"""
VALID = f"    vips: {VIP4}\n    ports: 80\n"
TOO_MANY_BACKENDS = ", ".join(f"10.9.{index // 250}.{index % 250 + 1}" for index in range(4097))

# The rest of the last service; the lines that may be blamed; words that the message must hold.
BAD_FILES = {
    "misspelt-key": (VALID + "    backends: [{address: 10.0.1.12, wieght: 1}]\n", [8],
                     ["wieght", '"weight"']),
    "repeated-key": (VALID + "    ports: 81\n", [8], ["ports"]),
    "repeated-service": (VALID + f"  last: {{vips: {VIP4}, ports: 81}}\n", [8], ["last"]),
    "repeated-backend": (VALID + "    backends: [10.0.1.12, 10.0.1.12]\n", [8], ["10.0.1.12"]),
    "bad-vip": ("    vips: 192.0.2.300\n    ports: 80\n", [6], ["192.0.2.300"]),
    "bad-backend": (VALID + "    backends: [web1]\n", [8], ["web1"]),
    "bad-port": (f"    vips: {VIP4}\n    ports: 65536\n", [7], ["65536"]),
    "backward-range": (f"    vips: {VIP4}\n    ports: 90-80\n", [7], ["90-80"]),
    "no-ports": (f"    vips: {VIP4}\n", [4, 5], ["ports"]),
    "clash": (f"    vips: {VIP4}\n    ports: 6990-7010\n", [3, 4, 5, 6, 7], ["echo", "last"]),
    "not-prime": (VALID + "    table_size: 65536\n", [8], ["prime"]),
    "table-past-limit": (VALID + "    table_size: 1048583\n", [8], ["1048573"]),
    "weight-past-limit": (VALID + "    backends: [{address: 10.0.1.12, weight: 65536}]\n", [8],
                          ["65535"]),
    "backends-past-limit": (VALID + f"    backends: [{TOO_MANY_BACKENDS}]\n", [4, 5, 8], ["4096"]),
    "unknown-mode": (VALID + "    forward: snat\n", [8], ["snat", "gue"]),
    "tab": (VALID + "\tforward: l2\n", [8], ["tab"]),
    "no-break-space": (VALID + "    forward:\u00a0l2\n    hash: source\n", [8, 9], ["no-break"]),
    "alias-cycle": (VALID + "    backends: &loop [*loop]\n", [8], []),
}

BAD_COMMANDS = {
    "unknown-service": (["backend", "add", "ehco", "10.0.1.50"], "ehco"),
    "unknown-backend": (["backend", "drain", "echo", "10.0.1.11", "10.0.1.50"], "10.0.1.50"),
    "one-bad-address": (["backend", "add", "echo", "10.0.1.50", "10.0.1"], "10.0.1"),
    "weight": (["backend", "set", "echo", "10.0.1.11", "--weight", 65536], "65535"),
    "not-prime": (["service", "set", "echo", "--table-size", 1000], "prime"),
    "clash": (add_service_command("rival", ports=["6000-8000"]), "echo"),
    "network": (["backend", "add", "echo", "10.0.1.50/24"], "prefix length"),
    "bad-escape": (["service", "set", "echo", "--check-send", r"a\xZ"], "--check-send"),
    "no-vip": (add_service_command("lost", vips=[], ports=[81]), "vip"),
}


def start_serving(lab):
    """Starts a serving daemon, and returns a check that it is still exactly as it was."""
    balancer = lab.balancer
    write_config(balancer, {"echo": service(lab.backends)})
    balancer.start()
    before = balancer.api("GET", "/v1/config")

    def check():
        assert balancer.api("GET", "/v1/config") == before
        assert reached(lab) == names(lab.backends)

    return check


@pytest.fixture(scope="module")
def lasting_lab():
    with own_lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def unchanged(lasting_lab):
    """The tests that get a refusal share one daemon, since each shows that it changed nothing."""
    return start_serving(lasting_lab)


@pytest.fixture
def refusing(lasting_lab, unchanged):
    """That daemon, with the good file loaded afresh."""
    balancer = lasting_lab.balancer
    write_config(balancer, {"echo": service(lasting_lab.backends)})
    balancer.api("POST", "/v1/config/reset")
    balancer.api("POST", "/v1/reload")
    assert "error" not in balancer.api("GET", "/v1/status")["config"]
    return balancer


@on_one_worker
@pytest.mark.parametrize("tail, lines, words", BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file(refusing, unchanged, tail, lines, words):
    path = refusing.config_file
    path.write_text(HEAD + tail)

    for command in (["reload"], ["reload", "--dry-run"], ["config", "check", path]):
        message = refusal(refusing, *command)
        place = re.match(rf"halbach: {re.escape(str(path))}:(\d+):\d+: (.+)", message)
        assert place and int(place[1]) in lines, message
        assert all(word in place[2].replace(",", "") for word in words), message
    unchanged()


def test_the_file_that_the_bad_ones_derive_from_is_good(lab, balancer):
    balancer.config_file.write_text(HEAD + VALID)

    assert balancer.cli("reload")["changed"]


@on_one_worker
@pytest.mark.parametrize("text, cause", [("", "empty"), ("#" * (64 << 20) + "\n" + HEAD, "64 MiB")],
                         ids=["empty", "past-limit"])
def test_a_file_of_the_wrong_size(refusing, unchanged, text, cause):
    refusing.config_file.write_text(text)

    assert cause in refusal(refusing, "reload")
    unchanged()


@on_one_worker
@pytest.mark.parametrize("command, cause", BAD_COMMANDS.values(), ids=BAD_COMMANDS)
def test_a_bad_command(refusing, unchanged, command, cause):
    result = refusing.halbach(*command, check=False)

    assert result.returncode in (1, 2) and cause in result.stderr
    unchanged()


def test_what_people_type_is_understood_and_a_password_is_not_repeated(lab, balancer):
    def said(*words, status=0):
        result = balancer.halbach(*words, check=False)
        assert result.returncode == status, result
        return result.stdout + result.stderr

    add = ["service", "add", "db", "--vip", f"{VIP4}/32,", "192.0.2.11", "--port", "10_000-60_000"]
    change = ["service", "set", "db", "--check-send"]
    shown = said(*add, "--check-send", "s3cret")
    shown += said(*add, "--check-send", "s3cret2", status=1)
    shown += said(*change, r"AUTH s3cret\r\n", "--check-expect", r"\0s3cret")
    shown += said(*change, "AUTH", "s3cret", status=2) + said(*change, "A", "-s3cret", status=2)
    shown += said(*change, "s3cret\udcff", status=2)
    shown += said("service", "set", "db", "--check-send s3cret", status=2)
    said("backend", "add", "db", "10.0.1.11/32,10.0.1.12")
    assert balancer.api("GET", "/v1/config")["services"]["db"] == {
        "vips": [VIP4, "192.0.2.11"], "ports": ["10000-60000"],
        "check": {"send": "AUTH s3cret\r\n", "expect": "hex:00" + b"s3cret".hex()},
        "backends": ["10.0.1.11", "10.0.1.12"]}

    text = said("config", "show")
    balancer.config_file.write_text(text.replace("s3cret", "s3cret3") + "metrics: :9465\n")
    shown += said("reload", "--dry-run") + said("reload") + said("config", "diff")
    shown += said("events") + said("status") + balancer.log()
    assert "check.send changed" in shown and "s3cret" not in shown
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with balancer.socket(family, socket.SOCK_STREAM) as scraper:
            scraper.connect((address, 9465))


@pytest.mark.thorough
def test_a_change_that_cannot_be_stored_is_refused(lab):
    balancer, unchanged = lab.balancer, start_serving(lab)
    # The daemon has a mount namespace of its own, so the host sees none of this.
    state = balancer.state_directory
    balancer.stop()
    balancer.daemon = balancer.spawn(
        "sh", "-c", 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"', state,
        *balancer.daemon_command(), log="halbachd.log")
    wait_for(lambda: balancer.halbach("status", check=False).returncode == 0, "the daemon")
    with pytest.raises(OSError):
        Path(f"/proc/{balancer.daemon.pid}/root{state}/filler").write_bytes(bytes(2 << 20))

    message = refusal(balancer, "backend", "remove", "echo", lab.backends[0].address[4], "--now")

    assert "No space left" in message
    unchanged()
