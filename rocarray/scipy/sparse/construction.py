"""Sparse matrices from diagonals, blocks and random draws.

Where SciPy gives the DIA or BSR format by default, these give CSR.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, common_device
from rocarray.ir import dtypes
from rocarray.scipy.lacking import scipys
from rocarray.scipy.sparse.arithmetic import is_number
from rocarray.scipy.sparse.sources import checked_shape, generator_of, is_scipys, own
from rocarray.scipy.sparse.storage import Stored, built


def _length(shape: Sequence[int], k: int) -> int:
    return min(shape[0] + min(k, 0), shape[1] - max(k, 0))


def _of_diagonals(
    lines: Sequence[ROCArray],
    offsets: Sequence[int],
    shape: tuple[int, ...],
    format: Any,
    is_array: bool,
) -> Any:
    """Each line starts at its diagonal's beginning. Zeros are not stored."""
    steps = [xp.arange(line.size, device=line.device) for line in lines]
    rows = xp.concat([each - min(k, 0) for each, k in zip(steps, offsets, strict=True)])
    columns = xp.concat([each + max(k, 0) for each, k in zip(steps, offsets, strict=True)])
    found = built("coo", is_array, shape, rows, columns, xp.concat(lines))
    return found._without_zeros().asformat(format or "csr")


def _offsets(name: str, given: Any, count: int) -> list[int]:
    offsets = [operator.index(each) for each in np.atleast_1d(xp.asnumpy(given))]
    if len(set(offsets)) != len(offsets) or len(offsets) != count or not count:
        raise ValueError(f"{name}: {count} diagonals need as many different offsets, not {offsets}")
    return offsets


def diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    """A sparse array with these diagonals. One of a single number is filled with it.

    As in SciPy, integers become float64 unless `dtype` is given.
    """
    given = [diagonals] if is_number(offsets) else list(diagonals)
    device = common_device("diags", *given)
    lines = [xp.atleast_1d(as_array("diags", each, device)) for each in given]
    places = _offsets("diags", offsets, len(lines))
    shape = checked_shape(
        "diags", (len(lines[0]) + abs(places[0]),) * 2 if shape is None else shape
    )
    if dtype is None:
        dtype = xp.result_type(*[dtypes.inexact(each.dtype) for each in lines])
    for n, (line, k) in enumerate(zip(lines, places, strict=True)):
        length = _length(shape, k)
        if length < 0 or line.ndim > 1 or 1 != line.size < length:
            raise ValueError(
                f"diags: diagonal {k} of shape {shape} cannot take values of shape {line.shape}"
            )
        lines[n] = xp.broadcast_to(line[:length], (length,)).astype(dtype)
    return _of_diagonals(lines, places, shape, format, True)


def diags(
    diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = None
) -> Any:
    """`diags_array`, as a matrix."""
    return own(
        diags_array(diagonals, offsets=offsets, shape=shape, format=format, dtype=dtype),
        None,
        False,
    )


def spdiags(data: Any, diags: Any, m: Any = None, n: Any = None, format: Any = None) -> Any:
    """A matrix whose diagonal `diags[k]` has `data[k, j]` in column j."""
    rows = xp.atleast_2d(data)
    shape = checked_shape(
        "spdiags", (rows.shape[1],) * 2 if m is None else m if n is None else (m, n)
    )
    places = _offsets("spdiags", diags, len(rows))
    lines = [
        row[max(k, 0) :][: max(_length(shape, k), 0)] for row, k in zip(rows, places, strict=True)
    ]
    return _of_diagonals(lines, places, shape, format, False)


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: Any = float, format: Any = None
) -> Any:
    """Ones on the diagonal k."""
    shape = checked_shape("eye", (m, m if n is None else n))
    return _of_diagonals([xp.ones(max(_length(shape, k), 0), dtype)], [k], shape, format, True)


def eye(m: int, n: int | None = None, k: int = 0, dtype: Any = float, format: Any = None) -> Any:
    """`eye_array`, as a matrix."""
    return own(eye_array(m, n, k=k, dtype=dtype, format=format), None, False)


