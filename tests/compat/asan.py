# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A pytest plugin (`-p compat.asan`) that fails a test if a program reports to AddressSanitizer.

A daemon that aborts after a test's last assertion would otherwise go unnoticed.
"""

import os

import pytest

from lab import HALBACHD


@pytest.fixture(scope="session", autouse=True)
def asan_reports(tmp_path_factory):
    """The directory that the programs write their reports to."""
    assert b"__asan_init" in HALBACHD.read_bytes(), f"{HALBACHD} was built without ASan"
    directory = tmp_path_factory.mktemp("asan")
    os.environ["ASAN_OPTIONS"] = f"log_path={directory}/report"
    yield directory
    fail_on_reports(directory)


@pytest.fixture(autouse=True)
def no_asan_report(asan_reports):
    yield
    fail_on_reports(asan_reports)


def fail_on_reports(directory):
    reports = []
    for path in list(directory.iterdir()):
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)
