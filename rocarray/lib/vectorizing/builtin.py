"""The functions that a vectorized one can call without their source."""

from __future__ import annotations

import cmath
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.functions import aliases, numbers
from rocarray.functions.data_types import warn_if_imaginary_is_lost
from rocarray.functions.outputs import check_cast
from rocarray.ir import dtypes
from rocarray.lib.vectorizing.body import Body, Untranslatable, Variable, is_constant
from rocarray.lib.vectorizing.integers import ESTIMATES, Fault, bounds_of
from rocarray.primitives.elementwise import OPS

#: The rows of the table whose names in `math` and SciPy are others.
_RENAMED = {"lgamma": "gammaln", "psi": "digamma"}
_ON_BOOLS = {"bitwise_and", "bitwise_or", "bitwise_xor"}
_MAX_ELEMENTS = 256
_IF_NEGATIVE = {
    "pow": Fault.NEGATIVE_POWER,
    "bitwise_left_shift": Fault.NEGATIVE_SHIFT,
    "bitwise_right_shift": Fault.NEGATIVE_SHIFT,
}


def arithmetic(body: Body, name: str, *given: Any) -> Variable:
    """A row of the table as one of Python's operators."""
    if not body.as_python:
        return body.apply(name, *given, keeps_weak=True)
    known = [*map(body.number, given)]
    if name.startswith(("less", "greater")) and any(each.dtype.kind == "c" for each in known):
        raise Untranslatable("complex numbers have no order")
    if OPS[name].result == "bool":
        return body.cast(body.apply(name, *given), dtypes.bool_, is_weak=True)
    if name not in _ON_BOOLS and all(each.dtype == bool and each.is_weak for each in known):
        given = tuple(body.cast(each, dtypes.int64, is_weak=True) for each in given)
    result = body.apply(name, *given, keeps_weak=True)
    if all(each.dtype.kind in "biu" for each in known):
        _guard_integers(body, name, given, result)
    return result


def _guard_integers(body: Body, name: str, given: Sequence[Any], result: Variable) -> None:
    """Where Python's integers and the kernel's part ways."""
    if result.dtype.kind == "f":
        if name not in ("divide", "true_divide") and OPS[name].widens not in ("float", "float64"):
            raise Untranslatable("no integer holds both uint64 and int64; convert one with astype")
        return
    if name in _IF_NEGATIVE and body.bounds(given[1]).low < 0:
        body.fail_if(f"{body.number(given[1]).code} < 0", _IF_NEGATIVE[name])
    if name in ("floor_divide", "remainder"):
        low, high = body.bounds(given[1])
        if low <= 0 <= high:
            body.fail_if(f"{body.number(given[1]).code} == 0", Fault.ZERO_DIVISOR)
    bounds = bounds_of(name, *map(body.bounds, given))
    if bounds and bounds.fits(result.dtype):
        body.bound(result, bounds)
    # A narrower result is one of NumPy's scalars, which wrap there too.
    elif name in ESTIMATES and result.dtype.itemsize == 8:
        named = dict(zip(("x1", "x2"), map(body.number, given), strict=False)) | {"r": result}
        if name == "lcm":
            named["divisor"] = body.apply("gcd", *given)
        floats = " ".join(f"const f32 {key} = f32({each.code});" for key, each in named.items())
        wrapped = f"[&] {{ {floats} return fabs(({ESTIMATES[name]}) - r) > f32(1ULL << 62); }}()"
        body.fail_if(wrapped, Fault.OVERFLOW)


def elements(body: Body, sequence: Any) -> tuple[Any, ...]:
    """What a loop over a constant meets."""
    if not hasattr(sequence, "__len__") or len(sequence) > _MAX_ELEMENTS:
        raise Untranslatable(
            f"a loop takes a tuple, list or array of up to {_MAX_ELEMENTS} elements, or a range, "
            "which has the same limit if the loop indexes with it"
        )
    found = sequence if isinstance(sequence, tuple) else body.look(tuple, sequence)
    return tuple(map(body.entered, found))


def _integer(body: Body, x: Any, rounding: str = "trunc") -> Variable:
    is_whole = dtypes.kind(body.number(x).dtype) in "biu"
    return body.cast(x if is_whole else body.apply(rounding, x), dtypes.int64, is_weak=True)


def _real(body: Body, x: Any) -> Variable:
    if dtypes.kind(body.number(x).dtype) == "c":
        raise Untranslatable("a real number is needed here, not a complex one")
    return body.cast(x, dtypes.float64, is_weak=True)


def _complex(body: Body, real: Any, imag: Any = None) -> Variable:
    if imag is None:
        return body.cast(real, dtypes.complex128, is_weak=True)
    parts, result = [_real(body, real), _real(body, imag)], body.new(dtypes.complex128, True)
    body.add(f"{result.code} = c128{{{parts[0].code}, {parts[1].code}}};")
    return result


def _extreme(comparison: str, body: Body, *given: Any) -> Any:
    """As in Python, the first stays unless another beats it, which NaN never does."""
    return functools.reduce(
        lambda best, each: body.select(body.apply(comparison, each, best), each, best),
        given if len(given) > 1 else elements(body, *given),
    )


