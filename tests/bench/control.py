# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How fast changes take effect, and what the daemon costs in time and memory."""

import re
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packet.frames import ETH_HLEN, RST, SYN, Flow, packed
from packet.kernel import Map, Xdp, XdpProgram

from .feeder import BenchError
from .rig import Rig, other_services, routed_backend

ROUNDS = 7
COMMON = [routed_backend(number) for number in range(9)]


def distinct(count):
    """Ten backends each, of which nine are in all; so no two tables are equal."""
    return other_services(count, lambda index: [*COMMON, routed_backend(100 + index)])


def equal(count):
    return other_services(count, lambda _: [*COMMON, routed_backend(100)])


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - start)


def slowest_read(host, done):
    slowest = 0
    while not done.wait(0.005):
        slowest = max(slowest, timed(host.api, "GET", "/v1/services/other0"))
    return slowest


def assert_avoided(rig, service, backend):
    with rig.host.entered():
        program = XdpProgram(rig.program, rig.ifindex)
        for port in range(1024, 1124):
            flow = Flow.of(source_port=port, vip=service["vips"])
            verdict, frame = program.run(flow.frame(SYN))
            program.run(flow.frame(RST))
            if verdict != Xdp.TX or frame[ETH_HLEN + 16:ETH_HLEN + 20] == packed(backend):
                raise BenchError("a drain was acknowledged before it was forwarding")


def change(served, rounds=ROUNDS):
    """Median ms from a drain or enable of one backend in every service to its answer, by when it
    is stored and forwarding; and the slowest read of the API meanwhile."""
    body = {"all": True, "backends": COMMON[:1]}
    times = []
    with Rig(served, start=False) as rig, ThreadPoolExecutor(1) as pool:
        rig.host.start()
        done = threading.Event()
        reader = pool.submit(slowest_read, rig.host, done)
        try:
            for _ in range(rounds):
                times.append(timed(rig.host.api, "POST", "/v1/backends/enable", body))
                times.append(timed(rig.host.api, "POST", "/v1/backends/drain", body))
        finally:
            done.set()
        assert_avoided(rig, list(served.values())[-1], COMMON[0])
        return statistics.median(times[1:]), reader.result()


def _field(path, name):
    return int(re.search(rf"^{name}:\s+(\d+)", Path(path).read_text(), re.MULTILINE)[1])


def _map_bytes(each):
    return _field(f"/proc/self/fdinfo/{each.descriptor}", "memlock")


def kernel_bytes(rig):
    """By map, with inner maps counted in their outer one."""
    sizes = {}
    for name, each in XdpProgram(rig.program, rig.ifindex).maps.items():
        sizes[name] = _map_bytes(each) + sum(_map_bytes(Map(inner)) for inner in each.inner_ids())
    return sizes


def footprint(count):
    served = distinct(count)
    with Rig(served, start=False) as rig:
        def start():
            rig.host.launch()
            rig.host.api("GET", "/v1/config/diff")

        def stop_and_start():
            rig.host.stop()
            return timed(start)

        def reload(weight):
            for service in served.values():
                service["backends"][0] = {"address": COMMON[0], "weight": weight}
            rig.write(served)
            return timed(rig.host.api, "POST", "/v1/reload")

        first = timed(start)
        figures = {"start": first,
                   "restart": statistics.median(stop_and_start() for _ in range(3)),
                   "same": statistics.median(reload(100) for _ in range(ROUNDS)),
                   "changed": statistics.median(reload(101 + each) for each in range(ROUNDS))}
        sizes = kernel_bytes(rig)
        return {**figures, "kernel": sum(sizes.values()),
                "flow": (sizes["hb_flows"] + sizes["hb_seqs"])
                / rig.host.cli("status")["flows"]["capacity"],
                "daemon": 1024 * _field(f"/proc/{rig.host.daemon.pid}/status", "RssAnon")}