def identity(n: int, dtype: Any = "d", format: Any = None) -> Any:
    return eye(n, dtype=dtype, format=format)


def _matrices(name: str, given: Sequence[Any]) -> tuple[list[Any], bool]:
    """Ours with two axes, on one device; and whether any was a sparse array."""
    arrays = [
        each._data if isinstance(each, Stored) else each for each in given if not is_scipys(each)
    ]
    device = common_device(name, *arrays)
    sparse = [
        own(x, device) if isinstance(x, Stored) or is_scipys(x) else own(x, device, False)
        for x in given
    ]
    return [own(each, device, False) for each in sparse], any(each._is_array for each in sparse)


def kron(A: Any, B: Any, format: Any = None) -> Any:
    """The Kronecker product."""
    (a, b), is_array = _matrices("kron", [A, B])
    rows, columns = (
        (outer.astype(dtypes.int64)[:, None] * size + inner).ravel()
        for outer, inner, size in zip(a._coordinates(), b._coordinates(), b.shape, strict=True)
    )
    shape = checked_shape("kron", map(operator.mul, a.shape, b.shape))
    return built(
        format or "csr", is_array, shape, rows, columns, (a.data[:, None] * b.data).ravel()
    )


def kronsum(A: Any, B: Any, format: Any = None) -> Any:
    """kron(I, A) + kron(B, I), for square matrices."""
    (a, b), is_array = _matrices("kronsum", [A, B])
    if a.shape[0] != a.shape[1] or b.shape[0] != b.shape[1]:
        raise ValueError(f"kronsum: the matrices must be square, not {a.shape} and {b.shape}")
    with a.device:
        left, right = (identity(x.shape[0], xp.result_type(a.dtype, b.dtype)) for x in (b, a))
    return own(kron(left, a) + kron(b, right), None, is_array).asformat(format)


def _assembled(
    name: str, blocks: dict[tuple[int, int], Any], counts: Sequence[int], format: Any, dtype: Any
) -> Any:
    """From the blocks at these places of a grid."""
    if not blocks:
        raise ValueError(f"{name}: it needs at least one block")
    parts, is_array = _matrices(name, list(blocks.values()))
    starts = []
    for axis, count in enumerate(counts):
        sizes: dict[int, int] = {}
        for place, part in zip(blocks, parts, strict=True):
            if sizes.setdefault(place[axis], part.shape[axis]) != part.shape[axis]:
                raise ValueError(
                    f"{name}: block {place} has shape {part.shape}, and its neighbours need "
                    f"{sizes[place[axis]]} along axis {axis}"
                )
        starts.append([*itertools.accumulate((sizes.get(n, 0) for n in range(count)), initial=0)])
    rows, columns = (
        xp.concat(
            [
                x._coordinates()[axis].astype(dtypes.int64) + starts[axis][at[axis]]
                for at, x in zip(blocks, parts, strict=True)
            ]
        )
        for axis in (0, 1)
    )
    data, formats = (
        xp.concat([x.data for x in parts], dtype=dtype, casting="unsafe"),
        {x.format for x in parts},
    )
    keeps_format = (
        len(formats) == 1 and len(parts) == counts[0] * counts[1] and name != "block_diag"
    )
    format = format or (formats.pop() if keeps_format else "coo")
    return built(format, is_array, (starts[0][-1], starts[1][-1]), rows, columns, data)


def bmat(blocks: Sequence[Sequence[Any]], format: Any = None, dtype: Any = None) -> Any:
    """A matrix of rows of blocks, in which None stands for zeros."""
    if not all(
        isinstance(row, (list, tuple, np.ndarray)) and len(row) == len(blocks[0]) for row in blocks
    ):
        raise ValueError("bmat: blocks must be a list of rows, each a list of one length")
    given = {(i, j): x for i, row in enumerate(blocks) for j, x in enumerate(row) if x is not None}
    return _assembled("bmat", given, (len(blocks), len(blocks[0]) if given else 0), format, dtype)


def block_array(blocks: Sequence[Sequence[Any]], *, format: Any = None, dtype: Any = None) -> Any:
    """`bmat`, as an array."""
    return own(bmat(blocks, format, dtype), None, True)


