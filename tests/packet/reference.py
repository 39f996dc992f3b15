# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What docs/networking.md says becomes of any frame, for services that have one backend each.

It works on bytes, and shares nothing with the program or with scapy.
"""

import struct
from collections import namedtuple

from . import model

PASS, DROP, SEND = "pass", "drop", "send"
TCP, UDP, FRAGMENT = 6, 17, 44
EXTENSIONS = (0, 43, 60, FRAGMENT)
ETHERTYPE = {4: b"\x08\x00", 6: b"\x86\xdd"}
SIZE = {4: 20, 6: 40}
ICMP = {4: 1, 6: 58}
ERRORS = {4: (3, 11, 12), 6: (1, 2, 3, 4)}
ECHO = {4: (8, 0), 6: (128, 129)}
SHIM = {"ipip": 0, "gre": 4, "fou": 8, "gue": 12}

Route = namedtuple("Route", "forward source backend macs")
Headers = namedtuple("Headers", "source destination protocol size id offset more may_split")


class Dropped(Exception):
    pass


def require(condition):
    if not condition:
        raise Dropped


def word(data, at):
    return int.from_bytes(data[at:at + 2], "big")


def fold(total):
    return (total - 1) % 0xffff + 1 if total else 0


def checksum(data):
    return (0xffff - fold(int.from_bytes(data, "big"))).to_bytes(2, "big")


def adjusted(field, before, after):
    """RFC 1624, equation 3."""
    return (0xffff - fold(0xffff - word(field, 0) + 0xffff - before + after)).to_bytes(2, "big")


def ip_header(source, destination, protocol, payload, traffic_class=0, label=0):
    if len(source) == 16:
        first = 6 << 28 | traffic_class << 20 | label
        return struct.pack("!IHBB", first, payload, protocol, 64) + source + destination
    start = struct.pack("!BBHHHBB", 0x45, traffic_class, 20 + payload, 0, 0x4000, 64, protocol)
    return start + checksum(start + source + destination) + source + destination


def read_headers(data, family):
    require(len(data) >= SIZE[family] and data[0] >> 4 == family)
    if family == 4:
        size, bits = data[0] % 16 * 4, word(data, 6)
        require(20 <= size <= len(data))
        return Headers(data[12:16], data[16:20], data[9], size, (data[4:6], data[9]),
                       bits & 0x1fff, bits & 0x2000, not bits & 0x4000)
    headers = Headers(data[8:24], data[24:40], data[6], 40, None, 0, False, False)
    for depth in range(9):
        if headers.protocol not in EXTENSIONS or headers.offset:
            break
        this = data[headers.size:]
        require(depth < 8 and len(this) >= 8)
        size = 8 + this[1] * 8
        if headers.protocol == FRAGMENT:
            require(headers.id is None)
            size = 8
            headers = headers._replace(id=this[4:8], offset=word(this, 2) >> 3, more=this[3] & 1,
                                       may_split=True)
        require(size <= len(this))
        headers = headers._replace(protocol=this[0], size=headers.size + size)
    return headers


class Flow(namedtuple("Flow", "source vip source_port port protocol")):
    def addresses(self):
        return self.source + self.vip


class Reference:
    def __init__(self, mac, vips, routes, secret, mtu):
        self.mac = mac
        self.vips, self.routes, self.secret, self.mtu = vips, routes, secret, mtu
        self.datagrams = {}

    def predict(self, frame):
        """The verdict, the frame that results, and a trailer that may follow it."""
        at = 12
        while at < 20 and frame[at:at + 2] in (b"\x81\x00", b"\x88\xa8"):
            at += 4
        family = {value: key for key, value in ETHERTYPE.items()}.get(frame[at:at + 2])
        data = frame[at + 2:]
        if frame[:6] != self.mac or not family or len(data) < SIZE[family] or \
                (data[16:20] if family == 4 else data[24:40]) not in self.vips:
            return PASS, frame, b""
        length = word(data, 2) if family == 4 else 40 + word(data, 4)
        try:
            require(length <= len(data))
            return SEND, self.handle(frame[:at + 2], data[:length], family), data[length:]
        except Dropped:
            return DROP, None, b""

    def handle(self, link, packet, family):
        headers = read_headers(packet, family)
        body = packet[headers.size:]
        datagram = headers.source, headers.destination, headers.id
        error = False
        if headers.protocol == ICMP[family] and not headers.offset and not headers.more:
            require(len(body) >= 8)
            if body[0] == ECHO[family][0]:
                changed = bytes([ECHO[family][1], body[1]])
                check = adjusted(body[2:4], word(body, 0), word(changed, 0))
                return self.reply(link, headers, family,
                                  changed + check.replace(b"\0\0", b"\xff\xff") + body[4:])
            require(body[0] in ERRORS[family])
            flow, error = self.quoted_flow(body[8:], headers, family), True
        elif headers.offset:
            require(headers.protocol in (TCP, UDP, *(EXTENSIONS if family == 6 else ())))
            require(datagram in self.datagrams)
            flow = self.datagrams[datagram]
        else:
            require(len(body) >= {TCP: 20, UDP: 8}.get(headers.protocol, 1 << 16))
            flow = Flow(headers.source, headers.destination, word(body, 0), word(body, 2),
                        headers.protocol)
            if headers.more:
                self.datagrams[datagram] = flow
        require(flow.port in self.routes)
        route = self.routes[flow.port]
        overhead = 0 if route.forward == "l2" else \
            SIZE[4 if len(route.backend) == 4 else 6] + SHIM[route.forward]
        if len(packet) <= self.mtu - overhead:
            return self.forward(route, packet, family, model.tuple_hash(self.secret, flow))
        require(not error and not headers.offset and not (family == 4 and headers.may_split))
        return self.too_big(link, headers, family, packet, self.mtu - overhead)

    def quoted_flow(self, quote, headers, family):
        quoted = read_headers(quote, family)
        require(not quoted.offset and quoted.protocol in (TCP, UDP)
                and quoted.source == headers.destination and len(quote) >= quoted.size + 4)
        return Flow(quoted.destination, quoted.source, word(quote, quoted.size + 2),
                    word(quote, quoted.size), quoted.protocol)

    def reply(self, link, headers, family, message):
        first = headers.source[0]
        require(not link[6] & 1 and headers.source != headers.destination)
        require(first not in (0, 127) and first < 224 if family == 4 else
                first != 255 and int.from_bytes(headers.source, "big") > 1)
        return link[6:12] + link[:6] + link[12:] + ip_header(
            headers.destination, headers.source, ICMP[family], len(message)) + message

    def too_big(self, link, headers, family, packet, mtu):
        kind = b"\x03\x04" if family == 4 else b"\x02\x00"
        rest = mtu.to_bytes(4, "big") + packet[:256]
        pseudo = b"" if family == 4 else \
            headers.source + headers.destination + struct.pack("!HH", 4 + len(rest), ICMP[6])
        return self.reply(link, headers, family, kind + checksum(pseudo + kind + rest) + rest)

    def forward(self, route, packet, family, entropy):
        if route.forward == "l2":
            at = 8 if family == 4 else 7
            require(packet[at] > 1)
            packet = packet[:at] + bytes([packet[at] - 1]) + packet[at + 1:]
            if family == 4:
                packet = packet[:10] + adjusted(packet[10:12], 0x100, 0) + packet[12:]
            return route.macs + ETHERTYPE[family] + packet
        inner = 4 if family == 4 else 41
        size = SHIM[route.forward] + len(packet)
        udp = struct.pack("!HHH2x", 0xc000 | entropy & 0xffff, 6080, size)
        protocol, shim = {"ipip": (inner, b""), "gre": (47, bytes(2) + ETHERTYPE[family]),
                          "fou": (UDP, udp), "gue": (UDP, udp + bytes([0, inner, 0, 0]))
                          }[route.forward]
        traffic_class = packet[1] if family == 4 else word(packet, 0) >> 4 & 0xff
        return route.macs + ETHERTYPE[4 if len(route.backend) == 4 else 6] + ip_header(
            route.source, route.backend, protocol, size, traffic_class, entropy & 0xfffff
        ) + shim + packet
