"""What every sparse format holds, and the conversions between them."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any, ClassVar, NoReturn, Self

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, as_axes
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import is_followed
from rocarray.scipy.lacking import lacking, scipys
from rocarray.scipy.sparse.pattern import Pattern, pick
from rocarray.scipy.sparse.products import regrouped
from rocarray.transforms.holders import Opened
from rocarray.transforms.pytrees import flatten

FORMATS = ("csr", "csc", "coo")
_CLASSES: dict[tuple[str, bool], Any] = {}


def built(
    format: str | None,
    is_array: bool,
    shape: tuple[int, ...],
    rows: ROCArray,
    columns: ROCArray,
    data: ROCArray,
) -> Any:
    """A matrix of entries that are known to lie inside it. Except in COO, repeats are summed."""
    pattern = Pattern(
        (1, shape[0]) if len(shape) == 1 else (shape[0], shape[1]), columns, majors=rows
    )
    return wrapped("coo", is_array, data, pattern, False, len(shape)).asformat(format)


def wrapped(
    format: str, is_array: bool, data: ROCArray, pattern: Pattern, is_flipped: bool, ndim: int = 2
) -> Any:
    out = object.__new__(_CLASSES[format, is_array])
    out._data, out._pattern, out._is_flipped, out._ndim = data, pattern, is_flipped, ndim
    return out


class Stored(Opened):
    """Values, and the pattern of their places. A vector is held as a matrix of one row."""

    _data: ROCArray
    _pattern: Pattern
    #: Whether the major coordinate is the column.
    _is_flipped: bool
    _ndim: int

    format: ClassVar[str]
    _is_array: ClassVar[bool]
    #: NumPy's operators then leave it to ours.
    __array_ufunc__ = None

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "format") and hasattr(cls, "_is_array"):
            _CLASSES.setdefault((cls.format, cls._is_array), cls)

    @property
    def data(self) -> ROCArray:
        """The stored values, which may be written."""
        return self._data

    @data.setter
    def data(self, values: Any) -> None:
        data = as_array("data", values, self.device)
        if data.shape != (self.nnz,) or data.device is not self.device:
            raise ValueError(
                f"data: the matrix has {self.nnz} entries on {self.device}, and cannot take shape "
                f"{data.shape} on {data.device}; build a new matrix"
            )
        self._data = data

    @property
    def _sizes(self) -> tuple[int, int]:
        return self._pattern.sizes[::-1] if self._is_flipped else self._pattern.sizes

    @property
    def shape(self) -> tuple[int, ...]:
        return self._sizes[-self._ndim :]

    @property
    def ndim(self) -> int:
        return self._ndim

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    @property
    def device(self) -> Device:
        return self._data.device

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros included."""
        return self._pattern.count

    size = nnz

    def _coordinates(self) -> tuple[ROCArray, ROCArray]:
        pair = self._pattern.majors(), self._pattern.minors
        return pair[::-1] if self._is_flipped else pair

    def _with(self, data: ROCArray, pattern: Pattern | None = None) -> Self:
        given = (data, pattern or self._pattern, self._is_flipped, self._ndim)
        out: Self = wrapped(self.format, self._is_array, *given)
        return out

    def _become(self, other: Stored) -> None:
        vars(self).update(vars(other))

    def _grouped(self, by_columns: bool = False) -> tuple[Pattern, ROCArray]:
        """The entries, row by row or column by column."""
        pattern, order, _ = self._pattern.grouped(by_columns != self._is_flipped)
        return pattern, pick(self._data, order)

    def _canonical(self) -> Self:
        how = self._pattern.canonical()
        return self if how.order is None else self._with(regrouped(how, self._data), how.pattern)

    def _only(self, is_kept: ROCArray) -> Self:
        places = xp.flatnonzero(is_kept)
        return self._with(pick(self._data, places), self._pattern.only(places))

    def _without_zeros(self) -> Self:
        """Under `grad` they stay, since a value that is zero still has a gradient."""
        return self._with(self._data.copy()) if is_followed(self._data) else self._only(self._data)

    def _merged_if_exact(self) -> Self:
        """In a wider dtype, repeated bools and integers would add up to something else."""
        return self if dtypes.kind(self.dtype) in "fc" else self._canonical()

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """As "csr", "csc" or "coo". From COO, the entries of one place are summed."""
        if format is None or format == self.format:
            return self.copy() if copy else self
        if format not in FORMATS:
            raise lacking("asformat", f"the format {format!r}, unlike {', '.join(FORMATS)},")
        if format == "csc" and self._ndim == 1:
            raise ValueError("tocsc: a vector has no columns; use reshape(-1, 1) first")
        if format == "coo":
            pattern, data, is_flipped = self._pattern.ungrouped(), self._data, self._is_flipped
        else:
            source = self._canonical() if self.format == "coo" else self
            pattern, data = source._grouped(is_flipped := format == "csc")
        data = data.copy() if data is self._data and (copy or format != "coo") else data
        return wrapped(format, self._is_array, data, pattern, is_flipped, self._ndim)

    def tocsr(self, copy: bool = False) -> Any:
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> Any:
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> Any:
        return self.asformat("coo", copy)

    def _to_other(self, *_: Any, **_options: Any) -> NoReturn:
        raise lacking("asformat", f"a format other than {', '.join(FORMATS)}")

    tobsr = todia = todok = tolil = _to_other

    def toarray(self, order: Any = None, out: ROCArray | None = None) -> ROCArray:
        """The dense array, on the device."""
        if out is not None and (
            order is not None or (out.shape, out.dtype) != (self.shape, self.dtype)
        ):
            raise ValueError(
                f"toarray: out must be {self.dtype} of shape {self.shape}, with no order"
            )
        order = order or ("F" if self.format == "csc" else "C")
        dense = xp.zeros(self._sizes, self.dtype, order, device=self.device)
        whole = self._canonical()
        if whole.nnz:
            dense[whole._coordinates()] = whole._data
        if out is None:
            return dense[0] if self._ndim == 1 else dense
        out[...] = dense
        return out

    todense = toarray

    def get(self, stream: xp.Stream | None = None) -> Any:
        """A copy on the host, of SciPy's class of the same name."""
        arrays, shape = self._arguments()
        hosts = flatten(arrays)
        given = hosts[1].filled([each.get(stream) for each in hosts[0]])
        return getattr(scipys("sparse"), _CLASSES[self.format, self._is_array].__name__)(
            given, shape
        )

    def _arguments(self) -> tuple[tuple[Any, ...], tuple[int, ...]]:
        if self.format == "coo":
            return (self._data, self._coordinates()[-self._ndim :]), self.shape
        return (self._data, self._pattern.minors, self._pattern.indptr), self.shape

    def __reduce__(self) -> Any:
        return type(self), self._arguments()

    def __copy__(self) -> Self:
        return self._with(self._data)

    def copy(self) -> Self:
        return self._with(self._data.copy())

    def astype(self, dtype: DTypeLike, casting: Any = "unsafe", copy: bool = True) -> Self:
        if dtypes.as_dtype("astype", dtype) == self.dtype:
            return self.copy() if copy else self
        return self._with(self._data.astype(dtype, casting=casting))._canonical()

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        """It shares the values, unless `copy`. CSR becomes CSC, and the reverse."""
        if axes is not None and as_axes("transpose", axes, self._ndim) != (1, 0)[-self._ndim :]:
            raise ValueError(f"transpose: it can only swap the axes, not give {axes}")
        if self._ndim == 1:
            return self.copy() if copy else self
        format = {"csr": "csc", "csc": "csr"}.get(self.format, "coo")
        data = self._data.copy() if copy else self._data
        return wrapped(format, self._is_array, data, self._pattern, not self._is_flipped)

    @property
    def T(self) -> Any:
        return self.transpose()

    def reshape(self, *shape: Any, order: Any = "C", copy: bool = False) -> Any:
        """As COO, unless the shape stays."""
        rows, columns = (each.astype(dtypes.int64) for each in self._coordinates())
        nothing = xp.broadcast_to(xp.zeros((), bool, device=self.device), self.shape)
        goal = nothing.reshape(*shape, order=order).shape
        if goal == self.shape:
            return self.copy() if copy else self
        if not 2 - self._is_array <= len(goal) <= 2:
            raise lacking("reshape", f"a sparse matrix of shape {goal}")
        (m, n), (height, width) = self._sizes, (1, *goal)[-2:]
        if order == "C":
            rows, columns = divmod(rows * n + columns, max(width, 1))
        else:
            columns, rows = divmod(columns * m + rows, max(height, 1))
        return built("coo", self._is_array, goal, rows, columns, self._data.copy())

    @property
    def has_canonical_format(self) -> bool:
        """Whether the entries are sorted, with no place twice."""
        return self._pattern.canonical().order is None

    @has_canonical_format.setter
    def has_canonical_format(self, _claim: bool) -> None:
        """SciPy keeps a flag, which programs set. Here the indices themselves tell."""

    def sum_duplicates(self) -> None:
        """Sort the entries, and sum those of one place."""
        self._become(self._canonical())

    def eliminate_zeros(self) -> None:
        if (found := self._without_zeros()).nnz < self.nnz:
            self._become(found)

    def __array__(self, *_: Any, **_options: Any) -> NoReturn:
        raise TypeError(
            f"a sparse {type(self).__name__} is no dense array; call its toarray(), or its get() "
            "for SciPy's class"
        )

    def __bool__(self) -> bool:
        if self._sizes != (1, 1):
            raise ValueError(
                f"the truth value of a sparse array of shape {self.shape} is ambiguous"
            )
        return bool(self.toarray())

    def __len__(self) -> NoReturn:
        raise TypeError("len: that of a sparse array is ambiguous; use nnz or shape[0]")

    def __str__(self) -> str:
        """With the entries, as SciPy lists them."""
        is_listed = self.dtype == dtypes.widened(self.dtype) and find_spec("scipy")
        is_known = self.device.current.queue.capture is None and not is_followed(self._data)
        return str(self.get()) if is_listed and is_known else repr(self)

    def __repr__(self) -> str:
        facts = f"shape {self.shape}, {self.dtype}, {self.nnz} stored entries"
        return f"<{type(self).__name__} of {facts}, on {self.device}>"
