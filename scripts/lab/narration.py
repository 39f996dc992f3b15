# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""How the demo's tours print."""

import sys
import textwrap
from collections import Counter


class TourFailed(Exception):
    """The balancer did not do what the tour says it does."""


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def show(text: str) -> None:
    if text.strip():
        print(textwrap.indent(text.rstrip(), "  "))


def show_spread(title: str, spread: Counter[str]) -> None:
    show(title)
    for name, count in sorted(spread.items()):
        show(f"  {name} {count:4} {'#' * round(60 * count / spread.total())}")
