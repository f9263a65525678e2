"""What a row of the table says."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import Formula

Namespace: TypeAlias = Literal["rocarray", "special", "nn"]

COMPLEX_MATH = "complex_math.h"


@dataclasses.dataclass(frozen=True, eq=False)
class Op:
    name: str
    arity: int
    #: C++ for each kind of dtype: b bool, i signed, u unsigned, f real, c complex.
    code: Mapping[str, str]
    #: The same on NumPy arrays. Tests and `selftest` compare with it; no operation calls it.
    reference: Callable[..., Any]
    doc: str
    #: The most that a real result is from the exact one, in units in the last place.
    ulps: int = 0
    #: The result's dtype: that of the arguments, bool, that of their real part, or uint8.
    result: Literal["same", "bool", "real", "uint8"] = "same"
    #: Where arguments go whose kind has no code: nowhere; bools to int8; to the narrowest float
    #: that holds them; to float64; or everything to bool.
    widens: Literal["none", "int8", "float", "float64", "bool"] = "none"
    #: The C math function that the real code merely calls.
    libm: str | None = None
    header: str | None = None
    raw: bool = False
    #: Whether the public function gives the array's attribute of this name, a view, as in NumPy.
    view: bool = False
    #: Where its function is, and so whose rules it follows: NumPy's, SciPy's or PyTorch's.
    namespace: Namespace = "rocarray"
    #: Outside `rocarray` itself, its arguments. One with a default, as `alpha=1.0`, is a number.
    arguments: tuple[str, ...] = ()
    #: The function, written by hand, that chooses between this row and others.
    variant_of: str = ""
    #: As a `Formula`'s; or one for real arguments and one for complex.
    pullback: str | tuple[str, str] = ""

    @property
    def title(self) -> str:
        """What errors and profiles call it."""
        return self.variant_of or self.name

    def argument_dtype(self, common: DType) -> DType:
        """The dtype that arguments are converted to, given their common one."""
        kinds, kind = "".join(self.code), dtypes.kind(common)
        if kind in kinds:
            return common
        if self.widens == "bool":
            return dtypes.bool_
        if self.widens == "int8" and kind == "b":
            return dtypes.int8
        if self.widens in ("float", "float64") and kind in "biu":
            return dtypes.floating(common) if self.widens == "float" else dtypes.float64
        if self.namespace == "special":
            raise TypeError(
                f"special.{self.name}: it takes real arrays, not {common}; SciPy computes the "
                "complex function on the host, given rocarray.asnumpy(x)"
            )
        names = {"b": "bool", "i": "integer", "f": "real floating", "c": "complex"}
        accepted = ", ".join(name for letter, name in names.items() if letter in kinds)
        raise TypeError(
            f"{self.name}: not defined for {common}; it takes {accepted} arrays, so convert with "
            "astype first"
        )

    def result_dtype(self, argument: DType) -> DType:
        if self.result in ("bool", "uint8"):
            return dtypes.bool_ if self.result == "bool" else dtypes.uint8
        return dtypes.real_of(argument) if self.result == "real" else argument

    def formula(self, argument: DType) -> Formula:
        kind = dtypes.kind(argument)
        code = next(text for kinds, text in self.code.items() if kind in kinds)
        pullback = self.pullback if isinstance(self.pullback, str) else self.pullback[kind == "c"]
        if kind == "c":
            return Formula(self.title, code, header=self.header, pullback=pullback)
        header = None if self.header == COMPLEX_MATH else self.header
        libm = self.libm if kind == "f" else None
        return Formula(self.title, code, self.raw, libm, header, pullback=pullback)