def hstack(blocks: Sequence[Any], format: Any = None, dtype: Any = None) -> Any:
    return bmat([list(blocks)], format, dtype)


def vstack(blocks: Sequence[Any], format: Any = None, dtype: Any = None) -> Any:
    return bmat([[each] for each in blocks], format, dtype)


def block_diag(mats: Sequence[Any], format: Any = None, dtype: Any = None) -> Any:
    given = {(n, n): each for n, each in enumerate(mats)}
    return _assembled("block_diag", given, (len(given),) * 2, format, dtype)


def _triangle(
    name: str, given: Any, compare: Callable[[Any, int], ROCArray], k: int, format: Any
) -> Any:
    (x,), is_array = _matrices(name, [given])
    rows, columns = x._coordinates()
    return own(x._only(compare(columns.astype(dtypes.int64) - rows, k)), None, is_array).asformat(
        format or "coo"
    )


def tril(A: Any, k: int = 0, format: Any = None) -> Any:
    """The entries on and below the diagonal k."""
    return _triangle("tril", A, operator.le, k, format)


def triu(A: Any, k: int = 0, format: Any = None) -> Any:
    """The entries on and above the diagonal k."""
    return _triangle("triu", A, operator.ge, k, format)


def find(A: Any) -> tuple[ROCArray, ROCArray, ROCArray]:
    """The rows, columns and values of the elements that are not zero."""
    whole = _matrices("find", [A])[0][0].tocsr()._canonical()
    whole = whole._only(whole.data)
    rows, columns = whole._coordinates()
    return rows.copy(), columns.copy(), whole.data


def random_array(
    shape: Any,
    *,
    density: float = 0.01,
    format: Any = "coo",
    dtype: Any = None,
    rng: Any = None,
    data_sampler: Any = None,
    random_state: Any = None,
) -> Any:
    """That share of the places, with values from `data_sampler(size=n)` or else from 0 to 1.

    `rng`, also named `random_state`, is a seed or a generator.
    """
    shape, dtype = checked_shape("random", shape), dtypes.as_dtype("random", dtype or float)
    if not 0 <= density <= 1:
        raise ValueError(f"random: density must be from 0 to 1, not {density}")
    rng, total = generator_of(random_state if rng is None else rng), math.prod(shape)
    count = round(density * total)
    places = rng.choice(total, count, replace=False) if count else rng.integers(1, size=0)
    if data_sampler is not None:
        data = xp.asarray(data_sampler(size=count), dtype=dtype, device=places.device)
    elif dtype.kind in "iu":
        data = rng.integers(xp.iinfo(dtype).min, xp.iinfo(dtype).max, count, dtype)
    else:
        data = (
            rng.random(count) + 1j * rng.random(count) if dtype.kind == "c" else rng.random(count)
        )
    rows, columns = divmod(places, max(shape[-1], 1))
    return built(format, True, shape, rows, columns, data.astype(dtype, copy=False))


def random(
    m: int,
    n: int,
    density: float = 0.01,
    format: Any = "coo",
    dtype: Any = None,
    rng: Any = None,
    data_rvs: Any = None,
    *,
    random_state: Any = None,
) -> Any:
    """`random_array`, as a matrix. `data_rvs` takes the number of values."""
    options = {
        "density": density,
        "format": format,
        "dtype": dtype,
        "rng": rng,
        "random_state": random_state,
    }
    return own(
        random_array((m, n), data_sampler=data_rvs and (lambda size: data_rvs(size)), **options),
        None,
        False,
    )


def rand(
    m: int,
    n: int,
    density: float = 0.01,
    format: Any = "coo",
    dtype: Any = None,
    rng: Any = None,
    *,
    random_state: Any = None,
) -> Any:
    """`random`, with values from 0 to 1."""
    return random(m, n, density, format, dtype, rng, random_state=random_state)


def save_npz(file: Any, matrix: Any, compressed: bool = True) -> None:
    """Write SciPy's file."""
    scipys("sparse").save_npz(file, own(matrix).get(), compressed)


def load_npz(file: Any) -> Any:
    """Read SciPy's file onto the default device."""
    return own(scipys("sparse").load_npz(file))
