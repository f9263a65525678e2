"""Every row of the table, in every dtype, against NumPy."""

import inspect
import itertools

import mpmath
import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from rocarray.primitives import elementwise
from rocarray.primitives.elementwise import rows_of
from rocarray.tools import stubs
from tests.support import assert_same, compile_together, eps, exact, random_array

ROWS = rows_of("rocarray")
STANDARD = """abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
bitwise_invert bitwise_or bitwise_right_shift bitwise_xor ceil conj copysign cos cosh divide equal
exp expm1 floor floor_divide greater greater_equal hypot imag isfinite isinf isnan less less_equal
log log1p log2 log10 logaddexp logical_and logical_not logical_or logical_xor maximum minimum
multiply negative nextafter not_equal positive pow real reciprocal remainder round sign signbit sin
sinh square sqrt subtract tan tanh trunc""".split()  # noqa: SIM905
FROM_NUMPY = """bitwise_count cbrt deg2rad exp2 fabs fmax fmin fmod gcd heaviside lcm logaddexp2
rad2deg rint"""
INTEGERS = [dtype for dtype in dtypes.ALL if dtypes.kind(dtype) in "biu"]
REALS = [dtype for dtype in dtypes.ALL if dtypes.kind(dtype) == "f"]
#: IEEE 754 leaves the sign of max(0, -0) open, and NumPy's depends on the processor.
EITHER_ZERO = ("maximum", "minimum", "fmax", "fmin")


def test_the_table_is_the_standards_list_and_some_of_numpys():
    assert sorted(ROWS) == sorted(STANDARD + FROM_NUMPY.split())
    for name, op in ROWS.items():
        parameters = inspect.signature(getattr(xp, name)).parameters
        required = [each.name for each in parameters.values() if each.default is each.empty]
        assert required == [["x"], ["x1", "x2"]][op.arity - 1]


def test_no_two_rows_share_a_name():
    tables = (elementwise.standard, elementwise.special, elementwise.activations)
    assert len(elementwise.OPS) == sum(len(table.ROWS) for table in tables)


def test_the_generated_files_are_current():
    for path, text in stubs.texts().items():
        assert path.read_text() == text, "run `python -m rocarray.tools.stubs`"


def rows_for(dtype):
    return [op for op in ROWS.values() if dtypes.kind(dtype) in "".join(op.code)]


def pairs(edges, dtype, extra):
    """Every pair of edge values, then random ones."""
    with np.errstate(all="ignore"):
        first, second = np.array(list(itertools.product(edges, edges)), dtype).T
    return np.concatenate([first, extra[0]]), np.concatenate([second, extra[1]])


def run_rows(device, ops, inputs):
    def work():
        arrays = [xp.asarray(each) for each in inputs]
        return [getattr(xp, op.name)(*arrays[: op.arity]) for op in ops]

    compile_together(device, work)
    return zip(ops, work(), strict=True)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_rows_are_exact(device, dtype):
    edges = [False, True]
    if dtype != xp.bool:
        allowed, bits = dtypes.integer_range(dtype), 8 * dtype.itemsize
        wanted = (allowed[0], allowed[-1], -7, -2, -1, 0, 1, 2, 3, bits - 1, bits)
        edges = [each for each in wanted if each in allowed]
    a, b = pairs(edges, dtype, random_array((2, 300), dtype))
    for op, result in run_rows(device, rows_for(dtype), (a, b)):
        usable = b >= 0 if op.name == "pow" else slice(None)  # NumPy refuses negative powers
        with np.errstate(all="ignore"):
            expected = op.reference(*(a[usable], b[usable])[: op.arity])
        assert result.dtype == expected.dtype, op.name
        np.testing.assert_array_equal(result.get()[usable], expected, err_msg=op.name)


