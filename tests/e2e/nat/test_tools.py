# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What the commands, the API and the metrics say of NAT."""

import json
import re
import socket
from contextlib import ExitStack

import pytest

from doctoring import cure, findings
from lab import (ECHO_PORT, FAR, OUTSIDE, ROOT, VIP, VIP4, Connection, Datagrams, run,
                 start_echo, wait_for)
from observing import Terminal, capturing, fetch, scrape
from scenario import (add_service_command, drops, refusal, service, status_without_daemon, which,
                      write_config)
from translating import only_ports_outside

pytestmark = pytest.mark.shared_lab

FIRST = f"10.0.1.11:{ECHO_PORT}"
SECOND = f"10.0.1.12:{ECHO_PORT}"


def start(lab, services, **settings):
    write_config(lab.balancer, services, metrics="127.0.0.1:9465", **settings)
    lab.balancer.start()
    return lab.balancer


def translated(backends, port=80, forward="nat", **settings):
    return service(backends, ports=[port], forward=forward, **settings)


def exchange(flow):
    """Gives the address that the backend sees."""
    flow.socket.send(b"x\n")
    return flow.socket.recv(100).split()[1].decode()


def warnings(balancer):
    return "\n".join(balancer.api("GET", "/v1/status")["warnings"])


def notes(host, *options):
    return {(each["check"], each["subject"]): each
            for each in findings(host, *options, severity="note")}


def test_flows_lists_and_filters_sessions(lab):
    balancer = start(lab, {"web": translated([FIRST]), "plain": service(lab.backends),
                           "other": translated(["10.0.1.12"], 81, backend_port=ECHO_PORT)})

    def clients(*words):
        return {each["client"] for each in balancer.cli("flows", *words)["flows"]}

    assert balancer.halbach("flows").stdout == "no sessions\n"
    with Connection(lab.client, VIP4, 80) as tcp, Datagrams(lab.client, VIP[6], 81) as udp:
        assert exchange(tcp) == exchange(udp) == balancer.address[4]
        first, second = balancer.cli("flows")["flows"]
        assert first.pop("idle_ms") < 60_000
        source = first.pop("source")
        assert first == {"service": "web", "protocol": "tcp", "client": tcp.source,
                         "vip": tcp.destination, "address": "10.0.1.11", "port": ECHO_PORT,
                         "state": "established"}
        assert source in run("ip", "netns", "exec", lab.backends[0].netns, "ss", "-Htn"
                             ).stdout.replace("[::ffff:", "").replace("]", "")
        assert (second["protocol"], second["client"], second["port"], second["state"]) == (
            "udp", udp.source, ECHO_PORT, "open")
        assert balancer.halbach("flows", "web").stdout.splitlines()[1].split()[:7] == [
            "web", "tcp", tcp.source, tcp.destination, source, FIRST, "established"]
        assert clients("other") == clients("--backend", SECOND) == {udp.source}
        assert clients("--client", OUTSIDE.cidr(6)) == {udp.source}
        assert clients("--backend", "10.0.1.11") == {tcp.source}
        assert clients("--client", OUTSIDE.cidr(4)) == {tcp.source}
        assert not clients("--backend", "10.0.1.11:1") | clients("web", "--backend", SECOND)
        cut = balancer.cli("flows", "--limit", 1)
        assert (cut["total"], cut["truncated"], len(cut["flows"])) == (2, True, 1)
        assert "1 of 2 sessions are shown" in balancer.halbach("flows", "--limit", 1).stdout
    wait_for(lambda: balancer.cli("flows", "web")["flows"][0]["state"] == "closed", "the close")
    assert "only NAT sessions and persistent clients" in refusal(balancer, "flows", "plain")
    assert "no service" in refusal(balancer, "flows", "absent")
    for flag in ("limit", "client", "backend"):
        assert flag in refusal(balancer, "flows", f"--{flag}", "1000000")


