# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`--timeout` holds when the daemon does not answer. Sockets that nobody serves stand in for it."""

import json
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from lab import HALBACH, run

DRAIN = ["backend", "drain", "web", "10.0.1.11"]
ENABLE = ["backend", "enable", "web", "10.0.1.11"]
CHANGED = {"changes": ["done"]}
STARTING = [{"service": "web", "address": "10.0.1.11", "state": "starting"}]

# The command; the answers before the silence, or None for a full queue; what it must say.
CASES = [
    (["ready"], [], "halbach: halbachd did not answer"),
    (["ready"], None, "halbach: halbachd did not answer"),
    (DRAIN, None, "the change was not made"),
    (DRAIN, [], "not known whether the change was made"),
    (DRAIN, [CHANGED], "the change was made, but then"),
    (ENABLE, [CHANGED, STARTING], "10.0.1.11 is starting"),
]


def response(answer):
    body = json.dumps(answer)
    return f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def wait_in_vain(path, words, answers):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(path))
        listener.listen(0 if answers is None else 8)
        listener.settimeout(60)
        if answers is None:
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(str(path))
        command = stack.enter_context(ThreadPoolExecutor()).submit(
            run, HALBACH, "--socket", path, *words, "--wait", "--timeout", "1s", check=False)
        for answer in answers or ():
            while not (connection := stack.enter_context(listener.accept()[0])).recv(65536):
                pass
            connection.sendall(response(answer))
        return command.result()


def test_a_wait_ends_and_says_what_became_of_the_change(tmp_path):
    with ThreadPoolExecutor(len(CASES)) as pool:
        waits = [pool.submit(wait_in_vain, tmp_path / str(number), words, answers)
                 for number, (words, answers, _) in enumerate(CASES)]
    for wait, (_, _, message) in zip(waits, CASES):
        result = wait.result()
        assert result.returncode == 3 and message in result.stderr, result


def test_a_daemon_that_answers_slowly_is_asked_less_often(tmp_path):
    requests = []

    def answer(connection, *_):
        if request := connection.recv(65536):
            requests.append(request)
            time.sleep(0.15)
            connection.sendall(response(STARTING if request.startswith(b"GET") else CHANGED))

    with socketserver.UnixStreamServer(str(tmp_path / "socket"), answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            result = run(HALBACH, "--socket", tmp_path / "socket", *ENABLE, "--wait", "--timeout",
                         "1200ms", check=False)
        finally:
            server.shutdown()
    # The change, a first look, and a last one at the deadline.
    assert result.returncode == 3 and len(requests) <= 3, result
