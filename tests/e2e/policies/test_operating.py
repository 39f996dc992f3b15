# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The policies as an operator uses them, beside health checks."""

import json
from functools import partial

import pytest

from checking import add_checked, check_counts, wait_all, wait_for_checks, wait_state
from lab import ECHO_PORT, HALBACH, LAN, VIP4, VIP6, Connection, endpoint, run, wait_for
from scenario import (add_service, assert_dropped, held_flows, is_answered, light_load, named,
                      reached, refusal, service, write_config)


def blocked(balancer):
    return [each["prefix"] for each in balancer.cli("block", "list")]


def test_blocks(lab, serving):
    client = lab.client.address[4]
    with held_flows(lab, 1, vips=[VIP4]) as flows:
        assert serving.cli("block", f"::ffff:{client}",
                           "2001:DB8:bad::1/48,203.0.113.9/24")["changed"]
        [flow] = flows
        flow.send()
        assert_dropped(lab, "blocked")
        assert is_answered(lab, VIP6)
        assert not serving.cli("block", client)["changed"]
        assert f"halbach unblock {client}" in serving.halbach(
            "which", "tcp", flow.source, flow.destination).stdout
        assert "3 blocked" in serving.halbach("status").stdout
        serving.cli("config", "reset")
        add_service(serving, lab.backends)
        serving.cli("detach")
        serving.restart()
        assert blocked(serving) == [client, "203.0.113.0/24", "2001:db8:bad::/48"]
        assert_dropped(lab, "blocked")
    assert "part of 203.0.113.0/24" in refusal(serving, "unblock", client, "203.0.113.9")
    assert "is not blocked" in serving.cli("unblock", "10.9.9.9")["warnings"][0]
    serving.cli("block", client, "--for", "1s")
    wait_for(lambda: client not in blocked(serving), "the block to end")
    wait_for(lambda: is_answered(lab), "an answer")
    assert "no end" in serving.halbach("block", "list").stdout


@pytest.mark.shared_lab
def test_bad_blocks_change_nothing(serving):
    for words, message in ((["10.0.0.1", "10.0.0.300"], "not an IP address"),
                           (["10.0.0.0/33"], "prefix length"), (["10.0.0.1", "--for", "0"], "1s"),
                           (["10.0.0.1", "--for", "10"], "not a duration")):
        assert message in refusal(serving, "block", *words)
    many = [f"11.{number >> 16}.{number >> 8 & 255}.{number & 255}" for number in range(65537)]
    assert "limit of 65536" in refusal(serving, "block", *many)
    assert serving.halbach("block", "--for", "1h", "list", check=False).returncode == 2
    assert not blocked(serving)


@pytest.mark.thorough(but=["gue"])
@pytest.mark.parametrize("forward", ["gue", "l2", "nat"])
def test_checks_are_never_affected(lab, balancer, forward):
    add_checked(balancer, lab.backends, check={"port": ECHO_PORT, "type": "tcp"}, forward=forward,
                rate_limit="1/h", deny=["0.0.0.0/0", "::/0"])
    wait_all(balancer)
    balancer.cli("block", "0.0.0.0/0", "::/0")
    wait_for_checks(balancer, "passed", 20)
    assert not check_counts(balancer)["failed"]
    assert_dropped(lab, "blocked")


@pytest.mark.thorough(but=["gue"])
@pytest.mark.parametrize("forward", ["gue", "nat"])
def test_a_backend_that_is_down_loses_its_clients(lab, balancer, forward):
    add_checked(balancer, lab.backends, check={"port": ECHO_PORT, "type": "tcp"}, forward=forward,
                persist="1h")
    wait_all(balancer)
    kind = partial(Connection, seen_as=balancer.address[4] * (forward == "nat"))
    [first] = reached(lab, kind=kind)
    named(lab, first).kill_processes()
    wait_state(balancer, named(lab, first), "down")
    [second] = reached(lab, kind=kind)
    named(lab, first).start_echo()
    wait_state(balancer, named(lab, first), "up")
    assert second != first and reached(lab, kind=kind) == {second}
    assert f"{lab.client.address[4]}  {named(lab, second).address[4]}  persistent" in \
        balancer.halbach("flows").stdout