def real_inputs(dtype):
    info = dtypes.float_info(dtype)
    ends = [float(each) for each in (info.max, info.smallest_normal, info.smallest_subnormal)]
    sizes = [0.0, 0.5, 1.0, 1.5, 2.5, 3.0, np.inf, *ends]
    rng = np.random.default_rng(1)
    spread = rng.standard_normal((2, 700)) * 10.0 ** rng.integers(-3, 3, (2, 700))
    return pairs([np.nan, *sizes, *(-size for size in sizes)], dtype, spread.astype(dtype))


def real_reference(op, inputs):
    """Exact operations in the precision of the arithmetic; the others in a better one."""
    dtype = inputs[0].dtype
    if op.name == "nextafter":
        return op.reference(*inputs)
    approximate = op.ulps and op.name != "floor_divide"
    precision = np.longdouble if approximate else dtypes.widened(dtype)
    return op.reference(*(exact(each).astype(precision) for each in inputs))


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_real_rows_are_within_their_ulps(device, dtype):
    inputs = real_inputs(dtype)
    info = dtypes.float_info(dtype)
    for op, result in run_rows(device, rows_for(dtype), inputs):
        with np.errstate(all="ignore"):
            reference = real_reference(op, inputs[: op.arity])
            if reference.dtype == bool:
                np.testing.assert_array_equal(result.get(), reference, err_msg=op.name)
                continue
            got, rounded = exact(result.get()), exact(exact(reference).astype(dtype))
            size = np.abs(rounded)
            if op.name.startswith("logaddexp"):  # its two terms cancel near 0, as they do in NumPy
                size = np.maximum(size, 1)
            unit = 2.0 ** np.floor(np.log2(np.maximum(size, float(info.smallest_normal))))
            ulps = min(op.ulps, 1) if dtype in dtypes.HALVES else op.ulps
            good = np.abs(got - reference) <= ulps * unit * eps(dtype)
        good = np.where(np.isfinite(rounded), good, False) | (got == rounded)
        good |= np.isnan(got) & np.isnan(rounded)
        if op.name not in EITHER_ZERO:
            good &= (reference != 0) | (np.signbit(got) == np.signbit(rounded))
        assert result.dtype == dtype, op.name
        wrong = [(inputs[0][i], inputs[1][i], got[i], rounded[i]) for i in np.flatnonzero(~good)]
        assert not wrong, op.name


@pytest.mark.parametrize("dtype", [xp.complex64, xp.complex128], ids=str)
def test_complex_rows_are_close(device, dtype):
    scales = 10.0 ** np.random.default_rng(2).uniform(-3, 0.7, (2, 500))
    inputs = (random_array((2, 500), dtype) * scales).astype(dtype)
    inputs[1, :50] = inputs[0, :50]
    inputs[1].real[50:100] = inputs[0].real[50:100]
    for op, result in run_rows(device, rows_for(dtype), inputs):
        expected = op.reference(*inputs.astype(np.clongdouble)[: op.arity])
        if expected.dtype == bool:
            np.testing.assert_array_equal(result.get(), expected, err_msg=op.name)
            continue
        assert result.dtype == op.reference(*inputs[: op.arity]).dtype, op.name
        # exp(w log z) multiplies the error of the logarithm by the size of the exponent.
        growth = 1 + np.abs(inputs[1] * np.log(inputs[0])) if op.name == "pow" else 1
        allowed = 8 * eps(dtype) * np.abs(expected) * growth
        assert np.all(np.abs(result.get() - expected) <= allowed), op.name


COMPLEX_FUNCTIONS = "sqrt exp log sin cos sinh cosh asin acos atan asinh acosh atanh".split()  # noqa: SIM905


