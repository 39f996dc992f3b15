# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Generated packets of NAT sessions get the bytes that nat_reference.py predicts."""

import itertools
import random
from collections import Counter

import pytest

from lab import LAN

from . import test_differential as direct
from .frames import (ACK, BACKENDS, BALANCER, ETH_HLEN, MTU, ROUTER, SYN, backend, ethernet, packed,
                     scaled)
from .harness import LONG, pool, service
from .kernel import Xdp, needing_kernel_support, on_one_cpu
from .nat_frames import CHECKSUM_AT, HEADER, Ip, Segment, mss_option, put, put_word
from .nat_harness import NAT, SERVER, WAYS, Session, Way, every_way
from .nat_reference import ANSWERED, DROPPED, SENT, TOO_BIG
from .reference import DROP, SIZE, TCP, UDP, word

TAGS = [(), (), (), (0x81000064,), (0x88a80005, 0x81000006)]
OPTIONS = [b"", b"", b"\1\1\x08\x0a" + bytes(range(8)), mss_option(9000), b"\1" * 40]
IDS = itertools.count(1)


class Generator(random.Random):
    def session(self, bench, way, tags=TAGS):
        source = b"\x20" + self.randbytes(3 if way.family == 4 else 15)
        ends = way.ends(self.choice((TCP, UDP)), self.randrange(1, 1 << 16), source)
        session = bench.connect(ends, client_seq=self.getrandbits(32),
                                backend_seq=self.getrandbits(32), tags=self.choice(tags))
        assert session.inner.destination == packed(backend(SERVER, way.backend_family))
        assert session.inner.source == (source if way.forward == "dnat" else
                                        packed(LAN.address(way.backend_family, BALANCER)))
        return session

    def ip(self, ends):
        return ends.ip(ttl=self.choice((1, 2, 255, *[64] * 9)), traffic_class=self.getrandbits(8),
                       label=self.getrandbits(20) * (ends.family == 6), df=self.random() < 0.5,
                       id=next(IDS) * 0x9e3779b1 % (1 << (16 if ends.family == 4 else 32)))

    def body(self, session, is_reply, size):
        """Its checksum may be damaged, or absent, or come to zero on either side."""
        came, leaves = session.ends(is_reply)
        options = self.choice(OPTIONS) if came.protocol == TCP else b""
        start = ACK | self.choice((0, 8, 0x40)), session.seqs[is_reply], session.seqs[not is_reply]
        data = bytes(2) + self.randbytes(max(size - HEADER[came.protocol] - len(options) - 2, 0))
        at = CHECKSUM_AT[came.protocol]
        if self.random() < 0.2:
            data = put(data, 0, self.choice((came, leaves)).body(*start, data, options)[at:at + 2])
        body = came.body(*start, data, options)
        return put_word(body, at, self.choice((0, 0xffff, self.getrandbits(16),
                                               *[word(body, at)] * 7)))

    def whole(self, session, is_reply, extras):
        ip = self.ip(session.ends(is_reply)[0])
        size = self.choice((0, self.randrange(200), self.randrange(1236, 1245),
                            self.randrange(1456, 1465), self.randrange(1476, 1485)))
        # The slow path's replays would race with the packets that follow.
        packet = ip._replace(df=ip.df or size > MTU - SIZE[6]).packet(
            self.body(session, is_reply, size), extras)
        return put(packet, 10, self.randbytes(2)) if ip.family == 4 and self.random() < 0.05 \
            else packet

    def packets(self, session, is_reply):
        extras = self.choice((0, 0, 0, 1, 5))
        if self.random() < 0.85:
            return [self.whole(session, is_reply, extras)]
        piece = 8 * self.randrange(8, 170)
        body = self.body(session, is_reply, piece + self.randrange(1, 2 * piece))
        return self.ip(session.ends(is_reply)[0]).fragments(body, piece, extras)

    def trailer(self):
        return self.randbytes(self.choice((0, 0, 0, 1, 18)))


