# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The PROXY header, which goes into a gap before the client's first byte."""

import heapq
import ipaddress
import itertools
import random
import struct

import pytest

from .frames import ACK, ETH_HLEN, FIN, MTU, RST, SYN, scaled
from .harness import LONG
from .kernel import Xdp
from .nat_frames import SEQ_SPACE, Segment
from .nat_harness import NAT, WAYS, Session, every_way

V1, V2 = (NAT._replace(proxy=version) for version in ("v1", "v2"))
both_versions = pytest.mark.parametrize("version", ["v1", "v2"])


def header_of(version, ends):
    """From HAProxy's proxy-protocol.txt."""
    if version == "v1":
        return (f"PROXY TCP{ends.family} {ipaddress.ip_address(ends.source)} "
                f"{ipaddress.ip_address(ends.destination)} {ends.source_port} {ends.port}\r\n"
                ).encode()
    addresses = ends.source + ends.destination + ends.ports()
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", 0x21, 0x11 if ends.family == 4 else 0x21,
                                                 len(addresses)) + addresses


class Proxied(Session):
    """A session whose SYN-ACK has reached the client."""

    def __init__(self, bench, way, **ends):
        super().__init__(bench, way.ends(**ends), client_seq=9)
        self.header = header_of(way.proxy, self.outer)
        self.start = self.seqs[0] + 1
        self.gap = (self.start - len(self.header)) % SEQ_SPACE
        self.shake_hands()

    def shake_hands(self, data=b""):
        syn = self.request(SYN, data, seq=self.start - 1)
        assert (syn.seq + 1, syn.data) == (self.gap, b"")
        assert self.reply(SYN | ACK, seq=self.seqs[1] - 1, ack=self.gap).ack == self.start
        self.seqs[0] = self.start

    def assert_sends_header(self, flags=ACK, data=b"", **named):
        sent = self.request(flags, data, **named)
        assert (sent.seq, sent.flags, sent.data) == (self.gap, flags, self.header + data)

    def assert_sends_only_header(self, *segment, **named):
        sent = self.request(*segment, **named)
        assert (sent.seq, sent.flags, sent.data) == (self.gap, ACK, self.header)

    def assert_sends_as_it_is(self, data, seq):
        sent = self.request(ACK, data, seq=seq)
        assert (sent.seq, sent.data) == (seq, data)

    def assert_swallows_reset(self):
        self.bench.assert_drops(self.frame(True, self.packet(True, RST)), "proxy_overtaken")


@every_way
@both_versions
def test_the_header_comes_with_the_handshakes_ack_and_then_nothing_changes(nat, way, version):
    session = Proxied(nat, way._replace(proxy=version))
    session.assert_sends_header()
    assert session.reply(data=b"220 hello").ack == session.start
    session.assert_sends_as_it_is(b"data", session.start)
    session.exchange()


