"""`python -m rocarray tune`: our block shapes for this card, then the routes of common work."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rocarray.backends import disk_cache
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution, Window
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import layout_of
from rocarray.nn import convolution_classes, convolution_own, convolution_routes
from rocarray.nn.memory_order import images_layout
from rocarray.primitives.matmul import classes, own, shapes
from rocarray.primitives.matmul.stacks import Stacks, stacks_of
from rocarray.primitives.matmul.tiles import Blocking
from rocarray.primitives.tuning import records, routes, trials
from rocarray.primitives.tuning.trials import Timings, Trial, Way
from rocarray.runtime.device import Device
from rocarray.tools.bench.convolution import LAYERS

_DTYPES = (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)
#: Another block shape is taken only if it is this many times as fast as the default.
_BLOCK_GAIN = 1.05
#: What block shapes are timed on: the matrices' side, and a batch and a layer as in `LAYERS`.
_SIDE, _IMAGES, _WIDE_LAYER = 4096, 64, (28, 256, 256, 3, 1)
#: As (m, k, n): squares, and a language model's layers on a prompt.
_PRODUCTS = (
    *((side,) * 3 for side in (1024, 4096, 8192)),
    *((m, k, n) for m in (256, 1024, 4096) for k, n in ((4096, 4096), (4096, 8192), (8192, 4096))),
)
#: How often a trial is run before it is given up.
_ATTEMPTS = 3


class _Task(NamedTuple):
    question: str
    #: Times it, keeps the answer, and gives that in words. None if there is no sure answer.
    settle: Callable[[], str | None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as hip:1; the default is rocarray's own choice")
    parser.add_argument(
        "--only",
        action="append",
        metavar="TEXT",
        help="only the lines with TEXT, such as float32, conv2d or blocks; may be repeated",
    )


def run(arguments: argparse.Namespace) -> int:
    device = Device(arguments.device)
    if not records.can_time(device):
        raise ValueError(
            f"{device} is not a GPU, so it has nothing to tune. If you have an AMD GPU, "
            "`python -m rocarray doctor` says why it is not in use."
        )
    tasks = {each.question: each for each in (*_blocks(device), *_routes(device))}
    chosen = [
        each
        for each in tasks.values()
        if not arguments.only or any(text in each.question for text in arguments.only)
    ]
    if not chosen:
        raise ValueError(f"nothing matches {arguments.only}; try float32, conv2d or blocks")
    if (folder := disk_cache.folder()) is None:
        raise ValueError("there is no cache folder for the results; set ROCARRAY_CACHE_DIR")
    if not arguments.only:
        records.forget(device)
    print(f"Tuning {device} ({device.model}, {device.arch}) into {folder}", flush=True)
    unsettled = 0
    for question, settle in chosen:
        outcome = next(filter(None, (settle() for _ in range(_ATTEMPTS))), None)
        if outcome and records.read(device, question) is None:
            raise OSError(f"{folder} cannot be written; name another folder in ROCARRAY_CACHE_DIR")
        unsettled += outcome is None
        print(f"{question}: {outcome or 'not settled'}", flush=True)
    if unsettled:
        print(f"{unsettled} not settled: free the GPU and its memory, and run this again.")
    return 1 if unsettled else 0


def _product(dtype: DType, m: int, k: int, n: int, transposed: bool) -> Stacks:
    b = layout_of(dtype, (k, n), (1, k) if transposed else (n, 1))
    return stacks_of(layout_of(dtype, (m, k)), b)


def _layer(dtype: DType, side: int, inputs: int, outputs: int, taps: int, step: int) -> Convolution:
    window = Window((taps, taps), (step, step), (taps // 2,) * 2, (taps // 2,) * 2)
    return Convolution(dtype, (_IMAGES, inputs, side, side), outputs, 1, window)


def _blocks(device: Device) -> Iterator[_Task]:
    def task(kernel: str, trial: Trial, way: Way) -> _Task:
        question = shapes.question(kernel, trial.result.dtype)
        return _Task(question, functools.partial(_settle_blocks, device, question, trial, way))

    for dtype in _DTYPES[:3]:
        for transposed in (False, True):
            stacks = _product(dtype, _SIDE, _SIDE, _SIDE, transposed)
            kernel = classes.Product.of(device.target, stacks).outline.kernel
            way = functools.partial(own.fill, stacks)
            yield task(kernel, Trial(stacks.result, stacks[:2], {}), way)
        call = _layer(dtype, *_WIDE_LAYER)
        result, *inputs = (
            images_layout(dtype, shape, channels_last=True)
            for shape in (call.output_shape, call.input_shape, call.weight_shape)
        )
        way = functools.partial(convolution_own.through_tiles, call=call)
        yield task("conv2d", Trial(result, inputs, {}), way)


def _describe(blocking: Blocking) -> str:
    return (
        f"{blocking.rows} x {blocking.columns} x {blocking.depth}, {blocking.waves_down} x "
        f"{blocking.waves_across} waves, {blocking.stages} stages"
        + ", reading ahead"
        * blocking.read_ahead
    )


def _settle_blocks(device: Device, question: str, trial: Trial, way: Way) -> str | None:
    named = {_describe(each): each for each in shapes.candidates(device.target, trial.result.dtype)}
    ways = {name: functools.partial(way, blocking=each) for name, each in named.items()}
    timings, usual = trials.run(device, trial._replace(ways=ways), exact=True), next(iter(named))
    if timings is None or not timings.is_whole or usual not in timings.best:
        return None
    seconds = timings.best
    best = min(seconds, key=seconds.__getitem__)
    if timings.second_best[best] * _BLOCK_GAIN > seconds[usual]:
        best = usual
    records.write(device, question, list(named[best]), seconds)
    gain = "the default" if best == usual else f"{seconds[usual] / seconds[best]:.2f}x the default"
    return f"{best} ({seconds[best] * 1e3:.3g} ms, {gain}; {len(seconds)} tried)"


def _routes(device: Device) -> Iterator[_Task]:
    def task(kind: str, trial: Callable[[], Trial]) -> _Task:
        return _Task(kind, functools.partial(_settle_route, device, kind, trial))

    blas, convolver = device.backend.blas(), device.backend.convolver()
    for dtype in _DTYPES:
        for sizes in _PRODUCTS if blas else ():
            for transposed in (False, True):
                product = classes.Product.of(device.target, _product(dtype, *sizes, transposed))
                assert blas
                yield task(product.kind, functools.partial(product.trial, device, blas))
        for call in (_layer(dtype, *layer) for layer in LAYERS):
            if convolver and convolver.solutions(call):
                for last in (False, True):
                    trial = functools.partial(convolution_routes.trial, convolver, call, last)
                    yield task(convolution_classes.kind(call, last), trial)


def _settle_route(device: Device, kind: str, trial: Callable[[], Trial]) -> str | None:
    timings = trials.run(device, trial())
    if timings is None or not routes.is_sure(timings):
        return None
    routes.keep(device, kind, timings)
    return _describe_route(timings)


def _describe_route(timings: Timings) -> str:
    times = ", ".join(f"{name} {each * 1e3:.3g} ms" for name, each in timings.best.items())
    return f"{(*routes.rank(timings.best), 'the vendor')[0]} ({times})"
