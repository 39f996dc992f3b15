# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Each compiler's programs in the guest's verifier. test_compilers.py runs this file there."""

import ctypes
import os
import platform
import re
import shutil
import struct
from ctypes import byref, c_char_p, c_size_t, c_void_p

import pytest

import stack_depth
from builds import BUILDS, COMPILERS
from checking import wait_state
from lab import ECHO_PORT, VIP, Connection, Datagrams, Lab
from scenario import names, service, write_config
from traffic import assert_unmoved, open_flows

LOG_STATISTICS = 4
# The slots, lines and reach of a struct hb_nat_table.
NAT_TABLE = struct.Struct("<II8xI4x")
# Five secrets, `rekeying` and `incarnation`.
POLICY_SIZES = struct.pack("<4I", 1, 1, 1, 1)
SYNC = struct.Struct("<400xI8xI")

libbpf = ctypes.CDLL("libbpf.so.1")
for function in (libbpf.bpf_object__open, libbpf.bpf_object__next_program,
                 libbpf.bpf_object__find_map_by_name, libbpf.bpf_map__initial_value):
    function.restype = c_void_p
libbpf.bpf_program__name.restype = c_char_p


@pytest.fixture(scope="module")
def lab():
    """One for all compilers, since raising it is slow under emulation."""
    assert platform.release().startswith("6.1.")
    with Lab(backends=1) as raised:
        raised.backends[0].start_echo([ECHO_PORT, ECHO_PORT + 1])
        yield raised


@pytest.mark.parametrize("compiler", COMPILERS)
def test_its_programs_forward(lab, install, compiler):
    """The daemon loads the balancer with real constants, and a check goes through the probe."""
    balancer, [backend] = lab.balancer, lab.backends
    install(BUILDS / compiler)
    backend.receive()
    shutil.rmtree(balancer.state_directory, ignore_errors=True)
    write_config(balancer, {
        "echo": service([backend], check={"timeout": "10s"}),
        "hops": service([backend], 6, ports=[ECHO_PORT + 1], protocols=["tcp"], second_chance=True),
        "nat": service([backend], ports=[1], forward="nat", backend_port=ECHO_PORT),
    }, flows=1000, nat={"sessions": 100}, sync=balancer.sync_with([balancer]))
    balancer.start()
    try:
        wait_state(balancer, backend, "up")
        with open_flows(lab, ECHO_PORT, 4, [Connection, Datagrams]) as flows, \
                open_flows(lab, ECHO_PORT + 1, 2) as more:
            assert set((flows | more).values()) == names([backend])
            assert_unmoved(flows | more)
        for vip in VIP.values():
            with Connection(lab.client, vip, 1, seen_as=balancer.address[4]) as connection:
                assert connection.upload(bytes(10_000)) == backend.name
    finally:
        balancer.api("POST", "/v1/detach")
        balancer.stop()


def turn_features_on(loaded, rekeying):
    """Or the verifier would pass over their code. These are the last of the settings."""
    if config := c_void_p(libbpf.bpf_object__find_map_by_name(loaded, b".rodata.hb_root")):
        size = c_size_t()
        start = libbpf.bpf_map__initial_value(config, byref(size))
        last = 2 * NAT_TABLE.pack(100, 50, 4) + POLICY_SIZES + SYNC.pack(rekeying, 1)
        ctypes.memmove(start + size.value - len(last), last, len(last))


def verifier_frames(path, rekeying=False):
    """Loads an object. Returns each program's frames, as the verifier lists them."""
    loaded = c_void_p(libbpf.bpf_object__open(os.fsencode(path)))
    turn_features_on(loaded, rekeying)
    logs = {}
    program = None
    while program := c_void_p(libbpf.bpf_object__next_program(loaded, program)):
        log = logs[libbpf.bpf_program__name(program).decode()] = ctypes.create_string_buffer(65536)
        libbpf.bpf_program__set_log_buf(program, log, c_size_t(len(log)))
        libbpf.bpf_program__set_log_level(program, LOG_STATISTICS)
    result = libbpf.bpf_object__load(loaded)
    libbpf.bpf_object__close(loaded)
    assert result == 0, {name: log.value[-2000:] for name, log in logs.items()}
    return {name: [int(size) for size in re.search(rb"stack depth (\S+)", log.value)[1].split(b"+")]
            for name, log in logs.items()}


def link_order(function, placed):
    """libbpf appends each function to a program where it meets the first call of it."""
    placed[function.name] = function
    for callee in function.callees:
        if callee.name not in placed:
            link_order(callee, placed)
    return list(placed.values())


@pytest.mark.parametrize("name", ["halbach", "receiver", "probe"])
@pytest.mark.parametrize("compiler", [COMPILERS[0], COMPILERS[-1]])
def test_the_build_measures_frames_as_the_verifier_does(compiler, name):
    path = BUILDS / compiler / f"{name}.bpf.o"
    functions = {each.name: each for each in stack_depth.read_functions(path.read_bytes())}
    programs = verifier_frames(path)
    # Rekeying has code of its own, and leaves other code out.
    for program, sizes in verifier_frames(path, True).items() if name == "halbach" else ():
        programs[program] = list(map(max, programs[program], sizes))

    assert programs
    for program, sizes in programs.items():
        # check_max_stack_depth() rounds a frame up to 32 bytes, and an empty one too.
        rounded = [max(size + 31, 32) // 32 * 32 for size in sizes]
        assert [each.frame for each in link_order(functions[program], {})] == rounded, program
