"""Checking what a kernel is given, before anything is launched."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from rocarray import interrupts
from rocarray.core import storage
from rocarray.core.array import Memory, ROCArray
from rocarray.functions.arguments import common_device
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.kernel import Grid
from rocarray.ir.layout import Layout
from rocarray.ir.target import MAX_BLOCK_THREADS, MAX_GRID, MAX_THREADS_PER_AXIS
from rocarray.raw.loading import Function
from rocarray.raw.primitive import Call
from rocarray.raw.signature import Parameter
from rocarray.runtime.device import Device
from rocarray.runtime.streams import Stream
from rocarray.sharing.addresses import Address, shared_from_gpu

#: All that a plan depends on of an argument: its layout, a NumPy array's dtype and ndim, or a type.
Fact: TypeAlias = Layout | tuple[DType, int] | type
#: From an argument that is no array to what `Function.start` takes for it.
Converter: TypeAlias = Callable[[Any], int | bytes]

_MAX_CALLS = 64
_MAX_BLOCK_DEPTH = 64
#: Its chips grant more than their records say. The driver refuses what a smaller one lacks.
_MOST_SHARED_ON_NVIDIA = 227 * 1024
_PLAIN = frozenset((ROCArray, int, float, bool, complex, type(None), *np.sctypeDict.values()))
_STRUCT_CODES = {
    **{("i", struct.calcsize(code)): code for code in "bhiq"},
    **{("u", struct.calcsize(code)): code for code in "BHIQ"},
    ("f", 4): "f",
    ("f", 8): "d",
}


def adopted(given: Sequence[Any]) -> list[Any]:
    """The arguments, with other libraries' GPU arrays as ours over the same memory."""
    return [x if type(x) in _PLAIN else _adopted(x) for x in given]


def described(name: str, args: Sequence[Any]) -> tuple[list[Any], Device, list[Fact]]:
    """The `adopted` arguments, their device, and the fact about each."""
    given, device = [*args], None
    facts: list[Fact] = []
    for x in args:
        kind = type(x)
        if kind not in _PLAIN:
            given[len(facts)] = x = _adopted(x)
            kind = type(x)
        if kind is not ROCArray:
            facts.append((x.dtype, x.ndim) if kind is np.ndarray else kind)
            continue
        facts.append(x._layout)
        if x._device is not device:
            device = x._device if device is None else common_device(name, *given)
    return given, device or common_device(name), facts


def _adopted(x: Any) -> Any:
    if isinstance(x, Memory):
        return x.array
    shared = shared_from_gpu(x)
    return x if shared is None else shared


@contextlib.contextmanager
def on_stream(name: str, stream: Any, arguments: Sequence[Any]) -> Iterator[None]:
    """Make `stream` the current one, and its device the default."""
    if not isinstance(stream, Stream):
        raise TypeError(f"{name}: stream must be a rocarray.Stream, not {type(stream).__name__}")
    with stream.device, stream:
        if (device := common_device(name, *adopted(arguments))) is not stream.device:
            raise ValueError(f"{name}: the arrays are on {device}, the stream on {stream.device}")
        yield