@pytest.mark.parametrize("dtype", [xp.complex64, xp.complex128], ids=str)
def test_complex_special_values_and_branch_cuts_follow_c99(device, dtype):
    parts = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0, np.inf, -np.inf, np.nan]
    z = np.array([complex(re, im) for re in parts for im in parts], dtype)
    for op, result in run_rows(device, [ROWS[name] for name in COMPLEX_FUNCTIONS], [z]):
        with np.errstate(all="ignore"):
            expected = op.reference(exact(z))
        got = result.get()
        for mine, theirs in ((got.real, expected.real), (got.imag, expected.imag)):
            # Where a part of the argument is not finite, C99 leaves many signs open.
            np.testing.assert_allclose(abs(mine), abs(theirs), 8 * eps(dtype), err_msg=op.name)
            signed = np.isfinite(z) & ~np.isnan(theirs)
            assert np.array_equal(np.signbit(mine[signed]), np.signbit(theirs[signed])), op.name


@pytest.mark.parametrize(
    "name", ["sqrt", "log", "log1p", "expm1", "asinh", "acos", "atanh", "tanh"]
)
def test_complex_functions_neither_overflow_nor_cancel(device, name):
    z = np.array([3e38 + 3e38j, 1e-40 + 2e-40j, 1e-8 - 1e-9j, 1 + 1e-30j, 0.6 + 0.8j], np.complex64)
    z = z[1:] if name in ("expm1", "tanh") else z
    with mpmath.workdps(120):
        expected = np.array([complex(getattr(mpmath, name)(mpmath.mpc(each))) for each in exact(z)])
    errors = np.abs(getattr(xp, name)(xp.asarray(z)).get() - expected)
    assert np.all(errors <= 8 * eps(xp.float32) * np.abs(expected) + 3e-45)


@pytest.mark.parametrize("source", dtypes.ALL, ids=str)
def test_astype_between_all_dtypes(device, source):
    host = random_array(300, source)
    if dtypes.kind(source) in "fc":
        host = (exact(host) * 30).clip(-127, 127).astype(source)
    goals = [d for d in dtypes.ALL if dtypes.kind(source) != "c" or dtypes.kind(d) in "bc"]

    def work():
        return [xp.astype(xp.asarray(host), goal) for goal in goals]

    compile_together(device, work)
    for goal, result in zip(goals, work(), strict=True):
        with np.errstate(over="ignore"):
            # C leaves a negative float's conversion to an unsigned type open; we wrap.
            wraps = dtypes.kind(source) == "f" and dtypes.kind(goal) == "u"
            assert_same(result, (host.astype(np.int64) if wraps else exact(host)).astype(goal))


@pytest.mark.parametrize("half", dtypes.HALVES, ids=str)
def test_every_half_converts_exactly_and_ties_round_to_even(device, half):
    with np.errstate(all="ignore"):
        every = np.arange(2**16, dtype=np.uint16).view(half)
        wide = every.astype(np.float32)
        assert_same(xp.astype(xp.asarray(every), xp.float32), wide)
        ties = ((exact(wide)[:-1] + exact(wide)[1:]) / 2).astype(np.float32)
        near = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        assert_same(xp.astype(xp.asarray(near), half), near.astype(half))


def test_float64_rounds_to_float16_once(device):
    just_above_a_tie = np.array([1 + 2.0**-11 + 2.0**-40, -(1 + 3 * 2.0**-11 - 2.0**-40)])
    result = xp.astype(xp.asarray(just_above_a_tie), xp.float16)
    assert_same(result, np.array([1 + 2.0**-10, -(1 + 2.0**-10)], np.float16))


def test_floats_beyond_an_integer_dtype_saturate(device):
    x = xp.asarray([np.nan, np.inf, -np.inf, 3e9, -2.9], dtype=xp.float32)
    assert_same(xp.astype(x, xp.int32), np.array([0, 2**31 - 1, -(2**31), 2**31 - 1, -2], np.int32))


def test_dropping_an_imaginary_part_warns(device):
    with pytest.warns(np.exceptions.ComplexWarning, match="astype"):
        assert_same(xp.astype(xp.asarray([1 + 2j]), xp.float64), [1.0])
