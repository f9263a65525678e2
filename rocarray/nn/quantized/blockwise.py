"""Any array in 8 bits an element, with a scale for each block of them."""

from __future__ import annotations

import dataclasses

from rocarray.compiler.indexing import ceil_div
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.functions import reductions
from rocarray.functions.arguments import as_integer
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.nn.floats import float_arrays
from rocarray.nn.quantized.blockwise_plan import plan_dequantize, plan_quantize
from rocarray.nn.quantized.checks import all_finite, dense_and_aligned, refuse_values
from rocarray.runtime.device import Device, DeviceLike
from rocarray.transforms.autodiff.rules import no_derivative

_BLOCK_SIZES = tuple(1 << shift for shift in range(5, 13))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class BlockwiseArray:
    """An array as `quantize_blockwise` leaves it. Blocks are runs of its row-major elements."""

    __module__ = "rocarray.nn"  # for pickles

    #: uint8, with the array's shape. They rise with the values that they stand for.
    codes: ROCArray
    #: float32: each block's largest magnitude.
    scales: ROCArray
    #: What `dequantize` gives.
    dtype: DType
    block_size: int
    signed: bool

    def __post_init__(self) -> None:
        check_block_size("BlockwiseArray", self.block_size)
        blocks = ceil_div(self.codes.size, self.block_size)
        if (
            (self.codes.dtype, self.scales.dtype) != (dtypes.uint8, dtypes.float32)
            or self.scales.shape != (blocks,)
            or self.scales.device is not self.codes.device
            or dtypes.kind(self.dtype) != "f"
            or not all(
                x._layout.contiguous and x._layout.aligned for x in (self.codes, self.scales)
            )
        ):
            raise ValueError(
                f"BlockwiseArray: it needs dense uint8 codes and {blocks} float32 scales on one "
                "device, and a floating dtype; make one with quantize_blockwise"
            )

    @property
    def shape(self) -> Shape:
        return self.codes.shape

    @property
    def device(self) -> Device:
        return self.codes.device

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.scales.nbytes

    def to_device(self, device: DeviceLike) -> BlockwiseArray:
        """Its values on `device`."""
        codes, scales = (part.to_device(Device(device)) for part in (self.codes, self.scales))
        return dataclasses.replace(self, codes=codes, scales=scales)

    def dequantize(self) -> ROCArray:
        """The values that it stands for."""
        facts = (self.dtype, self.block_size, self.signed)
        out: ROCArray = bind(DEQUANTIZE_BLOCKWISE, (self.codes, self.scales), *facts)
        return out

    def __repr__(self) -> str:
        return (
            f"BlockwiseArray(shape={self.shape}, dtype={self.dtype}, "
            f"block_size={self.block_size}, signed={self.signed}, device={self.device})"
        )


def quantize_blockwise(
    x: ArrayLike, block_size: int = 256, *, signed: bool = True
) -> BlockwiseArray:
    """x, of any shape, in bitsandbytes' 8-bit dynamic code, which spans seven decades.

    An element is within 0.71% of its block's largest magnitude, and small ones much closer.
    `block_size` is a power of two from 32 to 4096. For an x that is never negative, `signed=False`
    halves the error. It waits for the device, to refuse values that are not finite.

    >>> import rocarray as xp
    >>> packed = xp.nn.quantize_blockwise(xp.asarray([4.0, 0.0, -0.04]))
    >>> packed.nbytes, [round(value, 3) for value in packed.dequantize().tolist()]
    (7, [4.0, 0.0, -0.039])
    """
    operation = "quantize_blockwise"
    (x,) = float_arrays(operation, x=x)
    block_size = as_integer(operation, "block_size", block_size)
    check_block_size(operation, block_size)
    packed = encode(operation, x, block_size, bool(signed))
    if not all_finite(packed.scales):
        negative = not signed and bool(reductions.any(x < 0))
        cause = "has negative values; pass signed=True" if negative else "is too large for float32"
        refuse_values(operation, "x", x, cause)
    return packed


def encode(operation: str, x: ROCArray, block_size: int, signed: bool) -> BlockwiseArray:
    """`quantize_blockwise` with no check. A block that it would refuse has no finite scale."""
    codes, scales = bind(QUANTIZE_BLOCKWISE.named(operation), (x,), block_size, signed)
    return BlockwiseArray(codes, scales, x.dtype, block_size, signed)


def _parts(x: Layout, block_size: int, signed: bool) -> tuple[Layout, Layout]:
    blocks = ceil_div(x.size, block_size)
    return layout_of(dtypes.uint8, x.shape), layout_of(dtypes.float32, (blocks,))


def _quantize(codes: ROCArray, scales: ROCArray, x: ROCArray, *facts: int) -> None:
    if x.size:
        plan = planned(x._device, plan_quantize, x.dtype, x.size, *facts)
        launch(plan, (dense_and_aligned("quantize_blockwise", x),), (codes, scales))


def _dequantize(
    out: ROCArray, codes: ROCArray, scales: ROCArray, dtype: DType, *facts: int
) -> None:
    if out.size:
        launch(
            planned(out._device, plan_dequantize, dtype, out.size, *facts), (codes, scales), (out,)
        )


QUANTIZE_BLOCKWISE = Primitive("quantize_blockwise", _parts, _quantize)
DEQUANTIZE_BLOCKWISE = Primitive(
    "dequantize", lambda codes, scales, dtype, *_: layout_of(dtype, codes.shape), _dequantize
)
no_derivative(
    "its codes are rounded; keep the array in floats",
    QUANTIZE_BLOCKWISE,
    DEQUANTIZE_BLOCKWISE,
)


def check_block_size(operation: str, block_size: int) -> None:
    if not isinstance(block_size, int) or block_size not in _BLOCK_SIZES:
        raise ValueError(
            f"{operation}: block_size is {block_size}, and must be a power of two from 32 to 4096"
        )