def _log(body: Body, x: Any, base: Any = None) -> Variable:
    result = arithmetic(body, "log", _real(body, x))
    return result if base is None else arithmetic(body, "divide", result, _log(body, base))


def _sum(body: Body, sequence: Any, start: Any = 0) -> Any:
    add = functools.partial(arithmetic, body, "add")
    return functools.reduce(add, elements(body, sequence), start)


_PYTHON: dict[Any, Callable[..., Any]] = {
    abs: lambda body, x: arithmetic(body, "abs", x),
    bool: lambda body, x: body.cast(x, dtypes.bool_, is_weak=True),
    complex: _complex,
    divmod: lambda body, *xs: tuple(
        arithmetic(body, f, *xs) for f in ("floor_divide", "remainder")
    ),
    enumerate: lambda body, sequence, start=0: tuple(enumerate(elements(body, sequence), start)),
    float: _real,
    int: lambda body, x: _integer(body, x),
    len: lambda body, sequence: body.look(len, sequence),
    max: functools.partial(_extreme, "greater"),
    min: functools.partial(_extreme, "less"),
    pow: lambda body, x, y: arithmetic(body, "pow", x, y),
    reversed: lambda body, sequence: elements(body, sequence)[::-1],
    round: lambda body, x: _integer(body, x, "rint"),
    sum: _sum,
    zip: lambda body, *given, strict=False: tuple(
        zip(*(elements(body, each) for each in given), strict=strict)
    ),
    math.ceil: lambda body, x: _integer(body, x, "ceil"),
    math.floor: lambda body, x: _integer(body, x, "floor"),
    math.trunc: lambda body, x: _integer(body, x),
    math.gcd: lambda body, x, y: arithmetic(body, "gcd", x, y),
    math.lcm: lambda body, x, y: arithmetic(body, "lcm", x, y),
    math.log: _log,
}
#: These are called on the host, if all their arguments are constants.
_ON_CONSTANTS = (
    abs,
    bool,
    complex,
    float,
    int,
    max,
    min,
    round,
    math.factorial,
    math.comb,
    np.dtype,
)


def is_library(function: Any) -> bool:
    """Whether it is for `call` to translate or refuse, even if it has Python source."""
    package, *inner = (getattr(function, "__module__", None) or "").split(".")
    is_ours = package == "rocarray" and inner[:1] != ["tools"]  # which calls us as users do
    return is_ours or isinstance(function, np.ufunc) or package in ("numpy", "scipy")


def _row(function: Any, count: int) -> str | None:
    name = getattr(function, "__name__", "")
    other = getattr(aliases, name, None) or getattr(numbers, name, None)
    op = OPS.get(_RENAMED.get(name) or getattr(other, "__name__", name))
    return op.name if op and op.arity == count and op.namespace != "nn" else None


def call(body: Body, function: Any, given: Sequence[Any], options: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", type(function).__name__)
    if not options and is_constant(tuple(given)) and any(function is f for f in _ON_CONSTANTS):
        return body.look(function, *given)
    if translate := next((each for key, each in _PYTHON.items() if key is function), None):
        if _takes(translate, len(given) + 1, options):
            return translate(body, *given, **options)
    elif function in (getattr(math, name, None), getattr(cmath, name, None)):
        convert = _real if function is getattr(math, name, None) else _complex
        # math.remainder is IEEE's, and the table's is Python's `%`.
        if not options and name != "remainder" and (row := _row(function, len(given))):
            return arithmetic(body, row, *(convert(body, each) for each in given))
    elif is_library(function) and (found := _numpy(body, function, given, options)) is not None:
        return found
    raise Untranslatable(
        f"this call of {name} has no translation; a kernel can call the elementwise functions of "
        "math, NumPy, rocarray and its special, and Python functions made of those"
    )


def _takes(function: Callable[..., Any], count: int, options: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **options)
    except TypeError as error:
        interrupts.pass_on(error)
        return False
    return True


def _numpy(body: Body, function: Any, given: Sequence[Any], options: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", "")
    if (row := _row(function, len(given))) and set(options) <= {"dtype"}:
        if options.get("dtype") is not None:
            dtype = dtypes.as_dtype(name, options["dtype"])
            for each in () if body.as_python else map(body.number, given):
                check_cast(name, dtype if each.is_weak else each.dtype, dtype, "same_kind")
            given = [body.cast(each, dtype) for each in given]
        return body.apply(row, *given)
    if options:
        return None
    if (name, len(given)) == ("where", 3):
        return body.select(*given)
    if (name, len(given)) == ("clip", 3):
        return body.apply("minimum", body.apply("maximum", *given[:2]), given[2])
    is_type = isinstance(function, type) and issubclass(function, np.generic)
    if len(given) == 1 and (is_type or isinstance(getattr(function, "dtype", None), np.dtype)):
        dtype = dtypes.as_dtype("vectorize", function)
        warn_if_imaginary_is_lost("vectorize", body.number(given[0]).dtype, dtype)
        return body.cast(given[0], dtype)
    return None