def compare(bench, seed, sessions, split=False):
    generator = Generator(seed)
    fates = Counter()
    for way in itertools.islice(itertools.cycle(WAYS), sessions):
        bench.restore()
        session = generator.session(bench, way)
        for is_reply in (False, True) * 10:
            packets = generator.packets(session, is_reply)
            ids = set()
            for packet in packets:
                linear = generator.choice((0, generator.randrange(min(len(packet), 100))))
                kind, sent = session.assert_as_predicted(is_reply, packet, generator.trailer(),
                                                         linear if split else None)
                fates[kind] += 1
                if kind == SENT:
                    ids.add(Ip.read(sent)[0].id)
                if kind == SENT and len(packets) == 1:
                    assert_as_sound(packet, sent)
            assert len(ids) <= 1
    assert all(fates[each] > fates.total() / 50 for each in (SENT, ANSWERED, DROPPED)), fates


def assert_as_sound(came, sent):
    before, after = Segment.read(came), Segment.read(sent)
    if before.ends.protocol == TCP or word(came, Ip.read(came)[1] + CHECKSUM_AT[UDP]):
        assert after.is_sound == before.is_sound
    elif (before.ends.family, after.ends.family) == (4, 6):
        assert after.is_sound


@pytest.mark.parametrize("sessions", [max(scaled(60), 24), pytest.param(10_000, marks=LONG)])
def test_every_packet_gets_what_the_reference_predicts(nat, sessions):
    compare(nat, 1, sessions)


@pytest.mark.heavy
@pytest.mark.parametrize("sessions", [300, pytest.param(10_000, marks=LONG)])
def test_so_does_one_that_is_split_anywhere_in_its_headers(nat, sessions):
    with needing_kernel_support("split frames in test runs"):
        compare(nat, 2, sessions, split=True)


def without_drawn_id(way, result):
    """A packet that becomes IPv4 gets a random id. The model checks its header's checksum."""
    verdict, frame = result
    if way.family == way.backend_family or frame[12:14] != b"\x08\x00":
        return verdict, frame
    return verdict, frame[:18] + frame[20:24] + frame[26:]


@every_way
def test_the_fast_path_and_the_pipeline_give_the_same_frames(nat, way):
    generator = Generator(3)
    fast = Counter()
    with on_one_cpu():
        for _ in range(6):
            session = generator.session(nat, way, [()])
            for is_reply in (False, True) * 12:
                frame = session.frame(is_reply, generator.whole(session, is_reply, 0))
                trace = nat.maps.pipeline_trace()
                usual = nat.run(frame)
                fast[is_reply] += nat.maps.pipeline_trace() == trace
                nat.maps.bar_fast_path()
                assert without_drawn_id(way, nat.run(frame)) == without_drawn_id(way, usual)
                assert nat.maps.pipeline_trace() != trace
    assert min(fast[False], fast[True]) > 30


@every_way
def test_a_handshakes_mss_is_lowered_to_what_both_paths_take(nat, way):
    for port, mss in enumerate((536, way.mss, way.mss + 1, 0xffff), 1):
        session = Session(nat, way.ends(source_port=port))
        for is_reply, flags in ((False, SYN), (True, SYN | ACK)):
            assert session.send(is_reply, flags, options=mss_option(mss) + b"\1\3\3\7").options == \
                mss_option(min(mss, way.mss)) + b"\1\3\3\7"


def reassembled(packets):
    """Checks that they are one datagram, and that each fits."""
    pieces = [(*Ip.read(each), each) for each in packets]
    pieces.sort(key=lambda piece: piece[0].offset)
    body = b""
    for ip, size, packet in pieces:
        assert len(packet) <= MTU and packet == ip.packet(packet[size:])
        assert ip == pieces[0][0]._replace(offset=len(body), more=packet is not pieces[-1][2])
        body += packet[size:]
    return pieces[0][0]._replace(more=False).packet(body)


def assert_arrives_whole(session, is_reply, packets, data):
    """Some pieces leave from XDP, and the others from the daemon."""
    bench = session.bench
    to = ROUTER if is_reply else SERVER
    with bench.wiretap([to]) as next_frame:
        results = [bench.run(session.frame(is_reply, each)) for each in packets]
        pieces = [frame[ETH_HLEN:] for verdict, frame in results
                  if verdict == Xdp.TX and frame[5] == to]
        while sum(len(each) - Ip.read(each)[1] for each in pieces) < HEADER[UDP] + len(data):
            pieces.append(next_frame()[ETH_HLEN:])
    whole = reassembled(pieces)
    segment = Segment.read(whole)
    assert (segment.ends, segment.data, segment.is_sound) == (session.ends(is_reply)[1], data, True)
    assert Ip.read(whole)[0].ttl == 63


