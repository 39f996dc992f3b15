# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The cost of a packet: Halbach, a floor and optionally a peer, in interleaved rounds."""

import os
import statistics
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from lab import HALBACH, OUTSIDE, VIP, family_of
from packet.frames import ACK, ETH_HLEN, FIN, SYN, Flow, packed
from packet.kernel import Xdp, XdpProgram, on_one_cpu
from packet.layout import TICK_SECONDS, Maps

from .feeder import FRAME_SIZE, BenchError, Feeder, Traffic
from .rig import Rig, backends, other_services, routed_backend, services

ROUNDS = 15
PACKETS = 300_000
MILLION = 1_000_000
PEER_UNTRACKED_PORT = 81
SLOWEST_ADMISSION = 100_000  # new flows a second
DAEMONS_PER_VARIANT = 3
CAPTURED = "`ipip`, while `capture` runs"


def establish(feeders):
    """A flow is established once it has been seen in two ticks, and a peer may admit new flows at
    a limited rate. So each gets all of them, over and over, for longer than both take."""
    for feeder in feeders:
        end = time.monotonic() + feeder.traffic.flows / SLOWEST_ADMISSION
        while time.monotonic() < end:
            feeder.run(feeder.traffic.flows, in_order=True)
    time.sleep(TICK_SECONDS)
    for feeder in feeders:
        feeder.run(feeder.traffic.flows, in_order=True)


def assert_tunnelled(feeder):
    """The last frame must be a whole packet, in IP-in-IP to one of the backends."""
    family = family_of(feeder.traffic.destination)
    outer = feeder.last[ETH_HLEN:-(FRAME_SIZE - ETH_HLEN)]
    address_size = len(packed(VIP[family]))
    if outer[-address_size:] not in map(packed, backends(family)) or \
            packed(feeder.traffic.destination) not in feeder.last[ETH_HLEN + len(outer):]:
        raise BenchError(f"program {feeder.subject.id} sent {feeder.last.hex()}")


def interleave(feeders):
    """Median gross ns for each. Short rounds meet the same noise, but each must warm the caches."""
    turns = deque(feeders.items())
    rounds = []
    for _ in range(ROUNDS):
        rounds.append({name: feeder.run(max(PACKETS, 2 * (feeder.traffic.flows or MILLION)))
                       for name, feeder in turns})
        turns.rotate()
    return {name: statistics.median(each[name] for each in rounds) for name in feeders}


def compare(rig, traffic, peer, *, forwards=True, prepare=establish, peer_untracked=False):
    subjects = {"halbach": rig.program, **({"peer": peer} if peer else {})}
    with rig.host.entered(), on_one_cpu():
        feeders = {name: Feeder(program, rig.ifindex, traffic, forwards)
                   for name, program in subjects.items()}
        if peer and peer_untracked:
            feeders["peer, untracked"] = Feeder(
                peer, rig.ifindex, traffic._replace(port=PEER_UNTRACKED_PORT))
        if forwards:
            prepare(feeders.values())
            for feeder in feeders.values():
                assert_tunnelled(feeder)
            feeders["floor"] = Feeder(f"floor{family_of(traffic.destination)}", rig.ifindex,
                                      traffic)
        feeders["empty"] = Feeder("empty", rig.ifindex, traffic, forwards=False)
        return interleave(feeders)


def established(peer, family, flows):
    with Rig(services()) as rig:
        gross = compare(rig, Traffic(VIP[family], flows=flows), peer)
        tracked = rig.host.cli("status")["flows"]["tracked"]
        if tracked < 0.9999 * flows:
            raise BenchError(f"only {tracked} of {flows} flows were tracked")
        return gross


def untracked(peer, peer_untracked):
    with Rig(services(tracking=False)) as rig:
        return compare(rig, Traffic(flows=MILLION), peer, peer_untracked=peer_untracked)


def not_for_a_vip(peer):
    with Rig(services()) as rig:
        return compare(rig, Traffic(OUTSIDE.address(4, 9)), peer, forwards=False)


def assert_handshakes_hold(rig, flows):
    """In a flood, each SYN and its ACK must reach one backend, whatever old entries say."""
    skipped = rig.host.cli("stats")["events"]["syns_untracked"]
    with rig.host.entered(), on_one_cpu():
        program = XdpProgram(rig.program, rig.ifindex)
        flood = Feeder(rig.program, rig.ifindex, Traffic(flags=SYN, flows=0))
        for flow in flows:
            syn, ack = flow.frame(SYN), flow.frame(ACK)
            flood.run(10_000)
            ends = {(verdict, frame[:6]) for verdict, frame in map(program.run, (syn, ack))}
            if [verdict for verdict, _ in ends] != [Xdp.TX]:
                raise BenchError(f"the handshake of {flow} was misrouted")
    if rig.host.cli("stats")["events"]["syns_untracked"] == skipped:
        raise BenchError("the handshakes were not checked under a flood")


