"""Random quantized weights, and what they stand for according to NumPy."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from rocarray.compiler.indexing import ceil_div
from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.coding import SUPERGROUP, Book
from rocarray.nn.quantized.formats import FORMATS, NESTED_GROUP, Format
from rocarray.nn.quantized.pack import pack
from rocarray.tools.case import Data, Host

_OUTLIER = 6
_PAIRS = np.array([[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]], np.uint8)
_SMALL_FLOATS = {"float8": ml_dtypes.float8_e4m3fn, "float4": ml_dtypes.float4_e2m1fn}


def _from_book(codes: Host, book: Host, fields: Book) -> Host:
    """The 4-bit codes that each octet's key stands for."""
    rows, columns = codes.shape
    octets = np.pad(codes, ((0, 0), (0, -columns % 8))).reshape(rows, -1, 8).astype(np.int64)
    pair, odd = np.divmod(np.arange(8), 2)
    keys = (octets % 4 << 8 * odd + 2 * pair | (octets // 4 * (1 - odd)) << 16 + pair).sum(-1)
    entries, flips = np.divmod(keys, 1 << fields.flip_bits)
    words = book[flips] ^ book[1 << fields.flip_bits :][entries % (1 << fields.entry_bits)]
    return np.asarray(words[..., None] >> 16 * odd + 4 * pair & 15).reshape(rows, -1)


@dataclasses.dataclass(frozen=True)
class Sample:
    """A weight whose plain parts are drawn at random, so that its values are about 1 at most."""

    format: str
    shape: tuple[int, int]
    group_size: int | None = None
    #: Optional parts; any nested one brings the others.
    extras: tuple[str, ...] = ()
    scale_dtype: Any = None

    @property
    def form(self) -> Format:
        return FORMATS[self.format]

    @property
    def group(self) -> int:
        return self.form.checked_group_size("sample", self.group_size, self.shape[1])

    @property
    def nibbled(self) -> bool:
        """Whether a subscale's byte holds the suboffset too."""
        return {"offsets", "subscales", "suboffsets"} - {*self.form.required} == {"suboffsets"}

    def inputs(self) -> dict[str, Data]:
        """What to draw for each plain part. `adjusted` then makes the draws valid."""
        form, (rows, columns) = self.form, self.shape
        wanted = form.parts(self.shape, self.group, self.extras)
        half, subscaled = 1 << (form.bits - 1), "subscales" in wanted
        low = -half if form.number == "signed" else 0
        coded = (rows, 2 * ceil_div(columns, 4) if form.sparse else columns)
        grouped = (rows, ceil_div(columns, self.group))
        wide = (rows, ceil_div(columns, SUPERGROUP)) if subscaled else grouped
        flat = ceil_div(rows * columns, self.group)
        largest = {"float8": 448, "float4": 6, "table": 1}.get(form.number, half)
        largest *= 16 if self.nibbled else 64 if subscaled else 1
        scale = 1 if form.integer_product else 1 / largest
        scale_dtype = np.dtype(self.scale_dtype or wanted["scales"].dtypes[0])
        known = {
            "codes": Data(coded, dtypes.int8 if low else dtypes.uint8, low, low + 2 * half),
            "positions": Data(coded, dtypes.uint8, 0, len(_PAIRS)),
            "scales": Data((flat,) if form.flat else wide, scale_dtype, -scale, scale),
            "offsets": Data(wide, dtypes.float16, -half * scale, half * scale),
            "zeros": Data(grouped, dtypes.int8, low, low + 2 * half),
            "subscales": Data(grouped, dtypes.int8, *((-128, 128) if self.nibbled else (-64, 64))),
            "suboffsets": Data(grouped, dtypes.int8, 0, 64),
            "table": Data((16,), low=-1, high=1),
            "nested_table": Data((256,), low=-1, high=1),
            "nested_scales": Data((ceil_div(flat, NESTED_GROUP),), low=0, high=0.5),
            "nested_offset": Data((1,), low=0.25, high=0.5),
            "order": Data((columns,), dtypes.int32, 0, 1 << 30),
        }
        if form.book:
            known["book"] = Data((form.book.words,), dtypes.uint32, 0, 1 << 32)
        if scale_dtype == dtypes.uint8:
            known["scales"] = Data(wide, dtypes.uint8, 120, 125)
        if "nested_scales" in wanted:
            known["scales"] = Data((flat,), dtypes.uint8, 0, 256)
        return {name: known[name] for name in wanted if name in known}

    def adjusted(self, drawn: Sequence[Host]) -> list[Host]:
        plain = dict(zip(self.inputs(), drawn, strict=True))
        if "order" in plain:
            plain["order"] = np.argsort(plain["order"]).astype(np.int32)
        if "positions" in plain:
            plain["positions"] = _PAIRS[plain["positions"][:, ::2]].reshape(plain["codes"].shape)
        if self.form.number == "float8":  # two codes are NaN
            plain["codes"] = plain["codes"] - (plain["codes"] % 128 == 127)
        return list(plain.values())

    def draw(self, rng: np.random.Generator) -> list[Host]:
        return self.adjusted([data.draw(rng) for data in self.inputs().values()])

    def packed(self, plain: Sequence[ROCArray]) -> QuantizedArray:
        parts = dict(zip(self.inputs(), plain, strict=True))
        return pack(self.format, self.shape, dtypes.float32, self.group_size, **parts)

    def values(self, plain: Sequence[Host]) -> Host:
        """The dense weight in double precision."""
        form, (rows, columns) = self.form, self.shape
        parts = dict(zip(self.inputs(), plain, strict=True))
        codes, scales = parts["codes"], parts["scales"]
        if form.flat:
            groups = np.arange(rows * columns).reshape(rows, columns) // self.group
            if "nested_scales" in parts:
                nested = parts["nested_scales"].repeat(NESTED_GROUP)[: scales.size]
                scales = parts["nested_table"][scales] * nested + parts["nested_offset"]
            return np.asarray(parts["table"].astype(np.float64)[codes] * scales[groups])

        def spread(name: str, absent: float, size: int = self.group) -> Any:
            if name not in parts:
                return absent
            return parts[name].astype(np.float64)[:, np.arange(columns) // size]

        if form.book:
            codes = _from_book(codes, parts["book"], form.book)
        if form.number == "table":
            codes = parts["table"][codes]
        elif form.number in _SMALL_FLOATS:
            codes = codes.view(_SMALL_FLOATS[form.number])
        if scales.dtype == np.uint8:
            parts["scales"] = scales.view(ml_dtypes.float8_e8m0fnu)
        if self.nibbled:
            parts["suboffsets"], parts["subscales"] = divmod(parts["subscales"].view(np.uint8), 16)
        numbers = codes.astype(np.float64) - form.centre
        if form.sparse:
            kept, numbers = numbers, np.zeros((rows, 2 * codes.shape[1]))
            places = np.arange(codes.shape[1]) // 2 * 4 + parts["positions"]
            np.put_along_axis(numbers, places, kept, axis=1)
        wide = SUPERGROUP if "subscales" in parts else self.group
        scale = spread("scales", 1, wide) * spread("subscales", 1)
        offset = spread("offsets", 0, wide) * spread("suboffsets", 1)
        stored = scale * (numbers[:, :columns] - spread("zeros", 0)) + offset
        if "order" in parts:
            stored = stored[:, np.argsort(parts["order"])]
        return np.asarray(stored / 127 if form.integer_product else stored)

    def product(self, x: Host, plain: Sequence[Host]) -> Host:
        """x @ weight.T in double precision, after rounding x if the format does."""
        if self.form.integer_product:
            narrow = x.astype(np.float32)
            ordinary = np.abs(narrow) < _OUTLIER
            largest = np.abs(narrow).max(-1, keepdims=True, initial=2**-120, where=ordinary)
            rounded = np.rint(narrow * (127 / largest)) * (largest.astype(np.float64) / 127)
            x = np.where(ordinary.reshape(-1, x.shape[-1]).all(0), rounded, narrow)
        return np.asarray(x.astype(np.float64) @ self.values(plain).T)
