# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Builds and reads packets with true checksums, as bytes. Scapy would be too slow."""

import struct
from collections import namedtuple

from .reference import FRAGMENT, ICMP, SIZE, TCP, UDP, checksum, read_headers, word

SEQ_SPACE = 1 << 32
CHECKSUM_AT = {TCP: 16, UDP: 6}
HEADER = {TCP: 20, UDP: 8}
DESTINATION_OPTIONS = 60


def total(data):
    """The ones' complement sum, which is 0 for data whose checksum holds."""
    return int.from_bytes(data + bytes(len(data) % 2), "big") % 0xffff


def put(data, at, value):
    return data[:at] + value + data[at + len(value):]


def put_word(data, at, value):
    return put(data, at, value.to_bytes(2, "big"))


def mss_option(size):
    return struct.pack("!BBH", 2, 4, size)


class Ip(namedtuple("Ip", "source destination protocol ttl traffic_class label id df offset more",
                    defaults=(64, 0, 0, 0, True, 0, False))):
    """What the IP headers of either family say. The offset is in bytes."""

    @classmethod
    def read(cls, packet):
        """Also gives the size of the headers."""
        family = packet[0] >> 4
        found = read_headers(packet, family)
        if family == 4:
            fields = packet[8], packet[1], 0, word(packet, 4), not found.may_split
        else:
            fields = (packet[7], word(packet, 0) >> 4 & 0xff,
                      int.from_bytes(packet[:4], "big") & 0xfffff,
                      int.from_bytes(found.id or b"", "big"), not found.may_split)
        return cls(*found[:3], *fields, found.offset * 8, bool(found.more)), found.size

    @property
    def family(self):
        return 4 if len(self.source) == 4 else 6

    @property
    def is_fragment(self):
        return bool(self.offset or self.more)

    def pseudo_header(self, length):
        return self.source + self.destination + struct.pack("!HH", self.protocol, length)

    def header(self, length, extras=0):
        """For so long a payload. `extras` counts 8 bytes of options, or extension headers."""
        addresses = self.source + self.destination
        if self.family == 4:
            header = struct.pack("!BBHHHBB2x", 0x45 + 2 * extras, self.traffic_class,
                                 20 + 8 * extras + length, self.id,
                                 self.df << 14 | self.more << 13 | self.offset // 8, self.ttl,
                                 self.protocol) + addresses + b"\1" * 8 * extras
            return put(header, 10, checksum(header))
        protocol, chain = self.protocol, b""
        if self.is_fragment:
            chain = struct.pack("!BxHI", protocol, self.offset | self.more, self.id)
            protocol = FRAGMENT
        for _ in range(extras):
            protocol, chain = DESTINATION_OPTIONS, bytes([protocol, *bytes(7)]) + chain
        return struct.pack("!IHBB", 6 << 28 | self.traffic_class << 20 | self.label,
                           len(chain) + length, protocol, self.ttl) + addresses + chain

    def packet(self, body, extras=0):
        return self.header(len(body), extras) + body

    def fragments(self, body, piece, extras=0):
        return [self._replace(df=False, offset=at, more=at + piece < len(body)).packet(
            body[at:at + piece], extras) for at in range(0, len(body), piece)]

    def error(self, kind, code, rest, quote):
        """An ICMP message with this header's addresses."""
        ip = self._replace(protocol=ICMP[self.family])
        message = struct.pack("!BB2xI", kind, code, rest) + quote
        pseudo = ip.pseudo_header(len(message)) if self.family == 6 else b""
        return ip.packet(put_word(message, 2, -total(pseudo + message) % 0xffff))


def claimed_length(packet):
    return word(packet, 2) if packet[0] >> 4 == 4 else SIZE[6] + word(packet, 4)


class Ends(namedtuple("Ends", "source destination source_port port protocol")):
    """A 5-tuple whose addresses are bytes."""

    @property
    def family(self):
        return 4 if len(self.source) == 4 else 6

    def reversed(self):
        return Ends(self.destination, self.source, self.port, self.source_port, self.protocol)

    def ports(self):
        return struct.pack("!HH", self.source_port, self.port)

    def ip(self, **fields):
        return Ip(self.source, self.destination, self.protocol, **fields)

    def body(self, flags=0, seq=0, ack=0, data=b"", options=b""):
        """A TCP segment, or a UDP datagram of the data."""
        if self.protocol == TCP:
            rest = struct.pack("!IIBBH4x", seq % SEQ_SPACE, ack % SEQ_SPACE,
                               5 + len(options) // 4 << 4, flags, 0xffff) + options
        else:
            rest = struct.pack("!H2x", 8 + len(data))
        body = self.ports() + rest + data
        check = -total(self.ip().pseudo_header(len(body)) + body) % 0xffff
        return put_word(body, CHECKSUM_AT[self.protocol],
                        check or (0xffff if self.protocol == UDP else 0))

    def packet(self, *segment, **named):
        return self.ip().packet(self.body(*segment, **named))


class Segment(namedtuple("Segment", "ends flags seq ack data options is_sound")):
    """A whole packet of TCP or UDP."""

    @classmethod
    def read(cls, packet):
        ip, size = Ip.read(packet)
        body = packet[size:claimed_length(packet)]
        ends = Ends(ip.source, ip.destination, word(body, 0), word(body, 2), ip.protocol)
        is_sound = not total(ip.pseudo_header(len(body)) + body) and \
            (ip.family == 6 or not total(packet[:size]))
        if ip.protocol == UDP:
            return cls(ends, 0, 0, 0, body[8:], b"", is_sound)
        seq, ack, words, flags = struct.unpack_from("!IIBB", body, 4)
        return cls(ends, flags, seq, ack, body[words >> 2:], body[20:words >> 2], is_sound)
