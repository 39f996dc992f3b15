# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The checks that keep the sources in shape do fail when a rule is broken."""

import subprocess

import pytest

from lab.paths import ROOT

SOUND_TREE = {
    "include/layout.h": "",
    "user/util/text.h": "",
    "user/health/checker.h": '#include "util/text.h"',
    "user/state/model.h": '#include <stdio.h>\n#include "util/text.h"',
    "user/state/model.c": '#include "state/model.h"',
    "user/state/store.h": '#include "state/model.h"',
    "user/daemon/daemon.h": '#include "state/store.h"\n#include "layout.h"',
    **{f"user/net/part{n}.{kind}": "" for n in range(22) for kind in "ch"},
}


def check_layers(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return subprocess.run([ROOT / "scripts/check-layers", root], capture_output=True, text=True)


@pytest.mark.parametrize("name, text, complaint", [
    ("user/api/views.c", '\n#include "daemon/daemon.h"', "views.c:2: api may not use daemon"),
    ("user/state/edit.c", '#include "../health/checker.h"', "state may not use health"),
    ("user/state/edit.c", "#include <bpf/libbpf.h>", "state may not use libbpf"),
    ("user/health/check.c", '#include "layout.h"', "health may not use maps"),
    ("user/state/model.c", '#include "state/store.h"', "modules include each other"),
    ("user/net/one_more.h", "", "user/net: 23 modules"),
    ("user/misc/things.c", "", "no row for this folder"),
], ids=["upwards", "sideways", "library", "maps", "cycle", "crowded", "unknown"])
def test_check_layers_names_a_violation(tmp_path, name, text, complaint):
    assert check_layers(tmp_path, SOUND_TREE).returncode == 0
    result = check_layers(tmp_path, {name: text})
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert complaint in line


def compiles(statement):
    source = f"""#include "config/config.h"
        void use(struct service *service, struct hb_backend_key *key) {{
            ARRAY(struct hb_backend_key) keys = {{ 0 }};
            (void)({statement});
        }}"""
    return subprocess.run(["cc", "-Werror", "-fsyntax-only", "-Iinclude", "-Iuser", "-xc", "-"],
                          input=source, cwd=ROOT, capture_output=True, text=True).returncode == 0


def test_backends_cannot_be_ordered_by_address_alone():
    assert compiles("backend_key_search(&service->backends, key, key)")
    assert compiles("addrs_search(&service->vips, &key->address)")
    assert not list(filter(compiles, [
        "addr_order(key, key)",
        "array_sort(&service->backends, addr_order)",
        "addr_search(&service->backends, key, &key->address)",
        "addr_search(&service->backends, key.address, &key->address)",
        "backend_key_search(&service->backends, key, &key->address)",
        "addr_sort(&keys, address)",
        "addrs_sort_unique(&keys)",
        "addrs_search(&service->vips, key)",
    ]))


STACK_HOG = """#include "lib/packet.h"
__noinline int leaf(void) {{
    volatile char bytes[{size}] = {{ 0 }};
    return bytes[0];
}}
static __attribute__((unused)) long callback(void) {{ return leaf(); }}
SEC("xdp") int entry(void) {{ return {call}; }}
"""


@pytest.mark.parametrize("call, frames", [("leaf()", 1),
                                          ("bpf_loop(1, callback, 0, 0)", 2)],
                         ids=["call", "callback"])
def test_the_build_fails_above_448_bytes_of_stack(tmp_path, call, frames):
    def build(name, size):
        (tmp_path / f"{name}.bpf.c").write_text(STACK_HOG.format(size=size, call=call))
        return subprocess.run(["make", "-C", ROOT, f"BUILD={tmp_path}", f"VPATH={tmp_path}",
                               tmp_path / f"{name}.bpf.o"],
                              capture_output=True, text=True)

    assert build("fits", 448 - 32 * frames).returncode == 0
    refused = build("too_deep", 449 - 32 * frames)
    assert refused.returncode and "It takes 480 bytes" in refused.stderr
    assert not (tmp_path / "too_deep.bpf.o").exists()
