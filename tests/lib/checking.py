# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Steps and servers for tests of health checks."""

import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress

from lab import LAN, VIP4, VIP6, run, wait_for
from scenario import backend_field, service

CHECK_PORT = 7100
# Quick, but with a timeout that a busy machine does not reach.
QUICK = {"interval": "100ms", "timeout": "1s", "rise": 2, "fall": 2}


def checked(backends, family=4, check=(), **settings):
    return service(backends, family, check={**QUICK, **dict(check)}, **settings)


def add_checked(balancer, backends, name="echo", family=4, check=(), **settings):
    return balancer.api("PUT", f"/v1/services/{name}", checked(backends, family, check, **settings))


def entry(balancer, address, name="echo"):
    listed = balancer.api("GET", f"/v1/backends?service={name}")
    return next(each for each in listed if each["address"] == address)


def wait_state(balancer, backend, state, name="echo", family=4):
    """Returns the backend's reason."""
    address = backend.address[family] if hasattr(backend, "address") else backend
    seen = {}

    def reached():
        seen.update(entry(balancer, address, name))
        return seen["state"] == state

    try:
        wait_for(reached, f"{address} to be {state}")
    except TimeoutError as error:
        raise AssertionError(f"{error}: {seen}") from None
    return seen["reason"]


def wait_all(balancer, state="up", name="echo"):
    wait_for(lambda: set(backend_field(balancer, "state", name).values()) == {state},
             f"all to be {state}")


def check_counts(balancer):
    return balancer.api("GET", "/v1/stats")["checks"]


def wait_for_checks(balancer, outcome, count):
    target = check_counts(balancer)[outcome] + count
    wait_for(lambda: check_counts(balancer)[outcome] >= target, f"{count} more {outcome} checks")


def health_events(balancer):
    return [each for each in balancer.api("GET", "/v1/events") if each["kind"] == "health"]


def tables_swapped(balancer):
    return balancer.api("GET", "/v1/stats")["tables_swapped"]


def cut_tunnels(lab, backend):
    """The switch drops tunnel packets to the backend; all else still reaches it."""
    port = f"{LAN.name}{backend.number}"
    lab.switch.run("nft", "--file", "-", stdin=f"""table netdev cut {{ chain out {{
        type filter hook egress device "{port}" priority 0
        udp dport 6080 drop
        ip protocol {{ 4, 41, 47 }} drop
        ip6 nexthdr {{ 4, 41, 47 }} drop
        ip daddr {VIP4} drop
        ip6 daddr {VIP6} drop
    }}
    }}""")


def fail_checks(backend, failing=True):
    """Refuses the balancer's connections, and nobody else's."""
    backend.run("nft", "--file", "-", stdin="flush ruleset\n" + failing * f"""table inet refuse {{
        chain in {{
            type filter hook input priority 0
            ip saddr {LAN.cidr(4)} meta l4proto tcp reject with tcp reset
            ip6 saddr {LAN.cidr(6)} meta l4proto tcp reject with tcp reset
        }}
    }}""")


@contextmanager
def server(host, answer, kind=socket.SOCK_STREAM, address="::", port=CHECK_PORT):
    """Calls `answer(connection, stop)` for each connection; or for UDP `answer(data)`."""
    stop = threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                if kind == socket.SOCK_STREAM:
                    answer(self.request, stop)
                elif reply := answer(self.request[0]):
                    self.request[1].sendto(reply, self.client_address)

    class Server(socketserver.ThreadingTCPServer if kind == socket.SOCK_STREAM
                 else socketserver.ThreadingUDPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        allow_reuse_address = daemon_threads = True
        request_queue_size = 128

    with host.entered():
        running = Server((address, port), Handler)
    with running:
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            running.shutdown()


def read_request(connection):
    request = b""
    while b"\r\n\r\n" not in request and (chunk := connection.recv(4096)):
        request += chunk
    return request.decode()


def respond(connection, status=200, body=b"ok"):
    connection.sendall(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n" % (status, len(body)) + body)


def http_answer(status=200, body=b"ok", requests=None):
    def answer(connection, _):
        request = read_request(connection)
        if requests is not None:
            requests.append(request)
        respond(connection, status() if callable(status) else status, body)
        connection.recv(1)
    return answer


def certificate(directory, name):
    """A self-signed one. Returns its path, and what wraps an answer in TLS with it."""
    path = directory / f"{name}.pem"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-days", 2, "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}",
        "-keyout", path.with_suffix(".key"), "-out", path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, path.with_suffix(".key"))

    def secured(answer):
        def wrapped(connection, stop):
            with context.wrap_socket(connection, server_side=True) as secure:
                answer(secure, stop)
        return wrapped
    return str(path), secured
