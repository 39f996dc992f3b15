# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The backends' side of the health checks, which can fail them or keep their verdicts back."""

import selectors
import socket
import threading
from contextlib import contextmanager, suppress

from .services import CHECK_PORT

FAILURE = 500


class CheckedServers:
    def __init__(self, backends):
        self.failing = frozenset()
        self._holding = False
        self._stopping = False
        self._asked = []
        self._selector = selectors.DefaultSelector()
        self._thread = threading.Thread(target=self._serve)
        for backend in backends:
            with backend.entered():
                listener = socket.create_server(("::", CHECK_PORT), family=socket.AF_INET6,
                                                dualstack_ipv6=True, backlog=1024)
            self._selector.register(listener, selectors.EVENT_READ,
                                    (self._accept, backend.address[4]))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping = True
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()
        for connection, _ in self._asked:
            connection.close()
        self._selector.close()

    @contextmanager
    def held(self):
        """No check is answered, so the daemon knows only what it knew before."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False

    def _accept(self, listener, address):
        self._selector.register(listener.accept()[0], selectors.EVENT_READ, (self._read, address))

    def _read(self, connection, address):
        self._selector.unregister(connection)
        with suppress(OSError):
            connection.recv(4096)
        self._asked.append((connection, address))

    def _serve(self):
        while not self._stopping:
            for key, _ in self._selector.select(0.005):
                handle, address = key.data
                handle(key.fileobj, address)
            while self._asked and not self._holding:
                connection, address = self._asked.pop(0)
                with connection, suppress(OSError):
                    connection.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n"
                                       % (FAILURE if address in self.failing else 200))
