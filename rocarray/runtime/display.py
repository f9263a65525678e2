"""HTML for notebooks. It has no script, takes its colours from the page, and escapes all text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from rocarray.runtime.pool import format_bytes

if TYPE_CHECKING:
    from rocarray.runtime.device import Device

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


def device_html(device: Device) -> str:
    """It leaves out `features`, since asking for those loads the vendor's libraries."""
    memory = device.pool.stats()
    facts: dict[str, object] = {"kernels built for": device.arch}
    if not device.target.serial:
        facts |= {"wave size": device.wave_size, "matrix instructions": device.target.matrix}
    facts |= {
        "cores" if device.kind == "cpu" else "compute units": device.backend.compute_units,
        "memory in arrays": format_bytes(memory.in_use),
        "kept for reuse": format_bytes(memory.cached),
        "peak": format_bytes(memory.peak),
    }
    if memory.limit is not None:
        facts["limit"] = format_bytes(memory.limit)
    rows = (cells([name], "th", left=True) + cells([value]) for name, value in facts.items())
    return titled(f"Device {device.name}", [device.model], table(rows))
