"""Handing a dtype's order to a kernel as `Order` of kernels/include/order.h."""

from __future__ import annotations

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType

#: The last parameters of a kernel that compares elements.
ORDER_PARAMS = "u64 sign, u64 zero, u64 largest, u64 flip"
#: The `Order` that they make, given `order_declarations`.
ORDER = "Order<Item>{Bits(sign), Bits(zero), Bits(largest), Bits(flip)}"


def item_type(dtype: DType) -> str:
    """The type that holds an element's bits, as a kernel's name spells it."""
    if dtype == dtypes.bool_:
        return "bool"
    return f"{'c' if dtypes.kind(dtype) == 'c' else 'b'}{8 * dtype.itemsize}"


def order_declarations(item: str) -> str:
    """The aliases `Item` and `Bits` for an `item_type`."""
    if item == "bool":
        return "using Bits = u8;\nusing Item = b8;\n"
    width = int(item[1:])
    if item.startswith("c"):
        return f"using Bits = u{width // 2};\nusing Item = Complex<Bits>;\n"
    return f"using Bits = u{width};\nusing Item = Bits;\n"


def order_constants(dtype: DType, *, descending: bool = False) -> dict[str, float]:
    """The values of ORDER_PARAMS."""
    part = dtypes.real_of(dtype)
    kind = dtypes.kind(part)
    top = 1 << 8 * part.itemsize - 1
    ones = 2 * top - 1
    is_float = kind == "f"
    return {
        "sign": top if is_float else 0,
        "zero": top if kind in "if" else 0,
        # Infinity has every bit between the sign and the mantissa.
        "largest": top - (1 << int(dtypes.float_info(part).nmant)) if is_float else ones,
        "flip": ones if descending else 0,
    }
