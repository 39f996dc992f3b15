# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Random rearrangements of services. Each changes its argument, which may then be invalid."""

import copy

from .services import (ALL_VIPS, ANY, BACKEND_DEFAULTS, BACKENDS, CHOICES, PORTS, PROTOCOLS, SHAPE,
                       Unspecified, new_service)

# So few that names come back, and meet whatever the daemon has kept under them.
NAMES = "abcdefghij"
SERVICES_MAX = 5


def pick(rng, items):
    if not (items := sorted(items)):
        raise Unspecified
    return rng.choice(items)


def some(rng, items, least=1, most=None):
    most = len(items) if most is None else min(most, len(items))
    if most < least:
        raise Unspecified
    return tuple(sorted(rng.sample(sorted(items), rng.randint(least, most))))


def random_backend(rng):
    return {**BACKEND_DEFAULTS, "weight": rng.choice((100, 100, 100, 50, 300)),
            "backup": rng.random() < 0.15}


def random_backend_change(rng, backend):
    return rng.choice(({"weight": pick(rng, {0, 50, 100, 300} - {backend["weight"]})},
                       {"backup": not backend["backup"]}))


def random_backends(rng):
    return {address: random_backend(rng) for address in some(rng, BACKENDS, 3, 4)}


def random_setting(rng, service):
    key = pick(rng, CHOICES)
    return {key: pick(rng, set(CHOICES[key]) - {service[key]})}


def random_shape(rng):
    return {"vips": some(rng, ALL_VIPS), "protocols": some(rng, PROTOCOLS),
            "ports": ANY if rng.random() < 0.25 else some(rng, PORTS)}


def random_service(rng):
    """Small tables and shared probes keep the walk quick."""
    service = new_service(**random_shape(rng), backends=random_backends(rng), table_size=509,
                          via="direct")
    return {**service, **random_setting(rng, service)}


class Edits:
    def __init__(self, rng, services, model):
        self._rng = rng
        self._services = services
        self._free_names = set(NAMES) - model.file.keys() - model.running.keys()

    def _any_service(self):
        return self._services[pick(self._rng, self._services)]

    def _put(self, service):
        if len(self._services) >= SERVICES_MAX:
            raise Unspecified
        self._services[pick(self._rng, self._free_names - self._services.keys())] = service

    def _put_part(self, service, **shape):
        """A service for some targets of another, with the same backends or with its own."""
        part = copy.deepcopy({**service, **shape})
        if self._rng.random() < 0.5:
            part["backends"] = random_backends(self._rng)
        self._put(part)

    def _pair_differing_in(self, key):
        first, second = self._rng.sample(some(self._rng, self._services, 2, 2), 2)
        a, b = self._services[first], self._services[second]
        if any(a[other] != b[other] for other in SHAPE if other != key) or ANY in (a[key], b[key]):
            raise Unspecified
        return first, a, b

    def rename(self):
        self._put(self._services.pop(pick(self._rng, self._services)))

    def swap_names(self):
        a, b = some(self._rng, self._services, 2, 2)
        self._services[a], self._services[b] = self._services[b], self._services[a]

    def split(self):
        service, key = self._any_service(), self._rng.choice(SHAPE)
        taken = some(self._rng, service[key], most=len(service[key]) - 1)
        self._put_part(service, **{key: taken})
        service[key] = tuple(each for each in service[key] if each not in taken)

    def merge(self):
        key = self._rng.choice(SHAPE)
        name, merged, service = self._pair_differing_in(key)
        service[key] = tuple(sorted(service[key] + merged[key]))
        if self._rng.random() < 0.5:
            service["backends"].update(merged["backends"])
        del self._services[name]

    def move_port(self):
        giver, taker = self._any_service(), self._any_service()
        if giver is taker or len(giver["ports"]) < 2 or taker["ports"] == ANY \
                or not set(giver["vips"]) & set(taker["vips"]):
            raise Unspecified
        port = self._rng.choice(giver["ports"])
        giver["ports"] = tuple(each for each in giver["ports"] if each != port)
        taker["ports"] = tuple(sorted({*taker["ports"], port}))

    def take_out_of_any(self):
        service = self._any_service()
        if service["ports"] != ANY:
            raise Unspecified
        self._put_part(service, ports=some(self._rng, PORTS, most=2))

    def widen(self):
        self._any_service()["ports"] = ANY

    def reshape(self):
        key = self._rng.choice(SHAPE)
        self._any_service()[key] = random_shape(self._rng)[key]

    def add(self):
        self._put(random_service(self._rng))

    def drop(self):
        if len(self._services) < 3:
            raise Unspecified
        del self._services[pick(self._rng, self._services)]

    def set(self):
        service = self._any_service()
        service.update(random_setting(self._rng, service))

    def set_backend(self):
        backends = self._any_service()["backends"]
        backend = backends[pick(self._rng, backends)]
        state = "up" if backend["state"] == "draining" else "draining"
        backend.update(self._rng.choice((random_backend_change(self._rng, backend),
                                         {"state": state})))

    def replace_backends(self):
        self._any_service()["backends"] = random_backends(self._rng)
