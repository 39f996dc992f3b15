# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Timing an XDP program, fed by feeder.bpf.c."""

import ctypes
import struct
import time
from collections import namedtuple
from ctypes import byref, c_char_p, c_uint32, c_void_p

from lab import BUILD, VIP, family_of
from packet.frames import ACK, CLIENT, ethernet, ip
from packet.kernel import Xdp, XdpProgram, checked, libbpf, program_id
from scapy.layers.inet import TCP, UDP

FRAME_SIZE = 80
HAS_FRAGS = 1 << 5
FEED = struct.Struct(f"<{FRAME_SIZE}s 12Q")
BATCH_PACKETS = 64
SLOWEST = struct.Struct("<4096I")

for _name in ("open_file", "find_program_by_name", "find_map_by_name"):
    getattr(libbpf, f"bpf_object__{_name}").restype = c_void_p


class Traffic(namedtuple("Traffic", "destination port flags flows first vips short summed datagram",
                         defaults=(VIP[4], 80, ACK, 1000, 0, 1, False, False, None))):
    """Packets of `flows` flows in random order, numbered from `first`; with no flows, each packet
    is a new one. If they are `short`, so many connections at a time come and go. If they are
    `summed`, their IPv4 headers have the right checksum, which a change of family needs. With a
    `datagram` they are UDP, and begin with that."""

    def frame(self):
        packet = (ip(CLIENT[family_of(self.destination)], self.destination)
                  / (UDP(dport=self.port) / self.datagram if self.datagram
                     else TCP(dport=self.port, flags=self.flags)))
        return ethernet(packet / bytes(FRAME_SIZE - len(ethernet(packet))))


class BenchError(Exception):
    """The run did not do what it was to measure."""


def _load(frags, replies):
    """Gives the ids of the programs, which live as long as this process."""
    loaded = c_void_p(libbpf.bpf_object__open_file(bytes(BUILD / "bench/feeder.bpf.o"), None))
    programs = {name: c_void_p(libbpf.bpf_object__find_program_by_name(loaded, name.encode()))
                for name in ("feeder", "opener", "replier", "empty", "floor4", "floor6")}
    for program in programs.values():
        libbpf.bpf_program__set_flags(program, HAS_FRAGS if frags else 0)
    libbpf.bpf_map__set_max_entries(
        c_void_p(libbpf.bpf_object__find_map_by_name(loaded, b"replies")), replies)
    checked(libbpf.bpf_object__load(loaded))
    return {name: program_id(libbpf.bpf_program__fd(each)) for name, each in programs.items()}


def find_program(id_or_pin):
    if id_or_pin.isdigit():
        return int(id_or_pin)
    return program_id(checked(libbpf.bpf_obj_get(c_char_p(id_or_pin.encode()))))


class Feeder:
    """`subject` is a program's id, or "empty", "floor4" or "floor6"."""

    PROGRAM = "feeder"

    def __init__(self, subject, ifindex, traffic, forwards=True, seed=1, replies=1,
                 otherwise=Xdp.PASS):
        # A tail call needs both programs to agree on multi-buffer frames.
        for frags in (False, True):
            own = _load(frags, replies)
            self.program = XdpProgram(own[self.PROGRAM], ifindex)
            self.subject = XdpProgram(own.get(subject, subject), ifindex)
            if self._update("subject", c_uint32(self.subject.descriptor)) == 0:
                break
        else:
            raise BenchError(f"program {subject} cannot be tail-called from XDP")
        self.traffic = traffic
        self.forwards = forwards
        self.otherwise = otherwise
        self._frame = traffic.frame()
        self.fed = 0
        self._seed = seed

    def _update(self, name, value):
        [target] = [each for key, each in self.program.maps.items() if key.endswith(name)]
        return libbpf.bpf_map_update_elem(target.descriptor, byref(c_uint32(0)), byref(value), 0)

    def slowest_of_batches(self):
        """For each of many runs of BATCH_PACKETS packets, the gross ns of the slowest."""
        self.run(SLOWEST.size // 4 * BATCH_PACKETS - 1, timed=True)
        return SLOWEST.unpack_from(self._state(), FEED.size)

    def _state(self):
        [state] = [each for name, each in self.program.maps.items() if name.endswith(".bss")]
        return state.value(0)

    def run(self, packets, in_order=False, timed=False):
        """Returns ns per packet, feeder included. `last` is then the last frame that came out."""
        self._seed += 2
        random = 0 if in_order or not self.traffic.flows else self._seed
        ns = self._feed(packets, packets, random, 0 if in_order else self.fed, timed)
        self.fed += packets
        return ns

    def _feed(self, packets, counted, random=0, start_at=0, timed=False):
        """ns for each of `counted`, which is how often the program restores the frame."""
        traffic = self.traffic
        feed = FEED.pack(self._frame, random, start_at, traffic.flows, traffic.first, traffic.vips,
                         traffic.short, traffic.summed, family_of(traffic.destination) == 6, timed,
                         0, 0, 0)
        checked(self._update(".bss", ctypes.create_string_buffer(feed, FEED.size + SLOWEST.size)))
        # Not the wall clock: a test run sleeps through an RCU grace period at each end.
        start = time.thread_time_ns()
        verdict, self.last = self.program.run(self._frame, repeat=packets)
        elapsed = time.thread_time_ns() - start

        forwarded = FEED.unpack_from(self._state())[-1] + (verdict == Xdp.TX)
        if forwarded != counted * self.forwards or verdict not in (Xdp.TX, self.otherwise):
            raise BenchError(f"program {self.subject.id} forwarded {forwarded} of {counted} "
                             f"packets of {self.traffic}; its last verdict was {verdict}")
        return elapsed / counted
