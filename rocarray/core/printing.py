"""`repr`, `str` and a notebook's view, with NumPy's print options."""

from __future__ import annotations

import html
import sys
from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.runtime import display
from rocarray.runtime.pool import format_bytes

_PREFIX = "ROCArray("
#: A notebook's table shows this many rows and columns from each end.
_TABLE_EDGE = 4
_GAP = "…"


def fetched(x: ROCArray) -> npt.NDArray[Any]:
    """NumPy applies its options for floats only to dtypes of its own."""
    return x.get().astype(np.float32) if dtypes.is_bfloat16(x.dtype) else x.get()


def _corners(x: ROCArray, edge: int) -> npt.NDArray[Any]:
    """On the host, `edge` elements from each end of every long axis, with one filler between."""
    shape: list[int] = []
    strides: list[int] = []
    for extent, stride in zip(x.shape, x._layout.strides, strict=True):
        shape += [2, edge] if extent > 2 * edge else [extent]
        strides += [(extent - edge) * stride, stride] if extent > 2 * edge else [stride]
    corners = fetched(storage.view(x, tuple(shape), tuple(strides)))
    corners = corners.reshape([min(extent, 2 * edge) for extent in x.shape])
    for axis, extent in enumerate(x.shape):
        if extent > 2 * edge:
            corners = corners.take([*range(edge), 0, *range(edge, 2 * edge)], axis)
    return corners


def _text(x: ROCArray, **style: Any) -> tuple[str, bool]:
    """The elements, and whether NumPy has put "..." in place of the fillers of `_corners`."""
    options = np.get_printoptions()
    summarized = x.ndim > 0 and x.size > options["threshold"]
    host = _corners(x, max(options["edgeitems"], 1)) if summarized else fetched(x)
    return np.array2string(host, threshold=0 if summarized else sys.maxsize, **style), summarized


def array_str(x: ROCArray) -> str:
    return _text(x)[0] if x.ndim else str(x.get())


def array_repr(x: ROCArray) -> str:
    options: Any = np.get_printoptions()
    if override := options.get("override_repr"):
        return str(override(x))
    body, summarized = _text(x, separator=", ", prefix=_PREFIX, suffix=",")
    extras = []
    if (summarized and options["legacy"] in (False, "2.2")) or (not x.size and x.shape != (0,)):
        extras.append(f"shape={x.shape}")
    if not x.size or x.dtype not in dtypes.DEFAULTS.values():
        extras.append(f"dtype={x.dtype}")
    head, tail = f"{_PREFIX}{body},", ", ".join([*extras, f"device='{x.device}')"])
    fits = len(head.rpartition("\n")[2]) + 1 + len(tail) <= options["linewidth"]
    return head + (" " if fits else "\n" + " " * len(_PREFIX)) + tail


def _labels(extent: int) -> list[object]:
    if extent <= 2 * _TABLE_EDGE:
        return list(range(extent))
    return [*range(_TABLE_EDGE), _GAP, *range(extent - _TABLE_EDGE, extent)]


def _grid(x: ROCArray) -> str:
    """The corners of a vector or a matrix, as a table."""
    host = _corners(x, _TABLE_EDGE)
    # Formatted together, the elements share one notation and number of digits.
    joined = np.array2string(host.reshape(-1), sys.maxsize, separator="\0", threshold=sys.maxsize)
    texts = np.array([text.strip() for text in joined[1:-1].split("\0")], object).reshape(
        host.shape
    )
    for axis, extent in enumerate(x.shape):
        if extent > 2 * _TABLE_EDGE:
            np.moveaxis(texts, axis, 0)[_TABLE_EDGE] = _GAP
    columns = _labels(x.shape[-1])
    if x.ndim == 1:
        return display.table([display.cells(texts)], display.cells(columns, "th"))
    pairs = zip(_labels(len(x)), texts, strict=True)
    rows = (display.cells([label], "th") + display.cells(row) for label, row in pairs)
    return display.table(rows, display.cells(["", *columns], "th"))


def array_html(x: ROCArray) -> str:
    details = [f"shape {x.shape}", str(x.dtype), format_bytes(x.nbytes), f"on {x.device}"]
    body = _grid(x) if x.size and x.ndim in (1, 2) else f"<pre>{html.escape(array_str(x))}</pre>"
    return display.titled("ROCArray", details, body)
