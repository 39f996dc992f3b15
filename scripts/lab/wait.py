# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Polling with a deadline."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Stretches every deadline, for emulated machines.
PATIENCE = float(os.environ.get("HALBACH_PATIENCE", "1"))


def wait_for(probe: Callable[[], T | None], what: str, timeout: float = 15,
             pause: float = 0.005) -> T:
    """Returns the first true result of `probe`, or raises TimeoutError naming `what`.

    A short `pause` between probes grows to 0.2 s. A costly probe can ask for a longer one.
    """
    deadline = time.monotonic() + timeout * PATIENCE
    longest = max(pause, 0.2)
    while True:
        result = probe()
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout * PATIENCE:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, longest)
