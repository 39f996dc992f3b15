# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The flow hash and the Internet checksum, written from their definitions."""

import hashlib
import struct

WORD = (1 << 64) - 1
HALF = (1 << 32) - 1
QUARTER_ROUNDS = [(0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15),
                  (0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)]


def _words(data):
    return list(struct.unpack(f"<{len(data) // 4}I", data))


def _chacha20_block(key, counter, nonce):
    """RFC 8439, section 2.3."""
    start = [*_words(b"expand 32-byte k"), *_words(key), counter, *_words(nonce)]
    state = list(start)
    for a, b, c, d in QUARTER_ROUNDS * 10:
        for total, added, mixed, turn in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
            state[total] = (state[total] + state[added]) & HALF
            value = state[mixed] ^ state[total]
            state[mixed] = (value << turn | value >> 32 - turn) & HALF
    return struct.pack("<16I", *((first + last) & HALF for first, last in zip(start, state)))


def key_of(hash_key):
    """The key words for a `hash_key`: libsodium's deterministic generator, seeded by BLAKE2b."""
    seed = hashlib.blake2b(hash_key.encode(), digest_size=32).digest()
    stream = b"".join(_chacha20_block(seed, counter, b"LibsodiumDRG") for counter in range(2))
    return struct.unpack_from("<10Q", stream)


def _pair_multiply(key, inputs):
    terms = [(word + value) & WORD for word, value in zip(key, inputs)]
    total = sum(first * second for first, second in zip(terms[::2], terms[1::2])) & WORD
    for shift, multiplier in ((32, 0x9e3779b97f4a7c15), (29, 0xbf58476d1ce4e5b9), (32, 1)):
        total = (total ^ total >> shift) * multiplier & WORD
    return total


def tuple_hash(key, flow):
    ports = struct.pack("!HH", flow.source_port, flow.port)
    return _pair_multiply(key, [*_words(ports), flow.protocol, *_words(flow.addresses())])


def source_hash(key, flow):
    addresses = flow.addresses()
    return _pair_multiply(key[2:], _words(addresses[:len(addresses) // 2].ljust(8, b"\0")))


def slot(flow_hash, size):
    return (flow_hash >> 32) * size >> 32


def checksum_holds(data):
    """Ones' complement addition of 16-bit words is addition modulo 65,535."""
    return any(data) and int.from_bytes(data, "big") % 0xffff == 0
