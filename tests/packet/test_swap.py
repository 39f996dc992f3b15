# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Packets run on one CPU while the table is swapped between two known ones."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.wait import wait_for

from .harness import LONG, pool, service
from .frames import Flow
from .kernel import Xdp, XdpProgram, on_one_cpu


def run_until(done, bench, frames, tables, telling):
    """Counts in `telling`, for each table, the packets that only it explains."""
    program = XdpProgram(bench.program.id, bench.program.ifindex)
    with on_one_cpu():
        while not done.is_set():
            for frame, *choices in zip(frames, *tables):
                verdict, sent = program.run(frame)
                assert verdict == Xdp.TX and sent in choices
                telling[choices.index(sent)] += choices[0] != choices[1]


# Tables of the default size and of other sizes are in different maps.
@pytest.mark.parametrize("size, swaps", [
    (65537, 10), (4099, 10), pytest.param(65537, 1000, marks=LONG)])
def test_every_packet_sees_one_table_or_the_other(bench, size, swaps):
    [name] = bench.serve(service(pool(8), table_size=size, tracking=False))
    generator = random.Random(8)
    frames = [Flow.random(generator, family).frame() for family in (4, 6) * 100]

    def swap(number):
        action = ("drain", "enable")[number % 2]
        change = {"service": name, "backends": pool(4)}
        assert bench.host.api("POST", f"/v1/backends/{action}", change)["changed"]

    tables = []
    for number in range(2):
        swap(number)
        tables.append([bench.run(frame).frame for frame in frames])
    moved = next(index for index, sent in enumerate(tables[0]) if sent != tables[1][index])
    done = threading.Event()
    telling = [0, 0]
    with bench.counting(), ThreadPoolExecutor(1) as threads:
        running = threads.submit(run_until, done, bench, frames, tables, telling)
        try:
            for number in range(swaps):
                seen = telling[number % 2]
                swap(number)
                # An acknowledged change is already forwarding.
                assert bench.run(frames[moved]).frame == tables[number % 2][moved]
                wait_for(lambda: telling[number % 2] > seen or running.done(), "a packet")
        finally:
            done.set()
        running.result()
