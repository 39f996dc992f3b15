# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""QUIC connections are found by their ids."""

import random

import pytest
from scapy.layers.inet import ICMP
from scapy.layers.inet6 import ICMPv6PacketTooBig

from .clients import Connection, address, every_mode, quic_long, quic_short
from .frames import backend, error_about, ethernet
from .harness import pool

QUIC_V2 = 0x6b3343cf
INITIAL, EARLY, HANDSHAKE = range(3)
# draft-ietf-quic-load-balancers, "Unencrypted CIDs". Its second vector has a nonce of nine digits,
# and its id a stray one. That is mended here by the rule that the draft gives.
VECTORS = {"c4605e": "07c4605e4504cc4f", "350d28b420": "2a350d28b42003487d970b"}
SERVERS = [{"address": backend(11), "server_id": "c4605e"},
           {"address": backend(12), "server_id": "350d28b420"},
           {"address": backend(13), "server_id": "01"},
           {"address": backend(14), "server_id": "ab" * 15}]


def datagrams(bench, number, family=4):
    return Connection(bench, address(number, family), "udp")


def from_anywhere(bench, payload, family=4):
    """Where it goes from twelve new addresses."""
    return {datagrams(bench, number, family).send(data=payload) for number in range(500, 512)}


@every_mode
def test_server_ids_lead_to_their_backend(policies, forward, family):
    policies.offer(SERVERS, forward=forward, quic=True)
    ids = [*VECTORS.values(), "c001aabbccdd", "00" + "ab" * 15 + "01020304"]
    for number, text in enumerate(ids, 11):
        identifier = bytes.fromhex(text)
        for payload in (quic_short(identifier), quic_long(INITIAL, identifier),
                        quic_long(HANDSHAKE, identifier, QUIC_V2),
                        quic_long(HANDSHAKE, identifier, 0x1a2a3a4a)):
            assert from_anywhere(policies, payload, family) == {number}
        answer = policies.explain(datagrams(policies, 1, family).flow, "--connection-id", text)
        assert (answer["reason"], answer["backend"]) == ("server_id", backend(number))


@pytest.mark.parametrize("payload", [
    quic_short(bytes.fromhex("e7c4605e4504cc4f")), quic_short(bytes.fromhex("07c4605f4504cc4f")),
    quic_long(HANDSHAKE, bytes.fromhex("07c460")), quic_long(HANDSHAKE, b""), b"", b"\x41\x07\xc4",
    quic_long(HANDSHAKE, bytes.fromhex("07c4605e") + bytes(17)),
    quic_long(HANDSHAKE, bytes.fromhex("07c4605e4504cc4f"))[:11]], ids=bytes.hex)
def test_other_datagrams_follow_the_table(policies, payload):
    policies.offer(SERVERS, quic=True)
    for flow in (datagrams(policies, number) for number in range(8)):
        expected = policies.which(flow.flow)
        assert backend(flow.send(data=payload)) == expected


def test_a_backend_that_leaves_keeps_its_connections_and_gets_no_new_ones(policies):
    name = policies.offer(SERVERS, quic=True)
    identifier = bytes.fromhex(VECTORS["c4605e"])
    assert from_anywhere(policies, quic_short(identifier)) == {11}
    for action in ("drain", "remove"):
        policies.change(action, name, backend(11))
        assert from_anywhere(policies, quic_short(identifier)) == {11}
        assert 11 not in from_anywhere(policies, quic_long(INITIAL, identifier))
    policies.change("add", name, {"address": backend(15), "server_id": "c4605e"})
    assert from_anywhere(policies, quic_short(identifier)) == {15}


@every_mode
def test_an_id_moves_its_flow_so_that_errors_follow(policies, forward, family):
    policies.offer(SERVERS, forward=forward, quic=True)
    flow = datagrams(policies, 1, family)
    error = ethernet(error_about(flow.flow, ICMP(type=3, code=4, nexthopmtu=1280) if family == 4
                                 else ICMPv6PacketTooBig(mtu=1280)))
    for number, text in (*enumerate(VECTORS.values(), 11),) * 2:
        assert {flow.send(data=quic_short(bytes.fromhex(text))) for _ in range(3)} == {number}
        assert policies.destination(error) == number