@pytest.mark.thorough
def test_a_waiting_drain_waits_for_clients(lab, balancer):
    add_service(balancer, lab.backends, persist="1h", drain_timeout="4s")
    with Connection(lab.client, VIP4) as connection:
        first = connection.ask()
    result = balancer.halbach("backend", "drain", "echo", named(lab, first).address[4], "--wait")
    assert "1 persistent client may open more flows" in result.stderr
    assert first not in reached(lab)


def test_turning_everything_on_and_off_loses_no_packet(lab, serving):
    with light_load(lab):
        for words in (["--persist", "1m", "--quic", "true"], ["--rate-limit", "1/h"],
                      ["--balance", "least-connections", "--deny", LAN.cidr(4)],
                      ["--persist", "off", "--quic", "false", "--rate-limit", "off", "--deny", "",
                       "--balance", "hash"]):
            assert serving.cli("service", "set", "echo", *words)["changed"]
        [busiest, *_] = serving.cli("top", "--clients", "--interval", "300ms")["clients"]
    assert busiest["service"] == "echo" and .3 < busiest["share"] < .7
    assert len(reached(lab)) == 3


def test_settings_come_back_as_they_were_given(lab):
    backends = [{"address": lab.backends[0].address[4], "server_id": "00C4605E"}]
    write_config(lab.balancer, {"echo": service(
        backends, persist="600s", persist_prefix={"ipv4": "/24"}, quic="Yes", rate_limit="20 / Min",
        allow="10.0.0.9/8, 10.0.0.0/8", deny=[f"10.1.0.{number}" for number in range(100)])})
    lab.balancer.start()
    shown = lab.balancer.api("GET", "/v1/services/echo")
    assert (shown["persist"], shown["persist_prefix"], shown["rate_limit"], shown["allow"],
            shown["backends"][0]["server_id"]) == (
        "10m", {"ipv4": 24, "ipv6": 64}, "20/m", ["10.0.0.0/8"], "00c4605e")
    assert not lab.balancer.api("PUT", "/v1/services/echo", shown)["changed"]
    assert "persist 10m; rate_limit 20/m; quic; allow has 1 prefix; deny has 100 prefixes" in \
        lab.balancer.halbach("status").stdout
    lab.balancer.cli("backend", "set", "echo", backends[0]["address"], "--server-id", "123456")
    lab.balancer.config_file.write_text(lab.balancer.halbach("config", "show").stdout)
    lab.balancer.restart()
    assert not lab.balancer.cli("config", "diff")["changes"]
    assert lab.balancer.cli("which", "udp", "10.2.0.1:1", endpoint(VIP4, ECHO_PORT),
                            "--connection-id", "0712345600000000")["reason"] == "server_id"


@pytest.mark.parametrize("settings, message", [
    ({"rate_limit": 100}, "not a rate like 100/s"), ({"rate_limit": "0/s"}, "1 to 1000000"),
    ({"rate_limit": "5/s", "tracking": "tcp"}, "which UDP flows are new"),
    ({"quic": True, "protocols": "tcp"}, "add udp"), ({"persist": "10ms"}, "outside the limits"),
    ({"balance": "least-connections", "tracking": False}, "tracking must be true"),
    ({"persist": "1m", "second_chance": True}, "use sync instead"),
    ({"allow": ""}, "it lists nobody"), ({"deny": "/etc/deny.txt"}, "not a file"),
    ({"deny": "10.0.0.0/8 11.0.0.0/8"}, "put commas between"),
    ({"balance": "least-connections", "hash": "source"}, "use persist"),
    ({"allow": "example.com"}, "not an IP address"), ({"persist_prefix": {"ipv4": 33}}, "1 to 32"),
    ({"backends": [{"address": "10.0.1.11", "server_id": "abc"}]}, "pairs of hexadecimal digits"),
    ({"backends": [{"address": "10.0.1.11", "server_id": "ab"},
                   {"address": "10.0.1.12", "server_id": "abcd"}]}, "could name both")], ids=str)
def test_refused_settings(settings, message):
    text = json.dumps({"interfaces": "eth0", "services": {"echo": {**service(), **settings}}})
    result = run(HALBACH, "config", "check", "-", stdin=text, check=False)
    assert result.returncode == 1 and message in result.stderr
