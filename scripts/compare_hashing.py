# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Regenerates the comparison in docs/hashing.md, and its charts. Run it after `make`."""

import json
import re
from typing import Any

from chart import bar_chart
from lab import HALBACH, ROOT, run

PAGE = ROOT / "docs/hashing.md"
COUNTS = (10, 100, 1000)
TRIALS = 20
PAPER = {"maglev": ("near 0", "near 0"), "rendezvous": ("49.5%", "12.3%"),
         "ring": ("29.7%", "10.3%")}

Result = dict[str, Any]


def simulate(*words: object) -> list[Result]:
    output = run(HALBACH, "--json", "simulate", "--trials", TRIALS, *words, timeout=1800).stdout
    return list(json.loads(output)["results"])


def name(result: Result) -> str:
    points = f", {result['ring_points']:,} points" if result["ring_points"] else ""
    cap = f", `max_load: {result['max_load']}`" if result["max_load"] else ""
    return f"{result['algorithm']}{points}{cap}".replace(" 1 points", " 1 point")


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join([f"| {' | '.join(headings)} |", "|---|" + "--:|" * (len(headings) - 1),
                      *(f"| {' | '.join(row)} |" for row in rows)])


def comparison(methods: dict[str, list[Result]]) -> str:
    def cell(results: list[Result], key: str, scale: float, digits: int) -> str:
        return " / ".join(f"{scale * each[key]:.{digits}f}" for each in results)

    return table(["At 10 / 100 / 1,000 backends", "Peak to mean", "Needless moves, %",
                  "Largest heir, %", "Spread", "Build, ms"],
                 [[label, cell(each, "peak_to_mean", 1, 3), cell(each, "needless", 100, 2),
                   cell(each, "largest_heir", 100, 1), cell(each, "spread", 1, 2),
                   cell(each, "build_ms", 1, 1)] for label, each in methods.items()])


def draw(methods: dict[str, list[Result]]) -> None:
    chosen = {label.replace("`", "").replace("max_load:", "capped").replace(", 160 points", ""):
              results for label, results in methods.items()
              if "modulo" not in label and " 1 point" not in label}
    for file, title, key, zero in (
            ("balance", "Spare capacity that the busiest backend needs, %", "peak_to_mean", 1),
            ("moves", "Keys moved needlessly when one backend fails, %", "needless", 0)):
        groups = {f"{count:,} backends": {label: 100 * (results[index][key] - zero)
                                          for label, results in chosen.items()}
                  for index, count in enumerate(COUNTS)}
        PAGE.with_name(f"hashing-{file}.svg").write_text(bar_chart(title, groups, "{:.2f}"))


def paper() -> str:
    results = simulate("--backends", 1000, "--table-size", "65537,655373", "--ring-points", 1000,
                       "--algorithm", ",".join(PAPER))
    rows = [[name(small), *(text for result, theirs in zip((small, large), PAPER[algorithm])
                            for text in (f"{100 * (result['peak_to_mean'] - 1):.1f}%", theirs))]
            for algorithm, small, large in zip(PAPER, results, results[len(PAPER):])]
    return table(["Spare capacity", "65,537 slots", "Paper", "655,373 slots", "Paper"], rows)


def main() -> None:
    methods: dict[str, list[Result]] = {}
    for result in simulate("--backends", ",".join(map(str, COUNTS)), "--max-load", "off,1.05"):
        if not (result["ring_points"] == 1 and result["max_load"]):
            methods.setdefault(name(result), []).append(result)
    draw(methods)
    text = PAGE.read_text()
    for part, content in (("comparison", comparison(methods)), ("paper", paper())):
        text = re.sub(f"(<!-- {part} -->\n).*?(<!-- end -->)", rf"\1{content}\n\2", text,
                      flags=re.DOTALL)
    PAGE.write_text(text)


if __name__ == "__main__":
    main()
