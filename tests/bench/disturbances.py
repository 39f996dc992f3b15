# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What keeps the daemon busy while a backend fails.

A request is a function that prepares it, and returns the function that makes it. A reader is a
context manager, which gives a function that says whether it is still reading.
"""

import http.client
import os
import pty
import select
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

from lab import HALBACH, wait_for
from packet.frames import ACK, ETH_HLEN, RST, SYN, Flow, packed
from packet.kernel import XdpProgram

from .feeder import BenchError
from .full_lab import COMMON, FLOWS, METRICS, SLOW

CHUNK = 1 << 20


def _exchange(stream, address, method, path, body=None):
    """Returns the start of the answer. Parsing it all would leave the daemon time to rest."""
    with stream, closing(http.client.HTTPConnection("localhost")) as connection:
        stream.connect(address)
        connection.sock = stream
        connection.request(method, path, body)
        response = connection.getresponse()
        start = response.read(CHUNK)
        while response.read(CHUNK):
            pass
    if response.status != http.HTTPStatus.OK:
        raise BenchError(f"{method} {path}: {response.status} {start[:400]!r}")
    return start


def _api(lab, *request):
    return _exchange(socket.socket(socket.AF_UNIX), str(lab.balancer.control_socket), *request)


def _reload(lab, query="", body=None):
    if b"watched" not in (answer := _api(lab, "POST", f"/v1/reload{query}", body)) \
            and b"other" not in answer:
        raise BenchError(f"the reload names no changed service: {answer[:400]!r}")


def dry_run(lab):
    body = lab.config(lab.weight + 1)
    return lambda: _reload(lab, "?dry_run=true", body)


def change(lab):
    lab.weight += 1
    lab.write()
    return lambda: _reload(lab)


def resize(lab):
    wait_for(lambda: not lab.balancer.api("GET", "/v1/status")["flows"]["resizing"],
             "the last resize to end", timeout=SLOW, pause=1)
    before = lab.balancer.xdp_program()
    lab.flows = FLOWS + 100_000 * (lab.flows == FLOWS)
    lab.write()

    def request():
        _api(lab, "POST", "/v1/reload")
        if lab.balancer.xdp_program() == before:
            raise BenchError("the resize did not replace the program")
    return request


@contextmanager
def nothing(_):
    yield lambda: True


@contextmanager
def _repeating(request):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            request()

    request()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield running.running
        finally:
            done.set()
            running.result()


def scrape(lab):
    return _repeating(lambda: _exchange(lab.balancer.socket(socket.AF_INET, socket.SOCK_STREAM),
                                        METRICS, "GET", "/metrics"))


def stats(lab):
    return _repeating(lambda: _api(lab, "GET", "/v1/stats"))


@contextmanager
def _command(lab, words, sign):
    """Runs it on a terminal, and begins once it has printed `sign`."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen([HALBACH, "--socket", lab.balancer.control_socket, *words],
                               stdin=theirs, stdout=theirs, stderr=theirs,
                               env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    shown = bytearray()

    def is_running():
        with suppress(OSError):
            while select.select([ours], [], [], 0)[0]:
                shown.extend(os.read(ours, CHUNK))
        return process.poll() is None

    try:
        wait_for(lambda: not is_running() or sign in shown, f"{sign} from halbach", timeout=SLOW)
        if not is_running():
            raise BenchError(f"halbach {' '.join(words)} ended: {bytes(shown[-400:])!r}")
        yield is_running
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def top(lab):
    return _command(lab, ["top"], b"q quits")


@contextmanager
def drain(lab):
    """An open connection keeps the command waiting."""
    with lab.balancer.entered():
        program = XdpProgram(lab.balancer.xdp_program(), socket.if_nametoindex("eth0"))

    def send(flow, flags):
        with lab.balancer.entered():
            return program.run(flow.frame(flags)).frame[ETH_HLEN + 16:ETH_HLEN + 20]

    flows = (Flow.of(source_port=port, vip=lab.others["other0"]["vips"])
             for port in range(1024, 2048))
    flow = next(each for each in flows if send(each, SYN) == packed(COMMON))
    send(flow, ACK)
    with _command(lab, ["backend", "drain", "--all", COMMON, "--wait", "--timeout", "1h"],
                  b"open flow") as is_running:
        yield is_running
    send(flow, RST)
    lab.balancer.api("POST", "/v1/backends/enable", {"all": True, "backends": [COMMON]})
    lab.wait_until_up()
