# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Takes the steps, and after each compares the balancer with the model."""

import copy
import itertools
import json
import random
import shutil
from collections import Counter
from contextlib import closing

from lab import wait_for
from packet.frames import BALANCER, mac
from scenario import FLOWS

from .checked import FAILURE, CheckedServers
from .flows import Flows
from .model import Model, Pool
from .services import (ALL_VIPS, ANY, BACKEND_DEFAULTS, BACKENDS, PORTS, PROTOCOLS, UNLISTED_PORT,
                       describe, new_service, read_service, written_config)
from .serving import Serving
from .steps import BRIDGE, Step, deal, write_file


def prepare(lab):
    """The first balancer gets the traffic. The second is for fresh starts."""
    for backend in lab.backends:
        backend.receive(ALL_VIPS)
        backend.start_echo((*PORTS, UNLISTED_PORT))
    lab.balancer.ip(f"link set eth0 address {mac(BALANCER)}", f"link add {BRIDGE} up type bridge")
    lab.route_vips([lab.balancer])


def first_model():
    def service(vips, ports, backends):
        return new_service(vips=tuple(sorted(vips)), ports=ports, protocols=PROTOCOLS,
                           table_size=509, via="direct",
                           backends={each: dict(BACKEND_DEFAULTS) for each in backends})

    services = {"a": service(ALL_VIPS[::2], PORTS[:2], BACKENDS[:3]),
                "b": service(ALL_VIPS[::2], PORTS[2:], BACKENDS[2:]),
                "c": service(ALL_VIPS[1:2], ANY, BACKENDS[1:4])}
    pools = {name: Pool(starting=set(each["backends"])) for name, each in services.items()}
    return Model(services, copy.deepcopy(services), pools, FLOWS)


def eventually(check):
    """Repeats a function until its assertions hold."""
    failures = []

    def holds():
        try:
            check()
        except AssertionError as failure:
            failures[:] = [failure]
            return False
        return True

    try:
        wait_for(holds, "the balancer to settle")
    except TimeoutError:
        raise failures[0] from None


def assert_backends(balancer, model, settled):
    """Until it has settled, only the backends that the last step started may be `starting`."""
    listed = balancer.api("GET", "/v1/backends")
    for name, service in model.running.items():
        pool = model.pools[name]
        shown = {each["address"]: each for each in listed if each["service"] == name}
        assert service["backends"].keys() <= shown.keys() \
            <= service["backends"].keys() | pool.removing.keys(), f"{name} has {sorted(shown)}"
        starting = {address for address, each in shown.items()
                    if each["state"] == "starting" and address in pool.starting and not settled}
        for address in shown.keys() - starting:
            each, state = shown[address], model.state(name, address)
            where = f"{name}: {address} is {each['state']} ({each['reason']})"
            assert each["state"] == state, f"{where}, and should be {state}"
            # The state of a draining or removing backend does not show its health.
            assert not settled or (f"status {FAILURE}" in each["reason"]) == (
                address in model.failing), f"{where}; failing are {sorted(model.failing)}"
        serving = Serving(model, name, starting)
        table = {address for address, each in shown.items() if each["share"]}
        assert serving.must <= table <= serving.may, (
            f"the table of {name} has {sorted(table)}; it must have {sorted(serving.must)} and may "
            f"have {sorted(serving.may)}, while {sorted(starting)} are starting")


def assert_configuration(balancer, model):
    shown = balancer.api("GET", "/v1/config")
    running = {name: read_service(each) for name, each in shown["services"].items()}
    assert running == model.running, "it runs\n" + "\n".join(describe(running))
    assert shown["flows"] == model.flows, shown
    overlay = balancer.api("GET", "/v1/config/diff")["changes"]
    assert bool(overlay) == (model.running != model.file), f"the overlay is {overlay}"


def fingerprints(balancer):
    return {each["name"]: each["fingerprint"] for each in balancer.api("GET", "/v1/services")}


def lasting_state(balancer):
    """All that only a step can change. A resize that is under way ends by itself."""
    status = balancer.api("GET", "/v1/status")
    state = {"config": balancer.api("GET", "/v1/config"),
             "overlay": balancer.api("GET", "/v1/config/diff"),
             "fingerprints": fingerprints(balancer),
             "interfaces": [(each["name"], each["state"]) for each in status["interfaces"]]}
    resize = {"resizing": status["flows"]["resizing"], "capacity": status["flows"]["capacity"],
              "program": balancer.xdp_program()}
    return state, resize


