"""A vectorized function gives what NumPy's gives by calling it on each element."""

import cmath
import functools
import importlib
import itertools
import math

import numpy as np
import pytest
import scipy.special

import rocarray as xp
from tests.support import assert_same

REALS = np.linspace(-3, 3, 41) + 0.013
WHOLES = np.arange(1, 42)
COEFFICIENTS = [2.0, -1, 0.5]


def branches(x, n):
    if x < -2 or n in (7, 30):
        return -1.0
    if -1 < x <= 1 and n % 3:
        y = math.sin(x) * max(x, 0.25, -x)
    elif not n & 1:
        y = np.hypot(x, n) if x > 0 else scipy.special.erf(x)
    else:
        y = abs(x) ** 0.5 + 2**-n + n**-2
    return y + (x > 0) * 3 + round(x) + math.floor(x) + math.log(n, 3) + (n % 4 or 9)


def loops(x, n):
    total, a, b = 0, 0, 1
    for i in range(n, -3, -(n % 3) - 1):
        if i == 5:
            continue
        for j in range(3):
            a, b = b, (a + b + j) % 1000
        total += a / 7
        if total > 900:
            break
    else:
        total = -total
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        total += x
        if n > 1000:
            return 0.5
    return total + k if (k := x * 2) > 1 else total


def escape_time(x, n):
    z, c = 0, complex(x / 2, n / 50)
    for count in range(60):  # noqa: B007
        z = z * z + c
        if z.real**2 + z.imag**2 > 4:
            break
    return count, cmath.exp(z / 99).conjugate()


def horner(x, coefficients=COEFFICIENTS, *, scale=1):
    total = 0
    for each in coefficients:
        total = total * x + each
    return total * scale


def calls(x, n):
    total = horner(x, scale=n) + horner(n, (x, 1)) + sum(divmod(n, 4))
    for i in range(len(COEFFICIENTS)):
        total += COEFFICIENTS[i] * np.add(x, i) if x is not None else 0
    for i, (a, b) in enumerate(zip(COEFFICIENTS[1:], (x, n), strict=True)):
        total += i * a * np.clip(b, 3, 9)
    return total


def assert_as_numpy(function, *hosts, **options):
    results = xp.vectorize(function, **options)(*map(xp.asarray, hosts))
    wanted = np.vectorize(function, **options)(*hosts)
    if not isinstance(wanted, tuple):
        results, wanted = [results], [wanted]
    for ours, theirs in zip(results, wanted, strict=True):
        np.testing.assert_allclose(ours.get(), theirs, rtol=1e-13, strict=True)


@pytest.mark.parametrize("function", [branches, loops, escape_time, calls])
def test_a_function_gives_numpys_results(function, device):
    assert_as_numpy(function, REALS[:, None], WHOLES)


