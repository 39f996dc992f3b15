# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""NAT sessions while their services and backends change."""

from collections import Counter

import pytest

from lab import VIP4, wait_for

from .frames import ACK, BACKENDS, CLIENT, ETH_HLEN, RST, SYN, backend, ethernet, packed
from .harness import service, swept_backends
from .nat_frames import Segment
from .nat_harness import NAT, OWN_PORT, Session
from .reference import TCP, UDP

OLD, NEW = BACKENDS[1:3]
ONLY_OLD = [backend(OLD), {"address": backend(NEW), "weight": 0}]
ONLY_NEW = [{"address": backend(OLD), "weight": 0}, backend(NEW)]
OTHER_PORT = 444


def own(backends=ONLY_OLD, **settings):
    return service(backends, **{"vips": [VIP4], "ports": [OWN_PORT, OTHER_PORT], "forward": "nat",
                                **settings})


def ends(protocol=TCP, source_port=1, port=OWN_PORT):
    return NAT.ends(protocol, source_port)._replace(port=port)


def exchange(sessions):
    """Replies come first, since a request might mend a session."""
    for session in sessions:
        session.reply()
        session.exchange()


def flows_by_service(bench):
    counts = Counter()
    for each in swept_backends(bench.host):
        counts[each["service"]] += each["flows"]
    return +counts


def assert_is_reset(session):
    answer = Segment.read(session.attempt(False).frame[ETH_HLEN:])
    assert (answer.ends, answer.flags) == (session.outer.reversed(), RST)


def test_sessions_follow_a_rename_a_split_and_a_merge(nat):
    nat.arrange(web=own())
    sessions = [nat.connect(ends(protocol, port=port))
                for protocol in (TCP, UDP) for port in (OWN_PORT, OTHER_PORT)]
    for shape in ({"www": [OWN_PORT, OTHER_PORT]}, {"a": [OWN_PORT], "b": [OTHER_PORT]},
                  {"web": [OWN_PORT, OTHER_PORT]}):
        nat.arrange(**{name: own(ONLY_NEW, ports=ports) for name, ports in shape.items()})
        nat.sweep()
        exchange(sessions)
        assert flows_by_service(nat) == {name: 2 * len(ports) for name, ports in shape.items()}
    assert nat.connect(ends(source_port=2)).server == NEW


def test_sessions_keep_the_mode_the_port_and_the_header_that_they_began_with(nat):
    sessions = []
    for number, (forward, port, proxy) in enumerate((("nat", 0, "off"), ("dnat", 81, "off"),
                                                     ("nat", 82, "v2"), ("dnat", 0, "off")), 1):
        nat.arrange(web=own(forward=forward, backend_port=port, proxy_protocol=proxy,
                            protocols=["tcp"]))
        session = Session(nat, ends(source_port=number))
        shift = session.seqs[0] - session.request(SYN).seq
        session.reply(SYN | ACK, ack=session.seqs[0] - shift)
        assert len(session.request().data) == shift == 28 * (proxy == "v2")
        assert session.inner.port == (port or OWN_PORT)
        assert (session.inner.source == packed(CLIENT[4])) == (forward == "dnat")
        sessions.append(session)
        exchange(sessions)
    assert nat.open_flows() == len(sessions)


def test_a_drained_backend_keeps_its_sessions_and_a_removed_one_goes_with_its_last(nat):
    nat.arrange(web=own())
    kept, again = nat.connect(ends()), nat.connect(ends(source_port=2)).close()
    nat.change("set", "web", {"address": backend(NEW), "weight": 100})
    nat.change("drain", "web", backend(OLD))
    assert nat.connect(again.outer, client_seq=1 << 30).server == NEW
    nat.change("remove", "web", backend(OLD))
    assert nat.sweep()[backend(OLD)] == 1
    exchange([kept])
    kept.close()
    nat.maps.sessions.age(8)
    wait_for(lambda: backend(OLD) not in nat.sweep(), "the backend to go")


def test_removing_a_backend_at_once_resets_tcp_and_moves_udp(nat):
    nat.arrange(web=own())
    tcp, udp = nat.connect(ends()), nat.connect(ends(UDP))
    nat.change("set", "web", {"address": backend(NEW), "weight": 100})
    nat.change("remove", "web", backend(OLD), now=True)
    assert_is_reset(tcp)
    assert nat.connect(udp.outer).server == NEW
    assert nat.open_flows() == len(nat.maps.sessions) == 1
    tcp.assert_is_gone()
    udp.assert_is_gone()


@pytest.mark.parametrize("on_down", ["keep", "move"])
def test_on_down_decides_whether_a_connection_stays(nat, on_down):
    settings = {"backends": [backend(OLD)], "on_down": on_down, "on_shortage": "drop"}
    nat.arrange(web=own(**settings))
    session = nat.connect(ends())
    nat.arrange(web=own(**settings, check={"type": "tcp", "interval": "50ms", "timeout": "10ms",
                                           "fall": 1}))
    wait_for(lambda: nat.backends("web")[0]["state"] == "down", "the check to fail")
    nat.assert_drops(ethernet(ends(source_port=2).packet(SYN)), "no_backend")
    if on_down == "keep":
        session.request(SYN, seq=5)
        exchange([session])
    else:
        assert_is_reset(session)
        session.request(RST)
    assert nat.open_flows() == (on_down == "keep")
