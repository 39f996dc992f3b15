# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The cost of second chance on a backend: the receiver's program, one packet at a time."""

import socket
import statistics

from lab import VIP4
from packet.frames import BACKENDS, Flow, hop_list, tunnel
from packet.kernel import Tc, on_one_cpu
from packet.receiver import Receiver, arriving

from .feeder import BenchError

RUNS = 20_000


def measure():
    """Median ns by the kernel's clock, less that for a packet which is not for this host."""
    with Receiver() as receiver, receiver.host.entered(), on_one_cpu(), \
            socket.create_server((VIP4, 80)) as listener, \
            socket.create_connection(listener.getsockname()) as connection:
        here = Flow.of(source=VIP4, source_port=connection.getsockname()[1]).packet()
        hops = {"gue_options": hop_list(4, [3, 4])}
        cases = {"Without hops": (tunnel("gue", 4, here), Tc.CONTINUE),
                 "With hops, for a connection here": (tunnel("gue", 4, here, **hops), Tc.CONTINUE),
                 "Passed on": (tunnel("gue", 4, Flow.of().packet(), **hops), Tc.REDIRECT)}
        frames = {name: (arriving(packet), verdict) for name, (packet, verdict) in cases.items()}
        frames["empty"] = bytes([*bytes(5), BACKENDS[1]]) + arriving(here)[6:], Tc.CONTINUE
        times = {name: [] for name in frames}
        for _ in range(RUNS):
            for name, (frame, verdict) in frames.items():
                if receiver.program.run(frame).verdict != verdict:
                    raise BenchError(f"{name}: another verdict")
                times[name].append(receiver.program.duration)
    return {name: statistics.median(times[name]) - statistics.median(times["empty"])
            for name in cases}