def test_narrow_integers_do_not_wrap_on_the_way():
    values = np.array([1, 200, 255], np.uint8)
    assert_as_numpy(lambda a, b: (a + b) // 2, values, values[:, None])
    assert_as_numpy(lambda a: (a > 1) + (a > 200) - 0.5, values)
    assert_as_numpy(lambda a: (a + a) * 0.5 + (a + np.True_), values > 1)


def test_the_dtype_holds_every_branch_unless_otypes_is_given():
    relu, host = (lambda x: x if x > 0 else 0), REALS.astype(np.float32)
    assert_same(xp.vectorize(relu)(host), np.maximum(host, 0))
    assert_as_numpy(relu, REALS, otypes="h")


def test_a_dtype_converts():
    function = xp.vectorize(lambda x: xp.float32(x) / 3 + xp.special.expit(np.float32(0)))
    assert_same(function(REALS), REALS.astype(np.float32) / 3 + 0.5)


def test_numbers_keywords_excluded_arguments_and_decorators():
    @xp.vectorize(otypes=[float], excluded={"coefficients"})
    def ours(x, coefficients, scale):
        """Mine."""
        return horner(x, coefficients, scale=scale)

    assert (ours.__name__, ours.__doc__) == ("ours", "Mine.")
    for coefficients in ([1, 2], [1, 3]):
        result = ours(REALS, coefficients=coefficients, scale=2)
        assert_same(result, np.polyval(coefficients, REALS) * 2)
    assert_same(xp.vectorize(functools.partial(max, 2.0))(3), np.array(3.0))


def test_what_it_reads_outside_is_read_at_each_call():
    shift, table, mean = 1.0, [2.0], xp.asarray(0.5)
    function = xp.vectorize(lambda x: (x + shift) * table[0] - mean)
    assert_same(function(REALS), (REALS + 1) * 2 - 0.5)
    shift = 3.0
    assert_same(function(REALS), (REALS + 3) * 2 - 0.5)
    table[0], mean[...] = 4.0, 7
    assert_same(function(REALS), (REALS + 3) * 4 - 7)


def test_lambdas_on_one_line_are_told_apart():
    pair = (lambda x: x + 1, lambda x: x * 3, (lambda k: lambda x: x - k)(5))
    assert [int(xp.vectorize(each)(2)) for each in pair] == [3, 6, -3]


def test_it_is_one_launch_with_its_neighbours_and_no_transfer():
    function, x = xp.vectorize(lambda x: x if x > 0 else -2 * x), xp.asarray(REALS)
    with xp.profile() as profile:
        xp.evaluate(result := function(x + 1) * 2)
    assert (len(profile.launches), len(profile.transfers)) == (1, 0)
    assert_same(result, np.where(REALS + 1 > 0, REALS + 1, -2 * (REALS + 1)) * 2)


def recursive(n):
    return 1 if n < 2 else n * recursive(n - 1)


def partial_return(n):  # noqa: RET503
    if n > 0:
        return 1


def partial_name(n):
    if n > 0:
        y = 1
    return y


def raising(n):
    if n < 0:
        raise ValueError
    return n


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (recursive, r"recursive\(n - 1\).*calls itself"),
        (partial_return, "must return a value on every path"),
        (partial_name, r"line \d+ of partial_name: y does not hold a number on every path"),
        (raising, "a kernel has no Raise"),
        (lambda n: COEFFICIENTS[n], "index must be the same for all elements.*take"),
        (lambda n: n + np.random.random(), "call of random has no translation"),
        (lambda n: print(n), "call of print has no translation"),
        (lambda n: math.remainder(n, 2), "call of remainder has no translation"),
        (lambda n: "odd" if n % 2 else "even", "every path must give a number"),
        (lambda n: n * 1j < 2, "complex numbers have no order"),
        (lambda n: None, "a number is needed here, not NoneType"),
        (eval("lambda n: n"), "source of <lambda> is not at hand"),
    ],
)
def test_what_has_no_translation_is_refused(function, message):
    with pytest.raises(TypeError, match=f"^vectorize: .*{message}"):
        xp.vectorize(function)(WHOLES)


