# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Clocks on the daemon from outside, each in a process that no other Python code can delay.

Times are those of time.monotonic(), which all processes share.
"""

import multiprocessing
import os
import select
import signal
import socket
import time
from contextlib import contextmanager, suppress

from lab import wait_for
from packet.frames import ETH_HLEN, RST, SYN, Flow, packed
from packet.kernel import Xdp, XdpProgram, attached_program

from .feeder import BenchError
from .full_lab import SLOW, SURVIVOR, VICTIM

POLL_SECONDS = 0.001
ASK_SECONDS = 0.003


class Observer:
    """Calls the methods of an object that lives in a child process."""

    def __init__(self, pipe):
        self._pipe = pipe

    def begin(self, method, *arguments):
        self._pipe.send((method, arguments))

    def result(self):
        result = self._pipe.recv()
        if isinstance(result, Exception):
            raise BenchError(str(result))
        return result

    def call(self, method, *arguments):
        self.begin(method, *arguments)
        return self.result()


def _serve(pipe, kind, lab):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # It must wake on time while the daemon keeps every CPU busy.
    os.nice(-20)
    with lab.balancer.entered():
        served = kind(lab)
        while True:
            while not pipe.poll():
                served.idle()
            method, arguments = pipe.recv()
            try:
                pipe.send(getattr(served, method)(*arguments))
            except (BenchError, OSError) as error:
                pipe.send(error)


@contextmanager
def observer(kind, lab):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, kind, lab))
    process.start()
    theirs.close()
    try:
        yield Observer(ours)
    finally:
        process.kill()
        process.join()


class LoopClock:
    """Keeps asking for an unknown path, which the event loop answers by itself."""

    def __init__(self, lab):
        self._path = str(lab.balancer.control_socket)
        self._longest = 0
        self._fault = None

    def idle(self):
        time.sleep(ASK_SECONDS)
        began = time.monotonic()
        try:
            with socket.socket(socket.AF_UNIX) as stream:
                stream.connect(self._path)
                stream.sendall(b"GET /v1/unknown HTTP/1.1\r\nHost: localhost\r\n"
                               b"Connection: close\r\n\r\n")
                answer = stream.recv(4096)
            if b" 404 " not in answer:
                self._fault = answer
        except OSError as error:
            self._fault = error
        self._longest = max(self._longest, time.monotonic() - began)

    def take_longest(self):
        """The longest wait since the last call."""
        if self._fault is not None:
            raise BenchError(f"an unknown path did not give 404: {self._fault!r}")
        longest, self._longest = self._longest, 0
        return longest


class FailoverClock:
    """Is the checked server of the watched service, and watches where its new flows go.

    It holds a check of the victim unanswered until the moment of the verdict. So that moment is
    ours to choose, and a stalled event loop counts against the daemon.
    """

    def __init__(self, lab):
        self._listener = lab.watched_listener
        self._ifindex = socket.if_nametoindex("eth0")
        self._program = None
        self._unread = []
        self._held = []
        # The answer to the victim's checks, or None to hold them.
        self._status = 200
        self._frames = [(flow.frame(SYN), flow.frame(RST))
                        for flow in (Flow.of(source_port=port) for port in range(1024, 1064))]

    def idle(self, seconds=5 * POLL_SECONDS):
        for ready in select.select([self._listener, *self._unread], [], [], seconds)[0]:
            if ready is self._listener:
                self._unread.append(ready.accept()[0])
                continue
            self._unread.remove(ready)
            with suppress(OSError):
                ready.recv(4096)
            if ready.getsockname()[0] != VICTIM:
                self._answer(ready, 200)
            elif self._status:
                self._answer(ready, self._status)
            else:
                self._held.append(ready)

    @staticmethod
    def _answer(connection, status):
        with connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % status)

    def _set_status(self, status):
        self._status = status
        while self._held:
            self._answer(self._held.pop(0), status)

    def _attached(self):
        """A resize replaces the program, and may free the old one between the two calls here."""
        with suppress(FileNotFoundError):
            current = attached_program(self._ifindex)
            if not self._program or self._program.id != current:
                self._program = XdpProgram(current, self._ifindex)
            return self._program

    def _victim_is_in_table(self):
        """Each flow is reset at once, so that its next SYN follows the table and no entry."""
        program = wait_for(self._attached, "a program on eth0", pause=POLL_SECONDS)
        for syn, reset in self._frames:
            verdict, frame = program.run(syn)
            program.run(reset)
            backend = frame[ETH_HLEN + 16:ETH_HLEN + 20] if verdict == Xdp.TX else None
            if backend == packed(VICTIM):
                return True
            if backend != packed(SURVIVOR):
                raise BenchError(f"a new flow reached no backend: {Xdp(verdict).name}")
        return False

    def _until(self, reached, what):
        deadline = time.monotonic() + SLOW
        while not reached():
            if time.monotonic() > deadline:
                raise BenchError(f"waited {SLOW} s for {what}")
            self.idle(POLL_SECONDS)

    def recover(self):
        self._set_status(200)
        self._until(self._victim_is_in_table, "the victim to serve")

    def hold_check(self):
        self._status = None
        self._until(lambda: self._held, "a check of the victim")

    def fail_at(self, moment):
        """Returns when the failing answer was sent, and the seconds until the new table."""
        self._until(lambda: time.monotonic() >= moment, "the moment of the verdict")
        if not self._victim_is_in_table():
            raise BenchError("the victim left the table before its check failed")
        verdict = time.monotonic()
        self._set_status(500)
        self._until(lambda: not self._victim_is_in_table(), "the victim to leave the table")
        return verdict, time.monotonic() - verdict

    def assert_avoided(self):
        if self._victim_is_in_table():
            raise BenchError("the victim is back in the table, though its checks still fail")
