#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Measures the stack that a BPF object's deepest chain of calls takes, as Linux 6.1 counts it.

That kernel allows 512 bytes, rounds each frame up to 32, and counts code that can never run. Later
kernels are more lenient, so a program may load where it was built and be refused elsewhere.
"""

import argparse
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

FRAME_STEP = 32

SHT_SYMTAB, SHT_REL, STT_FUNC = 2, 9, 2
INSTRUCTION = struct.Struct("<BBhi")
CLASS_LDX, CLASS_ST, CLASS_STX, CLASS_JMP, CLASS_JMP32 = 1, 2, 3, 5, 6
MOVE_REGISTER, ADD_CONSTANT, LOAD_WIDE, CALL = 0xbf, 0x07, 0x18, 0x85
PSEUDO_CALL, FRAME_POINTER = 1, 10


class Section(NamedTuple):
    kind: int
    content: bytes
    link: int
    info: int


class Symbol(NamedTuple):
    name: str
    kind: int
    section: int
    offset: int
    size: int


@dataclass
class Function:
    name: str
    frame: int = FRAME_STEP
    callees: list["Function"] = field(default_factory=list)


def read_sections(elf: bytes) -> list[Section]:
    table, size, count = struct.unpack_from("<40x Q 10x HH", elf)
    headers = (struct.unpack_from("<4x I 16x QQII", elf, table + number * size)
               for number in range(count))
    return [Section(kind, elf[start:start + length], link, info)
            for kind, start, length, link, info in headers]


def read_symbols(sections: list[Section]) -> list[Symbol]:
    [table] = [section for section in sections if section.kind == SHT_SYMTAB]
    names = sections[table.link].content
    return [Symbol(names[name:names.index(0, name)].decode(), info & 0xf, section, offset, size)
            for name, info, section, offset, size in struct.iter_unpack("<IBxHQQ", table.content)]


def frame_size(code: bytes) -> int:
    """Up to the lowest address that the code uses, or passes on, below the frame pointer."""
    pointers = {FRAME_POINTER: 0}
    lowest = -1
    for opcode, registers, offset, constant in INSTRUCTION.iter_unpack(code):
        target, source, kind = registers & 0xf, registers >> 4, opcode & 7
        if kind in (CLASS_LDX, CLASS_ST, CLASS_STX):
            if (source if kind == CLASS_LDX else target) == FRAME_POINTER:
                lowest = min(lowest, offset)
        if opcode == MOVE_REGISTER and source == FRAME_POINTER:
            pointers[target] = 0
        elif opcode == ADD_CONSTANT and target in pointers:
            pointers[target] += constant
            lowest = min(lowest, pointers[target])
        elif opcode and kind not in (CLASS_ST, CLASS_STX, CLASS_JMP, CLASS_JMP32):
            pointers.pop(target, None)
    return -(lowest // FRAME_STEP) * FRAME_STEP


def references(code: bytes) -> Iterator[tuple[int, int, bool]]:
    """Each call of a BPF function, and each load of what may be a callback's address.

    Gives its place and how far it leads, both in bytes, and whether it is a call.
    """
    for number, (opcode, registers, _, constant) in enumerate(INSTRUCTION.iter_unpack(code)):
        if opcode == CALL and registers >> 4 == PSEUDO_CALL:
            yield number * INSTRUCTION.size, (constant + 1) * INSTRUCTION.size, True
        elif opcode == LOAD_WIDE:
            yield number * INSTRUCTION.size, constant, False


def read_functions(elf: bytes) -> list[Function]:
    sections = read_sections(elf)
    symbols = read_symbols(sections)
    relocations = {(section.info, place): symbols[symbol]
                   for section in sections if section.kind == SHT_REL
                   for place, symbol in struct.iter_unpack("<Q4xI", section.content)}
    defined = [symbol for symbol in symbols if symbol.kind == STT_FUNC and symbol.size]
    functions = {(symbol.section, symbol.offset): Function(symbol.name) for symbol in defined}
    for symbol in defined:
        function = functions[symbol.section, symbol.offset]
        code = sections[symbol.section].content[symbol.offset:symbol.offset + symbol.size]
        function.frame = frame_size(code)
        for place, jump, is_call in references(code):
            here = symbol._replace(offset=symbol.offset + place)
            base = relocations.get((here.section, here.offset), here if is_call else None)
            if base and (base.section, base.offset + jump) in functions:
                function.callees.append(functions[base.section, base.offset + jump])
    return list(functions.values())


def depth(chain: list[Function]) -> int:
    return sum(function.frame for function in chain)


def deepest_chain(functions: list[Function]) -> list[Function]:
    return max(([function, *deepest_chain(function.callees)] for function in functions),
               key=depth, default=[])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("object", type=Path)
    parser.add_argument("--limit", type=int, help="print nothing, but fail above so many bytes")
    arguments = parser.parse_args()
    chain = deepest_chain(read_functions(arguments.object.read_bytes()))
    text = f"{depth(chain)} bytes: " + " > ".join(f"{each.name} {each.frame}" for each in chain)
    if arguments.limit is None:
        print(text)
    elif depth(chain) > arguments.limit:
        sys.exit(f"{arguments.object}: the deepest chain of calls is over the limit of "
                 f"{arguments.limit} bytes of stack. It takes {text}")


if __name__ == "__main__":
    main()
