"""Matrices that are built from vectors or from blocks."""

from __future__ import annotations

from typing import Any

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_arrays
from rocarray.scipy.lacking import lacking


def _vectors(name: str, *given: Any) -> list[ROCArray]:
    found = [xp.atleast_1d(each) for each in as_arrays(name, *given)]
    if any(each.ndim > 1 for each in found):
        raise lacking(name, "a stack of vectors")
    return found


def _antidiagonals(values: ROCArray, rows: int, columns: int) -> ROCArray:
    """A view, with `values[i + j]` at (i, j)."""
    if not (rows and columns):
        return xp.empty_like(values, shape=(rows, columns))
    return xp.lib.stride_tricks.sliding_window_view(values, columns)


def toeplitz(c: Any, r: Any = None) -> ROCArray:
    """Constant diagonals, from the first column c and the first row r, by default c's conjugate."""
    column, row = _vectors("toeplitz", c, c if r is None else r)
    values = xp.concat([column[::-1], (row.conj() if r is None else row)[1:]])
    return _antidiagonals(values, column.size, row.size)[::-1].copy()


def circulant(c: Any) -> ROCArray:
    """Each column is the one before, rolled down by one. The first is c."""
    (column,) = _vectors("circulant", c)
    return toeplitz(column, xp.roll(column[::-1], 1))


def hankel(c: Any, r: Any = None) -> ROCArray:
    """Constant antidiagonals, from the first column c and the last row r, by default zeros."""
    column, row = _vectors("hankel", c, c if r is None else r)
    values = xp.concat([column, (xp.zeros_like(row) if r is None else row)[1:]])
    return _antidiagonals(values, column.size, row.size).copy()


def block_diag(*arrs: Any) -> ROCArray:
    """The matrices along a diagonal, among zeros."""
    blocks = [xp.atleast_2d(each) for each in as_arrays("block_diag", *arrs or [[]])]
    stack = xp.broadcast_shapes(*(each.shape[:-2] for each in blocks))
    shape = (*stack, *(sum(each.shape[axis] for each in blocks) for axis in (-2, -1)))
    out = xp.zeros_like(
        blocks[0], xp.result_type(*(each.dtype for each in blocks)), "C", shape=shape
    )
    row = column = 0
    for block in blocks:
        height, width = block.shape[-2:]
        out[..., row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return out
