# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Describes what a running program shares with user space, as the compiler lays it out.

The text files here pin those descriptions, one for each version of each format.
`PYTHONPATH=scripts:tests/lib python3 -m formats` writes the files of the present versions.
"""

import json
import re
import tempfile
from collections import namedtuple
from pathlib import Path

from lab import BUILD, ROOT, run

Format = namedtuple("Format", "name version_macro prefix headers")

FORMATS = [
    Format("halbach", "HB_LAYOUT_VERSION", "hb_",
           ["layout.h", "flow.h", "flow_log.h", "globals.h", "exception_map.h",
            "service_map.h", "service_cache.h", "slow_path_maps.h", "capture_maps.h",
            "own_macs.h", "device_notes.h", "nat.h", "detour.h", "flow_class.h", "sync.h",
            *(f"policy/{name}.h"
              for name in ("policy", "affinity", "filter", "rate", "load", "samples"))]),
    Format("receiver", "RX_VERSION", "rx_", ["receiver_maps.h", "hops.h"]),
]
# The daemon makes this map, and no other process ever opens it.
PRIVATE_HEADERS = ["probe_map.h"]


class Types:
    def __init__(self, path):
        self.all = json.loads(run("bpftool", "--json", "btf", "dump", "file", path).stdout)["types"]

    def __getitem__(self, number):
        return self.all[number - 1]

    def text(self, number):
        found = self[number]
        if found["kind"] == "ARRAY":
            return f"{self.text(found['type_id'])}[{found['nr_elems']}]"
        return found["name"]

    def definition(self, number):
        """Of a map. libbpf writes a number as a pointer to an array of that length."""
        parts = []
        for member in self[number]["members"]:
            target = self[self[member["type_id"]]["type_id"]]
            if member["name"] == "values":
                value = f"({self.definition(target['type_id'])})"
            else:
                value = target["nr_elems"] if target["kind"] == "ARRAY" else target["name"]
            parts.append(f"{member['name']} {value}")
        return ", ".join(parts)


def compile_headers(headers, include, *options, source=""):
    flags = run("make", "-s", "-C", ROOT, "print-bpf-flags").stdout.split()
    return run("clang", f"-I{include}", *flags, *(f"--include={each}" for each in headers),
               *options, "-x", "c", "-", stdin=source).stdout


def describe_types(headers, include):
    """Only the type of a variable reaches BTF, so it declares one of each."""
    names = re.findall(r"^(?:struct|enum) (?:hb|rx)_\w+(?= \{)",
                       compile_headers(headers, include, "-E"), re.M)
    with tempfile.NamedTemporaryFile() as compiled:
        compile_headers(headers, include, "-c", "-o", compiled.name,
                        source="".join(f"{name} v{number};" for number, name in enumerate(names)))
        types = Types(compiled.name)
    for each in types.all:
        if each["kind"] == "STRUCT":
            members = (f"{member['bits_offset'] // 8} {types.text(member['type_id'])} "
                       f"{member['name']}" for member in each["members"])
            yield f"struct {each['name']}, {each['size']} bytes: {'; '.join(members)}"
        for value in each.get("values", ()):
            if not value["name"].endswith("_COUNT"):
                yield f"enum {value['name']} {value['val'] & 0xffffffff:#x}"


def describe_constants(headers, include):
    text = compile_headers(headers, include, "-E", "-dM")
    return (f"constant {each}" for each in re.findall(r"^#define ((?:HB|RX)_\w+ .+)", text, re.M)
            if "inline" not in each)


def describe_maps(form):
    types = Types(BUILD / f"{form.name}.bpf.o")
    for each in types.all:
        if each["kind"] == "VAR" and each["name"].startswith(form.prefix):
            yield f"map {each['name']}: {types.definition(each['type_id'])}"


def describe(form, include=ROOT / "include"):
    return {*describe_types(form.headers, include), *describe_constants(form.headers, include),
            *describe_maps(form)}


def pin_file(form, lines):
    [version] = [line.split()[-1] for line in lines if form.version_macro in line]
    return Path(__file__).with_name(f"{form.name}-{version}.txt")


def departures(form, lines):
    """What has changed since the version was pinned. A number may be added without a new one."""
    pinned = set(pin_file(form, lines).read_text().splitlines())
    return sorted([f"- {line}" for line in pinned - lines]
                  + [f"+ {line}" for line in lines - pinned if line.startswith(("struct", "map"))])
