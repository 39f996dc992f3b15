# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Random changes of every kind under open flows, judged by the model in lib/walk/.

HALBACH_SEED picks the walk. HALBACH_WALK_WITHOUT takes words, such as "kill split", and leaves out
the steps whose cards in walk.steps.DECK have one, which helps to find what a failure needs.
"""

import os
import secrets

import pytest

from lab import Lab
from scenario import short_and_long
from walk.services import BACKENDS
from walk.steps import DECK, REARRANGEMENTS
from walk.walker import prepare, walk

# Its walk has nearly every kind of step.
SHORT_SEED = 6


@pytest.fixture
def walk_lab():
    with Lab(backends=len(BACKENDS), balancers=2) as lab:
        prepare(lab)
        yield lab


@short_and_long("steps, fresh_every, seed", (70, 35, SHORT_SEED), (600, 25, None))
def test_a_random_walk_keeps_every_promise(walk_lab, record_property, steps, fresh_every, seed):
    seed = int(os.environ.get("HALBACH_SEED", seed or secrets.randbelow(1 << 32)))
    without = set(os.environ.get("HALBACH_WALK_WITHOUT", "").split())
    deck = [card for card in DECK if not without & set(card.split())]

    played, checked = walk(walk_lab, seed, deck, steps, fresh_every)

    record_property(f"seed {seed}", dict(checked))
    if seed == SHORT_SEED and not without:
        assert {f"reload {each}" for each in REARRANGEMENTS} <= played.keys(), "pick another seed"
    assert checked["kept against the table"] > 10 * steps
    assert checked["of those, after silence"] > steps
    assert checked["of those, sockets"] > steps
    assert checked["moved"] > steps
    assert checked["fresh tables"] >= steps // fresh_every
