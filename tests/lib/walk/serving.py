# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Who gets new flows and who keeps old ones, from the table of states and the rules of health."""

import itertools
from collections import namedtuple

# What becomes of an open flow.
STAYS, MOVES, EITHER = "stays", "moves", "either"

Choice = namedtuple("Choice", "serving backups shortage")


def _choose(service, backends, healthy):
    willing = {address for address, backend in backends.items() if backend["weight"]}
    primaries = {address for address in willing if not backends[address]["backup"]}
    for group, backups in ((primaries & healthy, False), (willing & healthy, True)):
        if len(group) >= service["min_healthy"]:
            return Choice(group, backups, False)
    return Choice(willing if service["on_shortage"] == "all" else set(), True, True)


def _subsets(items):
    return [set(each) for size in range(len(items) + 1)
            for each in itertools.combinations(items, size)]


class Serving:
    """One service, while the backends in `starting` have had no verdict.

    The docs leave some room, so the table has all of `must`, and nothing outside `may`.
    """

    def __init__(self, model, name, starting=frozenset()):
        self._service = service = model.running[name]
        self._pool = pool = model.pools[name]
        self.failing = model.failing
        self._starting = starting
        self._listed = {address: service["backends"][address] for address in model.in_service(name)}
        self._healthy = (self._listed.keys() | pool.outgoing) - model.failing - starting
        self._some_listed_pass = bool(self._healthy & self._listed.keys())
        plain = self._with(())
        self.is_short = plain.shortage
        self._choices = [plain]
        if starting or plain.shortage:
            self._choices = [self._with(each) for each in _subsets(pool.outgoing)]
        if starting and pool.outgoing:
            # A handover that waits makes do with the healthy ones, if newcomers can meet the rest.
            self._choices += [self._with(each, min_healthy=1) for each in _subsets(pool.outgoing)]
        self.must = set.intersection(*(each.serving for each in self._choices))
        self.may = set.union(*(each.serving for each in self._choices))
        if len(self._choices) > 1:
            self._allow_for_handover()

    def _with(self, outgoing, **settings):
        backends = {**self._listed, **{each: self._pool.removing[each] for each in outgoing}}
        return _choose({**self._service, **settings}, backends, self._healthy)

    def _allow_for_handover(self):
        pool = self._pool
        handover = self._with(pool.replaced)
        if (self.is_short or pool.newcomers & self._starting) and not handover.shortage:
            self.must |= self._with(pool.outgoing).serving & pool.replaced
            self.may &= self._healthy

    def fate(self, address, protocol):
        backend = self._service["backends"].get(address) or self._pool.removing.get(address)
        if not backend:
            return MOVES
        fates = {self._fate(choice, address, backend, protocol) for choice in self._choices}
        return fates.pop() if len(fates) == 1 else EITHER

    def _fate(self, choice, address, backend, protocol):
        health_counts = not choice.shortage or self._service["on_shortage"] == "drop"
        if address in self.failing and health_counts and (
                protocol == "udp" or self._service["on_down"] == "move"):
            return EITHER if address in self._starting else MOVES
        if address in self.failing & self._pool.outgoing and self._some_listed_pass and (
                protocol == "udp" or self._service["on_down"] == "move"):
            # In a handover its health counts in a shortage too, once a listed backend passes.
            return EITHER
        if protocol == "udp" and backend["backup"] and address not in choice.serving:
            # While other backups serve, the rule for backups and that for drains disagree.
            return EITHER if choice.backups else MOVES
        return STAYS


def on_the_way(model, name):
    """Each state that a service may pass through as the verdicts come in."""
    return [Serving(model, name, each) for each in _subsets(model.pools[name].starting)]
