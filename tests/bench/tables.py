# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The time to build a table."""

import ctypes
import statistics
import time

from lab import BUILD
from packet.kernel import on_one_cpu

from .feeder import BenchError

SIZE = 65537
ROUNDS = 101


def build_ms(builder, backends, seed):
    start = time.perf_counter()
    filled = builder(backends, SIZE, seed)
    elapsed = time.perf_counter() - start
    if filled != SIZE:
        raise BenchError(f"a builder filled {filled} of {SIZE} slots")
    return 1000 * elapsed


def medians(builders, backends, rounds=ROUNDS):
    """Median ms for each, over other backends in every round."""
    with on_one_cpu():
        times = [{name: build_ms(builder, backends, seed) for name, builder in builders.items()}
                 for seed in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in builders}


def own_builders():
    return ctypes.CDLL(str(BUILD / "bench/builders.so"))


def maglev(backends, peer_library):
    builders = {"halbach": own_builders().bench_build_maglev}
    if peer_library:
        builders["peer"] = ctypes.CDLL(peer_library).bench_build_maglev
    return medians(builders, backends)


def rendezvous(backends, weights):
    build = own_builders().bench_build_rendezvous
    return medians({"vector": lambda *arguments: build(*arguments, False, weights),
                    "portable": lambda *arguments: build(*arguments, True, weights)}, backends, 11)
