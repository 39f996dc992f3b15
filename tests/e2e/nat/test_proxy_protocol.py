# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""nginx and HAProxy learn the client's address from the PROXY header, whatever befalls it."""

import random
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from scapy.layers.inet import TCP
from scapy.layers.l2 import Ether

from checking import certificate
from lab import ECHO_PORT, LAN, Connection, wait_for
from lab.backend import nginx_config
from scenario import kernel_counter
from translating import WAYS, configure, dial, every_way, nat_lab, services_for_every_way

pytestmark = pytest.mark.xdist_group("nat-proxy-protocol")

WEB_PORTS = {("nginx", False): 8080, ("nginx", True): 8443,
             ("haproxy", False): 9080, ("haproxy", True): 9443}
# Here HAProxy tells the echo server what it has learnt. So that speaks first, and repeats it.
GREETING_PORT = 9100
LAST_GREETING_PORT = 9199
ETH_P_ALL = 3

NGINX = """\
listen [::]:8080 ipv6only=off proxy_protocol;
listen [::]:8443 ipv6only=off proxy_protocol ssl;
ssl_certificate {pem};
ssl_certificate_key {pem};
set $from "$proxy_protocol_addr $proxy_protocol_port";
return 200 "$from $proxy_protocol_server_addr $proxy_protocol_server_port";
"""
HAPROXY = """\
global
    nbthread 1
    maxconn 500
defaults
    timeout client 1m
    timeout server 1m
    timeout connect 1m
listen greeting
    bind :::{first}-{last} v4v6 accept-proxy
    server echo 127.0.0.1:{echo} send-proxy
frontend web
    mode http
    bind :::9080 v4v6 accept-proxy
    bind :::9443 v4v6 accept-proxy ssl crt {pem}
    http-request return content-type text/plain lf-string "%ci %cp %fi %fp"
"""


def start_servers(backend):
    directory = backend.directory
    certificate(directory, "web")
    pem = directory / "both.pem"
    pem.write_text((directory / "web.pem").read_text() + (directory / "web.key").read_text())
    (directory / "nginx.conf").write_text(nginx_config(NGINX.format(pem=pem)))
    (directory / "haproxy.cfg").write_text(HAPROXY.format(
        pem=pem, first=GREETING_PORT, last=LAST_GREETING_PORT, echo=ECHO_PORT))
    backend.spawn("nginx", "-e", "stderr", "-p", directory, "-c", "nginx.conf", log="nginx.log")
    backend.spawn("haproxy", "-f", directory / "haproxy.cfg", log="haproxy.log")
    wait_for(lambda: all(map(backend.listens, WEB_PORTS.values())), "nginx and HAProxy")


@pytest.fixture(scope="module")
def servers():
    with nat_lab(backends=1) as raised:
        start_servers(raised.backends[0])
        yield raised


@pytest.fixture(scope="module", params=["v1", "v2", "v1-cookies", "v2-cookies"])
def lab(request, servers):
    version, _, cookies = request.param.partition("-")
    [backend] = servers.backends
    backend.sysctl({"net.ipv4.tcp_syncookies": 2 if cookies else 1})
    servers.has_cookies = bool(cookies)
    configure(servers.balancer, services_for_every_way(
        [backend], ports=["8000-9999"], protocols=["tcp"], proxy_protocol=version))
    before = kernel_counter(backend, "TcpExtSyncookiesSent")
    yield servers
    assert (kernel_counter(backend, "TcpExtSyncookiesSent") > before) == bool(cookies)


def ends(connection):
    return [*map(str, connection.getsockname()[:2] + connection.getpeername()[:2])]


@pytest.mark.parametrize("server, tls", WEB_PORTS)
def test_web_servers_see_the_client(lab, server, tls):
    """The requests are small, about as large as a segment, and larger."""
    context = ssl.create_default_context(cafile=lab.backends[0].directory / "web.pem")
    for way in WAYS:
        for padding in (0, 1400, 5000):
            plain = dial(lab, way, Connection, WEB_PORTS[server, tls]).socket
            with context.wrap_socket(plain, server_hostname="web") if tls else plain as stream:
                expected = ends(stream)
                stream.sendall(b"GET / HTTP/1.0\r\nPadding: %s\r\n\r\n" % (b"x" * padding))
                with stream.makefile() as answer:
                    assert answer.read().partition("\n\n")[2].split() == expected, way


