# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Sync as an operator sees it: readiness, drains, what is shown, and the settings."""

import json
import socket
import time

import pytest

from doctoring import findings
from lab import HALBACH, VIP4, Connection, Datagrams, wait_for
from observing import scrape
from scenario import assert_unmoved, held_flows, refusal, service, write_config
from syncing import (apart, configure, counted, wait_for_count, wait_for_news, wait_for_state,
                     warnings)

pytestmark = pytest.mark.lab(balancers=2)


def echo(backends, **settings):
    return {"echo": service(backends, **settings)}


def readiness(balancer):
    return balancer.api("GET", "/v1/ready")


def test_a_drain_and_a_removal_on_the_standby_wait_for_the_masters_flows(lab, family):
    master, standby = lab.balancers
    leaving = lab.backends[0].address[4]
    configure(lab, echo(lab.backends), family=family)
    lab.route_vips([master])
    with held_flows(lab, 60) as flows:
        wait_for_count(standby, 60)
        left = sum(name == lab.backends[0].name for name in flows.values())
        result = standby.halbach("backend", "drain", "echo", leaving, "--wait", "--timeout", "1s",
                                 check=False)
        assert result.returncode == 3 and f"{left} of them at peers" in result.stderr
        standby.cli("backend", "remove", "echo", leaving)
        standby.restart()
        wait_for_news(standby)
        lab.route_vips([standby])
        assert_unmoved(flows)
        wait_for_count(standby, 60, "flows")
    assert "warning" not in master.halbach("backend", "drain", "echo", leaving, "--wait").stderr
    standby.stop()
    wait_for_state(master, standby, "unreachable")
    result = master.halbach("backend", "drain", "echo", leaving, "--wait")
    assert "a peer is not connected" in result.stderr


def test_a_balancer_is_not_ready_until_it_has_fetched_or_has_waited(lab):
    first, second = lab.balancers
    settings = {"announce": {"table": 100}}
    configure(lab, echo(lab.backends), [first], **settings)
    wait_for(lambda: readiness(first)["ready"], "the wait for a peer to end")
    assert "peer 10.0.1.3 are not known here: Connection refused" in warnings(first)
    lab.route_vips([first])
    with held_flows(lab, 40, kinds=[Connection, Datagrams]):
        with first.paused():
            configure(lab, echo(lab.backends), [second], **settings)
            shown = readiness(second)
            waited = second.peers()[first.address[4]]["lag_ms"]
        assert "fetching" in shown["reason"] or waited > 4000
        wait_for(lambda: readiness(second)["ready"], "the fetch")
        wait_for_count(second, 40)
    first.kill()
    second.restart()
    assert readiness(second)["ready"] and second.ip_json("route show table 100")
    result = second.halbach("backend", "drain", "echo", lab.backends[0].address[4], "--wait",
                            "--timeout", "1s", check=False)
    assert result.returncode == 3


@pytest.mark.thorough
def test_each_peer_its_lag_and_what_differs_is_shown(lab):
    first, second = lab.balancers
    name = second.address[4]
    configure(lab, echo(lab.backends[:2]), metrics=":9465")
    wait_for_news(first)
    assert not findings(first) and "agree" in first.halbach("status").stdout
    lab.route_vips([second])
    second.cli("backend", "add", "echo", lab.backends[2].address[4])
    with held_flows(lab):
        wait_for(lambda: first.peers()[name]["differing"] == ["echo"], "a difference")
        assert "differ in echo" in first.halbach("status").stdout
        assert any(each["subject"] == name and "differ in echo" in each["problem"]
                   for each in findings(first, severity="note"))
        metrics = scrape(first)
        assert metrics[f'sync_service_differs{{peer="{name}",service="echo"}}'] == 1
        assert metrics[f'sync_peer_synced{{peer="{name}"}}'] == 1
        wait_for(lambda: "other settings in service echo" in warnings(first)
                 and f"backend {lab.backends[2].address[4]} of" in warnings(first), "warnings",
                 timeout=30)
        first.cli("backend", "add", "echo", lab.backends[2].address[4])
        wait_for(lambda: not warnings(first) and counted(first) == 100, "the flows")
    with apart(second):
        wait_for_state(first, second, "unreachable")
        assert scrape(first)[f'sync_peer_lag_seconds{{peer="{name}"}}'] > 2
        assert "does not answer" in findings(first)[0]["problem"]


def test_a_key_is_the_same_however_it_is_saved_and_shows_nowhere(lab):
    first, second = lab.balancers
    key = "correct horse battery staple"
    first.key_file.write_text(key)
    second.key_file.write_bytes(f"\ufeff{key} \r\n\r\n".encode())
    configure(lab, echo(lab.backends), metrics=":9465")
    wait_for_news(first, second)
    shown = [first.halbach(*form, *words, check=False) for form in ([], ["--json"])
             for words in (["status"], ["doctor"], ["events"], ["config", "show"], ["stats"])]
    assert "sync" in shown[3].stdout and "every user may read the key" in shown[1].stdout
    stored = [each.read_text() for each in first.state_directory.iterdir() if each.is_file()]
    assert "horse" not in json.dumps([str(shown), scrape(first), first.log(), stored])


