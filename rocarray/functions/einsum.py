"""`einsum`: every contraction of two operands is one batched matrix product."""

from __future__ import annotations

import collections
import functools
import string
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from rocarray.core import scalars, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import cast
from rocarray.functions import reductions
from rocarray.functions.arguments import as_arrays, as_integer, as_integers, as_viewed, common_dtype
from rocarray.functions.data_types import astype
from rocarray.functions.ordering import arranged, compute_in
from rocarray.functions.outputs import Casting, Order, as_order, by_columns, check_cast, into
from rocarray.functions.regrouping import Groups, regrouped
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.layout import Layout, Shape, broadcast_strides
from rocarray.ir.order import AxisOrder, lies_in, walk_order
from rocarray.primitives.matmul import multiply

__all__ = ["einsum"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
#: The axes under an ellipsis get labels from here up, counted from the last.
_FIRST_BROADCAST = 0x100
_OPTIMIZERS = ("auto", "greedy", "optimal")


class _Labelled(NamedTuple):
    """An array with a different letter for each axis."""

    array: ROCArray
    labels: str

    def arranged(self, *groups: Sequence[str]) -> ROCArray:
        """The array with one axis for each group of labels."""
        return regrouped("einsum", self.array, _axes(self.labels, groups))


class _Pairing(NamedTuple):
    """Two operands as stacks of matrices."""

    #: Whether the second is the left one.
    swapped: bool
    left: Groups
    right: Groups
    #: Those of the product, once its rows and columns are taken apart again.
    labels: str
    shape: Shape
    sums: bool


def _axes(labels: str, groups: Iterable[Sequence[str]]) -> Groups:
    return tuple([tuple(map(labels.index, group)) for group in groups])


def einsum(
    *operands: Any,
    out: ROCArray | None = None,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    casting: Casting = "safe",
    optimize: bool | str | Sequence[Any] = True,
) -> ROCArray:
    """Sums of products in Einstein's notation, as in `einsum("bij,bjk->bik", a, b)`.

    Three or more operands are always contracted in pairs, in the order that opt_einsum finds
    cheapest, unless `optimize` is a path from `numpy.einsum_path`. One operand with nothing to
    sum gives a view. Any other result lies as the operands do, unless `order` is "C" or "F". Half
    precision is rounded once, at the end.
    """
    (subscripts, given), order = _as_text(operands), as_order("einsum", order)
    arrays = as_arrays("einsum", *given) if len(given) > 1 else [as_viewed("einsum", *given)]
    is_usual = out is None and dtype is None and (order, casting) == ("K", "safe")
    if len(arrays) == 2 and is_usual and isinstance(optimize, bool):
        pairing = _as_one_product(subscripts, arrays[0]._layout, arrays[1]._layout)
        if pairing is not None:
            return _product(pairing, *arrays)
    inputs, output, sizes = _parse(subscripts, tuple(x.shape for x in arrays))
    common = common_dtype(arrays if out is None else [*arrays, *as_arrays("einsum", out)])
    result = common if dtype is None else dtypes.as_dtype("einsum", dtype)
    for x in arrays:
        check_cast("einsum", x.dtype, result, casting)
    wanted = _result_order(order, tuple(inputs), output, tuple(x._layout for x in arrays))
    slowest_first = "".join(output[axis] for axis in wanted)
    working = dtypes.widened(result) if _has_intermediates(inputs, output) else result
    terms = [
        _distinct_axes(astype(astype(x, result, copy=False), working, copy=False), labels)
        for x, labels in zip(arrays, inputs, strict=True)
    ]
    lone = terms[0].array
    for step in _path(terms, output, optimize):
        if len(set(step) & set(range(len(terms)))) < len(step):
            raise ValueError(f"einsum: step {step} does not choose among {len(terms)} operands")
        group = [terms.pop(place) for place in sorted(step, reverse=True)]
        while len(group) > 1:
            first, second = group.pop(), group.pop()
            needed = set(output).union(*(each.labels for each in (*terms, *group)))
            group.append(_contract(first, second, needed, slowest_first))
        terms += group
    if len(terms) != 1:
        raise ValueError(f"einsum: the path {optimize} leaves {len(terms)} operands, not one")
    last = _summed(terms[0], set(output))
    answer = last.arranged(*(label if sizes[label] != 1 else "" for label in output))
    if out is not None or (len(arrays) == 1 and set(inputs[0]) <= set(output)):
        answer = astype(answer, result, copy=False)
        return into("einsum", out, answer if answer.ndim else answer[()])
    if last.array is lone:  # only axes of size 1 were summed, and it is still a view
        return compute_in("einsum", answer.device, cast(answer, result), answer.shape, wanted)
    return scalars.finished(arranged("einsum", answer, wanted, result))


@functools.lru_cache(maxsize=512)
def _result_order(
    order: Order, inputs: tuple[str, ...], output: str, layouts: tuple[Layout, ...]
) -> AxisOrder:
    """NumPy walks through the result's axes and the summed ones together."""
    axes = tuple(range(len(output)))
    if order == "A":
        order = "F" if all(lies_in(x, range(len(x.shape))[::-1]) for x in layouts) else "C"
    if by_columns("einsum", order) or order == "C":
        return axes if order == "C" else axes[::-1]
    labels = [*output, *sorted(set("".join(inputs)) - set(output))]
    operands = []
    for own, x in zip(inputs, layouts, strict=True):
        steps = list(zip(own, broadcast_strides(x, x.shape), strict=True))
        operands.append(tuple(sum(step for n, step in steps if n == label) for label in labels))
    return tuple(axis for axis in walk_order(len(labels), operands) if axis in axes)


def _has_intermediates(inputs: list[str], output: str) -> bool:
    """Whether it takes more than one product or sum."""
    if len(inputs) != 2:
        return len(inputs) > 2
    return not set(inputs[0]) ^ set(inputs[1]) <= set(output)


def _as_text(operands: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and the arrays, also of the form `einsum(a, [0, 1], b, [1], [0])`."""
    if len(operands) < 2:
        raise ValueError('einsum: give subscripts and operands, as in einsum("ij,j", a, b)')
    if isinstance(operands[0], str):
        return operands[0], operands[1:]

    def spelled(axes: Any) -> str:
        numbers = [n if n is ... else as_integer("einsum", "a subscript", n) for n in axes]
        if any(n is not ... and not 0 <= n < len(_LETTERS) for n in numbers):
            raise ValueError(f"einsum: subscripts {axes} must be from 0 to {len(_LETTERS) - 1}")
        return "".join("..." if n is ... else _LETTERS[n] for n in numbers)

    pairs = len(operands) // 2 * 2
    text = ",".join(map(spelled, operands[1:pairs:2]))
    return "->".join([text, *map(spelled, operands[pairs:])]), operands[:pairs:2]


@functools.lru_cache(maxsize=512)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
    """The labels of each operand and of the result, and the size of each label."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    parts = left.split(",")
    for part in (*parts, right):
        if not set(part.replace("...", "", 1)) <= set(_LETTERS):
            raise ValueError(
                f"einsum: {part!r} in {subscripts!r} must be letters, and at most one '...'"
            )
    if len(parts) != len(shapes):
        raise ValueError(
            f"einsum: {subscripts!r} names {len(parts)} operands, but {len(shapes)} were given"
        )
    inputs, widest = [], ""
    sizes: dict[str, int] = {}
    for part, shape in zip(parts, shapes, strict=True):
        hidden = len(shape) - len(part.replace("...", ""))
        if hidden < 0 or (hidden and "..." not in part):
            raise ValueError(f"einsum: subscripts {part!r} do not fit an operand of shape {shape}")
        dots = "".join(chr(_FIRST_BROADCAST + axis) for axis in reversed(range(hidden)))
        widest = max(widest, dots, key=len)
        inputs.append(part.replace("...", dots))
        own: dict[str, int] = {}
        for label, size in zip(inputs[-1], shape, strict=True):
            known = sizes.get(label, 1)
            if own.setdefault(label, size) != size or (size != known and 1 not in (size, known)):
                name = repr(label) if label in _LETTERS else "an axis under '...'"
                raise ValueError(
                    f"einsum: in {subscripts!r} of shapes {shapes}, {name} has the two sizes "
                    f"{known} and {size}"
                )
            sizes[label] = known if size == 1 else size
    if not arrow:
        counts = collections.Counter(left.replace(".", "").replace(",", ""))
        return inputs, widest + "".join(sorted(n for n in counts if counts[n] == 1)), sizes
    output = right.replace("...", widest)
    if len(set(output)) < len(output) or not set(widest) <= set(output) <= set(sizes):
        raise ValueError(
            f"einsum: the result in {subscripts!r} must name letters of the operands, each once, "
            "and have '...' if that stands for any axis"
        )
    return inputs, output, sizes


def _distinct_axes(x: ROCArray, labels: str) -> _Labelled:
    """A view of the diagonal wherever a label repeats, without the axes of size 1."""
    sizes = {label: size for label, size in zip(labels, x.shape, strict=True) if size != 1}
    if len(sizes) == x.ndim:
        return _Labelled(x, labels)
    steps = list(zip(labels, x._layout.strides, strict=True))
    strides = tuple(sum(step for name, step in steps if name == label) for label in sizes)
    return _Labelled(storage.view(x, tuple(sizes.values()), strides), "".join(sizes))


def _path(terms: list[_Labelled], output: str, optimize: Any) -> Sequence[Sequence[int]]:
    if isinstance(optimize, (list, tuple)) and optimize and optimize[0] == "einsum_path":
        return [as_integers("einsum", "each place in a path", step) for step in optimize[1:]]
    method = optimize[0] if isinstance(optimize, (list, tuple)) and optimize else optimize
    if method not in (True, False, None, *_OPTIMIZERS):
        raise ValueError(
            f"einsum: optimize must be a bool, one of {_OPTIMIZERS}, or a path from "
            f"numpy.einsum_path, not {optimize!r}"
        )
    if len(terms) < 3:
        return [range(len(terms))]
    labels = ",".join(each.labels for each in terms)
    equation = f"{labels}->{''.join(label for label in output if label in labels)}"
    shapes = tuple(each.array.shape for each in terms)
    return _cheapest_path(equation, shapes, method if method in _OPTIMIZERS else "auto")


@functools.lru_cache(maxsize=512)
def _cheapest_path(equation: str, shapes: tuple[Shape, ...], method: str) -> list[tuple[int, ...]]:
    import opt_einsum

    sizes = [tuple(max(size, 1) for size in shape) for shape in shapes]
    return list(opt_einsum.contract_path(equation, *sizes, shapes=True, optimize=method)[0])


def _summed(x: _Labelled, needed: set[str]) -> _Labelled:
    axes = [axis for axis, label in enumerate(x.labels) if label not in needed]
    if not axes:
        return x
    dtype = x.array.dtype
    if dtype == dtypes.bool_:
        total = reductions.any(x.array, axis=axes)
    else:
        total = reductions.sum(x.array, axis=axes, dtype=dtype)
    return _Labelled(total, "".join(label for label in x.labels if label in needed))


def _contract(a: _Labelled, b: _Labelled, needed: set[str], slowest_first: str) -> _Labelled:
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    operands = (a.array._layout, a.labels), (b.array._layout, b.labels)
    pairing = _pair(*operands, frozenset(needed), slowest_first)
    return _Labelled(_product(pairing, a.array, b.array), pairing.labels)


def _product(pairing: _Pairing, first: ROCArray, second: ROCArray) -> ROCArray:
    a, b = (second, first) if pairing.swapped else (first, second)
    left, right = regrouped("einsum", a, pairing.left), regrouped("einsum", b, pairing.right)
    if not pairing.sums:
        return left * right
    product = multiply(left, right)
    return product if product.shape == pairing.shape else reshape(product, pairing.shape)


@functools.lru_cache(maxsize=512)
def _pair(
    first: tuple[Layout, str],
    second: tuple[Layout, str],
    needed: frozenset[str],
    slowest_first: str,
) -> _Pairing:
    """The labels come in the order `slowest_first`, as far as that takes no copy."""

    def in_memory_order(x: tuple[Layout, str], wanted: Collection[str]) -> list[str]:
        """Joining axes in this order needs no copy, if any order does."""
        strides = dict(zip(x[1], x[0].strides, strict=True))
        return sorted((label for label in x[1] if label in wanted), key=lambda n: -strides[n])

    shared = set(first[1]) & set(second[1])
    last = [label for label in slowest_first if label in first[1] + second[1]][-1:]
    swapped = bool(last) and last[0] not in second[1]
    (a, a_labels), (b, b_labels) = pair = (second, first) if swapped else (first, second)
    larger = pair[a.size < b.size]
    inner, batch = (in_memory_order(larger, each) for each in (shared - needed, shared & needed))
    rows, columns = (in_memory_order(x, set(x[1]) - shared) for x in pair)
    labels = "".join([*batch, *rows, *columns])
    if inner:
        left = _axes(a_labels, (*batch, rows, inner))
        right = _axes(b_labels, (*batch, inner, columns))
    else:
        left, right = (_axes(own, (n if n in own else "" for n in labels)) for _, own in pair)
    sizes = dict(zip(a_labels + b_labels, a.shape + b.shape, strict=True))
    return _Pairing(
        swapped, left, right, labels, tuple(map(sizes.__getitem__, labels)), bool(inner)
    )


@functools.lru_cache(maxsize=512)
def _as_one_product(subscripts: str, a: Layout, b: Layout) -> _Pairing | None:
    """The pairing whose row-major product is all that `einsum` would compute, if there is one."""
    (first, second), output, _ = _parse(subscripts, (a.shape, b.shape))
    if a.dtype != b.dtype or min(a.shape + b.shape, default=0) < 2 or not output:
        return None
    if len(set(first)) < len(first) or len(set(second)) < len(second):
        return None
    wanted = _result_order("K", (first, second), output, (a, b))
    if _has_intermediates([first, second], output) or list(wanted) != sorted(wanted):
        return None
    pairing = _pair((a, first), (b, second), frozenset(output), output)
    # With several batch axes, a product lies as its operands do.
    is_plain = pairing.sums and pairing.labels == output and len(pairing.left) <= 3
    return pairing if is_plain else None
