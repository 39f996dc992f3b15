# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Pins the present versions. One that has been released must get a new number first."""

from . import FORMATS, describe, pin_file

for form in FORMATS:
    lines = describe(form)
    pin_file(form, lines).write_text("".join(f"{line}\n" for line in sorted(lines)))