def test_a_key_is_read_by_a_reload_and_a_missing_one_stops_no_forwarding(lab):
    first, second = lab.balancers
    configure(lab, echo(lab.backends))
    lab.route_vips([first])
    with held_flows(lab, 20) as flows:
        key = first.key_file.read_text()
        first.key_file.unlink()
        assert "No such file" in refusal(first, "reload")
        first.cli("backend", "drain", "echo", lab.backends[0].address[4])
        wait_for_news(first, second)
        first.restart()
        assert "sync is suspended" in warnings(first) and readiness(first)["ready"]
        assert_unmoved(flows)
        first.key_file.write_text(key)
        first.cli("reload")
        wait_for_news(first, second)
        wait_for_count(second, 20)
        second.key_file.unlink()
        second.restart()
        assert counted(second) == 20


@pytest.mark.thorough
def test_settings_that_the_fingerprint_leaves_out_are_compared_too(lab):
    first, second = lab.balancers
    configure(lab, echo(lab.backends, ports=[80, 443]), [first])
    for settings, same in [({"ports": [80]}, False), ({"ports": [443, 80]}, True),
                           ({"ports": [80, 443], "idle": {"tcp": "1m"}}, False)]:
        configure(lab, echo(lab.backends, **settings), [second])
        wait_for_news(first)
        wait_for(lambda: (first.peers()[second.address[4]]["differing"] == []) == same, settings)


def test_a_master_whose_daemon_restarts_stays_ready_though_its_peer_is_away(lab):
    master = lab.balancer
    configure(lab, echo(lab.backends), [master])
    lab.route_vips([master])
    wait_for(lambda: readiness(master)["ready"], "the wait for a peer to end")
    with held_flows(lab, 4):
        wait_for_count(master, 4, "flows")
        master.restart()
        assert readiness(master)["ready"]


@pytest.mark.thorough
def test_a_drain_on_the_standby_waits_for_a_half_closed_download(lab):
    master, standby = lab.balancers
    configure(lab, echo(lab.backends[:1]))
    lab.route_vips([master])
    with Connection(lab.client, VIP4) as connection:
        connection.socket.sendall(b"download 200000000\n")
        connection.socket.shutdown(socket.SHUT_WR)
        # A busy machine takes seconds to make the answer, and no drain waits for silence.
        assert connection.socket.recv(1 << 20)
        wait_for_news(standby)
        drain = standby.spawn(HALBACH, "--socket", standby.control_socket, "backend", "drain",
                              "echo", lab.backends[0].address[4], "--wait", log="drain.log")
        for _ in range(150):
            assert connection.socket.recv(1 << 20)
            time.sleep(0.02)
        assert drain.poll() is None
    assert drain.wait(60) == 0


@pytest.mark.lab(balancers=1, backends=1)
def test_bad_settings_are_refused(lab, serving):
    short, peer = serving.directory / "short.key", "10.0.1.3"
    short.write_text("secret\n")
    good = serving.sync_with([])["key_file"]
    for settings, message in [
            ({"peers": peer}, '"key_file" is required'),
            ({"peers": [peer, peer], "key_file": good}, "listed twice"),
            ({"peers": [peer, "2001:db8:1::3"], "key_file": good}, "one family"),
            ({"peers": VIP4, "key_file": good}, "is a VIP"),
            ({"peers": [f"10.0.2.{n}" for n in range(1, 34)], "key_file": good}, "limit of 32"),
            ({"peers": peer, "key_file": "my-secret"}, "absolute"),
            ({"peers": peer, "key_file": str(short)}, "at least 16"),
            ({"peers": peer, "key_file": "/dev/urandom"}, "not a regular file")]:
        write_config(serving, echo(lab.backends), sync=settings)
        refused = refusal(serving, "reload")
        assert message in refused and "secret" not in refused
    assert serving.cli("status")["sync"] is None
    write_config(serving, echo(lab.backends), sync={"peers": peer, "key_file": "/elsewhere/key"})
    assert serving.run(HALBACH, "config", "check", serving.config_file).returncode == 0


@pytest.mark.lab(balancers=3)
@pytest.mark.thorough
def test_a_list_need_not_name_this_host_and_a_third_balancer_is_named(lab):
    first, second, third = lab.balancers
    configure(lab, echo(lab.backends), [first], [second])
    configure(lab, echo(lab.backends), [second], [first])
    wait_for_news(first, second)
    assert warnings(first) == warnings(second) == ""
    configure(lab, echo(lab.backends), [second, third])
    wait_for(lambda: "lists other balancers" in warnings(first)
             and first.cli("status")["sync"]["unlisted"] == third.address[4], "a complaint")
    wait_for_state(third, first, "unreachable")


@pytest.mark.lab(balancers=3)
@pytest.mark.thorough
def test_silent_flows_outlive_the_balancer_that_carried_them_and_its_first_heir(lab):
    first, second, third = lab.balancers
    configure(lab, echo(lab.backends[:1]), [first, second])
    lab.route_vips([first])
    with held_flows(lab, 40) as flows:
        wait_for_count(second, 40)
        lab.power_off(first)
        configure(lab, echo([{"address": lab.backends[0].address[4], "state": "draining"},
                             *lab.backends[1:]]), [second, third])
        wait_for_count(third, 40)
        lab.power_off(second)
        lab.route_vips([third])
        assert_unmoved(flows)
