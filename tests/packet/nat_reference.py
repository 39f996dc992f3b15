# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What RFC 7915 and RFC 5508 say becomes of a session's packet.

A remark that begins with "Here" marks what the balancer does otherwise, or where it has a choice.
"""

from collections import namedtuple

from .frames import MTU
from .nat_frames import CHECKSUM_AT, HEADER, Ip, claimed_length, put, put_word, total
from .reference import ICMP, SIZE, UDP, word

SENT, ANSWERED, DROPPED = "sent", "answered", "dropped"
IPV6_MIN_MTU = 1280
QUOTE_MAX = 480
OWN_QUOTE = 256
TOO_BIG = {4: (3, 4), 6: (2, 0)}
PARAMETER_PROBLEM = {4: 12, 6: 4}

# Sections 4.2 and 5.2, by the family that the error comes in.
ERRORS = {
    4: {**{(3, code): (1, 0) for code in (0, 1, 5, 6, 7, 8, 11, 12)},
        **{(3, code): (1, 1) for code in (9, 10, 13, 15)},
        (3, 2): (4, 1), (3, 3): (1, 4), (3, 4): (2, 0), (12, 0): (4, 0), (12, 2): (4, 0),
        **{(11, code): (3, code) for code in range(256)}},
    6: {(1, 0): (3, 1), (1, 1): (3, 10), (1, 2): (3, 1), (1, 3): (3, 1), (1, 4): (3, 3),
        # Here these count too, since RFC 4443 makes them kinds of code 1.
        (1, 5): (3, 10), (1, 6): (3, 10),
        (4, 0): (12, 0), (4, 1): (3, 2),
        **{(2, code): (3, 4) for code in range(256)},
        **{(3, code): (11, code) for code in range(256)}},
}
# Figures 3 and 6.
POINTERS = {
    4: {0: 0, 1: 1, 2: 4, 3: 4, 8: 7, 9: 6, **dict.fromkeys(range(12, 16), 8),
        **dict.fromkeys(range(16, 20), 24)},
    6: {0: 0, 1: 1, 4: 2, 5: 2, 6: 9, 7: 8, **dict.fromkeys(range(8, 24), 12),
        **dict.fromkeys(range(24, 40), 16)},
}

# The packet that results, or the reason for the drop.
Fate = namedtuple("Fate", "kind value")


class Drop(Exception):
    pass


def require(condition, reason):
    if not condition:
        raise Drop(reason)


def header_for(came, size, packet, ip, length):
    """Here a damaged IPv4 header stays as damaged, or is dropped if IPv6 would hide that."""
    damage = total(packet[:size]) if came.family == 4 else 0
    header = ip.header(length)
    require(not damage or ip.family == 4, "malformed")
    return put_word(header, 10, (word(header, 10) + damage) % 0xffff) if damage else header


def translate_ip(came, to, length, chosen_id):
    """Sections 4.1 and 5.1. Here fragments get new ids, since many senders share one address."""
    ip = came._replace(source=to.source, destination=to.destination)
    if came.is_fragment:
        return ip._replace(id=chosen_id, df=came.df and came.family == to.family)
    if (came.family, to.family) == (6, 4):
        df = SIZE[4] + length > IPV6_MIN_MTU - 20
        return ip._replace(df=df, id=0 if df else chosen_id)
    return ip


def translate_transport(came, body, to):
    """The body may be only the start. Its checksum stays as right or as wrong as it was."""
    new = put(body, 0, to.ports())
    at = CHECKSUM_AT[to.protocol]
    if len(body) < HEADER[to.protocol] or (to.protocol == UDP and not word(body, at)):
        return new
    check = (word(body, at) + total(came.source + came.destination + body)
             - total(to.source + to.destination + new)) % 0xffff
    return put_word(new, at, check or (0xffff if to.protocol == UDP else 0))


def supply_checksum(came, body):
    """Section 4.5."""
    require(not came.is_fragment, "untranslatable")
    return put_word(body, 6, -total(came.pseudo_header(len(body)) + body) % 0xffff or 0xffff)


def translate_packet(packet, to, seen):
    came, size = Ip.read(packet)
    body = packet[size:]
    require(came.ttl > 1, "ttl_exceeded")
    ip = translate_ip(came, to, len(body), Ip.read(seen)[0].id if seen else 0)
    header = header_for(came, size, packet, ip._replace(ttl=came.ttl - 1), len(body))
    if len(header) + len(body) > MTU:
        return Fate(ANSWERED, Ip(came.destination, came.source, 0).error(
            *TOO_BIG[came.family], MTU - len(header) + size, packet[:OWN_QUOTE]))
    if came.offset:
        return Fate(SENT, header + body)
    if (came.family, to.family, to.protocol) == (4, 6, UDP) and not word(body, 6):
        body = supply_checksum(came, body)
    return Fate(SENT, header + translate_transport(came, body, to))


def translate_kind(message, family, to_family, growth):
    """The type, the code and the word after the checksum."""
    kind, rest = (message[0], message[1]), int.from_bytes(message[4:8], "big")
    new = kind if family == to_family else ERRORS[family].get(kind)
    require(new, "untranslatable")
    if new == TOO_BIG[to_family] or (to_family, new[0]) == (6, 2):
        mtu = (rest if family == 6 else rest & 0xffff) + growth
        return *new, min(max(mtu, IPV6_MIN_MTU if to_family == 6 else 0), 0xffff)
    if new[0] != PARAMETER_PROBLEM[to_family]:
        return *new, 0
    if kind[0] != PARAMETER_PROBLEM[family]:
        return *new, 6
    pointer = rest if family == 6 else rest >> 24
    if family != to_family:
        require(pointer in POINTERS[family], "untranslatable")
        pointer = POINTERS[family][pointer]
    return *new, pointer if to_family == 6 else pointer << 24


def translate_error(packet, to, seen):
    """Here the error has the addresses of the session's other packets, and no id."""
    came, size = Ip.read(packet)
    message = packet[size:]
    quote = message[8:]
    require(came.ttl > 1, "ttl_exceeded")
    require(came.family == 6 or not total(packet[:size]), "malformed")
    require(not total((came.pseudo_header(len(message)) if came.family == 6 else b"") + message),
            "malformed")
    quoted, quoted_size = Ip.read(quote)
    length = claimed_length(quote) - quoted_size
    chosen_id = Ip.read(seen[SIZE[to.family] + 8:])[0].id if seen else 0
    header = translate_ip(quoted, to.reversed(), length, chosen_id).header(length)
    kind = translate_kind(message, came.family, to.family, len(header) - quoted_size)
    body = translate_transport(quoted, quote[quoted_size:][:QUOTE_MAX], to.reversed())
    ip = to.ip(ttl=came.ttl - 1, traffic_class=came.traffic_class, label=came.label)
    return Fate(SENT, ip.error(*kind, header + body))


def predict(packet, to, seen):
    """`to` has the ends on the other side. Only ids are taken from the packet `seen`."""
    try:
        if Ip.read(packet)[0].protocol == ICMP[packet[0] >> 4]:
            return translate_error(packet, to, seen)
        return translate_packet(packet, to, seen)
    except Drop as drop:
        return Fate(DROPPED, drop.args[0])
