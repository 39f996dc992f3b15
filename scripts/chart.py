# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Bar charts in SVG, for the docs."""

from collections.abc import Mapping
from html import escape

COLOURS = ["#1f6feb", "#e16f24", "#2da44e", "#8250df", "#6e7781", "#cf222e"]
WIDTH, MIN_LABELS, FIGURES, BAR, GAP, TOP = 760, 190, 60, 16, 10, 58


def _text(x: float, y: float, text: str, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {extra}>{escape(text)}</text>'


def _box(x: float, y: float, width: float, series: int) -> str:
    return (f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}" '
            f'fill="{COLOURS[series]}"/>')


def bar_chart(title: str, groups: Mapping[str, Mapping[str, float]], figure: str) -> str:
    """One group of horizontal bars for each key, from zero. `figure` formats a value."""
    series = list(dict.fromkeys(name for bars in groups.values() for name in bars))
    labels = max(MIN_LABELS, *(7 * len(label) + 12 for label in groups))
    scale = (WIDTH - labels - FIGURES) / max(max(bars.values()) for bars in groups.values())
    parts = [_text(10, 20, title, 'font-weight="bold" font-size="15"')]
    x = 10
    for index, name in enumerate(series):
        parts += [_box(x, 31, BAR - 2, index), _text(x + BAR + 2, 43, name)]
        x += BAR + 7 * len(name) + 18
    y = TOP
    for label, bars in groups.items():
        parts.append(_text(labels - 8, y + BAR * len(bars) / 2 + 4, label, 'text-anchor="end"'))
        for name, value in bars.items():
            parts += [_box(labels, y, value * scale, series.index(name)),
                      _text(labels + value * scale + 5, y + BAR - 4, figure.format(value))]
            y += BAR
        y += GAP
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{y}" fill="white"/>', *parts, "</svg>\n"])
