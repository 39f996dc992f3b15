# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Real sockets that talk to the lab's servers and report which backend answered."""

import hashlib
import http.client
import select
import socket
import time
from contextlib import closing
from typing import Self

from .addresses import ECHO_PORT, SOCKET_FAMILY, endpoint, family_of
from .namespace import Namespace
from .wait import PATIENCE

ASK_AGAIN_MS = 200


class _Flow:
    """A connected socket. Every failure of the path or of the answer is an OSError."""

    kind: socket.SocketKind

    def __init__(self, host: Namespace, address: str, port: int = ECHO_PORT, *,
                 source_address: str = "", source_port: int = 0, timeout: float = 10,
                 seen_as: str = "") -> None:
        self.socket = host.socket(SOCKET_FAMILY[family_of(address)], self.kind)
        try:
            self.socket.settimeout(timeout * PATIENCE)
            if source_address or source_port:
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                self.socket.bind((source_address, source_port))
            self.socket.connect((address, port))
        except OSError:
            self.socket.close()
            raise
        self.source_address, self.source_port = self.socket.getsockname()[:2]
        self.source = endpoint(self.source_address, self.source_port)
        self.destination = endpoint(address, port)
        # The address that the backend must see. Under NAT it is another.
        self.seen_as = seen_as or self.source_address
        self._asked = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def _next_text(self) -> bytes:
        self._asked += 1
        return b"%d" % self._asked

    def _backend_of(self, answer: bytes, text: bytes) -> str:
        name, _, rest = answer.partition(b" ")
        if rest != self.seen_as.encode() + b" " + text:
            raise ConnectionError(f"{self.source}: asked {text[:40]!r}, got {answer[:80]!r}")
        return name.decode()


class Connection(_Flow):
    """A TCP connection to the echo server."""

    kind = socket.SOCK_STREAM
    _pending = b""

    def ask(self) -> str:
        self.send()
        return self.receive()

    def send(self) -> None:
        """The first half of `ask`, so that many connections can wait at once."""
        self._pending = self._next_text() + b"\n"
        self.socket.sendall(self._pending)

    def receive(self) -> str:
        answer = b""
        while not answer.endswith(b"\n") and (chunk := self.socket.recv(256)):
            answer += chunk
        return self._backend_of(answer, self._pending)

    def upload(self, body: bytes) -> str:
        self._pending = f"{hashlib.sha256(body).hexdigest()}\n".encode()
        self.socket.sendall(b"upload %d\n" % len(body) + body)
        return self.receive()

    def download(self, size: int) -> str:
        request = b"download %d\n" % size
        self.socket.sendall(request)
        with self.socket.makefile("rb") as stream:
            name = self._backend_of(stream.readline(), request)
            if stream.read(size) != bytes(size):
                raise ConnectionError(f"{self.source}: the download is short or damaged")
        return name


class Datagrams(_Flow):
    """A UDP flow to the echo server. Nothing is sent twice, so any loss shows."""

    kind = socket.SOCK_DGRAM

    def ask(self, size: int = 0) -> str:
        text = self._next_text().ljust(size, b".")
        self.socket.send(text)
        return self._backend_of(self.socket.recv(65535), text)


class SteadyDatagrams(_Flow):
    """A UDP flow that asks again until it is answered, and so shows only where it goes."""

    kind = socket.SOCK_DGRAM
    _pending = b""

    def ask(self) -> str:
        self.send()
        return self.receive()

    def send(self) -> None:
        self._pending = self._next_text()
        self.socket.send(self._pending)

    def receive(self) -> str:
        deadline = time.monotonic() + (self.socket.gettimeout() or 0)
        waiting = select.poll()
        waiting.register(self.socket, select.POLLIN)
        while time.monotonic() < deadline:
            if not waiting.poll(ASK_AGAIN_MS):
                self.socket.send(self._pending)
            elif (answer := self.socket.recv(256)).endswith(b" " + self._pending):
                return self._backend_of(answer, self._pending)
        raise TimeoutError("no answer")


class WebSession:
    """One HTTP connection, kept alive. It never reconnects, so a break shows."""

    def __init__(self, host: Namespace, address: str, port: int = 80) -> None:
        self._http = http.client.HTTPConnection(address, port)
        self._http.auto_open = 0
        self._http.sock = Connection(host, address, port).socket

    def get(self) -> str:
        self._http.request("GET", "/")
        return self._http.getresponse().read().decode().strip()

    def close(self) -> None:
        self._http.close()


def http_get(host: Namespace, address: str, port: int = 80) -> str:
    """Fetches / on a new connection, and returns the name of the backend that served it."""
    with closing(WebSession(host, address, port)) as session:
        return session.get()
