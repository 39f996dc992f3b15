# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The next release must understand this one's running programs."""

import re
import shutil

import pytest

from formats import FORMATS, PRIVATE_HEADERS, compile_headers, departures, describe
from lab import ROOT


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.name)
def test_no_shared_structure_changes_without_a_new_version(form):
    assert departures(form, describe(form)) == [], f"raise {form.version_macro}, and migrate"


def test_every_shared_header_is_pinned():
    used = compile_headers([each for form in FORMATS for each in form.headers], ROOT / "include",
                           "-M")
    assert {path.name for path in (ROOT / "include").rglob("*.h")} == \
        {*re.findall(rf"{ROOT}/include/(?:\w+/)?(\w+\.h)", used), *PRIVATE_HEADERS}


@pytest.mark.thorough
@pytest.mark.parametrize("header, old, new", [
    ("layout.h", "__u64 packets;\n\t__u64 bytes;", "__u64 bytes;\n\t__u64 packets;"),
    ("path.h", "HB_FORWARD_GUE,", "HB_FORWARD_NEW, HB_FORWARD_GUE,"),
    ("flow.h", "HB_TICK_MS 4000", "HB_TICK_MS 2000"),
], ids=["fields", "enum", "constant"])
def test_a_change_that_keeps_every_size_is_noticed(tmp_path, header, old, new):
    include = shutil.copytree(ROOT / "include", tmp_path / "include")
    (include / header).write_text((include / header).read_text().replace(old, new))
    assert departures(FORMATS[0], describe(FORMATS[0], include))
