# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""All that these tests know about the layout of the balancer's maps (include/*.h)."""

import enum
import os
import re
import struct
from contextlib import contextmanager
from collections import Counter, namedtuple

from lab import ROOT

from .kernel import Map

TICK_SECONDS = 4
TICK_MASK = 0x3fff
BUCKET_ENTRIES = 8
SET_ENTRIES = 16
COUNTERS_MAX = 32
KEY_WORDS = 10
FINGERPRINT_SHIFT = 35
AFFINITY_SET_WORDS = 64
AFFINITY_TIME = 0xffffff << 24
DATA, EXCEPTION, REUSED = 1, 2, 4

_ROOT = struct.Struct("<16x I 8x I")


def _names(macro):
    text = (ROOT / "include/reasons.h").read_text().partition(f"#define {macro}(X)")[2]
    return re.findall(r"X\(\w+, (\w+),", text.partition("\n\n")[0])


def _offset(structure, member):
    pinned = (ROOT / "tests/lib/formats/halbach-3.txt").read_text()
    return int(re.search(rf"^struct hb_{structure},.*?[:;] (\d+) \S+ {member}\b", pinned, re.M)[1])


def _exceptions(member):
    return _offset("globals", "exceptions") + _offset("exceptions", member)


DROPS = _names("HB_DROPS")
EVENTS = _names("HB_EVENTS")


class State(enum.IntEnum):
    CLOSED, STRAY, YOUNG, ESTABLISHED, OPENING, UDP_ONCE, UDP_YOUNG, UDP_ESTABLISHED = range(8)


