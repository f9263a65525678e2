"""HTML for notebooks. It has no script, takes its colours from the page, and escapes all text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape

_TRACK_PIXELS, _LEAST_BAR = 300, 2
#: Both can be told apart on a light or a dark page, and with any kind of colour blindness.
_LAUNCH_COLOUR, _TRANSFER_COLOUR = "#3b82d6", "#e08a1e"


def cells(texts: Iterable[object], tag: str = "td", *, left: bool = False) -> str:
    style = "text-align:left" if left else "white-space:nowrap"
    return "".join(f'<{tag} style="{style}">{escape(str(text))}</{tag}>' for text in texts)


def table(rows: Iterable[str], head: str = "") -> str:
    """A table, of rows that `cells` made."""
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table>{head and f'<thead><tr>{head}</tr></thead>'}<tbody>{body}</tbody></table>"


def titled(title: str, details: Sequence[str], body: str) -> str:
    heading = (
        f'<b>{escape(title)}</b> <span style="opacity:0.7">{escape(" · ".join(details))}</span>'
    )
    return f'<div><div>{heading}</div><div style="overflow-x:auto">{body}</div></div>'


def track(spans: Iterable[tuple[float, float]], *, transfer: bool) -> str:
    """A cell with a bar for each span of 0 to 1. Bars that touch are joined, so few are left."""
    bars: list[list[int]] = []
    for start, end in sorted(spans):
        left = min(int(start * _TRACK_PIXELS), _TRACK_PIXELS - _LEAST_BAR)
        right = max(round(end * _TRACK_PIXELS), left + _LEAST_BAR)
        if bars and left <= bars[-1][1]:
            bars[-1][1] = max(bars[-1][1], right)
        else:
            bars.append([left, right])
    colour = _TRANSFER_COLOUR if transfer else _LAUNCH_COLOUR
    drawn = "".join(f'<rect x="{a}" width="{b - a}" height="12"/>' for a, b in bars)
    return (
        f'<td><svg width="{_TRACK_PIXELS}" height="12" fill="{colour}" '
        f'style="display:block;max-width:none;background:rgba(128,128,128,0.15)">{drawn}</svg></td>'
    )


def facts(title: str, details: Sequence[str], values: Mapping[str, object]) -> str:
    """A titled table with a row for each name and its value."""
    rows = (cells([name], "th", left=True) + cells([value]) for name, value in values.items())
    return titled(title, details, table(rows))
