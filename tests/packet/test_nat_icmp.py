# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""ICMP errors about a NAT session's packets, from the client's side and from the backend's."""

import itertools

import pytest

from lab import FAR

from .frames import ETH_HLEN, ethernet, packed
from .kernel import Xdp, needing_kernel_support
from .nat_frames import Ip, put, put_word
from .nat_harness import SERVER, Way, every_way
from .nat_reference import DROPPED, PARAMETER_PROBLEM, SENT, TOO_BIG
from .reference import ERRORS, SIZE, TCP, UDP, word

PORT_UNREACHABLE = {4: (3, 3), 6: (1, 4)}


class Side:
    """A router on one side of a session, which has got a packet from the other."""

    def __init__(self, session, is_backends):
        self.session, self.is_backends = session, is_backends
        self.family = session.ends(is_backends)[0].family
        self.far_family = session.ends(is_backends)[1].family
        self.take()

    def take(self, size=100, piece=None):
        is_reply = not self.is_backends
        ends = self.session.ends(is_reply)[0]
        ip = ends.ip(ttl=9, traffic_class=0xba, id=0xfedc, label=0x12345 * (ends.family == 6))
        body = self.session.packet(is_reply, data=bytes(range(251)) * 6)[SIZE[ends.family]:][:size]
        self.original = ip.fragments(body, piece)[0] if piece else ip.packet(body)
        self.got = self.session.bench.run(self.session.frame(is_reply, self.original)).frame[
            ETH_HLEN:]

    def error(self, kind=None, rest=0, quote=None, ttl=64):
        ip = Ip(packed(FAR.address(self.family, 1)), Ip.read(self.got)[0].source, 0, ttl, 0xc0)
        return ip.error(*kind or PORT_UNREACHABLE[self.family], rest, quote or self.got)

    def send(self, packet, **options):
        return self.session.assert_as_predicted(self.is_backends, packet, **options)

    def told(self, *error, **named):
        """The ICMP message that the other end gets."""
        kind, packet = self.send(self.error(*error, **named))
        assert kind == SENT
        return packet[SIZE[self.far_family]:]


def sides(bench, way, protocols=(TCP, UDP)):
    sessions = [bench.connect(way.ends(protocol)) for protocol in protocols]
    return [Side(*each) for each in itertools.product(sessions, (False, True))]


@every_way
def test_every_type_and_code_and_no_error_changes_the_session(nat, way):
    for side in sides(nat, way, [TCP]):
        before = nat.maps.sessions.states()
        for kind in itertools.product(ERRORS[side.family], (*range(17), 255)):
            side.send(side.error(kind))
        assert nat.maps.sessions.states() == before


@every_way
def test_a_parameter_problem_points_at_the_same_field(nat, way):
    for side in sides(nat, way, [UDP]):
        for pointer in (*range(SIZE[side.family] + 2), 64, 255):
            side.send(side.error((PARAMETER_PROBLEM[side.family], 0),
                                 pointer << 24 if side.family == 4 else pointer))


@every_way
def test_the_mtu_allows_for_the_other_familys_headers(nat, way):
    for side in sides(nat, way, [UDP]):
        growth = SIZE[side.far_family] - SIZE[side.family]
        for mtu in (0, 19, 68, 1259, 1260, 1261, 1280, 0xffff, 0x10500, 0xffffffff):
            side.told(TOO_BIG[side.family], mtu)
        assert word(side.told(TOO_BIG[side.family], 1400), 6) == 1400 + growth
        side.take(200, piece=96)
        assert word(side.told(TOO_BIG[side.family], 1400), 6) == 1400 + growth * 28 // 20


@every_way
def test_the_sender_finds_its_own_packet_in_the_quote(nat, way):
    for side, piece in itertools.product(sides(nat, way), (None, 96)):
        side.take(200, piece)
        quote = side.told()[8:]
        (sent, size), quoted = Ip.read(side.original), Ip.read(quote)[0]
        assert quote[size:] == side.original[size:]
        if side.family == side.far_family:
            assert quoted == sent._replace(ttl=sent.ttl - 1)
        elif piece and side.far_family == 4:
            assert quoted.id == sent.id


@every_way
def test_quotes_of_any_length(nat, way):
    for side in sides(nat, way):
        side.take(1400)
        for size in (8, 9, 16, 20, 21, 24, 25, 479, 480, 481, 1180):
            side.told(quote=side.got[:SIZE[side.family] + size])


@pytest.mark.heavy
@every_way
def test_an_error_that_is_split_anywhere_in_its_headers(nat, way):
    with needing_kernel_support("split frames in test runs"):
        for side, linear in itertools.product(sides(nat, way), range(0, 130, 3)):
            assert side.send(side.error(), linear=linear, trailer=b"pad").kind == SENT


@every_way
def test_a_damaged_or_expired_error_is_dropped(nat, way):
    for side in sides(nat, way, [UDP]):
        error = side.error()
        assert side.send(error[:-1] + b"!") == (DROPPED, "malformed")
        assert side.send(side.error(ttl=1)) == (DROPPED, "ttl_exceeded")
        if side.family == 4:
            assert side.send(put_word(error, 4, 1)) == (DROPPED, "malformed")


@every_way
def test_an_error_that_names_no_session_reaches_nobody(nat, way):
    for side in sides(nat, way):
        size = SIZE[side.family]
        ip = Ip.read(side.got)[0]
        stranger = packed(FAR.address(side.family, 9))
        for quote in (side.got[:size + 3], side.got[:size + 7],
                      put_word(side.got, size + 2, word(side.got, size + 2) ^ 1),
                      ip._replace(destination=stranger).packet(side.got[size:]),
                      ip._replace(offset=8).packet(side.got[size:])):
            frame = side.session.frame(side.is_backends, side.error(quote=quote))
            if side.is_backends:
                nat.assert_passes(frame)
            else:
                assert nat.run(frame).verdict == Xdp.DROP


def test_an_error_must_be_addressed_to_the_quoted_sender(nat):
    _, side = sides(nat, Way("dnat", 4, 4), [TCP])
    nat.assert_passes(ethernet(put(side.error(), 16, packed(FAR.address(4, 9))), SERVER))
