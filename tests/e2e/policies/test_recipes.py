# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The recipes in the docs, as they are written, with real servers."""

import ftplib
import io
import re
import socket
import sys
from collections import Counter
from contextlib import ExitStack

import pytest
from scapy.layers.dns import DNS, DNSQR

from checking import wait_all
from lab import LAN, OUTSIDE, ROOT, VIP4, Connection, run, wait_for
from packet.harness import swept_backends
from scenario import FLOWS, assert_dropped, drops

PAGE = (ROOT / "docs/recipes.md").read_text()


def follow(lab, heading, more=""):
    """Starts the balancer on the recipe's file, with `more` settings in its service."""
    text = re.search(rf"^## {heading}\n.*?```yaml\n(.*?)```", PAGE, re.M | re.S)[1]
    lab.balancer.config_file.write_text(f"flows: {FLOWS}\n{text}{more}")
    lab.balancer.start()
    [name] = [each["name"] for each in lab.balancer.cli("service", "list")]
    wait_all(lab.balancer, name=name)
    return name


def add_third(lab, name):
    lab.balancer.cli("backend", "add", name, lab.backends[2].address[4])
    wait_all(lab.balancer, name=name)


def client_addresses(lab, numbers):
    lab.client.ip(*(f"address add {OUTSIDE.interface_address(4, number)} dev eth0"
                    for number in numbers))
    return [OUTSIDE.address(4, number) for number in numbers]


def await_udp(host, port):
    wait_for(lambda: host.run("ss", "-Hlun", f"sport = {port}").stdout, f"UDP port {port}")


def datagram_socket(lab, source, timeout=5):
    made = lab.client.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.bind((source, 0))
    made.settimeout(timeout)
    return made


def test_dns(lab):
    for backend in lab.backends[:2]:
        backend.spawn("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv",
                      "--no-hosts", "--bind-interfaces", f"--listen-address={VIP4}",
                      f"--address=/who.test/{backend.address[4]}", log="dnsmasq.log")
    follow(lab, "DNS")
    question = bytes(DNS(qd=DNSQR(qname="who.test")))
    abuser, outsider = client_addresses(lab, (100, 200))
    with datagram_socket(lab, outsider) as asking:
        asking.sendto(question, (VIP4, 53))
    wait_for(lambda: drops(lab.balancer)["denied"] == 1, "the outsider's query to be dropped")

    def flood():
        for _ in range(400):
            with datagram_socket(lab, abuser) as asking:
                asking.sendto(question, (VIP4, 53))
        return drops(lab.balancer)["rate_limited"]
    wait_for(flood, "the abuser to be limited")
    answers = set()
    for _ in range(40):
        with datagram_socket(lab, lab.client.address[4]) as asking:
            asking.sendto(question, (VIP4, 53))
            answers.add(DNS(asking.recv(512)).an[0].rdata)
    assert answers == {each.address[4] for each in lab.backends[:2]}


def rebinding_downloads(lab, count=12):
    """Each client changes its port after its handshake, and only then asks. Gives the answers."""
    folders = [lab.client.directory / f"download{len(lab.client.processes) + each}"
               for each in range(count)]
    clients = []
    for folder in folders:
        folder.mkdir()
        clients.append(lab.client.spawn(
            "gtlsclient", "--quiet", "--change-local-addr=500ms", "--nat-rebinding",
            "--delay-stream=1s", "--timeout=4s", "--exit-on-all-streams-close", "--download",
            folder, VIP4, 443, f"https://{VIP4}/name", log="quic.log"))
    for client in clients:
        client.wait(60)
    return [text for folder in folders for path in folder.iterdir() if (text := path.read_text())]


@pytest.mark.thorough(but=["gue"])
@pytest.mark.parametrize("forward", ["gue", "nat"])
def test_http3(lab, forward, record_property):
    key, certificate = (lab.directory / name for name in ("key.pem", "certificate.pem"))
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-keyout", key, "-out", certificate)
    with ExitStack() as stack:
        for backend in lab.backends:
            (backend.directory / "name").write_text(backend.name)
            backend.spawn("gtlsserver", "--quiet", "--htdocs", backend.directory,
                          backend.address[4] if forward == "nat" else VIP4, 443, key, certificate,
                          log="quic.log")
            await_udp(backend, 443)
            https = stack.enter_context(backend.socket(socket.AF_INET, socket.SOCK_STREAM))
            https.bind(("", 443))
            https.listen(1000)
        name = follow(lab, "HTTP/3", "    forward: nat\n" * (forward == "nat"))
        add_third(lab, name)
        answers = rebinding_downloads(lab)
    record_property("connections that outlived a rebinding", f"{len(answers)} of 12")
    assert len(answers) == 12
    # Each has come from a second port, so it has had two flows.
    assert sum(each["flows"] for each in swept_backends(lab.balancer)) == 24