def shake_hands(flow, identifier, version=1, coalesced=True):
    first = flow.send(data=quic_long(INITIAL, identifier[::-1] + b"client", version))
    before = quic_long(INITIAL, identifier, version) + quic_long(EARLY, identifier, version)
    assert flow.send(data=before * coalesced + quic_long(HANDSHAKE, identifier, version)) == first
    return first


@every_mode
@pytest.mark.parametrize("version, coalesced", [(1, True), (1, False), (QUIC_V2, True)])
def test_learnt_ids_survive_a_rebinding(policies, forward, family, version, coalesced):
    name = policies.offer(4, forward=forward, quic=True)
    generator = random.Random(version)
    ids = [generator.randbytes(length) for length in (4, 8, 8, 9, 13, 14)]
    homes = [shake_hands(datagrams(policies, 1, family), each, version, coalesced) for each in ids]
    policies.change("add", name, *pool(8)[4:])
    policies.sweep()
    assert [from_anywhere(policies, quic_short(each), family) for each in ids] == [
        {home} for home in homes]
    answer = policies.explain(datagrams(policies, 2, family).flow, "--connection-id", ids[1].hex())
    assert (answer["reason"], answer["backend"]) == ("connection_id", backend(homes[1]))


def test_later_ids_are_learnt_and_silent_ones_forgotten(policies):
    policies.offer(8, quic=True)
    flow = datagrams(policies, 1)
    home = shake_hands(flow, b"first id")
    flow.send(data=quic_short(b"later id"))
    assert from_anywhere(policies, quic_short(b"later id")) == {home}
    policies.maps.age_affinities(130)
    assert len(from_anywhere(policies, quic_short(b"first id"))) > 1


def test_a_stranger_cannot_claim_an_id(policies):
    policies.offer(8, quic=True)
    home = shake_hands(datagrams(policies, 1), b"first id")
    for number in range(2, 12):
        stranger = datagrams(policies, number)
        stranger.send(data=quic_long(INITIAL, b"whatever"))
        stranger.send(data=quic_long(HANDSHAKE, b"first id"))
        stranger.send(data=quic_long(HANDSHAKE, b"firs"))
    assert from_anywhere(policies, quic_short(b"first id")) == {home}


@pytest.mark.heavy
def test_any_datagram_is_forwarded(policies):
    policies.offer(SERVERS, quic=True)
    generator = random.Random(1)
    flow = datagrams(policies, 1)
    for _ in range(2000):
        payload = bytearray(quic_long(generator.randrange(2), generator.randbytes(8))
                            + quic_long(HANDSHAKE, generator.randbytes(8)))
        for _ in range(generator.randrange(4)):
            payload[generator.randrange(len(payload))] = generator.randrange(256)
        assert flow.send(data=bytes(payload[:generator.randrange(150)]))


def test_one_flow_can_neither_fill_the_table_nor_change_the_length(policies):
    name = policies.offer(1, quic=True)
    flows = [datagrams(policies, number) for number in range(20)]
    for flow in flows:
        shake_hands(flow, flow.flow.source_port.to_bytes(8, "big"))
    for number in range(200):
        flows[1].send(data=quic_long(HANDSHAKE, number.to_bytes(20, "little")))
    policies.change("add", name, *pool(8)[1:])
    policies.sweep()
    assert policies.host.api("GET", "/v1/status")["clients"]["quic_ids"]["count"] < 40
    flows[0].send(data=quic_short(b"later id"))
    assert from_anywhere(policies, b"\x41later id" + bytes(30)) == {11}


def test_which_knows_the_ids_that_move_no_open_flow(policies):
    policies.offer([SERVERS[0], backend(12), backend(13)], quic=True)
    flows = {}
    for number in range(60):
        flow = datagrams(policies, number)
        flows[flow.send(data=quic_long(INITIAL, b"a client"))] = flow
    flows[13].send(data=quic_long(HANDSHAKE, b"tiny"))
    for identifier in (bytes.fromhex(VECTORS["c4605e"]), b"tiny"):
        answer = policies.explain(flows[12].flow, "--connection-id", identifier.hex())
        assert (answer["backend"], flows[12].send(data=quic_short(identifier))) == (backend(12), 12)
