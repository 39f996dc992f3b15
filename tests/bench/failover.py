# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The time from a check's verdict to the new table, while the daemon is busy with other work."""

import time
from collections import namedtuple

from . import disturbances
from .feeder import BenchError
from .full_lab import FullLab
from .observers import FailoverClock, LoopClock, observer

FAILOVER_TARGET_MS = 250
LOOP_TARGET_MS = 20
# Shares of a request's duration. They crowd at the end, where it stores and commits.
PHASES = (0.95, 0.02, 0.5, 0.85, 0.2, 0.98, 0.7)
ATTEMPTS = 5
# Readers repeat, most of them each second, and a round with one costs little.
READER_ROUNDS_PER_PHASE = 3
GOLDEN_RATIO = 0.618034
# Lets the pass that brought the victim back end, so that a round does not measure it.
REST_SECONDS = 0.5

Row = namedtuple("Row", "label is_request disturbance")
Round = namedtuple("Round", "failover phase duration")
Figures = namedtuple("Figures", "row rounds held")

# The drain comes after the resize, which would have to wait for the drain's flows to expire.
ROWS = {
    "nothing": Row("Nothing", False, disturbances.nothing),
    "dry-run": Row("A dry run of a change to every service", True, disturbances.dry_run),
    "change": Row("A change to every service", True, disturbances.change),
    "resize": Row("A change of `flows`", True, disturbances.resize),
    "top": Row("`halbach top`", False, disturbances.top),
    "scrape": Row("Prometheus scrapes, back to back", False, disturbances.scrape),
    "drain": Row("`backend drain --all --wait`", False, disturbances.drain),
    "stats": Row("`GET /v1/stats`, back to back", False, disturbances.stats),
}


class Stopwatch:
    def __init__(self, lab, failover, loop):
        self._lab = lab
        self._failover = failover
        self._loop = loop
        self._held = 0

    def _arm(self):
        time.sleep(REST_SECONDS)
        self._failover.call("hold_check")
        self._loop.call("take_longest")

    def _finish(self):
        verdict, seconds = self._failover.result()
        self._held = max(self._held, self._loop.call("take_longest"))
        self._failover.call("assert_avoided")
        self._failover.call("recover")
        return verdict, seconds

    def _request_round(self, prepare, delay):
        request = prepare(self._lab)
        self._arm()
        began = time.monotonic()
        self._failover.begin("fail_at", began + delay)
        request()
        duration = time.monotonic() - began
        verdict, seconds = self._finish()
        return Round(seconds, (verdict - began) / duration, duration)

    def _request_rounds(self, row, phases):
        """Each verdict is aimed by the duration of the request before. A late one is not used."""
        duration = self._request_round(row.disturbance, 0).duration
        for phase in phases:
            for attempt in range(ATTEMPTS):
                result = self._request_round(row.disturbance, phase * duration * 0.95 ** attempt)
                duration = result.duration
                if result.phase < 1:
                    yield result
                    break
            else:
                raise BenchError(f"{row.label}: it had ended before the verdict {ATTEMPTS} times")

    def _reader_rounds(self, row, count):
        with row.disturbance(self._lab) as is_running:
            for number in range(count):
                self._arm()
                self._failover.begin("fail_at", time.monotonic() + number * GOLDEN_RATIO % 1)
                _, seconds = self._finish()
                if not is_running():
                    raise BenchError(f"{row.label}: it has stopped")
                yield Round(seconds, None, None)

    def measure(self, row, phases):
        self._held = 0
        rounds = list(self._request_rounds(row, phases) if row.is_request else
                      self._reader_rounds(row, READER_ROUNDS_PER_PHASE * len(phases)))
        return Figures(row, rounds, self._held)


def measure(services, names, phases):
    """Yields the figures of each named row, in seconds."""
    with FullLab(services) as lab, observer(FailoverClock, lab) as failover:
        lab.start()
        with observer(LoopClock, lab) as loop:
            stopwatch = Stopwatch(lab, failover, loop)
            for name, row in ROWS.items():
                if name in names:
                    yield stopwatch.measure(row, phases)
