# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The commands and API calls that steps are made of."""

import http.client
import json
import socket
from collections import namedtuple
from contextlib import closing
from dataclasses import dataclass, field

from lab.wait import PATIENCE

Answer = namedtuple("Answer", "status etag body")


def exchange(balancer, method, path, body=None, headers=()):
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(30 * PATIENCE)
        connection.sock.connect(str(balancer.control_socket))
        connection.request(method, path, None if body is None else json.dumps(body), dict(headers))
        response = connection.getresponse()
        return Answer(response.status, response.getheader("ETag"), json.load(response))


@dataclass
class Call:
    method: str
    path: str
    body: object = None
    headers: dict = field(default_factory=dict)
    refusal: int = 400

    def __str__(self):
        # A whole service or configuration shows in the step's result.
        body = json.dumps(self.body) if self.body else ""
        return f"{self.method} {self.path} {body if len(body) < 200 else '...'}"

    def __call__(self, balancer, refused):
        answer = exchange(balancer, self.method, self.path, self.body, self.headers)
        assert answer.status == (self.refusal if refused else 200), answer
        return answer.body


@dataclass
class Command:
    words: list
    stdin: str = ""

    def __str__(self):
        return " ".join(["halbach", *map(str, self.words), self.stdin])

    def __call__(self, balancer, refused):
        result = balancer.halbach("--json", *self.words, check=False, stdin=self.stdin)
        assert result.returncode == int(refused), result


def flags(settings, prefix=""):
    """Settings in the form of the file, as the flags of `service add` and `service set`."""
    words = []
    for key, value in settings.items():
        name = prefix + key.replace("_", "-")
        if isinstance(value, dict):
            words += flags(value, f"{name}-")
        elif isinstance(value, (list, tuple)):
            words += [f"--{name.removesuffix('s')}", ",".join(map(str, value))]
        else:
            words += [f"--{name.removesuffix('-type')}", value]
    return words