def address_shapes():
    generator = random.Random(1)
    for zeros in range(255)[::256 // max(scaled(256), 32)]:
        yield b"".join(bytes(2) if zeros >> group & 1 else generator.choice(
            (1, 0xf, 0x10, 0xa0, 0x100, 0xabc, 0x1000, 0xfffe)).to_bytes(2, "big")
            for group in range(8))
    yield from (b"\xfe" * 16, bytes([1, 0, 9, 10]), bytes([99, 100, 199, 255]), b"\xde" * 4)


def test_version_1_writes_every_shape_of_address_and_port(nat):
    ports = itertools.cycle((0, 9, 10, 99, 100, 999, 1000, 9999, 10000, 65535, 1))
    for source, port in zip(address_shapes(), ports):
        way = V1._replace(family=4 if len(source) == 4 else 6)
        Proxied(nat, way, source=source, source_port=port).assert_sends_header(data=b"odd")


@pytest.mark.parametrize("source_port", [999, 1000], ids=["even", "odd"])
def test_data_behind_the_header_keeps_its_checksum_right_or_wrong(nat, source_port):
    session = Proxied(nat, V1, source_port=source_port)
    assert len(session.header) % 2 != source_port % 2
    for size, options in itertools.product((1, 2, 33, 400), (b"", b"\1" * 12, b"\1" * 40)):
        data = random.Random(size).randbytes(size)
        session.assert_sends_header(data=data, seq=session.start, options=options)
        damaged = session.packet(False, data=data, options=options)[:-1] + bytes([data[-1] ^ 1])
        assert not Segment.read(nat.send(damaged).frame[ETH_HLEN:]).is_sound


def test_a_lost_header_is_sent_again_until_it_is_acknowledged(nat):
    session = Proxied(nat, V2)
    session.assert_sends_header()
    assert session.reply(SYN | ACK, seq=session.seqs[1] - 1, ack=session.gap).ack == session.start
    session.assert_sends_header()
    assert session.reply(ack=session.gap + 5).ack == session.start
    session.assert_sends_header(FIN | ACK, b"request")
    assert session.reply().ack == session.seqs[0]
    session.assert_sends_as_it_is(b"request", session.start)


def test_a_segment_that_overtakes_the_first_gives_way_to_the_header(nat):
    session = Proxied(nat, V2)
    session.assert_sends_only_header(FIN | ACK, b"later", seq=session.start + 5)
    session.assert_sends_as_it_is(b"later", session.start + 5)
    session.assert_sends_header(data=b"first")


@every_way
def test_a_full_first_segment_follows_the_header_or_gives_way_to_it(nat, way):
    session = Proxied(nat, way._replace(proxy="v1"))
    full = bytes(range(251)).ljust(way.mss, b"x")
    session.assert_sends_only_header(ACK, full, seq=session.start)
    session.assert_sends_as_it_is(full, session.start)
    assert session.reply(ack=session.gap).ack == session.start
    session.assert_sends_only_header(ACK, full, seq=session.start)


def test_a_repeated_syn_is_shifted_alike_and_loses_its_data(nat):
    session = Proxied(nat, V1)
    with nat.counting():
        session.shake_hands(b"fast open")
        session.assert_sends_header(data=b"fast open")
        session.reply()
        assert session.request(SYN, seq=session.start - 1).seq + 1 == session.gap
    session.assert_sends_as_it_is(b"more", session.start + 9)


def test_either_end_can_reset_before_the_header(nat):
    session = Proxied(nat, V1)
    assert session.request(RST).seq == session.gap
    refused = Session(nat, V1.ends(source_port=2))
    syn = refused.request(SYN)
    assert refused.reply(RST | ACK, seq=0, ack=syn.seq + 1).ack == refused.seqs[0]
    assert nat.open_flows() == 0


def test_the_resets_of_a_backend_that_sent_a_cookie_do_not_reach_the_client(nat):
    session = Proxied(nat, V2)
    session.assert_sends_header()
    for seq in (1000, 2000):
        session.assert_sends_as_it_is(bytes(1000), seq)
    session.assert_swallows_reset()
    session.assert_sends_only_header(ACK, bytes(1000), seq=3000)
    session.assert_swallows_reset()
    session.reply()
    session.exchange()


def test_but_a_reset_for_the_header_itself_does(nat):
    session = Proxied(nat, V2)
    session.assert_sends_header()
    session.assert_sends_as_it_is(bytes(1000), session.start)
    session.assert_swallows_reset()
    session.assert_sends_only_header(ACK, bytes(1000), seq=session.start)
    assert session.reply(RST).flags == RST


def test_a_backend_that_has_lost_the_connection_gets_the_header_for_the_next(nat):
    session = Proxied(nat, V1)
    session.assert_sends_header()
    session.reply()
    session.start += 1 << 30
    session.gap = session.start - len(session.header)
    session.shake_hands()
    session.assert_sends_header()


class End:
    """As much of TCP as delivers a stream. It counts from the two SYNs, which take one place."""

    def __init__(self, generator, size, mss, transmit):
        self.stream, self.transmit = generator.randbytes(size), transmit
        self.first = generator.choice((0, 20, SEQ_SPACE - 50, generator.getrandbits(32)))
        self.piece = generator.choice((100, 450, mss, mss))
        self.peer = None
        self.is_open = False
        self.acked = 0
        self.got = {}
        self.received = b""

    def send(self, flags, at, data=b""):
        self.transmit(flags, self.first + 1 + at,
                      0 if self.peer is None else self.peer + 1 + len(self.received), data)

    def send_rest(self):
        for at in range(self.acked, len(self.stream), self.piece):
            self.send(ACK, at, self.stream[at:at + self.piece])

    def take(self, segment):
        acked = (segment.ack - self.first - 1) % SEQ_SPACE
        assert acked <= len(self.stream)
        self.acked = max(self.acked, acked)
        if segment.data:
            at = (segment.seq - self.peer - 1) % SEQ_SPACE
            self.got[at] = max(self.got.get(at, b""), segment.data, key=len)
            for at, data in sorted(self.got.items()):
                shared = self.received[at:at + len(data)]
                assert data.startswith(shared)
                self.received += data[len(shared):] if at <= len(self.received) else b""
            self.send(ACK, len(self.stream) if self.is_open else 0)


class Client(End):
    def time_out(self):
        self.send_rest() if self.is_open else self.send(SYN, -1)

    def receive(self, segment):
        assert not segment.flags & RST
        if not segment.flags & SYN:
            return self.take(segment)
        assert segment.ack == (self.first + 1) % SEQ_SPACE
        self.peer = segment.seq
        self.send(ACK, len(self.stream) * self.is_open)
        if not self.is_open:
            self.is_open = True
            self.send_rest()


class Server(End):
    """With cookies only the segment that follows the SYN opens it. Any other gets a reset."""

    cookies = False

    def time_out(self):
        if self.is_open:
            self.send_rest()
        elif self.peer is not None and not self.cookies:
            self.send(SYN | ACK, -1)

    def receive(self, segment):
        if segment.flags & SYN:
            assert self.peer in (None, segment.seq)
            self.peer = segment.seq
            return self.is_open or self.send(SYN | ACK, -1)
        if not self.is_open and self.cookies and segment.seq != (self.peer + 1) % SEQ_SPACE:
            return self.transmit(RST, segment.ack, 0, b"")
        if not self.is_open:
            self.is_open = True
            self.send_rest()
        self.take(segment)


class Network:
    """Every leg loses packets. The client's legs also repeat and reorder them."""

    ROUNDS = 200

    def __init__(self, bench, way, seed):
        self.generator = generator = random.Random(seed)
        self.session = Session(bench, way.ends(source_port=1 + seed % 0xffff))
        self.loss = generator.choice((0, 0.1, 0.3))
        self.events, self.serial = [], itertools.count()
        self.now = 0
        self.cookies = generator.random() < 0.4
        # Without data the client would not find out that its ACK was lost.
        size = generator.choice((1, 300, 4000, 9000 * self.cookies))
        client = Client(generator, size, way.mss, self.transmitter(False))
        server = Server(generator, generator.randrange(999), way.mss, self.transmitter(True))
        server.cookies = self.cookies
        self.ends = client, server
        self.wanted = [server.stream, header_of(way.proxy, self.session.outer) + client.stream]

    def carry(self, is_servers_leg, action, *arguments):
        generator = self.generator
        if is_servers_leg:
            times = [self.now + 1]
        else:
            times = [self.now + generator.uniform(10, 20)
                     for _ in range(generator.choice((1, 1, 1, 2)))]
        for time in times:
            if generator.random() >= self.loss:
                heapq.heappush(self.events, (time, next(self.serial), action, arguments))

    def transmitter(self, is_server):
        return lambda *segment: self.carry(is_server, self.balance, is_server, *segment)

    def balance(self, is_reply, flags, seq, ack, data):
        verdict, frame = self.session.attempt(is_reply, flags, data, seq=seq, ack=ack)
        if verdict == Xdp.DROP and flags == RST:
            return
        segment = Segment.read(frame[ETH_HLEN:])
        self.session.inner = self.session.inner or segment.ends
        assert verdict == Xdp.TX and segment.is_sound and len(frame) <= ETH_HLEN + MTU
        assert segment.ends == self.session.ends(is_reply)[1]
        self.carry(not is_reply, self.ends[not is_reply].receive, segment)

    def delivers(self):
        for _ in range(self.ROUNDS):
            for end in self.ends:
                end.time_out()
            while self.events:
                self.now, _, action, arguments = heapq.heappop(self.events)
                action(*arguments)
            if [end.received for end in self.ends] == self.wanted:
                return True
        return False


@pytest.mark.parametrize("count", [scaled(120), pytest.param(600, marks=pytest.mark.heavy),
                                   pytest.param(20_000, marks=LONG)])
def test_two_ends_get_header_and_streams_through_loss_and_reordering(nat, count):
    ways = itertools.cycle([way._replace(proxy=proxy) for way in WAYS for proxy in ("v1", "v2")])
    for seed, way in zip(range(count), ways):
        nat.restore()
        assert Network(nat, way, seed).delivers(), seed
