# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The cost of a packet in each workload: Halbach, a floor and optionally a peer."""

import time

from lab import OUTSIDE, VIP
from packet.frames import ACK, FIN, SYN, Flow
from packet.harness import swept_backends
from packet.kernel import Xdp, XdpProgram, on_one_cpu
from packet.layout import Maps

from .feeder import BenchError, Feeder, Traffic
from .rig import Rig, backends, other_services, routed_backend, services
from .rounds import MILLION, compare, establish

OTHER_BACKENDS = [routed_backend(number) for number in range(100)]


def assert_open(rig, flows, addresses=None, within=0.0001):
    """On those backends, or on all. Sweeps of a large table rest for long."""
    found = sum(each["flows"] for each in swept_backends(rig.host, timeout=120)
                if addresses is None or each["address"] in addresses)
    if abs(found - flows) > within * flows:
        raise BenchError(f"{found} flows are open instead of {flows}")


def established(peer, family, count, **settings):
    with Rig(services(), **settings) as rig:
        gross = compare(rig, Traffic(VIP[family], flows=count), peer)
        assert_open(rig, count)
        return gross


def moved(peer, count, successors):
    """The flows begin on `count` backends, and must stay there. Timing waits for the filter."""
    def prepare(feeders):
        establish(feeders)
        rig.host.cli("backend", "replace", "ipv4", "--file", "-", stdin="\n".join(successors))
        ours, *_ = feeders
        while Maps(ours.subject).is_unsettled():
            ours.run(MILLION)

    with Rig(services(count)) as rig:
        gross = compare(rig, Traffic(flows=MILLION), peer, prepare=prepare)
        assert_open(rig, MILLION, backends(4)[:count])
        return gross


def replaced(peer, others):
    """A million flows outlive all their backends and close. A million others take their place."""
    def served(addresses):
        return {"ipv4": {**services()["ipv4"], "backends": addresses},
                **other_services(others, lambda _: addresses)}

    def prepare(feeders):
        old = Traffic(flows=MILLION, first=MILLION)
        for _ in range(2):
            Feeder(rig.program, rig.ifindex, old).run(MILLION, in_order=True)
        rig.write(served(backends(4)))
        rig.host.cli("reload")
        assert_open(rig, MILLION, OTHER_BACKENDS)
        Feeder(rig.program, rig.ifindex, old._replace(flags=FIN | ACK)).run(MILLION, in_order=True)
        end = time.monotonic() + 60
        establish(feeders)
        time.sleep(max(end - time.monotonic(), 0))

    with Rig(served(OTHER_BACKENDS)) as rig:
        gross = compare(rig, Traffic(flows=MILLION), peer, prepare=prepare)
        assert_open(rig, MILLION)
        return gross


def spread(peer):
    """Each packet reads another service's table. The peer has the same flows on its one VIP."""
    served = {name: {**service, "forward": "ipip"}
              for name, service in other_services(100, lambda _: backends(4)).items()}
    with Rig(served) as rig:
        gross = compare(rig, Traffic(served["other0"]["vips"], flows=MILLION, vips=100), peer,
                        peer_traffic=Traffic(flows=MILLION))
        assert_open(rig, MILLION)
        return gross


def fill_with_closed(feeders):
    for feeder, millions in zip(feeders, (80, 30)):
        feeder.run(millions * MILLION)


def short(peer):
    with Rig(services()) as rig:
        gross = compare(rig, Traffic(flows=MILLION, short=True), peer, prepare=fill_with_closed)
        # At any moment, an eighth have just closed.
        assert_open(rig, MILLION * 7 // 8, within=0.01)
        if rig.host.cli("stats")["events"]["syns_untracked"]:
            raise BenchError("short connections were taken for a flood")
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
        Feeder(ours.subject.id, rig.ifindex, Traffic(flows=0)).run(16 * MILLION)
        ours.run(MILLION)
        flows = Maps(ours.subject).flows
        if flows.tolist().count(0) > 0.01 * len(flows):
            raise BenchError("the flow table is not full")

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


def workloads(peer, large_peer, peer_untracked):
    """By name: a label, and a function that gives gross ns by subject."""
    return {
        "1k": ("1,000 flows, IPv4", lambda: established(peer, 4, 1000)),
        "1k6": ("1,000 flows, IPv6", lambda: established(peer, 6, 1000)),
        "1m": ("1M flows, IPv4", lambda: established(peer, 4, MILLION)),
        "1m6": ("1M flows, IPv6", lambda: established(peer, 6, MILLION)),
        "tenth": ("1M flows, a tenth moved", lambda: moved(peer, 90, backends(4))),
        "all": ("1M flows, all moved", lambda: moved(peer, 100, OTHER_BACKENDS)),
        "replaced": ("1M flows, backends replaced", lambda: replaced(peer, 0)),
        "changed": ("1M flows, 100 services changed", lambda: replaced(peer, 99)),
        "spread": ("1M flows over 100 services", lambda: spread(peer)),
        "8m": ("8M flows", lambda: established(large_peer, 4, 8 * MILLION, flows=8 * MILLION)),
        "other": ("Not for a VIP", lambda: not_for_a_vip(peer)),
        "untracked": ("1M flows, no tracking", lambda: untracked(peer, peer_untracked)),
        "short": ("1M short connections", lambda: short(peer)),
        "flood": ("SYN flood", lambda: syn_flood(peer)),
    }


def slowest_packets():
    """By workload: for each batch, the ns of its slowest packet beyond an empty program's."""
    for label, traffic, prepare in (
            ("1M flows", Traffic(flows=MILLION), establish),
            ("1M short connections", Traffic(flows=MILLION, short=True), fill_with_closed)):
        with Rig(services()) as rig, rig.host.entered(), on_one_cpu():
            feeder = Feeder(rig.program, rig.ifindex, traffic)
            prepare([feeder])
            ours = feeder.slowest_of_batches()
            empty = Feeder("empty", rig.ifindex, traffic, forwards=False).slowest_of_batches()
            yield label, [each - min(empty) for each in ours]
