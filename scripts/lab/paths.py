# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Where the source tree and the built programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("HALBACH_BUILD", "build")

HALBACH = BUILD / "halbach"
HALBACHD = BUILD / "halbachd"
BPF_OBJECT = BUILD / "halbach.bpf.o"
