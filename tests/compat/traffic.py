# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Traffic that must not notice an upgrade."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event

from lab import VIP, Connection
from lab.wait import PATIENCE

THREADS = 2
# Under emulation, a load that never rests would leave the daemon no time to start.
REST = 0.02 if PATIENCE > 1 else 0


@contextmanager
def open_flows(lab, port, count, kinds=(Connection,)):
    """Flows of both families, each mapped to the name of the backend that first answered it."""
    mix = [(kind, vip) for kind in kinds for vip in VIP.values()] * count
    with ExitStack() as stack:
        flows = [stack.enter_context(kind(lab.client, vip, port)) for kind, vip in mix[:count]]
        yield {flow: flow.ask() for flow in flows}


def use(flow):
    """Returns the backend's name. The answer proves that every byte arrived as it was sent."""
    return flow.upload(os.urandom(3000)) if isinstance(flow, Connection) else flow.ask()


def assert_unmoved(flows):
    assert {flow: use(flow) for flow in flows} == flows


@contextmanager
def busy(flows):
    """Keeps using the flows. A lost datagram, a reset or another backend's answer fails the test.

    Yields a list that gets the backend's name for each exchange.
    """
    done = Event()
    deadline = time.monotonic() + 120 * PATIENCE
    answers = []

    def keep_using(share):
        while not done.is_set():
            assert time.monotonic() < deadline
            for flow, backend in share:
                answers.append(use(flow))
                assert answers[-1] == backend, f"{flow.source} to {flow.destination} moved"
                done.wait(REST)

    with ThreadPoolExecutor(THREADS) as pool:
        workers = [pool.submit(keep_using, list(flows.items())[index::THREADS])
                   for index in range(THREADS)]
        try:
            yield answers
        finally:
            done.set()
        for worker in workers:
            worker.result()
    assert answers