class Walker:
    def __init__(self, lab, servers, flows):
        self._balancer, self._fresh = lab.balancers
        self._servers = servers
        self._flows = flows
        self._number = 0
        self.model = first_model()
        self.history = []

    def _record(self, step):
        """Shows the services that the step changes."""
        self.history.append(f"{self._number}. " + step.text.replace("\n", "\n      "))
        for part in ("file", "running"):
            old, new = (describe(getattr(each, part)) for each in (self.model, step.model))
            old *= bool(self._number)
            self.history += [f"      {part} {sign} {line}"
                             for sign, lines, others in (("-", old, new), ("+", new, old))
                             for line in lines if line not in others]

    def start(self):
        self._record(Step("start", self.model, None))
        write_file(self._balancer, self.model)
        self._balancer.start()
        self._settle()

    def take(self, step):
        self._number += 1
        self._record(step)
        before = lasting_state(self._balancer) if step.inert else None
        failing, self.model = self.model.failing, step.model
        with self._servers.held():
            if step.kills:
                self._balancer.kill()
                self._flows.assert_kept(self._number)
            step.act(self._balancer)
            if step.kills:
                self._balancer.start()
            assert_configuration(self._balancer, self.model)
            if failing == self.model.failing:
                assert_backends(self._balancer, self.model, settled=False)
            self._flows.note(self.model)
            self._flows.assert_kept(self._number)
        self._settle()
        if step.inert:
            (state, resize), after = before, lasting_state(self._balancer)
            assert state == after[0] and (resize["resizing"] or resize == after[1]), \
                f"the step changed\n{before}\nto\n{after}"

    def _settle(self):
        self._servers.failing = frozenset(self.model.failing)
        eventually(lambda: assert_backends(self._balancer, self.model, settled=True))
        self._flows.assert_settled(self.model, self._number)

    def finish(self):
        self._flows.assert_settled(self.model, self._number, everything=True)

    def compare_with_fresh(self):
        """Returns how many tables were compared. One that an outgoing backend may be in is not."""
        self.history.append("   a fresh balancer")
        model = self.model.next()
        for name, pool in model.pools.items():
            for address in pool.drained & model.running[name]["backends"].keys():
                model.running[name]["backends"][address]["state"] = "draining"
        names = [name for name in model.running
                 if not Serving(model, name).may & model.pools[name].outgoing]
        model.pools = {name: Pool() for name in model.running}
        self._fresh.config_file.write_text(json.dumps(written_config(model.running, FLOWS)))
        self._fresh.start()
        eventually(lambda: assert_backends(self._fresh, model, settled=True))
        walked, fresh = fingerprints(self._balancer), fingerprints(self._fresh)
        assert not (different := [name for name in names if walked[name] != fresh[name]]), \
            f"a fresh balancer has other tables for {different}"
        self._fresh.api("POST", "/v1/detach")
        self._fresh.stop()
        shutil.rmtree(self._fresh.state_directory)
        return len(names)


def walk(lab, seed, deck, count, fresh_every):
    """Returns how often each card was played, and counts of what was checked."""
    played = Counter()
    with CheckedServers(lab.backends) as servers, \
            closing(Flows(lab, random.Random(f"flows {seed}"))) as flows:
        walker = Walker(lab, servers, flows)
        try:
            walker.start()
            steps = itertools.islice(deal(random.Random(seed), walker.model, deck), count)
            for number, (card, step) in enumerate(steps, 1):
                walker.take(step)
                played[card] += 1
                if number % fresh_every == 0:
                    flows.counts["fresh tables"] += walker.compare_with_fresh()
            walker.finish()
        except Exception as failure:
            model = walker.model
            failure.add_note("\n".join([
                "", *walker.history, "The model now has:", *describe(model.running),
                *(f"{name}: {pool}" for name, pool in model.pools.items()),
                f"failing: {sorted(model.failing)}", f"HALBACH_SEED={seed} repeats these steps."]))
            raise
    return played, flows.counts
