"""`vectorize`: a Python function of numbers, translated to one elementwise formula."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rocarray import caches
from rocarray.core import evaluation, scalars
from rocarray.core.array import ROCArray
from rocarray.core.terms import Scalar, Term, Value
from rocarray.functions.arguments import (
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.trees import term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.ir.expr import Formula
from rocarray.lib.vectorizing.body import SUSPECT, Body, is_same
from rocarray.lib.vectorizing.faults import raise_if_any
from rocarray.lib.vectorizing.translator import Translator

__all__ = ["vectorize"]

_MAX_TRANSLATIONS = 64


class _Translation(NamedTuple):
    #: The passes that made it, which know what they read on the host. The last has the code.
    bodies: tuple[Body, ...]
    outputs: tuple[tuple[Formula, DType], ...]
    is_tuple: bool
    excluded: tuple[Any, ...]
    #: Whether an element's integers went where only Python's can, if that may happen.
    fault: Formula | None


class vectorize:
    """A Python function of numbers, applied to each element of arrays that broadcast together.

    Its source becomes one kernel, with its branches and loops. `otypes` are the results' dtypes,
    and the arguments at the places or names in `excluded` are passed as they are. What has no
    translation raises TypeError, and never runs on the host.
    """

    def __init__(
        self,
        pyfunc: Callable[..., Any] | None = None,
        otypes: Iterable[DTypeLike] | None = None,
        doc: str | None = None,
        excluded: Iterable[int | str] | None = None,
        cache: bool = False,
        signature: str | None = None,
    ) -> None:
        if signature is not None:
            raise NotImplementedError(
                "vectorize: it takes functions of numbers, and so no signature; write the function "
                "for whole arrays, or loop with apply_along_axis"
            )
        self.otypes = [dtypes.as_dtype("vectorize", each) for each in otypes or ()] or None
        self.excluded, self.cache, self.signature = set(excluded or ()), cache, signature
        self.pyfunc, self._doc = pyfunc, doc
        self._translations: dict[tuple[object, ...], _Translation] = {}
        if pyfunc is not None:
            self._adopt(pyfunc)

    def _adopt(self, pyfunc: Callable[..., Any]) -> vectorize:
        if not callable(pyfunc):
            raise TypeError(f"vectorize: it takes a function, not {type(pyfunc).__name__}")
        functools.update_wrapper(self, pyfunc, updated=())
        self.pyfunc, self.__doc__ = pyfunc, self._doc or pyfunc.__doc__
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is None:  # `@vectorize(otypes=...)`
            return self._adopt(*args, **kwargs)
        given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
        varying = {key: each for key, each in given.items() if key not in self.excluded}
        device = common_device("vectorize", *varying.values())
        inputs = [as_input("vectorize", each, device) for each in varying.values()]
        found = {key: common_dtype([each]) for key, each in zip(varying, inputs, strict=True)}
        bodies, outputs, is_tuple, _, fault = self._translation(given, found)
        captured = bodies[-1].captured
        common_device("vectorize", *inputs, *captured)
        leaves: tuple[Value, ...] = (*map(as_value, inputs, found.values()), *captured)
        shape = common_shape("vectorize", inputs)
        results = tuple(
            scalars.mutable(evaluation.compute("vectorize", device, Term(*each, leaves), shape))
            for each in outputs
        )
        if fault and results[0].size:
            found_in = Term(fault, dtypes.int32, (*leaves, _is_suspect(results[0])))
            raise_if_any(evaluation.compute("vectorize", device, found_in, shape))
        return results if is_tuple else results[0]

    def _translation(self, given: dict[Any, Any], found: dict[Any, DType]) -> _Translation:
        key = (*given, *found.values())
        excluded = tuple(each for name, each in given.items() if name not in found)
        known = self._translations.get(key)
        if known and is_same(known.excluded, excluded) and all(map(Body.is_current, known.bodies)):
            return known

        def translated(body: Body, widen: Callable[[DType], DType]) -> Any:
            named = given | {name: body.parameter(widen(own), own) for name, own in found.items()}
            places = [each for name, each in named.items() if isinstance(name, int)]
            keywords = {name: each for name, each in named.items() if isinstance(name, str)}
            return Translator(body, vectorize).call(self.pyfunc, places, keywords)

        # As in NumPy, the dtypes are those that its scalars give, and the values Python's numbers'.
        first = Body(as_python=False)
        wanted = self.otypes or [
            first.number(each).dtype for each in _several(translated(first, lambda own: own))
        ]
        second = Body(as_python=True)
        is_single = all(dtypes.widened(dtypes.real_of(each)) == dtypes.float32 for each in wanted)
        result = translated(second, functools.partial(_computed_in, is_single=is_single))
        if is_single and second.has_while:  # single precision may never meet its tolerance
            second = Body(as_python=True)
            result = translated(second, functools.partial(_computed_in, is_single=False))
        if len(values := _several(result)) != len(wanted):
            raise ValueError(
                f"vectorize: otypes has {len(wanted)} dtypes, but it returns {len(values)}"
            )
        results = [*map(second.cast, values, wanted)]
        outputs = tuple(zip(map(second.formula, results), wanted, strict=True))
        fault = second.fault_formula() if second.may_fail else None
        made = _Translation((first, second), outputs, isinstance(result, tuple), excluded, fault)
        caches.remember(self._translations, key, made, _MAX_TRANSLATIONS)
        return made


def _several(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _is_suspect(result: ROCArray) -> Term:
    return term("equal", result, Scalar(SUSPECT, result.dtype))


def _computed_in(dtype: DType, *, is_single: bool) -> DType:
    """Python's precision; or for results that hold no more, single precision."""
    if dtypes.kind(dtype) in "fc":
        return dtypes.promote(dtype, dtypes.float32 if is_single else dtypes.float64)
    return dtype if dtype in (dtypes.bool_, dtypes.uint64) else dtypes.int64