@every_way
def test_fragments_that_are_early_or_too_big_arrive_as_one_datagram(nat, way):
    session = nat.connect(way.ends(UDP))
    data = random.Random(4).randbytes(3501)
    for is_reply, (piece, order) in itertools.product((False, True),
                                                      ((1200, -1), (1600, 1), (1600, -1))):
        ends = session.ends(is_reply)[0]
        packets = ends.ip(id=next(IDS) & 0xffff).fragments(ends.body(data=data), piece)
        assert_arrives_whole(session, is_reply, packets[::order], data)


@pytest.mark.parametrize("way, is_reply", [(Way("nat", 4, 6), False), (Way("nat", 6, 4), True)],
                         ids=["request", "reply"])
def test_a_full_packet_without_df_or_checksum_is_cut_to_fit_ipv6(nat, way, is_reply):
    session = nat.connect(way.ends(UDP))
    ends = session.ends(is_reply)[0]
    data = random.Random(5).randbytes(MTU - SIZE[4] - HEADER[UDP])
    packet = ends.ip(df=False, id=next(IDS) & 0xffff).packet(put_word(ends.body(data=data), 6, 0))
    assert_arrives_whole(session, is_reply, [packet], data)


@every_way
def test_a_packet_that_just_fits_is_sent_and_one_byte_more_is_answered(nat, way):
    session = nat.connect(way.ends())
    for is_reply in (False, True):
        came, leaves = session.ends(is_reply)
        data = bytes(MTU - SIZE[leaves.family] - HEADER[TCP])
        fitting = session.packet(is_reply, data=data)
        assert session.assert_as_predicted(is_reply, fitting).kind == SENT
        with nat.counting(too_big_sent=1):
            _, answer = session.assert_as_predicted(is_reply,
                                                    session.packet(is_reply, data=data + b"!"))
        message = answer[SIZE[came.family]:]
        assert (message[0], message[1], word(message, 6)) == (
            *TOO_BIG[came.family], MTU + SIZE[came.family] - SIZE[leaves.family])


def test_clients_that_use_one_fragment_id_get_different_ones(nat):
    ids = set()
    for last in range(8):
        ends = NAT.ends(UDP, source=bytes([32, 0, 0, last]))
        first = ends.ip(id=7).fragments(ends.body(data=bytes(100)), 64)[0]
        ids.add(Ip.read(nat.send(first).frame[ETH_HLEN:])[0].id)
    assert len(ids) == 8


@every_way
def test_what_differs_from_a_reply_in_any_field_passes_untouched(nat, way):
    generator = Generator(6)
    for protocol in (TCP, UDP):
        reply = nat.connect(way.ends(protocol, 40000 + protocol)).inner.reversed()
        other = packed(backend(BACKENDS[1], way.backend_family))
        for ends in (reply._replace(source=other), reply._replace(destination=other),
                     reply._replace(source_port=reply.source_port + 1),
                     reply._replace(port=reply.port ^ 0x100),
                     reply._replace(protocol=TCP + UDP - protocol)):
            for extras in (0, 1):
                packet = generator.ip(ends).packet(ends.body(ACK, data=b"data"), extras)
                nat.assert_passes(ethernet(packet, SERVER) + generator.trailer())


class FromBackend(direct.Generator):
    """Whatever is not to a VIP comes from a NAT backend."""

    def packet(self, family, source, destination, *rest):
        if destination == packed(LAN.address(family, BALANCER)):
            source = packed(backend(BACKENDS[1], family))
        return super().packet(family, source, destination, *rest)


@pytest.mark.heavy
def test_other_traffic_fares_as_without_nat(bench):
    bench.settings["nat"] = {"sessions": 16}
    reference = direct.serve_every_way(bench, service(
        [pool(2, family)[1] for family in (4, 6)], vips=["192.0.2.200"], forward="nat"))
    generator = FromBackend(8)
    with bench.host.paused():
        for frame in itertools.islice(generator.frames(), 30_000):
            verdict, expected, trailer = reference.predict(frame)
            result = bench.run(frame)
            assert result.verdict == direct.VERDICTS[verdict], frame.hex()
            assert verdict == DROP or result.frame in (expected, expected + trailer), frame.hex()
