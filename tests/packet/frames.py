# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The bench's addresses, and frames as clients, balancers and backends see them.

Scapy is forty times slower in the emulated guests, so nothing here builds or parses a packet twice.
"""

import functools
import socket
import struct
from collections import namedtuple

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE, Ether
from scapy.packet import Raw

from lab import LAN, OUTSIDE, VIP, endpoint, family_of
from lab.addresses import SOCKET_FAMILY
from lab.wait import PATIENCE

ROUTER, BALANCER = 1, 2
BACKENDS = range(11, 19)
GUE_PORT = 6080
MTU = 1500
ETH_HLEN = 14

ETHERTYPE = {4: 0x0800, 6: 0x86dd}
HEADER_SIZE = {4: 20, 6: 40}
SHIM_SIZE = {"ipip": 0, "gre": 4, "fou": 8, "gue": 12}
TUNNELS = list(SHIM_SIZE)
MODES = [*TUNNELS, "l2"]
IP_IN_IP = {4: socket.IPPROTO_IPIP, 6: socket.IPPROTO_IPV6}
CLIENT = {family: OUTSIDE.address(family, 2) for family in (4, 6)}
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
_PAYLOAD = bytes(range(251)) * 262


def scaled(count):
    """Fewer on an emulated machine."""
    return count if PATIENCE == 1 else count // 20


def mac(number):
    """Of a host on the LAN. A frame's sixth byte is the number of the host that it goes to."""
    return f"02:00:00:00:01:{number:02x}"


def backend(number, family=4):
    return LAN.address(family, number)


def packed(address):
    return socket.inet_pton(SOCKET_FAMILY[family_of(address)], address)


def ip(source, destination, *, traffic_class=0, ttl=64, protocol=None, **fields):
    """A header of either family. In IPv4 it has DF and no id, unless told otherwise."""
    if family_of(source) == 6:
        header = IPv6(src=source, dst=destination, tc=traffic_class, hlim=ttl, **fields)
    else:
        header = IP(src=source, dst=destination, tos=traffic_class, ttl=ttl,
                    **{"flags": "DF", "id": 0, **fields})
    if protocol is not None:
        header.setfieldval("nh" if family_of(source) == 6 else "proto", protocol)
    return header


@functools.cache
def _link_header(family, source=ROUTER, destination=BALANCER):
    return bytes(Ether(src=mac(source), dst=mac(destination), type=ETHERTYPE[family]))


def ethernet(packet, source=ROUTER, destination=BALANCER):
    """`packet` may be bytes."""
    data = bytes(packet)
    return _link_header(data[0] >> 4, source, destination) + data


def _stack(*layers):
    """What `/` gives, without copying every layer at every step."""
    for layer in layers[1:]:
        layers[0].add_payload(layer)
    return layers[0]


def tagged(frame, *tags):
    """Each tag is its four bytes as a number, the outer one first."""
    return frame[:12] + b"".join(tag.to_bytes(4, "big") for tag in tags) + frame[12:]


def patched(frame, offset, value):
    return frame[:offset] + bytes([value]) + frame[offset + 1:]


def overhead(forward, family):
    return 0 if forward == "l2" else HEADER_SIZE[family] + SHIM_SIZE[forward]


