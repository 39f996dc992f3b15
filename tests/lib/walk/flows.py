# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Open flows, and where each must go.

A few are real sockets. Most are frames given to the program by BPF_PROG_TEST_RUN, which is quick.
"""

import itertools
import socket
from collections import Counter
from contextlib import suppress
from ipaddress import ip_address

from lab import Connection, Datagrams, family_of, wait_for
from packet.frames import ACK, ETH_HLEN, RST, SYN, Flow
from packet.kernel import Xdp, XdpProgram, attached_program

from .serving import EITHER, MOVES, STAYS, Serving, on_the_way
from .services import TARGETS, owners

NEW_FRAMES, NEW_SOCKETS = 40, 4
FLOWS_MAX = 800
# Each flow sends at every step, or at every second, and so on.
PERIODS = (1, 1, 2, 3, 5, 9)
LONG_SILENCE = 3
SOURCES = {4: ip_address("32.0.0.0"), 6: ip_address("2001:db8:aaaa::")}


class FrameFlow:
    def __init__(self, run, target, number):
        vip, protocol, port = target
        self._run = run
        self._flow = Flow.of(protocol=protocol, port=port, vip=vip,
                             source=str(SOURCES[family_of(vip)] + number))
        self._is_tcp = protocol == "tcp"
        self._sent = 0

    def __str__(self):
        return " ".join(self._flow.words())

    def send(self):
        """Returns the backend that the packet went to, or None."""
        if self._is_tcp and not self._sent:
            self._run(self._flow.frame(SYN))
        self._sent += 1
        return self._run(self._flow.frame(ACK, self._sent, b"x"))

    def close(self):
        if self._is_tcp:
            self._run(self._flow.frame(RST, self._sent + 1))


class SocketFlow:
    def __init__(self, lab, target, number):
        vip, self._protocol, port = target
        self._addresses = {each.name: each.address[4] for each in lab.backends}
        # A port that came round again would find the entry of an earlier UDP flow.
        self._flow = (Connection if self._protocol == "tcp" else Datagrams)(
            lab.client, vip, port, source_port=1024 + number)
        self.close = self._flow.close

    def __str__(self):
        return f"the socket {self._protocol} {self._flow.source} {self._flow.destination}"

    def send(self):
        try:
            return self._addresses[self._flow.ask()]
        except OSError as error:
            return repr(error)


class Open:
    def __init__(self, flow, target, period, step):
        self.flow = flow
        self.target = target
        self.protocol = target[1]
        self.period = period
        self.began = self.sent = step
        self.backend = flow.send()
        # Whether the docs have let the balancer forget its backend since its last packet.
        self.released = False

    def __str__(self):
        return f"{self.flow} (on {self.backend}; began in step {self.began}, sent in {self.sent})"


class Flows:
    def __init__(self, lab, rng):
        self._lab = lab
        self._rng = rng
        self._ifindex = lab.balancer.link()["ifindex"]
        self._program = None
        self._frames, self._sockets = itertools.count(1), itertools.count()
        self._open = []
        self.counts = Counter()

    def _run(self, frame):
        verdict, sent = self._program.run(frame)
        return socket.inet_ntoa(sent[ETH_HLEN + 16:ETH_HLEN + 20]) if verdict == Xdp.TX else None

    def _follow_program(self):
        current = attached_program(self._ifindex)
        if not self._program or self._program.id != current:
            self._program = XdpProgram(current, self._ifindex)

    def _end(self, ended):
        for each in ended:
            each.flow.close()
            self._open.remove(each)

    def close(self):
        for each in self._open:
            if isinstance(each.flow, SocketFlow):
                each.flow.close()

    def note(self, model):
        """Releases the flows that any state on the way to `model` does not keep."""
        names = owners(model.running)
        states = {name: on_the_way(model, name) for name in model.running}
        kept = {}
        with self._lab.balancer.entered():
            self._follow_program()
            self._end([each for each in self._open if each.target not in names])
        for each in self._open:
            key = names[each.target], each.backend, each.protocol
            if key not in kept:
                kept[key] = all(state.fate(*key[1:]) == STAYS for state in states[key[0]])
            each.released |= not kept[key]

    def _due(self, step, everything):
        return [each for each in self._open if everything or step - each.sent >= each.period]

    def assert_kept(self, step):
        """Half of the flows that must not move in this step, whatever verdicts are still out."""
        with self._lab.balancer.entered():
            self._follow_program()
            for each in self._due(step, False)[::2]:
                if not each.released:
                    assert (went := each.flow.send()) == each.backend, f"{each} broke: {went}"

    def assert_settled(self, model, step, everything=False):
        names = owners(model.running)
        states = {name: Serving(model, name) for name in model.running}
        with self._lab.balancer.entered():
            self._follow_program()
            self._end([each for each in self._due(step, everything)
                       if not self._goes_on(each, states[names[each.target]], step)])
            self._end(self._rng.sample(self._open, max(len(self._open) - FLOWS_MAX, 0)))
            self._begin(names, states, step)

    def _goes_on(self, each, state, step):
        """Sends a packet, and returns whether the flow is still of use."""
        fate = state.fate(each.backend, each.protocol)
        # A socket would wait in vain for the answer to a packet that is rightly dropped.
        if each.released and isinstance(each.flow, SocketFlow) and (
                each.protocol == "tcp" or not state.must):
            return False
        if fate == MOVES and each.backend in state.failing:
            # The API shows the verdict on a draining backend before it is in effect.
            with suppress(TimeoutError):
                wait_for(lambda: each.flow.send() != each.backend, "the flow to move")
        went = each.flow.send()
        if not each.released:
            assert went == each.backend, f"{each} broke: {went}"
            self._count_kept(each, state, step)
        elif went != each.backend or fate == MOVES:
            assert went in state.may or not (went or state.must), \
                f"{each} should go to one of {sorted(state.may)}, but got {went}"
            self.counts["moved"] += 1
            if each.protocol == "tcp" or not went:
                return False
        each.backend, each.sent = went, step
        each.released = state.fate(went, each.protocol) in (MOVES, EITHER)
        return True

    def _count_kept(self, each, state, step):
        self.counts["kept"] += 1
        if each.backend not in state.may:
            self.counts["kept against the table"] += 1
            self.counts["of those, after silence"] += step - each.sent >= LONG_SILENCE
            self.counts["of those, sockets"] += isinstance(each.flow, SocketFlow)

    def _begin(self, names, states, step):
        rng = self._rng
        stray = FrameFlow(self._run, target := rng.choice(TARGETS), next(self._frames))
        assert target in names or not stray.send(), f"no service has {stray}, but it is forwarded"
        for number in range(NEW_FRAMES + NEW_SOCKETS):
            name = rng.choice(sorted(states))
            target = rng.choice([each for each in names if names[each] == name])
            state = states[name]
            flow = (SocketFlow(self._lab, target, next(self._sockets))
                    if number < NEW_SOCKETS and state.must else
                    FrameFlow(self._run, target, next(self._frames)))
            new = Open(flow, target, rng.choice(PERIODS), step)
            if new.backend:
                new.released = state.fate(new.backend, new.protocol) != STAYS
                self._open.append(new)
            assert new.backend in state.may or not (new.backend or state.must), \
                f"the new flow {new} should go to one of {sorted(state.may)}"