def test_a_balancer_without_nat_shows_none_of_it(lab):
    balancer = start(lab, {"plain": service(lab.backends)})
    assert "No service uses NAT or persist" in balancer.halbach("flows").stdout
    assert balancer.cli("status")["nat"] is None and "NAT" not in balancer.halbach("status").stdout
    assert not [name for name in scrape(balancer) if re.match("nat_|backend_(reply|source)", name)]
    assert balancer.cli("backend", "list")[0]["port"] is None


def test_instances_on_one_host_are_told_apart(lab):
    idle = "10.0.1.11:1"
    balancer = start(lab, {"web": translated([FIRST, idle], check="tcp"),
                           "plain": service(lab.backends[:1])})
    wait_for(lambda: [each["state"] for each in balancer.cli("backend", "list", "web")]
             == ["down", "up"], "the checks")
    with Connection(lab.client, VIP4, 80) as flow:
        exchange(flow)
        answer = which(balancer, flow)
        ours = f'{{service="web",backend="{FIRST}"}}'
        page = wait_for(lambda: (page := scrape(balancer))["nat_sessions"] and page, "a sweep")
        [listed] = balancer.api("GET", f"/v1/backends?address={FIRST}")
        status = balancer.halbach("status").stdout
    assert (answer["backend"], answer["address"], answer["port"]) == (FIRST, "10.0.1.11", ECHO_PORT)
    assert [each["port"] for each in balancer.api("GET", "/v1/backends?address=10.0.1.11")] == [
        None, 1, ECHO_PORT]
    assert set(balancer.cli("table", "web")["slots"]) == {FIRST}
    assert (idle, "10.0.1.11", 1) in [(each["backend"], each["address"], each["port"])
                                      for each in balancer.cli("events") if "backend" in each]
    assert page[f"backend_reply_bytes_total{ours}"] == listed["reply_bytes"] > 0
    assert page[f"backend_source_ports{ours}"] == listed["source_ports"] > 30_000
    assert page[f"backend_source_ports_used{ours}"] == page["nat_sessions"] == 1
    assert page[f'backend_reply_packets_total{{service="web",backend="{idle}"}}'] == 0
    assert 'backend_flows{service="plain",backend="10.0.1.11"}' in page
    assert not [name for name in page if "plain" in name and re.search("reply|source", name)]
    assert re.search(rf"^NAT: 1 sessions, rated for \d+; {listed['reply_packets']} packets "
                     ".*10.0.1.2$", status, re.M)
    assert f"  {idle} " in status and f"  {FIRST} " in balancer.halbach("stats").stdout
    [down] = findings(balancer)
    assert down["subject"] == idle
    assert "doctor --port 1 --protocol tcp --forward nat --from 10.0.1.2 " in down["fix"]

    text = fetch(balancer, 9465, "/metrics")[1]
    run("promtool", "check", "metrics", stdin=text)
    documented = (ROOT / "docs/monitoring.md").read_text()
    assert not [name for name in re.findall(r"TYPE halbach_(\w+)", text)
                if f"`{name}`" not in documented]
    assert not balancer.api("PUT", "/v1/services/web",
                            balancer.api("GET", "/v1/services/web"))["changed"]


def test_which_and_top(lab):
    balancer = start(lab, {"web": translated([FIRST]), "plain": service(lab.backends[:1])})
    shown = balancer.halbach("which", "tcp", "198.51.100.2:1", f"{VIP4}:80").stdout
    assert "no NAT session" in shown and f"would go to {FIRST}, from a source address" in shown
    terminal = Terminal(balancer, "halbach top --interval 200ms")
    with Connection(lab.client, VIP4, 80) as flow:
        exchange(flow)
        answer = which(balancer, flow)
        wait_for(lambda: exchange(flow) and re.search(
            rf"^NAT: 1 sessions of \S+ +replies: [1-9].*^web/{FIRST} +up +100.0%( +[1-9]\S*){{4}}",
            terminal.tmux("capture-pane", "-p"), re.M | re.S), "replies in top")
    session, lines = answer["session"], "\n".join(answer["explanation"])
    assert (answer["reason"], session["state"]) == ("flow", "established")
    assert f"sees it as from {session['source']} to {FIRST}" in lines
    assert "NAT session, established" in lines and "by nat, out of eth0" in lines


