# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How long a new peer takes to fetch a million flows, and what a stream of new ones costs."""

import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from packet import model
from packet.frames import ACK, SYN, Flow
from packet.harness import SYNC_ADDRESSES, swept_backends
from packet.kernel import XdpProgram
from packet.layout import Maps

from .feeder import BenchError, Feeder, Traffic
from .nat_feeders import Opener
from .rig import Rig, services
from .rounds import MILLION, establish

SECONDS = 8
RATE = 100_000
BURSTS_PER_SECOND = 10
SHORT_PACKETS = 8


def assert_fetched(rig, count):
    """A roomy table of sessions refuses about one in 100,000 when it is full."""
    def found():
        return sum(each["peer_flows"] for each in swept_backends(rig.peer.host, timeout=120))

    if abs(found() - count) > count / 10_000:
        raise BenchError(f"the peer has {found()} open flows instead of {count}")


def join(rig):
    """Seconds from the start of a new peer's daemon until it has them all."""
    peer = rig.add_peer()
    launched = time.monotonic()
    peer.host.start()
    rig.wait_for_dump()
    ended = time.monotonic()
    assert_fetched(rig, MILLION)
    return ended - launched


def join_flows():
    with Rig(services(), sync=True, has_peer=False) as rig:
        with rig.host.entered():
            establish([Feeder(rig.program, rig.ifindex, Traffic(flows=MILLION))])
        return join(rig)


def join_sessions():
    with Rig(services(forward="nat"), sync=True, has_peer=False) as rig:
        with rig.host.entered():
            Opener(rig.program, rig.ifindex, Traffic(flows=MILLION)).run(MILLION)
        return join(rig)


def sync_cpu_seconds(host):
    """Of the thread, with the kernel's work in its calls, which on a veth is all of TCP's."""
    [task] = [each for each in Path(f"/proc/{host.daemon.pid}/task").iterdir()
              if (each / "comm").read_text() == "sync\n"]
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def time_new_flows(rig, done):
    """For one connection after another: from its handshake's end until the peer has its entry."""
    with rig.peer.host.entered():
        maps = Maps(XdpProgram(rig.peer.program, rig.peer.ifindex))
    delays = []
    with rig.host.entered():
        program = XdpProgram(rig.program, rig.ifindex)
        for port in itertools.takewhile(lambda _: not done.wait(0.047), itertools.count(20000)):
            flow = Flow.of(6, source_port=port)
            hashed = model.tuple_hash(maps.secret, flow)
            for frame in [flow.frame(SYN), flow.frame(ACK)]:
                program.run(frame)
            began = time.monotonic()
            while maps.find(hashed) is None:
                if time.monotonic() > began + SECONDS:
                    raise BenchError(f"{flow} has not reached the peer")
                time.sleep(0.002)
            delays.append(time.monotonic() - began)
    return delays


def stream(rig, burst):
    """`burst` makes a tenth of a second's flows, and says how many."""
    hosts = rig.host, rig.peer.host
    done, made, shown = Event(), 0, []
    with ThreadPoolExecutor(1) as pool, rig.host.entered():
        before = [sync_cpu_seconds(each) for each in hosts]
        timing = pool.submit(time_new_flows, rig, done)
        began = time.monotonic()
        try:
            for number in range(SECONDS * BURSTS_PER_SECOND):
                made += burst()
                if number % 5 == 0:
                    shown.append(rig.peer.host.peers()[SYNC_ADDRESSES[0]])
                time.sleep(max(began + (number + 1) / BURSTS_PER_SECOND - time.monotonic(), 0))
        finally:
            done.set()
        took = time.monotonic() - began
        shares = [(sync_cpu_seconds(each) - start) / took for each, start in zip(hosts, before)]
        delays = timing.result()
    if any(each["state"] != "synced" for each in shown):
        raise BenchError("the peer has lost its connection")
    rig.peer.host.wait_for_news()
    return (made / took, *shares, max(each["lag_ms"] for each in shown),
            statistics.median(delays), max(delays))


def at_rest():
    with Rig(services(), sync=True) as rig:
        return stream(rig, lambda: 0)


def short_connections():
    """Each makes two records. A million others stay open."""
    count = RATE // BURSTS_PER_SECOND
    with Rig(services(), sync=True) as rig:
        with rig.host.entered():
            lasting = Feeder(rig.program, rig.ifindex, Traffic(flows=MILLION, first=8 * MILLION))
            establish([lasting])
            feeder = Feeder(rig.program, rig.ifindex, Traffic(flows=RATE, short=True))
            feeder.run(RATE * SHORT_PACKETS)
        rig.peer.host.wait_for_news()
        before = rig.peer.host.peers()[SYNC_ADDRESSES[0]]["received"]
        figures = stream(rig, lambda: feeder.run(count * SHORT_PACKETS) and count)
        if rig.peer.host.peers()[SYNC_ADDRESSES[0]]["received"] - before < RATE * SECONDS:
            raise BenchError("the peer has not heard of every connection")
        return figures


def new_sessions():
    count = RATE // BURSTS_PER_SECOND
    served = {**services(), "ipv4": services(forward="nat")["ipv4"]}
    with Rig(served, sync=True) as rig:
        with rig.host.entered():
            opener = Opener(rig.program, rig.ifindex, Traffic(flows=RATE * SECONDS))
        figures = stream(rig, lambda: opener.run(count) and count)
        if rig.peer.host.peers()[SYNC_ADDRESSES[0]]["received"] < RATE * SECONDS:
            raise BenchError("the peer has not heard of every session")
        return figures


LOADS = {"None": at_rest, "Short connections": short_connections, "NAT sessions": new_sessions}
