# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the commands print, and how they exit."""

import pytest

from lab import HALBACH, HALBACHD, VIP4, VIP6, Datagrams, wait_for
from scenario import (add_service, add_service_command, addresses, backend_field, drops, events,
                      fingerprint, held_flows, interface, is_answered, names, reached, refusal)

pytestmark = pytest.mark.shared_lab


def test_repeating_a_change_succeeds_and_says_that_nothing_changed(lab, balancer):
    address = lab.backends[0].address[4]
    for command in (add_service_command(),
                    ["service", "set", "echo", "--forward", "ipip"],
                    ["backend", "add", "echo", address],
                    ["backend", "set", "echo", address, "--weight", 5],
                    ["backend", "drain", "echo", address],
                    ["backend", "enable", "echo", address],
                    ["backend", "remove", "echo", address, "--now"],
                    ["service", "remove", "echo"]):
        first, second = balancer.cli(*command), balancer.cli(*command)
        assert (first["changed"], second["changed"]) == (True, False), command
        assert first["changes"] and not second["changes"], command


def test_status_describes_what_runs(lab):
    serving = lab.balancer
    serving.config_file.write_text("interfaces: [eth0]\n")
    serving.start()
    add_service(serving, lab.backends)

    status = serving.cli("status")

    assert status["running"] and status["version"]
    assert status["config"] == {"file": str(serving.config_file), "overlay": True}
    assert status["flows"]["capacity"] == 2_000_000
    [shown] = status["services"]
    assert (shown["name"], shown["vips"], shown["forward"]) == ("echo", [VIP4, VIP6], "gue")
    assert [each["address"] for each in shown["backends"]] == addresses(lab.backends)
    for backend in shown["backends"]:
        assert (backend["service"], backend["state"], backend["weight"]) == ("echo", "up", 100)
        assert backend["share"] == pytest.approx(1 / 3, abs=0.001)


def test_json_output_is_what_the_api_answers(lab, serving):
    """The other tests read most of these from the API, which is quicker."""
    serving.cli("backend", "drain", "echo", lab.backends[0].address[4])
    with held_flows(lab, 10, kinds=[Datagrams]):
        with Datagrams(lab.client, VIP4, 1) as unserved:
            unserved.socket.send(b"x")
        wait_for(lambda: drops(serving)["no_service"], "a drop")
        wait_for(lambda: sum(backend_field(serving, "flows").values()) == 10, "the flows")

        listed = serving.cli("backend", "list", "echo")
        assert listed[0].keys() == serving.api("GET", "/v1/backends")[0].keys()
        for field in ("state", "weight", "flows", "packets", "since", "reason", "path"):
            assert [each[field] for each in listed] == [*backend_field(serving, field).values()]
        assert [each["share"] for each in listed] == pytest.approx([0, 0.5, 0.5], abs=0.001)
        stats = serving.cli("stats")
        assert (stats["drops"], stats["events"]) == (drops(serving), events(serving))
        assert serving.cli("status")["interfaces"] == [interface(serving)]
        assert serving.cli("table", "echo")["fingerprint"] == fingerprint(serving)


def test_plain_output_names_the_facts_and_has_no_colour_in_a_pipe(lab, serving):
    first = lab.backends[0].address[4]
    serving.cli("backend", "drain", "echo", first)
    second = lab.backends[1].address[4]
    for command, facts in (
            ([], ["eth0", "native", "echo", VIP4, first, "draining"]),
            (["service", "list"], ["echo", VIP4, "7000"]),
            (["backend", "list"], ["echo", first, "draining", second, "up"]),
            (["table", "echo"], [serving.cli("table", "echo")["fingerprint"], second]),
            (["which", "udp", "[2001:db8:c::2]:1", f"[{VIP6}]:7000"], ["echo", "10.0.1.1"]),
            (["stats"], [second])):
        shown = serving.halbach(*command).stdout
        assert all(fact in shown for fact in facts) and "\033" not in shown, shown


@pytest.mark.lab()
def test_backend_add_prints_a_receiver_command_that_works(lab, balancer):
    balancer.cli(*add_service_command())
    backend = lab.add_backend()
    backend.start_echo()

    shown = balancer.halbach("backend", "add", "echo", backend.address[4]).stdout
    [line] = [line for line in shown.splitlines() if "halbach receiver add" in line]
    words = line[line.index("receiver add"):].split()
    words[words.index("--dev") + 1] = "eth0"
    backend.run(HALBACH, *words)

    assert reached(lab, VIP4) == reached(lab, VIP6) == {backend.name}


def test_a_removed_service_stops_forwarding(lab, serving):
    assert reached(lab) == names(lab.backends)

    serving.cli("service", "remove", "echo")

    assert serving.cli("service", "list") == []
    assert not is_answered(lab)


def test_the_socket_may_come_from_the_environment(lab, serving):
    shown = serving.run("env", f"HALBACH_SOCKET={serving.control_socket}", HALBACH, "status")

    assert "echo" in shown.stdout


@pytest.mark.lab(backends=0)
def test_with_no_daemon_a_change_names_the_socket(lab):
    message = refusal(lab.balancer, "backend", "add", "echo", "10.0.1.11")

    assert str(lab.balancer.control_socket) in message


@pytest.mark.lab(backends=0)
def test_help_succeeds_and_misuse_exits_with_2(lab):
    balancer = lab.balancer
    assert "--interface" in balancer.run(HALBACHD, "--help").stdout
    assert balancer.run(*balancer.daemon_command("--bogus"), check=False).returncode == 2
    for command in ([], ["service"], ["backend"], ["config"], ["service", "add"]):
        assert balancer.halbach(*command, "--help").stdout, command
    for command in (["bogus"], ["status", "--bogus"], ["backend", "bogus"], ["backend", "add"],
                    ["which", "tcp"], ["table"]):
        result = balancer.halbach(*command, check=False)
        assert result.returncode == 2 and result.stderr, command