def test_capture_has_both_directions(lab):
    balancer = start(lab, {"web": translated([FIRST]), "other": translated([SECOND], 81)})
    lab.client.ip(f"address add {OUTSIDE.interface_address(4, 9)} dev eth0")
    one, two = OUTSIDE.address(4, 2), OUTSIDE.address(4, 9)
    web, other = (f"forwarded service=web backend={FIRST}",
                  f"forwarded service=other backend={SECOND}")
    for options, expected in (
            (["--service", "web"], [(web, one), (web, "10.0.1.11")]),
            (["--client", two], [(other, two), (other, "10.0.1.12")]),
            (["--drops"], [(f"dropped reason=ttl_exceeded service=web backend={FIRST}", one)])):
        with capturing(balancer, *options, fields=["ip.src"]) as packets:
            for port, source in ((80, one), (81, two)):
                with Datagrams(lab.client, VIP4, port, source_address=source) as flow:
                    exchange(flow)
            if "--drops" in options:
                with Datagrams(lab.client, VIP4, 80) as flow:
                    flow.socket.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 2)
                    flow.socket.send(b"x")
                wait_for(lambda: drops(balancer)["ttl_exceeded"], "the drop")
        assert packets == expected


@pytest.mark.parametrize("drop, early, remedy", [
    ("nat_ports_full", rf"web: backend {FIRST} has \d+ of its 50 source ports", "nat.source"),
    ("nat_sessions_full", r"^\d+ NAT sessions are in use, .* rated for", "raise nat.sessions")],
    ids=["ports", "sessions"])
def test_running_out_is_warned_of_early_and_then_by_its_drop(lab, drop, early, remedy):
    ports = drop == "nat_ports_full"
    if ports:
        lab.balancer.sysctl(only_ports_outside(1074, 65535))
    balancer = start(lab, {"web": translated([FIRST])}, nat={"sessions": 10_000 if ports else 50})
    room = 50 if ports else balancer.cli("status")["nat"]["capacity"]
    with ExitStack() as stack:
        def fill(count):
            for _ in range(count):
                flow = stack.enter_context(Datagrams(lab.client, VIP4, 80))
                # Sessions of one exchange would give way.
                exchange(flow)
                exchange(flow)

        fill(room // 2)
        wait_for(lambda: balancer.cli("status")["nat"]["sessions"] == room // 2, "a sweep")
        assert not warnings(balancer)
        fill(room // 3)
        warning = wait_for(lambda: warnings(balancer), "the early warning")
        assert re.search(early, warning) and remedy in warning and drop not in warning

        def overflow():
            for _ in range(10):
                stack.enter_context(Datagrams(lab.client, VIP4, 80)).socket.send(b"x")
            return f"dropped as {drop}" in warnings(balancer)

        wait_for(overflow, "the warning of drops")
        problems = {each["check"]: each for each in findings(balancer)}
    assert remedy in problems["status"]["fix"] and "idle.udp" in problems["status"]["fix"]
    assert ("nat_source" in problems) == ports


def test_the_alerts_fire_when_ports_or_sessions_run_out(tmp_path):
    series = {"halbach_nat_sessions_held": "70x10 90x10",
              "halbach_nat_sessions_capacity": "100x21",
              "halbach_backend_source_ports_used": "70x10 90x10",
              "halbach_backend_source_ports": "100x21",
              'halbach_drops_total{reason="nat_ports_full"}': "0x10 1+1x10",
              'halbach_drops_total{reason="no_session"}': "0+9x21"}
    names = "HalbachNatFull", "HalbachNatPortsLow", "HalbachNatSessionsLow"
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(ROOT / "docs/examples/alerts.yml")], "evaluation_interval": "30s",
        "tests": [{"interval": "30s",
                   "input_series": [{"series": key, "values": series[key]} for key in series],
                   "promql_expr_test": [
                       {"expr": query, "eval_time": "5m", "exp_samples": []},
                       {"expr": query, "eval_time": "10m", "exp_samples": [
                           {"labels": f'{{alertname="{name}"}}', "value": 1}
                           for name in names]}]}]}))
    run("promtool", "test", "rules", tmp_path / "test.yml")