def test_a_file_that_was_edited_since_is_refused(tmp_path, monkeypatch):
    (path := tmp_path / "edited_module.py").write_text("def f(x):\n    return x + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    function = importlib.import_module("edited_module").f
    path.write_text("def f(x):\n    return x - 1\n")
    with pytest.raises(TypeError, match="has changed since"):
        xp.vectorize(function)(1)


def test_a_while_meets_its_tolerance_on_single_precision():
    def newton_steps(a):
        x, steps = a, 0
        while abs(x * x - a) > 1e-10 and steps < 99:
            x, steps = (x + a / x) / 2, steps + 1
        return steps

    host = np.float32([2, 3, 10])
    assert_same(xp.vectorize(newton_steps, "f")(host), np.vectorize(newton_steps, "f")(host))


def test_a_long_range_may_read_a_fixed_index():
    def iterated(x):
        for _ in range(1000):
            x = x / COEFFICIENTS[0] + x * COEFFICIENTS[2] + 1
        return x

    assert_same(xp.vectorize(iterated)(WHOLES), np.vectorize(iterated)(WHOLES))


def test_integers_that_only_python_can_hold_raise():
    def factorial(n):
        product = 1
        for k in range(1, n + 1):
            product *= k
        return product

    assert_as_numpy(factorial, np.array([3, 20]), otypes=[float])
    with pytest.raises(OverflowError, match="outgrew 64 bits"):
        xp.vectorize(factorial, [float])(xp.asarray([3, 21]))
    scaled = xp.vectorize(lambda x, k: x * 10**k)
    assert scaled(1.5, [0, 2]).tolist() == [1.5, 150]
    with pytest.raises(ValueError, match="negative power"):
        scaled(1.5, [2, -1])
    with pytest.raises(TypeError, match="both uint64 and int64"):
        xp.vectorize(lambda a, b: a % b)(xp.asarray([2**63 + 5]), 10)


def test_an_integer_divided_by_zero_raises():
    for function in (lambda a, b: a // b, lambda a, b: a % b):
        with pytest.raises(ZeroDivisionError, match="test the divisor"):
            xp.vectorize(function)(xp.asarray([7, 7]), xp.asarray([2, 0]))
    guarded = xp.vectorize(lambda a, b: (a // b if b else -1) + (b != 0 and a % b))
    assert guarded(xp.asarray([7, 7]), xp.asarray([2, 0])).tolist() == [4, -1]


def by_case(case, a, b):
    """Each operation that can overflow, in one kernel."""
    if case < 4:
        return a + b if case == 0 else a - b if case == 1 else a * b if case == 2 else a // (b or 1)
    if case < 7:
        return -a if case == 4 else abs(a) if case == 5 else ~a
    if case < 10:
        return a ** (b % 70) if case == 7 else a << b % 200 if case == 8 else a >> b % 200
    return math.gcd(a, b) if case == 10 else math.lcm(a, b)


@pytest.mark.parametrize("dtype", [np.int64, pytest.param(np.uint64, marks=pytest.mark.slow)])
def test_an_integer_is_pythons_or_raises(dtype):
    limits, function = np.iinfo(dtype), xp.vectorize(by_case, [dtype])
    sizes = [
        0,
        1,
        2,
        3,
        40,
        63,
        64,
        113,
        3037000499,
        3037000500,
        2**32,
        2**63 - 1,
        2**63,
        2**64 - 1,
    ]
    edges = {x for size in sizes for x in (size, -size) if limits.min <= x <= limits.max}
    for given in itertools.product(range(12), edges, edges):
        arrays = [xp.asarray([each], dtype) for each in given]
        if limits.min <= (exact := by_case(*given)) <= limits.max:
            assert function(*arrays).tolist() == [exact], given
        else:
            with pytest.raises(OverflowError, match="outgrew 64 bits"):
                function(*arrays)


def doubles_until_it_passes(limit):
    x = 1
    while x <= limit:
        x *= 2  # wrapped, it would come to 0 and stay there
    return x > 0


@pytest.mark.parametrize(
    ("function", "good", "bad", "dtype", "error"),
    [
        (lambda a: a + a, 127, 128, "uint8", OverflowError),
        (lambda a: a * a % 7 + 0.5, 2**31, 2**40, "int64", OverflowError),
        (doubles_until_it_passes, 99, 2**62, "int64", OverflowError),
        (lambda a: (a if a > 1 else -1) * 0.5, 2, 1, "uint64", OverflowError),
        (lambda a: 8 >> a, 2, -1, "int64", ValueError),
        (math.floor, -(2.0**63), 2.0**63, "float64", OverflowError),
        (math.floor, -1.5, math.nan, "float64", ValueError),
    ],
)
def test_no_integer_wraps_on_its_way(function, good, bad, dtype, error):
    assert_as_numpy(function, np.array([good, good], dtype))
    with pytest.raises(error, match=r"^vectorize: "):
        xp.vectorize(function)(np.array([good, bad], dtype))


def test_integers_that_cannot_overflow_are_not_checked():
    function = xp.vectorize(lambda a: (a * a + 1) % 1000 if a > 0 else a // 2)
    x = xp.asarray(host := np.int32([-5, 2**31 - 1]))
    with xp.profile() as profile:
        xp.evaluate(result := function(x))
    assert (len(profile.launches), len(profile.transfers)) == (1, 0)
    assert result.tolist() == [*map(function.pyfunc, host.tolist())]


def test_under_jit_an_overflow_raises_at_the_next_wait(device):
    square = xp.vectorize(lambda a: a * a)
    jitted = xp.jit(lambda a: square(a) + 1)
    for _ in range(3):
        assert jitted(xp.asarray([3, 4])).tolist() == [10, 17]
        with pytest.raises(OverflowError, match="outgrew 64 bits"):
            jitted(xp.asarray([3, 2**32])).tolist()


def test_under_grad_a_float_result_raises_and_an_integer_one_is_a_constant():
    x, whole = xp.asarray([-1.5, 2.5]), xp.vectorize(math.floor)
    with pytest.raises(NotImplementedError, match="vectorize has no derivative"):
        xp.grad(lambda x: xp.vectorize(abs)(x).sum())(x)
    assert xp.grad(lambda x: (x * whole(x)).sum())(x).tolist() == [-2, 2]
