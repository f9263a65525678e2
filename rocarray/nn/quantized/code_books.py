"""The tables and code books of ggml's IQ types, from the gguf package."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.nn.quantized.formats import Format

#: What a grid's values are multiplied by, so that every subscale is a whole number.
_UNITS = {"IQ2_XXS": 1 / 8, "IQ2_XS": 1 / 8, "IQ2_S": 1 / 8, "IQ3_XXS": 1 / 4}
#: Where each of an octet's 4-bit codes begins in its word.
_PLACES = np.array([0, 16, 4, 20, 8, 24, 12, 28])
#: The bit of a code that picks the table's second half.
_FLIP = 8


@functools.cache
def code_books(kind: str, form: Format) -> dict[str, npt.NDArray[Any]]:
    """The parts `table` and `book` of this type, or the `grid` that unpacking makes codes of."""
    if form.number != "table":
        return {}
    try:
        from gguf import quants
    except ImportError:
        raise ImportError(
            f"load: {kind} needs the gguf package's code books: pip install 'rocarray[nn]'"
        ) from None
    if kind.startswith("IQ4"):
        return {"table": np.array(quants.IQ4_NL.kvalues, np.float32)}
    source = getattr(quants, kind)
    source.init_grid()
    levels = np.searchsorted(source.grid_map, source.grid.reshape(source.grid_shape))
    values = np.resize(source.grid_map, _FLIP) * _UNITS.get(kind, 1)
    shifted = kind.startswith("IQ1")
    halves = [values + source.delta, values - source.delta] if shifted else [values, -values]
    table = np.concatenate(halves, dtype=np.float32)
    if form.book is None:
        return {"table": table, "grid": levels.astype(np.uint8)}
    if shifted:
        flipped = np.array([0, 255])
    elif form.book.flip_bits == 8:
        flipped = np.arange(256)
    else:
        flipped = np.frombuffer(quants.IQ2_XXS.ksigns, np.uint8)
    flips = (flipped[:, None] >> np.arange(8) & 1) * _FLIP
    entries = np.resize(levels, (1 << form.book.entry_bits, 8))
    book = (np.concatenate([flips, entries]) << _PLACES).sum(axis=1).astype(np.uint32)
    return {"table": table, "book": book}
