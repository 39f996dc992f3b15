# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The cost of a packet under other settings, and on two CPUs."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from lab import HALBACH
from packet.frames import SYN
from packet.kernel import on_one_cpu

from .feeder import Feeder, Traffic
from .rig import Rig, other_services, routed_backend, services
from .rounds import Located, establish, interleave

DAEMONS_PER_VARIANT = 3
CAPTURED = "`ipip`, while `capture` runs"
FILTERED = {f"`ipip`, while `capture {flag}` rejects it": [flag, *value] for flag, *value in (
    ["--client", "203.0.113.0/24"], ["--service", "ipv6"], ["--drops"])}
CAPTURES = {CAPTURED: [], **FILTERED}
HOPS_TRACKED = "`gue`, second chance, SYNs seen"


def settings_compared():
    """Gross ns for 1,000 IPv4 flows under other settings. Each has several daemons, since every
    daemon has its own secret and its own place in memory."""
    many = other_services(4094, lambda index: [routed_backend(index % 100)])
    settings = {"`ipip`, one service": {"ipv4": services()["ipv4"]},
                "`ipip`, 4,096 services": {**services(), **many},
                "`gue`": services(forward="gue"), "`gre`": services(forward="gre"),
                "`l2`": services(forward="l2"),
                "`gue`, second chance": services(forward="gue", second_chance=True),
                HOPS_TRACKED: services(forward="gue", second_chance=True),
                **dict.fromkeys(CAPTURES, services())}
    with ExitStack() as stack:
        rigs = {(name, copy): stack.enter_context(Rig(served))
                for copy in range(DAEMONS_PER_VARIANT) for name, served in settings.items()}
        for copy in range(DAEMONS_PER_VARIANT):
            for name, flags in CAPTURES.items():
                rigs[name, copy].host.spawn(HALBACH, "capture", "--output", "/dev/null", *flags,
                                            log="tap")
            rig = rigs[HOPS_TRACKED, copy]
            Located(rig, Feeder(rig.program, rig.ifindex, Traffic(flags=SYN))).run(1000, True)
        stack.enter_context(on_one_cpu())
        feeders = {key: Located(rig, Feeder(rig.program, rig.ifindex, Traffic()))
                   for key, rig in rigs.items()}
        establish(feeders.values())
        feeders["empty"] = Located(rig, Feeder("empty", rig.ifindex, Traffic(), forwards=False))
        gross = interleave(feeders)
    return {"empty": gross["empty"],
            **{name: statistics.mean(gross[name, copy] for copy in range(DAEMONS_PER_VARIANT))
               for name in settings}}


def scaling(flows, packets):
    """Packets a second of wall time, feeder included, on one CPU and on two with the same flows.
    Then the median ratio of the two in one round, and the same for an empty program."""
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    with Rig(services()) as rig, ThreadPoolExecutor(2) as pool:
        ours, empty = ([Located(rig, Feeder(subject, rig.ifindex, Traffic(flows=flows),
                                            subject != "empty", seed=1 + 1000 * cpu))
                        for cpu in cpus] for subject in (rig.program, "empty"))
        establish(ours[:1])

        def work(cpu, feeder):
            os.sched_setaffinity(0, {cpu})
            feeder.run(packets)

        def rate(feeders, chosen):
            start = time.perf_counter()
            list(pool.map(work, chosen, feeders))
            return len(chosen) * packets / (time.perf_counter() - start)

        def rates(feeders):
            """Alone it is the mean of the CPUs, which the host may not serve alike."""
            return statistics.mean(rate(feeders, [cpu]) for cpu in cpus), rate(feeders, cpus)

        rounds = [(*rates(ours), *rates(empty)) for _ in range(5)]
        return [statistics.median(each) for each in zip(*(
            (one, two, two / one, two_empty / one_empty)
            for one, two, one_empty, two_empty in rounds))]