@pytest.mark.lab(backends=1)
@pytest.mark.parametrize("forward, advice", [
    ("nat", "can reach every source address.*security groups.*proxy_protocol"),
    ("dnat", "route their replies through this balancer")])
def test_lost_replies_get_the_advice_of_nat(lab, balancer, forward, advice):
    [backend] = lab.backends
    backend.ip(f"route add blackhole {balancer.address[4]}", "route del default")
    shown = balancer.halbach(*add_service_command(backends=[backend], vips=[VIP4],
                                                  forward=forward)).stdout
    assert ("route its replies through this balancer (10.0.1.2)" in shown) == (forward == "dnat")
    with ExitStack() as stack:
        for _ in range(10):
            waiting = stack.enter_context(lab.client.socket(socket.AF_INET, socket.SOCK_STREAM))
            waiting.setblocking(False)
            waiting.connect_ex((VIP4, ECHO_PORT))
        assert re.search(advice, wait_for(lambda: warnings(balancer), "a warning"))
        shown += balancer.halbach("doctor", check=False).stdout
    assert "handshakes do not complete" in shown and not re.search("receiver|uRPF|--vip", shown)


@pytest.mark.lab(backends=1)
def test_doctor_on_a_balancer(lab):
    balancer = lab.balancer
    beside = lab.add_backend(FAR)
    beside.start_echo()
    lab.plug(balancer, "eth1", FAR, 2)
    balancer.ip("link set eth0 mtu 1400")
    balancer.sysctl({"net.ipv4.ip_forward": 0, **only_ports_outside(2000, 65535)})
    start_echo(balancer, [ECHO_PORT])
    start(lab, {"web": translated([FIRST]), "far": translated([beside], 81, backend_port=ECHO_PORT),
                "own": translated([balancer], 82, backend_port=ECHO_PORT),
                "kept": translated([FIRST], 83, "dnat", vips=[VIP4])})

    problems = findings(balancer)
    assert {each["check"] for each in problems} == {"nat_source"}
    assert "only 976 ports" in problems[0]["problem"]
    balancer.run("sh", "-c", problems[0]["fix"])
    wait_for(lambda: not findings(balancer), "the fix to work", timeout=30)
    found = notes(balancer)
    assert {key for key in found if key[0] != "idle"} == {
        ("nat_source", "10.0.1.2"), ("nat_source", "10.0.2.2"), ("detour", "eth1"),
        ("dnat", "kept"), ("forwarding", "IPv4")}
    assert "add eth1 to interfaces" in found["detour", "eth1"]["fix"]
    balancer.sysctl({"net.ipv4.ip_forward": 1})
    assert ("forwarding", "IPv4") not in notes(balancer)

    for port, way in ((81, "through the detour and out of eth1"), (82, "is this host")):
        with Connection(lab.client, VIP4, port) as flow:
            exchange(flow)
            assert way in which(balancer, flow)["explanation"][-1]
    balancer.stop()
    assert [each["name"] for each in status_without_daemon(balancer)["interfaces"]] == ["eth0"]


@pytest.mark.lab(backends=0)
def test_doctor_on_a_backend(lab):
    backend = lab.add_backend()
    nat = "--forward", "nat", "--port", ECHO_PORT
    [finding] = findings(backend, *nat)
    assert finding["check"] == "listener" and "VIP" not in finding["fix"]
    backend.start_echo()
    assert not findings(backend, *nat, "--vip", VIP4, "--from", "10.0.1.2")
    assert not notes(backend, *nat)

    dnat = "--forward", "dnat", "--port", ECHO_PORT
    assert "leads to 10.0.1.1 on eth0" in notes(backend, *dnat)["route", "IPv4"]["problem"]
    for address in lab.balancer.address.values():
        assert f"default via {address}" in cure(backend, "route", *dnat, "--from", address)["fix"]
        assert not notes(backend, *dnat, "--from", address)
    backend.ip("route del default")
    assert "no route" in findings(backend, *nat, "--from", "10.9.9.9")[0]["problem"]
    assert "no default route" in cure(backend, "route", *dnat, "--from", "10.0.1.2")["problem"]
