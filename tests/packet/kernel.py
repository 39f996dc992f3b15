# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Loaded BPF programs and their maps, through libbpf."""

import ctypes
import enum
import errno
import mmap
import os
import struct
from collections import namedtuple
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p

import pytest

FRAME_MAX = 16384
ARRAY_OF_MAPS = 12
SCHED_CLS = 3
TCX_INGRESS, TCX_BEFORE = 46, 1 << 3
SKB_CHECKSUM_COMPLETE = 1 << 2

libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)
CPUS = libbpf.libbpf_num_possible_cpus()

Result = namedtuple("Result", "verdict frame")


class Xdp(enum.IntEnum):
    ABORTED, DROP, PASS, TX, REDIRECT = range(5)


class Tc(enum.IntEnum):
    CONTINUE = 0xffffffff
    SHOT = 2
    REDIRECT = 7


class _RunOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("data_in", c_char_p), ("data_out", c_void_p),
                ("data_size_in", c_uint32), ("data_size_out", c_uint32), ("ctx_in", c_void_p),
                ("ctx_out", c_void_p), ("ctx_size_in", c_uint32), ("ctx_size_out", c_uint32),
                ("retval", c_uint32), ("repeat", c_int), ("duration", c_uint32),
                ("flags", c_uint32)]


def checked(result):
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


def _info(descriptor, request):
    buffer = ctypes.create_string_buffer(request, len(request))
    checked(libbpf.bpf_obj_get_info_by_fd(descriptor, buffer, byref(c_uint32(len(request)))))
    return buffer.raw


def program_id(descriptor):
    return struct.unpack("<4xI", _info(descriptor, bytes(8)))[0]


def attached_program(ifindex):
    found = c_uint32()
    checked(libbpf.bpf_xdp_query_id(ifindex, 0, byref(found)))
    return found.value


class _Object:
    descriptor = -1

    def __del__(self):
        if self.descriptor >= 0:
            os.close(self.descriptor)


class Map(_Object):
    """An array map."""

    INFO = struct.Struct("<I 8x II 4x 16s")

    def __init__(self, map_id):
        self.descriptor = checked(libbpf.bpf_map_get_fd_by_id(map_id))
        self.kind, self.value_size, self.entries, name = self.INFO.unpack(
            _info(self.descriptor, bytes(self.INFO.size)))
        self.name = name.rstrip(b"\0").decode()

    def _lookup(self, index, size):
        value = ctypes.create_string_buffer(size)
        checked(libbpf.bpf_map_lookup_elem(self.descriptor, byref(c_uint32(index)), value))
        return value.raw

    def value(self, index):
        return self._lookup(index, self.value_size)

    def inner_ids(self):
        """The maps that a map of maps holds."""
        value = c_uint32()
        return [value.value for index in range(self.entries if self.kind == ARRAY_OF_MAPS else 0)
                if not libbpf.bpf_map_lookup_elem(self.descriptor, byref(c_uint32(index)),
                                                  byref(value))]

    def sums(self, index):
        """A per-CPU value as 64-bit counters, added up over the CPUs."""
        count = self.value_size // 8
        words = memoryview(self._lookup(index, self.value_size * CPUS)).cast("Q")
        return [sum(words[position::count]) for position in range(count)]

    def on_cpu(self, index, cpu):
        """A per-CPU value whose size is a multiple of 8."""
        return self._lookup(index, self.value_size * CPUS)[cpu * self.value_size:]

    def words(self):
        """The live content of a mappable array, as 64-bit words."""
        return memoryview(mmap.mmap(self.descriptor, self.value_size * self.entries)).cast("Q")


class Program(_Object):
    """Runs as if frames came in on `ifindex`, in the calling thread's network namespace."""

    INFO = struct.Struct("<52x IQ")
    MAPS_MAX = 64

    def __init__(self, program_id, ifindex, context_words):
        self.id = program_id
        self.ifindex = ifindex
        self.descriptor = checked(libbpf.bpf_prog_get_fd_by_id(program_id))
        self.maps = {each.name: each for each in map(Map, self._map_ids())}
        self._output = ctypes.create_string_buffer(FRAME_MAX)
        self._context = (c_uint32 * context_words)()
        self._options = _RunOptions(
            size=ctypes.sizeof(_RunOptions), data_out=ctypes.addressof(self._output),
            ctx_in=ctypes.addressof(self._context), ctx_size_in=4 * context_words)
        self._options_pointer = byref(self._options)

    def _map_ids(self):
        ids = (c_uint32 * self.MAPS_MAX)()
        request = self.INFO.pack(self.MAPS_MAX, ctypes.addressof(ids))
        return ids[:self.INFO.unpack(_info(self.descriptor, request))[0]]

    @property
    def duration(self):
        """Of the last run, in ns."""
        return self._options.duration

    def _run(self, frame):
        options = self._options
        options.data_in = frame
        options.data_size_in = len(frame)
        options.data_size_out = FRAME_MAX
        checked(libbpf.bpf_prog_test_run_opts(self.descriptor, self._options_pointer))
        return Result(options.retval, self._output[:options.data_size_out])


class XdpProgram(Program):
    DATA, DATA_END, _, INGRESS_IFINDEX, WORDS = range(5)

    def __init__(self, program_id, ifindex):
        super().__init__(program_id, ifindex, self.WORDS)
        self._context[self.INGRESS_IFINDEX] = ifindex

    def run(self, frame, metadata=b"", repeat=1, linear=None):
        """Each repeat gets the frame as the run before left it.

        Metadata takes up headroom. With `linear`, only that many bytes are in the first buffer.
        """
        data = metadata + bytes(frame)
        self._context[self.DATA] = len(metadata)
        self._context[self.DATA_END] = len(data) if linear is None else len(metadata) + linear
        self._options.repeat = repeat
        return self._run(data)


class TcProgram(Program):
    IFINDEX, DATA_END, WORDS = 10, 20, 21

    def __init__(self, program_id, ifindex):
        super().__init__(program_id, ifindex, self.WORDS)
        self._context[self.IFINDEX] = ifindex

    def run(self, frame, *, linear=0, flags=0):
        """With `linear`, only that many bytes are in the buffer's head."""
        self._context[self.DATA_END] = linear
        self._options.flags = flags
        return self._run(bytes(frame))


@contextmanager
def needing_kernel_support(feature):
    try:
        yield
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        pytest.skip(f"this kernel lacks {feature}")


@contextmanager
def on_one_cpu():
    """Pins the calling thread."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def attach_tcx_pass(ifindex, egress=False, first=False):
    """Another's tcx program, which keeps every packet from those after it and from all filters."""
    code = struct.pack("<B7xB7x", 0xb7, 0x95)  # r0 = TCX_PASS; exit
    descriptor = checked(libbpf.bpf_prog_load(SCHED_CLS, b"stranger", b"GPL", code, c_size_t(2),
                                              None))
    try:
        with needing_kernel_support("tcx"):
            checked(libbpf.bpf_prog_attach(descriptor, ifindex, TCX_INGRESS + egress,
                                           first * TCX_BEFORE))
    finally:
        os.close(descriptor)