@pytest.mark.thorough(but=["gue"])
@pytest.mark.parametrize("forward", ["gue", "nat"])
def test_ftp(lab, forward):
    for backend in lab.backends:
        files = backend.directory / "files"
        files.mkdir()
        (files / "name").write_text(backend.name)
        backend.spawn(sys.executable, "-m", "pyftpdlib", "--interface", "0.0.0.0", "--port", 21,
                      "--range", "50000-50999", "--directory", files, "--nat-address", VIP4,
                      log="ftp.log")
    name = follow(lab, "FTP", f"    forward: {forward}\n")

    def download(session):
        received = io.BytesIO()
        session.retrbinary("RETR name", received.write)
        return received.getvalue().decode()

    def log_in(source):
        session = stack.enter_context(ftplib.FTP(VIP4, timeout=10, source_address=(source, 0)))
        session.login()
        return session, download(session)

    sources = client_addresses(lab, range(10, 70))
    with lab.client.entered(), ExitStack() as stack:
        sessions = dict(map(log_in, sources[:30]))
        add_third(lab, name)
        assert {each: download(each) for each in sessions} == sessions
        lab.balancer.cli("backend", "drain", name, lab.backends[0].address[4])
        later = dict(map(log_in, sources[30:]))
        lab.balancer.kill()
        assert {each: download(each) for each in sessions | later} == sessions | later
    assert set(sessions.values()) == {"backend1", "backend2"}
    assert set(later.values()) == {"backend2", "backend3"}


INVITE = """INVITE sip:service@{vip} SIP/2.0
Via: SIP/2.0/UDP {source}:{port};branch=z9hG4bK{port}
From: <sip:phone@{source}>;tag=1
To: <sip:service@{vip}>
Call-ID: {port}@{source}
CSeq: 1 INVITE
Contact: <sip:phone@{source}:{port}>
Content-Length: 0

""".replace("\n", "\r\n")


def call(lab, source):
    """Gives the port for its media, of which each backend has its own."""
    with datagram_socket(lab, source) as phone:
        phone.sendto(INVITE.format(vip=VIP4, source=source, port=phone.getsockname()[1]).encode(),
                     (VIP4, 5060))
        while not (media := re.search(rb"m=audio (\d+)", phone.recv(2000))):
            pass
    return int(media[1])


@pytest.mark.thorough
def test_sip_with_rtp(lab):
    for backend in lab.backends:
        backend.spawn("sipp", "-sn", "uas", "-nostdin", "-i", VIP4, "-p", 5060, "-mi", VIP4,
                      "-mp", 10000 + 10 * backend.number, "-rtp_echo", log="sipp.log")
        await_udp(backend, 5060)
    name = follow(lab, "SIP with RTP")
    calls = {source: call(lab, source) for source in client_addresses(lab, range(10, 40))}
    assert len(set(calls.values())) == 2
    add_third(lab, name)
    lab.balancer.cli("backend", "drain", name, lab.backends[0].address[4])
    for source, port in calls.items():
        with datagram_socket(lab, source) as phone:
            packet = b"\x80\x00" + bytes(170)
            phone.sendto(packet, (VIP4, port))
            assert phone.recv(2000) == packet


def test_a_database_pool(lab):
    for backend in lab.backends:
        backend.start_echo([5432])
    name = follow(lab, "A database pool")
    with ExitStack() as stack:
        def grow(count):
            return Counter(stack.enter_context(Connection(
                lab.client, VIP4, 5432, seen_as=lab.balancer.address[4])).ask()
                for _ in range(count))
        assert grow(80) == pytest.approx({"backend1": 40, "backend2": 40}, abs=1)
        add_third(lab, name)
        assert grow(30)["backend3"] >= 28
    lab.balancer.cli("service", "set", name, "--allow", LAN.cidr(4))
    assert_dropped(lab, "denied", VIP4, 5432)