def greeted(lab, way, port=GREETING_PORT):
    connection = dial(lab, way, Connection, port, timeout=30)
    connection.seen_as = "127.0.0.1"
    return connection


def assert_greeted(connection):
    line = b""
    while not line.endswith(b"\n") and (byte := connection.socket.recv(1)):
        line += byte
    client, vip, client_port, port = line.decode().split()[4:]
    assert [client, client_port, vip, port] == ends(connection.socket)


def converse(connection, first_size):
    """The client begins with that many bytes. With none it waits for the server to speak."""
    text = random.randbytes(first_size // 2).hex().encode() + b"\n" if first_size else b""
    connection.socket.sendall(text)
    assert_greeted(connection)
    if text:
        with connection.socket.makefile("rb") as stream:
            assert stream.readline().split(b" ")[2] == text
    connection.upload(random.randbytes(20_000))


@every_way
def test_a_server_speaks_first(lab, way):
    with greeted(lab, way) as connection:
        converse(connection, 0)


@contextmanager
def firewall(host, device, rules):
    """On what the device receives. Every rule must come to be used."""
    host.run("nft", "--file", "-", stdin="\n".join([
        f"table netdev lossy {{ chain in {{ type filter hook ingress device {device} priority 0",
        *rules, "}", "}"]))
    try:
        yield
        assert "packets 0 " not in host.run("nft", "list", "ruleset").stdout
    finally:
        host.run("nft", "delete", "table", "netdev", "lossy")


def switch_port(lab):
    return f"{LAN.name}{lab.backends[0].number}"


def lose(side, port, numbers):
    return [f"tcp {side} {port} numgen inc mod 100000 {{ {', '.join(map(str, numbers))} }} "
            "counter drop"] if numbers else []


# Which packets to the backend are lost, and which from it. Its first are the SYN and the header.
LOSSES = [([0], []), ([1], []), ([2], []), ([1, 2], []), ([1, 3], []), ([1, 2, 3], []),
          ([], [0]), ([], [1]), ([], [1, 2]), ([1], [1])]


def test_lost_packets_are_made_good(lab):
    """All cases run at once, each on a port of its own, since each waits for a timeout."""
    cases = dict(enumerate(
        ((loss, size) for loss in LOSSES for size in (0, 10, 1400, 9000)
         # With or without a balancer, nobody repeats a last ACK that a SYN cookie needed.
         if size or not (lab.has_cookies and 1 in loss[0])), GREETING_PORT + 1))

    def failure(port):
        way = random.choice(WAYS)
        try:
            with greeted(lab, way, port) as connection:
                return converse(connection, cases[port][1])
        except (OSError, ValueError) as error:
            return way, cases[port], error

    def rules(side, index):
        return [rule for port, (loss, _) in cases.items() for rule in lose(side, port, loss[index])]

    with firewall(lab.backends[0], "eth0", rules("dport", 0)), \
            firewall(lab.switch, switch_port(lab), rules("sport", 1)), \
            ThreadPoolExecutor(len(cases)) as pool:
        assert [each for each in pool.map(failure, cases) if each] == []


@pytest.mark.parametrize("size", [10, 9000])
def test_a_header_that_is_overtaken_or_comes_again_does_no_harm(lab, size):
    """The backend's firewall holds it back, and its port of the switch sends it later."""
    [backend], way = lab.backends, random.choice(WAYS)
    text = b"x" * size + b"\n"
    with lab.switch.socket(socket.AF_PACKET, socket.SOCK_RAW) as port:
        port.bind((switch_port(lab), ETH_P_ALL))
        port.settimeout(10)

        def next_data():
            while True:
                frame = port.recv(65535)
                segment = Ether(frame).getlayer(TCP)
                if segment and segment.dport == LAST_GREETING_PORT and len(segment.payload) > 20:
                    return frame

        with firewall(backend, "eth0", lose("dport", LAST_GREETING_PORT, [1])), \
                greeted(lab, way, LAST_GREETING_PORT) as connection:
            header = next_data()
            connection.socket.sendall(text)
            next_data()
            port.send(header)
            assert_greeted(connection)
            with connection.socket.makefile("rb") as stream:
                assert stream.readline().endswith(b" " + text)
            port.send(header)
            connection.ask()
