# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The state that each step should lead to, from docs/configuration.md and docs/health-checks.md."""

import copy
from dataclasses import dataclass, field

from .services import Refused, Unspecified, predecessors, shape
from .serving import Serving


def _combined(one, other):
    """A backend of two predecessors. Its UDP flows from where it was no backup must stay."""
    return {**one, "weight": max(one["weight"], other["weight"]),
            "backup": one["backup"] and other["backup"]}


@dataclass
class Pool:
    """What a service knows of backends, beyond its configuration."""

    # Drained by command. The service need not have them at present.
    drained: set = field(default_factory=set)
    # The settings of each backend that is `removing`, unless it has gone for lack of flows.
    removing: dict = field(default_factory=dict)
    # Those of them that may be called on to serve, because newcomers have not taken over.
    outgoing: set = field(default_factory=set)
    # Those of them that are in a handover for certain.
    replaced: set = field(default_factory=set)
    # Of the last step alone: the backends that need a verdict, and those that a handover awaits.
    starting: set = field(default_factory=set)
    newcomers: set = field(default_factory=set)


@dataclass
class Model:
    file: dict
    running: dict
    pools: dict
    flows: int
    # The backends whose checks fail, in every service.
    failing: set = field(default_factory=set)

    def next(self):
        """A copy for the next step to change."""
        model = copy.deepcopy(self)
        for name, pool in model.pools.items():
            pool.starting, pool.newcomers = set(), set()
            if not Serving(model, name).is_short:
                pool.outgoing, pool.replaced = set(), set()
        return model

    def in_service(self, name):
        """The backends that are neither draining nor removing."""
        return {address for address, backend in self.running[name]["backends"].items()
                if backend["state"] == "up" and address not in self.pools[name].drained}

    def state(self, name, address):
        """Once every check has given its verdict."""
        if address not in self.running[name]["backends"]:
            return "removing"
        if address not in self.in_service(name):
            return "draining"
        return "down" if address in self.failing else "up"

    def run(self, services):
        """Makes these the running services. Each inherits from those whose targets it takes."""
        before = copy.copy(self)
        sources = predecessors(self.running, services)
        dropped = self.running.keys() - set().union(*sources.values())
        # Such a drain would wait for the name to come back, on whichever targets.
        if any(self.pools[name].drained for name in dropped):
            raise Unspecified
        self.running, self.pools = services, {}
        for name in services:
            self._inherit(name, before, sources[name])
        for name in before.running.keys() & services.keys():
            elsewhere = {address for other in services if name in sources[other]
                         for address in services[other]["backends"]}
            self.pools[name].drained |= (
                before.pools[name].drained & services[name]["backends"].keys()) - elsewhere
        for name in services:
            if len(sources[name]) > 1 and self._is_all_drained(name) \
                    and not all(map(before._is_all_drained, sources[name])):
                raise Refused(f"{name} would have only drained backends")

    def _is_all_drained(self, name):
        return not self.in_service(name) and bool(
            self.pools[name].drained & self.running[name]["backends"].keys())

    def _inherit(self, name, before, sources):
        pool = self.pools[name] = Pool()
        listed = self.running[name]["backends"]
        had, served = set(), set()
        for source in sources:
            old, old_pool = before.running[source], before.pools[source]
            if shape(old) != shape(self.running[name]) and any(
                    backend["state"] == "draining" and listed.get(address, backend)["state"] == "up"
                    for address, backend in old["backends"].items()):
                raise Unspecified
            pool.drained |= old_pool.drained
            if len(sources) == 1 or source == name:
                pool.outgoing |= old_pool.outgoing | before.in_service(source)
            for address, backend in {**old_pool.removing, **old["backends"]}.items():
                pool.removing[address] = _combined(pool.removing.get(address, backend), backend)
            had |= old["backends"].keys()
            served |= before.in_service(source)
        pool.removing = {address: backend for address, backend in pool.removing.items()
                         if address not in listed}
        pool.outgoing &= pool.removing.keys() - pool.drained
        pool.starting = self.in_service(name) - served
        if len(sources) == 1:
            pool.replaced = pool.outgoing & before.pools[sources[0]].replaced
            newcomers = {each for each in pool.starting - had if listed[each]["weight"]}
            if newcomers and pool.outgoing & served:
                pool.newcomers = newcomers
                pool.replaced |= pool.outgoing & served

    def drain(self, name, address):
        self.pools[name].drained.add(address)

    def enable(self, name, address):
        if address not in self.in_service(name):
            self.pools[name].starting.add(address)
        self.pools[name].drained.discard(address)
        self.running[name]["backends"][address]["state"] = "up"

    def remove(self, name, address, now):
        pool = self.pools[name]
        if backend := self.running[name]["backends"].pop(address, None):
            pool.removing[address] = backend
        if now:
            del pool.removing[address]
        pool.drained.discard(address)
        pool.outgoing.discard(address)
        pool.replaced.discard(address)

    def remove_service(self, name):
        """It goes at once, with its drains, even if a service on `any` gets its targets."""
        del self.running[name], self.pools[name]
        self.run(dict(self.running))
