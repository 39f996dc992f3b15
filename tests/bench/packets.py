# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The cost of a packet: Halbach, a floor and optionally a peer, in interleaved rounds."""

import os
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from lab import OUTSIDE, VIP, family_of
from packet.frames import ACK, ETH_HLEN, FIN, SYN, Flow, packed
from packet.kernel import XdpProgram, on_one_cpu
from packet.layout import TICK_SECONDS

from .feeder import FRAME_SIZE, BenchError, Feeder, Traffic
from .rig import Rig, backends, other_services, routed_backend, services

ROUNDS = 15
PACKETS = 300_000
MILLION = 1_000_000
PEER_UNTRACKED_PORT = 81


def establish(feeders):
    """A flow is established once it has been seen in two ticks."""
    for pause in (0, TICK_SECONDS):
        time.sleep(pause)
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
    rounds = [{name: feeder.run(max(PACKETS, 2 * (feeder.traffic.flows or MILLION)))
               for name, feeder in feeders.items()}
              for _ in range(ROUNDS + 1)][1:]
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
            if program.run(syn).frame[:6] != program.run(ack).frame[:6]:
                raise BenchError(f"the handshake of {flow} was misrouted")
    if rig.host.cli("stats")["events"]["syns_untracked"] == skipped:
        raise BenchError("the handshakes were not checked under a flood")


def syn_flood(peer):
    """Ten backends join ninety, which moves a tenth of the slots."""
    def fill_tables(feeders):
        for feeder in feeders:
            feeder.run(30 * MILLION)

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
    yield "SYN flood", syn_flood(peer)
    yield "Not for a VIP", not_for_a_vip(peer)
    yield "1M flows, no tracking", untracked(peer, peer_untracked)


def variants():
    """Gross ns for 1,000 IPv4 flows under other settings, each in a daemon of its own."""
    many = other_services(4094, lambda index: [routed_backend(index % 100)])
    with Rig({"ipv4": services()["ipv4"]}) as one, Rig(services(forward="gue")) as gue, \
            Rig(services(forward="l2")) as l2, Rig({**services(), **many}) as crowded, \
            Rig(services(table_size=655373)) as large, on_one_cpu():
        rigs = {"`ipip`, one service": one, "`ipip`, 4,096 services": crowded, "`gue`": gue,
                "`l2`": l2, "`ipip`, `table_size: 655373`": large}
        feeders = {name: Located(rig, Feeder(rig.program, rig.ifindex, Traffic()))
                   for name, rig in rigs.items()}
        establish(feeders.values())
        feeders["empty"] = Located(one, Feeder("empty", one.ifindex, Traffic(), forwards=False))
        return interleave(feeders)


class Located:
    """A feeder that enters its rig's namespace to run."""

    def __init__(self, rig, feeder):
        self._rig = rig
        self._feeder = feeder
        self.traffic = feeder.traffic

    def run(self, packets, in_order=False):
        with self._rig.host.entered():
            return self._feeder.run(packets, in_order)


def scaling(flows):
    """Packets a second, feeder included, on one CPU and on two that share the same flows."""
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    with Rig(services()) as rig, ThreadPoolExecutor(2) as pool:
        feeders = [Located(rig, Feeder(rig.program, rig.ifindex, Traffic(flows=flows),
                                       seed=1 + 1000 * cpu)) for cpu in cpus]
        establish(feeders[:1])

        def rate(count):
            barrier = threading.Barrier(count)

            def work(cpu, feeder):
                os.sched_setaffinity(0, {cpu})
                barrier.wait()
                return 1e9 / feeder.run(3 * MILLION)

            return sum(pool.map(work, cpus[-count:], feeders))

        rounds = [(rate(1), rate(len(cpus))) for _ in range(ROUNDS)]
        return [statistics.median(each) for each in zip(*rounds)]