def _three(name: str, what: str, given: Any) -> Grid:
    try:
        sizes = tuple(map(operator.index, given if isinstance(given, (tuple, list)) else [given]))
    except TypeError as error:
        interrupts.pass_on(error)
        raise TypeError(f"{name}: {what} must be a tuple of integers, not {given!r}") from None
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0:
        raise ValueError(f"{name}: {what} must be one to three sizes, none negative, not {given!r}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def _launch_shape(name: str, grid: Any, block: Any) -> tuple[Grid, Grid]:
    """Refuses what any supported GPU would refuse, whichever device is in use."""
    blocks, threads = _three(name, "grid", grid), _three(name, "block", block)
    if not 0 < math.prod(threads) <= MAX_BLOCK_THREADS or threads[2] > _MAX_BLOCK_DEPTH:
        raise ValueError(
            f"{name}: a block has 1 to {MAX_BLOCK_THREADS} threads, at most {_MAX_BLOCK_DEPTH} of "
            f"them along z, not {threads}. The order of the arguments is grid, block."
        )
    if any(map(operator.gt, blocks, MAX_GRID)) or blocks[0] * threads[0] > MAX_THREADS_PER_AXIS:
        raise ValueError(
            f"{name}: a grid has at most {MAX_GRID} blocks, and fewer than 2**32 threads along x, "
            f"not {blocks} blocks of {threads}; loop over the rest inside the kernel"
        )
    return blocks, threads


_known_shape = functools.lru_cache(maxsize=1024)(_launch_shape)


def _shared_bytes(function: Function, shared_mem: Any) -> int:
    try:
        wanted = operator.index(shared_mem)
    except TypeError as error:
        interrupts.pass_on(error)
        raise TypeError(f"{function.name}: shared_mem counts bytes, not {shared_mem!r}") from None
    target = function.device.target
    if wanted:
        most = _MOST_SHARED_ON_NVIDIA if target.vendor == "nvidia" else target.shared_bytes
        left = most - function.attributes.get("shared_size_bytes", 0)
        if not 0 <= wanted <= left:
            raise ValueError(
                f"{function.name}: shared_mem can be 0 to {left} bytes on {target.name}, "
                f"not {wanted}"
            )
    return wanted


def refuse_host_array(place: str, given: type) -> None:
    if (
        issubclass(given, (np.ndarray, list, tuple))
        or hasattr(given, "__array_namespace__")
        or hasattr(given, "__dlpack__")
    ):
        kind = f"{given.__module__}.{given.__name__}".removeprefix("builtins.")
        raise TypeError(
            f"{place} is a host array ({kind}), which a kernel cannot reach; copy it to the device "
            "with rocarray.asarray"
        )


def number_bytes(number: Any, dtype: DType) -> bytes:
    """A number as `dtype`, if that keeps its kind. Raises TypeError or OverflowError."""
    value = number.item() if isinstance(number, (np.generic, np.ndarray)) else number
    kind = dtypes.kind(dtype)
    if kind in "biu" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, {"f": (int, float), "c": (int, float, complex)}.get(kind, int)):
        raise TypeError
    with np.errstate(over="ignore"):
        return np.array(value, dtype).tobytes()


def raw_fields(layout: Layout) -> bytes:
    """`RawArray` of kernels/include/cuda/arrays.h, after its pointer."""
    steps = [stride * layout.dtype.itemsize for stride in layout.strides]
    return np.array([layout.size, *(layout.shape or [1]), *(steps or [0])], np.int64).tobytes()


def _kind(dtype: DType) -> str:
    return "g" if dtype.kind == "V" and dtype.name == "bfloat16" else dtype.kind


def _holds(parameter: Parameter, dtype: DType) -> bool:
    """Whether the pointer can be meant for such an array. Bytes and structs may stand for anything,
    integers for the bits of floats, and real numbers for the parts of complex ones."""
    kind, size = parameter.kind, parameter.itemsize
    given = _kind(dtype)
    if kind == "V" or size == 1 or dtype == dtypes.uint8:
        return True
    if kind in "iu":
        return given not in "iub" or size == dtype.itemsize
    return (kind, size) in {
        (given, dtype.itemsize),
        ("f", dtypes.real_of(dtype).itemsize * (given == "c")),
    }


def _value(function: Function, number: int, given: Any) -> bytes:
    parameter = function.parameters[number]
    kind, size = parameter.kind, parameter.itemsize
    if type(given) in (int, float) and (code := _STRUCT_CODES.get((kind, size))):
        try:
            return struct.pack(code, given)
        except (struct.error, OverflowError) as error:
            interrupts.pass_on(error)
    place = f"{function.name}: args[{number}]"
    if isinstance(given, np.generic) or (isinstance(given, np.ndarray) and given.size == 1):
        kinds = {kind, _kind(given.dtype)}
        fits = len(kinds) == 1 or "V" in kinds or kinds <= set("iub")
        if fits and given.nbytes == size and given.dtype.isnative and not given.dtype.hasobject:
            return given.tobytes()
        way = "a NumPy record of that size" if kind == "V" else f"a Python number or a {parameter}"
        raise TypeError(
            f"{place} must be {parameter}, not {given.dtype} ({given.nbytes} bytes); pass {way}"
        )
    if kind == "V" and isinstance(given, np.ndarray) and given.nbytes == size:
        return given.tobytes()
    if kind != "V" and isinstance(given, (int, float, complex)):
        dtype = dtypes.bfloat16 if kind == "g" else np.dtype(f"{kind}{size}")
        try:
            return number_bytes(given, dtype)
        except (TypeError, OverflowError) as error:
            interrupts.pass_on(error)
            raise type(error)(f"{place} must be {parameter}, which cannot hold {given}") from None
    hint = "; x.item() gives an array's number" if isinstance(given, ROCArray) else ""
    raise TypeError(f"{place} must be {parameter}, not {type(given).__name__}{hint}")


