"""What the readers pass around: tensors still in their file, and weights yet to be made."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from rocarray.core.array import ROCArray
from rocarray.core.transfer import upload
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.nn.quantized.array import QuantizedArray
from rocarray.nn.quantized.blockwise import BlockwiseArray
from rocarray.runtime.device import Device

Tensor: TypeAlias = ROCArray | QuantizedArray | BlockwiseArray

#: Files may hold it, though arrays cannot.
FLOAT8 = np.dtype(ml_dtypes.float8_e4m3fn)
_MAX_AXES = 64


class Entry(NamedTuple):
    """One item of `load`'s result."""

    #: What it takes in its file.
    nbytes: int
    make: Callable[[Device], Tensor]


@dataclasses.dataclass(frozen=True)
class Stored:
    """One tensor of a file."""

    file: Path
    name: str
    shape: Shape
    dtype: DType
    read: Callable[[], npt.NDArray[Any]]

    def __post_init__(self) -> None:
        spanned = math.prod(filter(None, self.shape)) * self.dtype.itemsize
        if len(self.shape) > _MAX_AXES or spanned >= 2**63:
            self.refuse(f"has the shape {self.shape!s:.200}, which no array can have")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def label(self) -> str:
        """How messages about it begin."""
        return label(self.file, self.name)

    def to(self, device: Device) -> ROCArray:
        return upload("load", self.read(), device)

    def refuse(self, cause: str) -> NoReturn:
        raise ValueError(f"{self.label} {cause}")


def label(file: Path, name: str) -> str:
    return f"load: {name[:200]!r} in {file}"


def take(
    tensors: dict[str, Stored], owner: str, name: str, shape: Shape | None, *dtypes: str
) -> Stored:
    """Remove a tensor that is part of a weight. `owner` is that weight's label."""
    if name not in tensors:
        raise ValueError(
            f"{owner} needs {name[:200]!r}, which is missing; download the model again"
        )
    found = tensors.pop(name)
    if shape not in (None, found.shape) or (dtypes and found.dtype.name not in dtypes):
        wanted = " or ".join(dtypes) + ("" if shape is None else f" of shape {shape}")
        found.refuse(
            f"is {found.dtype} of shape {found.shape}, and the rest of its weight needs {wanted}"
        )
    return found


def as_weight(shape: Shape) -> Shape:
    """Three axes are a stack of experts. Any other shape becomes a matrix."""
    return shape if len(shape) == 3 else as_matrix(shape)


def as_matrix(shape: Shape) -> tuple[int, int]:
    """All axes but the last are merged."""
    return math.prod(shape[:-1]), math.prod(shape[-1:])
