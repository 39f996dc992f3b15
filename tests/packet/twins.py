# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Two benches that share their flows, and whose tables have different sizes."""

import json
from contextlib import contextmanager

from lab import wait_for

from .harness import Bench, swept_backends, sync_settings, wire_for_sync


class Twin(Bench):
    """Unlike a plain bench, it enters its namespace by itself."""

    def __init__(self, services, syncs=True, **settings):
        super().__init__(services=services, **settings)
        self._syncs = syncs

    def write_first_config(self):
        if self._syncs:
            self.settings["sync"] = sync_settings(self.host)
        super().write_first_config()

    def run(self, frame):
        with self.host.entered():
            return super().run(frame)

    def destination(self, frame):
        with self.host.entered():
            return super().destination(frame)

    def reload(self, **settings):
        self.settings.update(settings)
        self.host.config_file.write_text(json.dumps(self.settings))
        self.host.api("POST", "/v1/reload")
        self._follow_program()

    def counts(self):
        """Its own open flows, and those of its peer."""
        listed = swept_backends(self.host)
        return tuple(sum(each.get(field, 0) for each in listed)
                     for field in ("flows", "peer_flows"))

    def wait_for_counts(self, *counts):
        wait_for(lambda: self.counts() == counts, f"{counts} flows, its own and its peer's")

    def hear(self):
        self.host.wait_for_news()

    @contextmanager
    def cut_off(self):
        self.host.ip("link set sync0 down")
        yield
        self.host.ip("link set sync0 up")


@contextmanager
def twins(services, **settings):
    with Twin(services, **{"flows": 10_000, "nat": {"sessions": 2000}, **settings}) as first, \
            Twin(services, **{"flows": 23_456, "nat": {"sessions": 3456}, **settings}) as second:
        wire_for_sync(first.host, second.host)
        yield first, second