def syn_flood(peer):
    """Ten backends join ninety, which moves a tenth of the slots."""
    def fill_tables(feeders):
        ours, *peers = feeders
        for feeder in peers:
            feeder.run(30 * MILLION)
        ours.run(160 * MILLION)
        flows = Maps(ours.subject).flows
        if flows.tolist().count(0) > 0.01 * len(flows):
            raise BenchError("the flood did not fill the flow table")

    flows = [Flow.of(source_port=port) for port in range(20000, 22000)]
    with Rig(services(90)) as rig:
        with rig.host.entered():
            program = XdpProgram(rig.program, rig.ifindex)
            for index, flow in enumerate(flows):
                for flags in (SYN, ACK, FIN)[:2 + index % 2]:
                    program.run(flow.frame(flags))
        rig.host.cli("backend", "add", "ipv4", *backends(4)[90:])
        assert_handshakes_hold(rig, flows)
        return compare(rig, Traffic(flags=SYN, flows=0), peer, prepare=fill_tables)


def against_peer(peer, peer_untracked):
    """Gross ns by workload and subject."""
    for flows, label in ((1000, "1,000"), (MILLION, "1M")):
        for family in (4, 6):
            yield f"{label} flows, IPv{family}", established(peer, family, flows)
    yield "Not for a VIP", not_for_a_vip(peer)
    yield "1M flows, no tracking", untracked(peer, peer_untracked)
    # Last, since it leaves the peer's tables full.
    yield "SYN flood", syn_flood(peer)


def variants():
    """Gross ns for 1,000 IPv4 flows under other settings. Each has several daemons, since every
    daemon has its own secret and its own place in memory."""
    many = other_services(4094, lambda index: [routed_backend(index % 100)])
    settings = {"`ipip`, one service": {"ipv4": services()["ipv4"]},
                "`ipip`, 4,096 services": {**services(), **many},
                "`gue`": services(forward="gue"), "`gre`": services(forward="gre"),
                "`l2`": services(forward="l2"),
                "`gue`, second chance": services(forward="gue", second_chance=True),
                CAPTURED: services()}
    with ExitStack() as stack:
        rigs = {(name, copy): stack.enter_context(Rig(served))
                for copy in range(DAEMONS_PER_VARIANT) for name, served in settings.items()}
        for copy in range(DAEMONS_PER_VARIANT):
            rigs[CAPTURED, copy].host.spawn(HALBACH, "capture", "--output", "/dev/null", log="tap")
        stack.enter_context(on_one_cpu())
        feeders = {key: Located(rig, Feeder(rig.program, rig.ifindex, Traffic()))
                   for key, rig in rigs.items()}
        establish(feeders.values())
        for copy, rig in zip(range(DAEMONS_PER_VARIANT), rigs.values()):
            feeders["empty", copy] = Located(
                rig, Feeder("empty", rig.ifindex, Traffic(), forwards=False))
        gross = interleave(feeders)
    return {name: statistics.mean(gross[name, copy] for copy in range(DAEMONS_PER_VARIANT))
            for name in (*settings, "empty")}


class Located:
    """A feeder that enters its rig's namespace to run."""

    def __init__(self, rig, feeder):
        self._rig = rig
        self._feeder = feeder
        self.traffic = feeder.traffic

    def run(self, packets, in_order=False):
        with self._rig.host.entered():
            return self._feeder.run(packets, in_order)


def scaling(flows, packets):
    """Packets a second of wall time, feeder included, on one CPU and on two with the same flows."""
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    with Rig(services()) as rig, ThreadPoolExecutor(2) as pool:
        feeders = [Located(rig, Feeder(rig.program, rig.ifindex, Traffic(flows=flows),
                                       seed=1 + 1000 * cpu)) for cpu in cpus]
        establish(feeders[:1])

        def rate(count):
            def work(cpu, feeder):
                os.sched_setaffinity(0, {cpu})
                feeder.run(packets)

            start = time.perf_counter()
            list(pool.map(work, cpus[-count:], feeders))
            return count * packets / (time.perf_counter() - start)

        rounds = [(rate(1), rate(len(cpus))) for _ in range(7)]
        return [statistics.median(each) for each in zip(*rounds)]