class Entry(namedtuple("Entry", "fingerprint flags member tick state")):
    @classmethod
    def unpack(cls, word):
        return cls(word >> FINGERPRINT_SHIFT, word >> 32 & 7, word >> 17 & 0x7fff,
                   word >> 3 & TICK_MASK, State(word & 7))

    def pack(self):
        return (self.fingerprint << FINGERPRINT_SHIFT | self.flags << 32 | self.member << 17
                | self.tick << 3 | self.state)

    def older(self, seconds):
        return self._replace(tick=(self.tick - seconds // TICK_SECONDS) & TICK_MASK)


class Sessions:
    """NAT's tables: the present ones, and those from before a resize."""

    SESSION_WORDS = 10
    SECOND = 256
    STAMP = 0x1ff
    BUSY = 0x8000

    def __init__(self, config):
        tables = [struct.unpack_from("<4I", config, _offset("config", name))
                  for name in ("nat", "old_nat")]
        self.capacity = 2 * tables[0][1]
        self._sessions = [Map(each).words() for slots, _, each, _ in tables if slots]
        self._requests = [Map(each).words() for slots, _, _, each in tables if slots]

    def _occupied(self):
        return [(table, index * self.SESSION_WORDS) for table in self._sessions
                for index, word in enumerate(table[::self.SESSION_WORDS]) if word]

    def __len__(self):
        return len(self._occupied())

    @contextmanager
    def hidden(self):
        """The present sessions seem to be being filled, so that no sweep moves them."""
        words = [(table, at, table[at]) for table, at in self._occupied()]
        for table, at, _ in words:
            table[at] = self.BUSY
        yield
        for table, at, word in words:
            table[at] = word

    def request_entries(self):
        return sum(bool(word) for table in self._requests for word in table[::2])

    def states(self):
        """All that the sessions hold, but their times."""
        return [(table[at] & 0xffffffff, *table[at + 1:at + self.SESSION_WORDS])
                for table, at in self._occupied()]

    def age(self, seconds):
        """As if so much time had passed, which also outdates the requests' stamps."""
        for table, at in self._occupied():
            if word := table[at]:
                table[at] = (word - (int(seconds * self.SECOND) << 32)) % (1 << 64)
        for table in self._requests:
            for index, value in enumerate(table[1::2]):
                if value & self.STAMP:
                    table[2 * index + 1] = value & ~self.STAMP

    def clear(self):
        # The old tables first, or a sweep could move sessions to ones that are already cleared.
        for table in (*self._sessions[::-1], *self._requests[::-1]):
            table.cast("B")[:] = bytes(table.nbytes)

    def tables(self):
        return [*self._sessions, *self._requests]

    def clear_new(self):
        for table in (self._requests[0], self._sessions[0]):
            table.cast("B")[:] = bytes(table.nbytes)


class Maps:
    def __init__(self, program):
        self._maps = program.maps
        [root] = [each for name, each in program.maps.items() if name.startswith(".rodata.hb")]
        self.buckets, flows_id = _ROOT.unpack_from(root.value(0))
        self.secret = struct.unpack_from(f"<{KEY_WORDS}Q", root.value(0),
                                         _offset("config", "flow_secret"))
        [self.is_rekeying] = struct.unpack_from("<I", root.value(0), _offset("config", "rekeying"))
        # During a resize, the old table has the same name.
        self.flows = Map(flows_id).words()
        assert len(self.flows) == self.buckets * BUCKET_ENTRIES
        self._globals = program.maps["halbach_.bss"].words().cast("B")
        self.sessions = Sessions(root.value(0))

    def _global(self, offset, form="<I"):
        return struct.unpack_from(form, self._globals, offset)[0]

    def is_logging(self):
        """Of the CPU that the calling thread is pinned to."""
        [cpu] = os.sched_getaffinity(0)
        return any(self._maps["hb_flow_logs"].on_cpu(0, cpu)[:4])

    def marked_rows(self):
        return self._global(_exceptions("marked_rows"), "<Q")

    def is_unsettled(self):
        return bool(self._global(_exceptions("unsettled")))

    def mark_every_slot(self):
        """As the daemon marks a slot before it applies the logs and moves it."""
        start, end = _exceptions("marks"), _exceptions("filter")
        self._globals[start:end] = b"\xff" * (end - start)
        struct.pack_into("<q", self._globals, _exceptions("marked_rows"), -1)

    def hasten_settling(self):
        """As if moves had gone on for too long, so that the next sweep settles them."""
        struct.pack_into("<I", self._globals, _exceptions("first_unsettled_move"), 1)

    def bar_fast_path(self):
        """For one packet, which finds that the capture has ended."""
        struct.pack_into("<I", self._globals, _offset("globals", "capturing"), 1)

    def pipeline_trace(self):
        """It changes when a packet unlike the last takes the pipeline."""
        return self._maps["packet_ctxs"].on_cpu(0, 0)

    def forget_errors(self):
        """As if no ICMP error had been sent lately."""
        rates = self._maps["error_rates"].words()
        rates.cast("B")[:] = bytes(rates.nbytes)

    def counters(self):
        """Drops and events, by name."""
        sums = self._maps["hb_counters"].sums(0)
        return Counter({**dict(zip(DROPS, sums)), **dict(zip(EVENTS, sums[COUNTERS_MAX:]))})

    def positions(self, secret_hash):
        """Where in `flows` a flow may be: its home bucket, then the other one of its set."""
        bucket = (secret_hash >> 32) * self.buckets >> 32
        return [each * BUCKET_ENTRIES + step
                for each in (bucket, bucket ^ 1) for step in range(BUCKET_ENTRIES)]

    def find(self, secret_hash):
        """The position of a flow's entry, or None."""
        fingerprint = (secret_hash & 0xffffffff) >> FINGERPRINT_SHIFT - 32
        return next((position for position in self.positions(secret_hash)
                     if self.flows[position] >> FINGERPRINT_SHIFT == fingerprint), None)

    def entry(self, position):
        return Entry.unpack(self.flows[position])

    def store(self, position, entry):
        self.flows[position] = entry.pack()

    def occupied(self):
        return [position for position, word in enumerate(self.flows) if word]

    def age_all(self, seconds):
        ticks = seconds // TICK_SECONDS << 3
        field = TICK_MASK << 3
        for position, word in enumerate(self.flows):
            if word:
                self.flows[position] = word & ~field | (word - ticks) & field

    @contextmanager
    def restored(self):
        """Afterwards the flows, their notes and the sessions are as they were before."""
        tables = [self.flows, self._maps["hb_notes"].words(), *self.sessions.tables()]
        saved = [bytes(table) for table in tables]
        yield
        for table, content in zip(tables, saved):
            table.cast("B")[:] = content

    def age_affinities(self, seconds):
        """Persistent clients and QUIC ids, as if so much time had passed."""
        for name in ("hb_clients", "hb_quic_ids"):
            words = self._maps[name].words()
            for first in range(0, len(words), AFFINITY_SET_WORDS):
                for at in range(first, first + SET_ENTRIES):
                    if word := words[at]:
                        words[at] = word & ~AFFINITY_TIME | word - (seconds << 24) & AFFINITY_TIME

    def is_sampling(self):
        return bool(self._global(_offset("globals", "sampling")))

    def end_sampling_lease(self):
        until = _offset("globals", "samples") + _offset("samples", "until")
        struct.pack_into("<I", self._globals, until, (self._global(until) - 2560) % (1 << 32))

    def clear_flows(self):
        self.flows.cast("B")[:] = bytes(self.flows.nbytes)
