# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Which service gets a packet. Each service has a backend of its own, which tells them apart."""

import ipaddress

from lab import VIP, VIP4, VIP6

from .harness import service
from .frames import Flow, backend

SECOND = {4: "192.0.2.11", 6: "2001:db8:f::11"}
# Each differs from VIP6 in one of its four words.
NEAR_MISSES = ["2001:db9:f::10", "2001:db8:e::10", "2001:db8:f::1:0:10", "2001:db8:f::1:10"]


def test_ports_ranges_and_protocols(bench, family):
    bench.serve(service([backend(11)], ports=[80, 443, "8000-8100"], protocols=["tcp"]),
                service([backend(12)], ports=[80, 1, 65535], protocols=["udp"]),
                service([backend(13)], ports=[8101]))
    for protocol, ports, number in (("tcp", (80, 443, 8000, 8050, 8100), 11),
                                    ("udp", (80, 1, 65535), 12),
                                    ("tcp", (8101,), 13), ("udp", (8101,), 13)):
        for port in ports:
            assert bench.destination(Flow.of(family, protocol, port=port).frame()) == number
    for protocol, ports in (("tcp", (0, 1, 79, 81, 7999, 8102, 80 << 8)), ("udp", (443, 8000))):
        for port in ports:
            bench.assert_drops(Flow.of(family, protocol, 80, port).frame(), "no_service")


def test_any_takes_what_no_listed_port_does(bench, family):
    bench.serve(service([backend(11)], ports="any", protocols=["tcp"]), service([backend(12)]),
                service([backend(13)], ports="any", protocols=["udp"], vips=list(SECOND.values())))
    for port in (1, 79, 65535):
        assert bench.destination(Flow.of(family, port=port).frame()) == 11
        assert bench.destination(Flow.of(family, "udp", 1, port, vip=SECOND[family]).frame()) == 13
    assert bench.destination(Flow.of(family, port=80).frame()) == 12
    bench.assert_drops(Flow.of(family, "udp", port=79).frame(), "no_service")
    bench.assert_drops(Flow.of(family, vip=SECOND[family]).frame(), "no_service")


def test_vips_are_told_apart(bench):
    bench.serve(service([backend(11)], vips=[VIP4, SECOND[6]]),
                service([backend(12)], vips=[SECOND[4], VIP6]))
    for family, vip, number in ((4, VIP4, 11), (6, SECOND[6], 11), (4, SECOND[4], 12),
                                (6, VIP6, 12)):
        assert bench.destination(Flow.of(family, vip=vip).frame()) == number
    for vip in (*NEAR_MISSES, "c000:20a::", "::ffff:192.0.2.10"):
        bench.assert_passes(Flow.of(6, vip=vip).frame())
    bench.assert_passes(Flow.of(4, vip="32.1.13.184").frame())


def test_thousands_of_vips_and_ports(bench, family):
    base = ipaddress.ip_address({4: "198.18.0.1", 6: "2001:db8:e::1"}[family])
    vips = [str(base + 2 * number) for number in range(200)]
    bench.serve(service([backend(11)], vips=vips, ports=["80-89"], protocols=["tcp"]),
                service([backend(12)], ports=["1000-1999"], protocols=["tcp"]))
    for number, vip in enumerate(vips):
        assert bench.destination(Flow.of(family, vip=vip, port=80 + number % 10).frame()) == 11
        bench.assert_passes(Flow.of(family, vip=str(base + 2 * number + 1)).frame())
    assert {bench.destination(Flow.of(family, vip=VIP[family], port=port).frame())
            for port in range(1000, 2000)} == {12}


def test_removed_service_takes_nothing(bench, family):
    first, second = bench.serve(service(), service(ports=[81]))
    frame = Flow.of(family).frame()
    bench.destination(frame)
    bench.cli("service", "remove", first)
    bench.assert_drops(frame, "no_service")
    bench.cli("service", "remove", second)
    bench.assert_passes(frame)
