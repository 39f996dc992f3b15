# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Flows that take turns to ask, and must each hear their own backend answer."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread

from .client import Connection, SteadyDatagrams
from .namespace import Namespace
from .wait import wait_for

LONGEST_RUN = 300  # seconds

Flow = Connection | SteadyDatagrams


class Crowd:
    def __init__(self, client: Namespace, vips: Sequence[str], seen_as: str = "") -> None:
        self.client = client
        self.vips = vips
        self.seen_as = seen_as
        self.live: dict[Flow, str] = {}
        self.broken: list[str] = []
        self.rounds = 0

    def open(self, count: int, kind: type[Flow] = Connection) -> None:
        for index in range(count):
            flow = kind(self.client, self.vips[index % len(self.vips)], timeout=60,
                        seen_as=self.seen_as)
            self.live[flow] = flow.ask()

    def close(self) -> None:
        for flow in list(self.live):
            flow.close()

    def _break(self, flow: Flow, error: OSError) -> None:
        self.broken.append(f"{flow.source} to {self.live.pop(flow)}: {error}")
        flow.close()

    def ask_all(self) -> None:
        asked = []
        for flow in list(self.live):
            try:
                flow.send()
                asked.append(flow)
            except OSError as error:
                self._break(flow, error)
        for flow in asked:
            try:
                if flow.receive() != self.live[flow]:
                    raise ConnectionError("another backend answered")
            except OSError as error:
                self._break(flow, error)
        self.rounds += 1

    def wait_for_a_round(self) -> None:
        """Until every flow has asked, and been answered, since this call."""
        target = self.rounds + 2
        wait_for(lambda: self.rounds >= target, "a round of questions", timeout=90)

    @contextmanager
    def talking(self) -> Iterator[None]:
        done = Event()
        deadline = time.monotonic() + LONGEST_RUN

        def talk() -> None:
            while not done.wait(0.2) and time.monotonic() < deadline:
                self.ask_all()

        thread = Thread(target=talk, daemon=True)
        thread.start()
        try:
            yield
            self.wait_for_a_round()
        finally:
            done.set()
        thread.join()