def tunnel(forward, family, inner, *, to=BACKENDS[0], source=None, source_port=50000,
           port=GUE_PORT, gue_options=b"", **outer_fields):
    """The packet that carries `inner` from the balancer to a backend."""
    data = bytes(inner)
    protocol = IP_IN_IP[data[0] >> 4]
    ends = source or LAN.address(family, BALANCER), backend(to, family)
    if forward == "ipip":
        return _stack(ip(*ends, protocol=protocol, **outer_fields), Raw(data))
    if forward == "gre":
        return _stack(ip(*ends, **outer_fields), GRE(proto=ETHERTYPE[data[0] >> 4]), Raw(data))
    gue = b"" if forward == "fou" else bytes([len(gue_options) // 4, protocol, 0, 0]) + gue_options
    return _stack(ip(*ends, **outer_fields), UDP(sport=source_port, dport=port, chksum=0),
                  Raw(gue + data))


def hop_list(family, numbers, next_hop=0):
    return bytes([0, family == 6, next_hop, len(numbers)]) + b"".join(
        packed(backend(number, family)) for number in numbers)


def forwarded(forward, family, packet, seen, *, to=BACKENDS[0], port=GUE_PORT):
    """The frame that the balancer should send. Only the entropy is taken from the frame `seen`."""
    data = bytes(packet)
    if forward == "l2":
        inner = (IP if data[0] >> 4 == 4 else IPv6)(data)
        hop_limit = "ttl" if inner.version == 4 else "hlim"
        inner.setfieldval(hop_limit, inner.getfieldval(hop_limit) - 1)
        if inner.version == 4:
            inner.chksum = None
        return ethernet(inner, BALANCER, to)
    traffic_class = data[1] if data[0] >> 4 == 4 else int.from_bytes(data[:2], "big") >> 4 & 0xff
    return ethernet(tunnel(forward, family, data, to=to, port=port, traffic_class=traffic_class,
                           **entropy_of(seen)), BALANCER, to)


def entropy_of(frame):
    """The fields of a tunnel's headers that the balancer draws from its secret."""
    outer = frame[ETH_HLEN:]
    family = outer[0] >> 4
    fields = {"fl": int.from_bytes(outer[:4], "big") & 0xfffff} if family == 6 else {}
    if outer[9 if family == 4 else 6] == socket.IPPROTO_UDP:
        [fields["source_port"]] = struct.unpack_from("!H", outer, HEADER_SIZE[family])
    return fields


class Flow(namedtuple("Flow", "source source_port vip port protocol")):
    @classmethod
    def of(cls, family=4, protocol="tcp", source_port=40000, port=80, *, source=None, vip=None):
        return cls(source or CLIENT[family], source_port, vip or VIP[family], port,
                   {"tcp": socket.IPPROTO_TCP, "udp": socket.IPPROTO_UDP}[protocol])

    @classmethod
    def random(cls, generator, family, protocol="tcp"):
        address = b"\x20" + generator.randbytes(3 if family == 4 else 15)
        return cls.of(family, protocol, generator.randrange(1 << 16),
                      source=socket.inet_ntop(SOCKET_FAMILY[family], address))

    def addresses(self):
        return packed(self.source) + packed(self.vip)

    def words(self):
        """As `halbach which` takes it."""
        return ("tcp" if self.protocol == socket.IPPROTO_TCP else "udp",
                endpoint(self.source, self.source_port), endpoint(self.vip, self.port))

    def reversed(self):
        return Flow(self.vip, self.port, self.source, self.source_port, self.protocol)

    def packet(self, tcp_flags=ACK, size=0, **ip_fields):
        """With a payload that brings it to `size` bytes."""
        ports = {"sport": self.source_port, "dport": self.port}
        headers = _stack(ip(self.source, self.vip, **ip_fields), TCP(flags=tcp_flags, **ports)
                         if self.protocol == socket.IPPROTO_TCP else UDP(**ports))
        return _stack(headers, Raw(_PAYLOAD[:max(size - len(headers), 0)] if size else b""))

    def frame(self, flags=ACK, seq=0, data=b""):
        """Without checksums, for tests that need more frames than scapy can make in time."""
        family = family_of(self.vip)
        transport = struct.pack("!HHI4xBB6x", self.source_port, self.port, seq & 0xffffffff, 0x50,
                                flags) + data
        if family == 4:
            header = struct.pack("!BxH2xHBB2x", 0x45, 20 + len(transport), 0x4000, 64,
                                 self.protocol)
        else:
            header = struct.pack("!B3xHBB", 0x60, len(transport), self.protocol, 64)
        return _link_header(family) + header + self.addresses() + transport


@functools.cache
def _reply_of(flow):
    return bytes(flow.reversed().packet(size=200))


def error_about(flow, kind, quote=None):
    """A router's ICMP error about a reply of the flow. `kind` is a scapy layer."""
    return _stack(ip(LAN.address(family_of(flow.vip), ROUTER), flow.vip), kind.copy(),
                  Raw(_reply_of(flow)[:quote]))


def _numbered_source(number):
    return (0x20000000 + number).to_bytes(4, "big")


def numbered_flow(number):
    """The TCP flow that numbered_frames() gives for the number."""
    return Flow.of(source=socket.inet_ntoa(_numbered_source(number)))


def numbered_frames(numbers, flags=ACK, protocol="tcp", data=b""):
    """An IPv4 frame of a distinct flow for each number, made quickly."""
    template = Flow.of(4, protocol).frame(flags, data=data)
    head, tail = template[:ETH_HLEN + 12], template[ETH_HLEN + 16:]
    return (head + _numbered_source(number) + tail for number in numbers)
