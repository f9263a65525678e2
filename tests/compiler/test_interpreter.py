"""The interpreter kernel gives the generated kernels' bits, and declines what it cannot run."""

import itertools

import numpy as np
import pytest

import rocarray as xp
from rocarray.compiler import interpreter
from rocarray.compiler.indexing import Operand
from rocarray.core.launch import launch
from rocarray.core.terms import CAST, scalar_packer
from rocarray.functions.instruction_sets import candidates
from rocarray.ir import dtypes
from rocarray.ir.dtypes import bool_, float32, float64, int64
from rocarray.ir.expr import LOAD, POSITION, SCALAR, Formula, Node
from rocarray.ir.target import HOST
from rocarray.primitives.elementwise import rows_of
from rocarray.tools.catalogue.interpreter import interpreted, operand, row
from tests.support import assert_same, compile_together, exact, random_array

EDGES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.5,
    3.0,
    1e-40,
    1e-310,
    7e4,
    -3e9,
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]
SAMPLE = ("float32", "float64", "int64")


def pairs(dtype):
    """Two arrays in which every edge value meets every other, and then random values."""
    if dtypes.kind(dtype) in "iu":
        info = np.iinfo(dtype)
        edges = np.array([0, 1, 2, 7, 64, info.max, info.min, -1 if info.min else 3], dtype)
    else:
        with np.errstate(all="ignore"):
            edges = np.array(EDGES).astype(dtype)
    grids = np.meshgrid(edges, edges)
    return [np.append(grid, random_array(70, dtype, seed)) for seed, grid in enumerate(grids)]


def assert_same_bits(got, wanted, what):
    """But for the sign and payload of a NaN, which compilers do not keep."""
    assert got.dtype == wanted.dtype, what
    got, wanted = (exact(each.get()) for each in (got, wanted))
    if got.dtype.kind in "fc":
        got, wanted = (
            np.where(np.isnan(x), np.nan, x) for x in (got.view("f8"), wanted.view("f8"))
        )
    assert got.tobytes() == wanted.tobytes(), what


def some_slow(names):
    marks = {True: (), False: pytest.mark.slow}
    return [
        pytest.param(each, marks=marks[each.name in names], id=each.name) for each in dtypes.ALL
    ]


@pytest.mark.parametrize("dtype", some_slow(SAMPLE))
def test_every_row_gives_the_bits_of_its_own_kernel(device, dtype):
    kind, hosts = dtypes.kind(dtype), pairs(dtype)
    ops = [
        op
        for op in rows_of("rocarray").values()
        if kind in "".join(op.code) and not (kind == "c" and op.header)
    ]

    def generated():
        arrays = [xp.asarray(each) for each in hosts]
        with xp.fusion.mode("always"):
            for op in ops:
                xp.evaluate(result := getattr(xp, op.name)(*arrays[: op.arity]))
                yield result

    compile_together(device, lambda: list(generated()))
    arrays = [xp.asarray(each) for each in hosts]
    assert len(ops) > 10
    for op, wanted in zip(ops, list(generated()), strict=True):
        expr = (*[Node(LOAD, dtype)] * op.arity, row(op.name, dtype, *range(op.arity)))
        assert_same_bits(*interpreted(expr, (op.arity,), arrays[: op.arity]), wanted, op.name)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("dtype", some_slow(["float64"]))
def test_every_conversion_gives_the_bits_of_its_own_kernel(device, dtype):
    host = pairs(dtype)[0]
    results = [each for each in dtypes.ALL if dtypes.kind(dtype) != "c" or each.kind in "bc"]
    if dtypes.is_bfloat16(dtype):
        results.remove(dtypes.complex128)  # no set has both

    def generated():
        with xp.fusion.mode("always"):
            for result in results:
                xp.evaluate(converted := xp.asarray(host).astype(result))
                yield converted

    compile_together(device, lambda: list(generated()))
    for result, wanted in zip(results, list(generated()), strict=True):
        expr = (Node(LOAD, dtype), Node(CAST, result, (0,)))
        assert_same_bits(*interpreted(expr, (1,), [xp.asarray(host)]), wanted, result)


@pytest.mark.parametrize("size", [1, 63, 64, 65, 20011])
def test_sizes_around_a_block(device, size):
    a = random_array(size, float32)
    expr = (Node(LOAD, float32), Node(SCALAR, float32), row("multiply", float32, 0, 1))
    assert_same(*interpreted(expr, (2,), [xp.asarray(a)], 0.1), a * np.float32(0.1))


