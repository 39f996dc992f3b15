# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The hop list that the balancer writes under second chance."""

import random

from scapy.layers.inet import ICMP
from scapy.layers.inet6 import ICMPv6PacketTooBig

from .harness import pool, service
from .frames import (ACK, BACKENDS, BALANCER, ETH_HLEN, MTU, ROUTER, SYN, Flow, backend, entropy_of,
                     error_about, ethernet, hop_list, overhead, packed, tunnel)


def stops(frame, outer):
    """The numbers of the backends that a frame may visit."""
    start = ETH_HLEN + overhead("gue", outer)
    numbers = {packed(backend(number, outer)): number for number in BACKENDS}
    size = len(packed(backend(1, outer)))
    return [frame[5]] + [numbers[frame[at:at + size]]
                         for at in range(start + 4, start + 4 + size * frame[start + 3], size)]


def test_the_list_on_the_wire(bench, family, outer):
    bench.serve(service(pool(8, outer), second_chance=True, table_size=251))
    flow = Flow.of(family)
    error = error_about(flow, ICMP(type=3, code=4) if family == 4 else ICMPv6PacketTooBig())
    largest = MTU - overhead("gue", outer) - len(hop_list(outer, BACKENDS[:7]))
    first, *hops = stops(bench.run(flow.frame(SYN)).frame, outer)
    assert len({first, *hops}) == 8
    for packet in (flow.packet(SYN), flow.packet(ACK, size=largest), error):
        sent = bench.send(packet).frame
        assert sent == ethernet(tunnel("gue", outer, packet, to=first, **entropy_of(sent),
                                       gue_options=hop_list(outer, hops)), BALANCER, first)
    assert bench.destination(ethernet(flow.packet(size=largest + 1))) == ROUTER
    udp = Flow.of(family, "udp").packet()
    bench.assert_forwards(udp, "gue", outer, to=bench.destination(ethernet(udp)))


def test_it_matches_glbs_layout():
    assert hop_list(4, [12, 13], next_hop=1).hex(" ") == "00 00 01 02 0a 00 01 0c 0a 00 01 0d"


def test_a_tracked_flow_starts_at_its_backend_and_lists_the_tables_choice(bench):
    [name] = bench.serve(service(pool(8), second_chance=True, table_size=251))
    flow = Flow.random(random.Random(1), 4)
    first, second, third, *_ = stops(bench.run(flow.frame(SYN)).frame, 4)
    bench.change("drain", name, backend(first))
    assert stops(bench.run(flow.frame()).frame, 4)[:3] == [first, second, third]
    bench.maps.clear_flows()
    assert stops(bench.run(flow.frame()).frame, 4)[:3] == [second, first, third]
    assert not bench.maps.occupied()