def _check_pointer(function: Function, number: int, given: Any) -> None:
    parameter = function.parameters[number]
    if type(given) is ROCArray:
        if not _holds(parameter, given.dtype):
            raise TypeError(
                f"{function.name}: args[{number}] must be {parameter}, but the array is "
                f"{given.dtype}; convert it with astype, or reinterpret it with view"
            )
    elif given is not None and not isinstance(given, (np.uint64, Address)):
        place = f"{function.name}: args[{number}]"
        if not isinstance(given, np.generic):
            refuse_host_array(place, type(given))
        raise TypeError(
            f"{place} must be {parameter}, not {type(given).__name__}; pass an array, None, "
            "x.data.ptr, or an address as a numpy.uintp"
        )


def _shape_fields(function: Function, number: int, x: Any) -> bytes:
    """What a CArray holds beside its pointer."""
    parameter, is_array = function.parameters[number], type(x) is ROCArray
    if (
        not is_array
        or (x.ndim, x.itemsize) != (parameter.rank, parameter.itemsize)
        or (parameter.is_row_major and not x._layout.contiguous)
    ):
        found = f"{x.dtype} of shape {x.shape} and strides {x.strides}" if is_array else repr(x)
        raise TypeError(f"{function.name}: args[{number}] must be {parameter}, not {found}")
    return raw_fields(x._layout)


def _refuse_implicit_orders(function: Function, args: Sequence[Any]) -> None:
    """A pointer has no strides, so an order other than row-major must be the program's choice."""
    name = function.name
    for number, x in enumerate(args):
        if type(x) is ROCArray and x._layout.order_is_implicit and number not in function.shaped:
            raise ValueError(
                f"{name}: args[{number}] took the strides {x.strides} from what it was made of, "
                "and a kernel, which gets only its address, may take it for row-major; pass "
                "rocarray.ascontiguousarray(x), or asfortranarray(x) or x.data to keep the order"
            )


def _converter(function: Function, number: int, given: Any) -> Converter:
    """Checks one argument. The result serves every other of the same type and dtype."""
    parameter = function.parameters[number]
    if parameter.is_pointer:
        _check_pointer(function, number, given)
        return lambda address: int(address or 0)
    _value(function, number, given)
    if isinstance(given, (np.number, np.bool_)):
        return lambda scalar: scalar.data.tobytes()
    return functools.partial(_value, function, number)


def _checked(function: Function, given: Sequence[Any]) -> tuple[Call, dict[int, Converter]]:
    """With a converter for the place of each argument that is no array."""
    if len(given) != len(parameters := function.parameters):
        listed = f" ({', '.join(map(str, parameters))})" if parameters else ""
        raise TypeError(
            f"{function.name}: the kernel takes {len(parameters)} arguments{listed}, "
            f"but args has {len(given)}"
        )
    converters = {number: _converter(function, number, each) for number, each in enumerate(given)}
    arrays = [number for number, each in enumerate(given) if type(each) is ROCArray]
    written = [number for number in arrays if parameters[number].is_written]
    read = [number for number in arrays if number not in written]
    call = Call(function.name, function.start, read, written, bounded=False)
    return call, {number: each for number, each in converters.items() if number not in arrays}


def launch(
    name: str,
    function_on: Callable[[Device], Function],
    grid: Any,
    block: Any,
    args: Sequence[Any],
    shared_mem: Any,
) -> None:
    """Check a call and queue it on the current stream. What repeats is checked once."""
    try:
        blocks, threads = _known_shape(name, grid, block)
    except TypeError as error:  # a list has no hash
        interrupts.pass_on(error)
        blocks, threads = _launch_shape(name, grid, block)
    given, device, facts = described(name, args)
    function, nbytes = function_on(device), 0
    for number, fact in enumerate(facts):
        if type(fact) is Layout:
            facts[number] = (fact.dtype, -1)
            nbytes += fact.nbytes
            if fact.order_is_implicit:
                _refuse_implicit_orders(function, args)
    key = tuple(facts)
    found = function.calls.get(key)
    if found is None:
        found = _checked(function, given)
        if len(function.calls) >= _MAX_CALLS:
            function.calls.clear()
        function.calls[key] = found
    call, converters = found
    shared = _shared_bytes(function, shared_mem) if shared_mem else 0
    for number in function.shaped:
        given.append(_shape_fields(function, number, given[number]))
    for number, convert in converters.items():
        given[number] = convert(given[number])
    if 0 in blocks:
        return
    try:
        call(device, given, blocks, threads, shared, nbytes)
    except ValueError as error:
        interrupts.pass_on(error)
        try:
            for number in call.written:
                place = f"{function.name}: args[{number}], whose pointer is not const"
                storage.require_writable(place, given[number])
        except ValueError as named:
            raise named from None
        raise