def test_any_strides_and_several_results(device):
    a, b = random_array((2, 3, 4, 5, 3, 2), int64), random_array((3, 1, 8, 2), int64, 1)
    leaf = Node(LOAD, int64)
    expr = (leaf, leaf, row("subtract", int64, 0, 1), row("less", int64, 2, 0))

    def views(a, b):
        return [a[::-1].transpose(5, 3, 1, 4, 2, 0), b[:, :, ::-2]]

    x, y = views(a, b)
    difference, below, same = interpreted(expr, (2, 3, 1), views(xp.asarray(a), xp.asarray(b)))
    assert_same(difference, x - y)
    assert_same(below, x - y < x)
    assert_same(same, np.broadcast_to(y, x.shape))


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_numbers_of_every_dtype_keep_their_order(device, dtype):
    first, second = {"b": (False, True), "i": (-3, 100), "u": (3, 200), "f": (-1.5, 0.25)}.get(
        dtypes.kind(dtype), (1 - 2j, 0.5 + 3j)
    )
    expr = (Node(SCALAR, dtype), Node(LOAD, float32), Node(SCALAR, dtype), Node(SCALAR, float32))
    numbers = [*scalar_packer(dtype)(first), *scalar_packer(dtype)(second), 7.0]
    results = interpreted(expr, (2, 0, 3), [xp.asarray(np.zeros(3, "f4"))], *numbers)
    for got, value, kind in zip(results, (second, first, 7), (dtype, dtype, float32), strict=True):
        assert_same(got, np.full(3, value, kind))


def test_positions_a_strided_result_and_a_result_over_its_input(device):
    host = random_array((6, 10), float64)
    x = xp.asarray(host)
    view, shape = x[::-1, 1::2], (6, 5)
    expr = (
        *(Node(POSITION, int64), Node(LOAD, float64)),
        *(Node(CAST, float64, (0,)), row("add", float64, 1, 2)),
    )
    own = operand(view, shape)
    planned = interpreter.plan(
        device.target, candidates, expr, (3,), shape, [own], [Operand((-7, 1), 0), own]
    )
    start = device.prepare(planned)
    launch(lambda address: start(address, address), [], [view])
    host[::-1, 1::2] += np.arange(5) - 7 * np.arange(6)[:, None]
    assert_same(x, host)


def test_any_byte_is_a_true_bool_and_a_copy_keeps_it(device):
    stored = np.array([0, 1, 2, 254], np.uint8)
    mask, leaf = xp.asarray(stored).view(bool_), Node(LOAD, bool_)
    (negated,) = interpreted((leaf, row("logical_not", bool_, 0)), (1,), [mask])
    assert_same(negated.view(xp.uint8), (stored == 0).view(np.uint8))
    assert_same(interpreted((leaf,), (0,), [mask])[0].view(xp.uint8), stored)


def test_a_copy_takes_no_instruction(device):
    a, copy = random_array(9, dtypes.int16), Formula("copy", "x1", raw=True)
    for out in interpreted(
        (Node(LOAD, a.dtype), Node(copy, a.dtype, (0,))), (1, 0), [xp.asarray(a)]
    ):
        assert_same(out, a)


def chain(count):
    """x, and `count` times `* number + x`."""
    expr = [Node(LOAD, float64)]
    for last in range(0, 3 * count, 3):
        expr += [Node(SCALAR, float64), row("multiply", float64, last, last + 1)]
        expr.append(row("add", float64, last + 2, 0))
    return tuple(expr)


def plan(expr, results=None, size=5):
    results, dense = results or (len(expr) - 1,), Operand((1,), 8)
    return interpreter.plan(
        HOST, candidates, expr, results, (size,), [dense] * len(results), [dense]
    )


def test_the_longest_program_is_right_and_a_longer_one_is_declined(device):
    count = next(count for count in itertools.count(1) if plan(chain(count + 1)) is None)
    assert count >= 32
    wanted = a = random_array(70, float64)
    for number in (numbers := random_array(count, float64, 1).tolist()):
        wanted = wanted * number + a
    assert_same(*interpreted(chain(count), (3 * count,), [xp.asarray(a)], *numbers), wanted)


def test_every_register_can_be_in_use_but_no_more(device):
    a, results = random_array(70, float64), tuple(range(0, 45, 3))
    outs, wanted = interpreted(chain(14), results, [xp.asarray(a)], *[0.5] * 14), a
    for out in outs:
        assert_same(out, wanted)
        wanted = wanted * 0.5 + a
    assert plan(chain(16), tuple(range(0, 51, 3))) is None


def test_unknown_formulas_and_64_bit_offsets_are_declined():
    leaf = Node(LOAD, float64)
    assert plan((leaf, Node(Formula("add", "x1 + 1"), float64, (0,)))) is None
    assert plan((leaf,), size=2**31) is None
    assert plan((leaf,), size=2**30) is not None


def test_statements_of_the_main_dtypes_share_one_kernel():
    kernels = {
        plan((Node(LOAD, dtype), row(name, dtype, 0, 0))).kernel
        for dtype in (dtypes.int32, int64, float32, float64)
        for name in ("add", "multiply", "maximum", "less")
    }
    assert len(kernels) == 1
