"""Each row of the elementwise table has the right derivative."""

import mpmath
import numpy as np
import pytest
import scipy.special

import rocarray as xp
from rocarray.primitives.elementwise import OPS, rows_of
from tests.gradients import assert_all_close, assert_as_pytorch, differences, ours
from tests.support import assert_close, random_array

pytestmark = pytest.mark.usefixtures("device")

INEXACT = [name for name, op in OPS.items() if "f" in "".join(op.code) and op.result != "bool"]
PYTORCHS_NAMES = {"rint": "round", "fabs": "abs", "imag": "conj"}
#: PyTorch lacks these, or their derivatives. The arguments of the second have no rule.
BY_DIFFERENCES = ["cbrt", "floor_divide", "heaviside", "nextafter"]
SHAPE_PARAMETERS = {"gammainc": 1, "gammaincc": 1, "betainc": 2, "betaincc": 2, "chdtr": 1}
SHAPE_PARAMETERS |= {"chdtrc": 1, "stdtr": 1, "fdtr": 2, "fdtrc": 2}


def inputs(name, dtype="float64"):
    hosts = [random_array(6, dtype, seed) for seed in range(OPS[name].arity)]
    if dtype == "float64" and name.startswith(("log", "sqrt", "pow", "acosh")):
        return [abs(x) + 1.1 for x in hosts]
    return [np.tanh(x) * 0.9 for x in hosts] if name in ("asin", "acos", "atanh") else hosts


def test_every_row_with_an_inexact_result_has_a_pullback():
    assert [name for name in INEXACT if not OPS[name].pullback] == []


@pytest.mark.parametrize("dtype", ["float64", pytest.param("complex128", marks=pytest.mark.slow)])
def test_the_standards_functions(dtype):
    names = [x for x in rows_of("rocarray") if x in INEXACT and x not in BY_DIFFERENCES]
    for name in names:
        theirs = PYTORCHS_NAMES.get(name, name)
        if dtype == "complex128":
            is_ordered = name in ("maximum", "minimum", "fmax", "fmin", "round", "rint")
            if "c" not in "".join(OPS[name].code) or is_ordered:
                continue
            theirs = {"sign": "sgn"}.get(name, name)
        elif name == "imag":
            continue
        assert_as_pytorch(
            lambda m, *x, name=name: getattr(m, name)(*x),
            inputs(name, dtype),
            lambda m, *x, name=theirs: getattr(m, name)(*x),
            note=name,
        )


@pytest.mark.parametrize("name", BY_DIFFERENCES)
def test_those_that_pytorch_lacks(name):
    def function(m, *x):
        return getattr(m, name)(*x)

    hosts = [np.array([-2.3, 0.4, 1.7]), np.array([0.7, -1.5, 0.6])][: OPS[name].arity]
    assert_all_close(ours(function, hosts), differences(function, hosts), 1e-9)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, -1, 1.5, -0.5, -1.5, 2.5])
def test_a_number_as_the_exponent(exponent):
    assert_as_pytorch(lambda _, x: x**exponent, inputs("sqrt"))


def test_corners_are_as_pytorchs():
    def function(m, x, y):
        rectified = xp.nn.relu(x) if m is xp else m.relu(x)
        powers = abs(x) ** abs(y), x**0, x**2
        return abs(x), m.maximum(x, y), m.minimum(x, y), rectified, m.linalg.norm(0 * x), *powers

    assert_as_pytorch(function, [np.array([0.0, 0, 1, -2]), np.array([0.0, 2, 1, -2])], orders=[1])


def test_second_derivatives_where_a_formula_makes_an_exception():
    """PyTorch's own `pow` gives 0 at an exponent of 0, so it gets the functions spelled out."""

    def function(m, x, y):
        return m.logaddexp(x, x * x), m.logaddexp2(y, 0 * x), x**y, m.sinc(y + 0j)

    def spelled_out(m, x, y):
        sums = m.log(m.exp(x) + m.exp(x * x)), m.log2(m.exp2(y) + 1)
        return *sums, m.exp(y * m.log(x)), 1 - (np.pi * y + 0j) ** 2 / 6

    assert_as_pytorch(function, [np.array([1.0, 2.0]), np.zeros(2)], spelled_out)


def test_equal_infinities_share_the_gradient_of_logaddexp():
    x = xp.asarray([-np.inf, np.inf])
    assert [g.tolist() for g in xp.vjp(xp.logaddexp, x, x)[1](xp.ones(2))] == [[0.5, 0.5]] * 2


@pytest.mark.parametrize("places", [[0.0, 1, 2, 3], [0.0, 1, 2.5, 3]])
def test_gradient_by_its_coordinates(places):
    def function(m, f, x):
        return m.gradient(f, x)

    hosts = [np.array([1.0, 4, -2, 3]), np.array(places)]
    assert_all_close(ours(function, hosts), differences(function, hosts), 1e-9)


def test_the_activations():
    import torch.nn.functional as F

    def function(m, x, y):
        nn = xp.nn if m is xp else F
        gated = nn.swiglu(x, y) if m is xp else F.silu(x) * y
        plain = [getattr(nn, name)(x) for name in ("relu", "sigmoid", "silu", "gelu")]
        return *plain, nn.leaky_relu(x, 0.2), nn.elu(x, 0.7), nn.gelu(x, approximate="tanh"), gated

    assert_as_pytorch(function, [3 * x for x in inputs("add")])


def test_activations_of_huge_halves_have_finite_gradients():
    x = xp.asarray([-6e4, 6e4], dtype=xp.float16)
    for function in (xp.nn.silu, xp.nn.gelu, lambda x: xp.nn.gelu(x, "tanh")):
        assert xp.vjp(function, x)[1](xp.ones_like(x))[0].tolist() == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("name", rows_of("special"))
def test_the_special_functions(name):
    hosts = [np.random.default_rng(n).uniform(0.1, 0.9, 5) for n in range(OPS[name].arity)]
    fixed = hosts[: SHAPE_PARAMETERS.get(name, 0)]

    def function(m, *x):
        return getattr(xp.special if m is xp else scipy.special, name)(*map(m.asarray, fixed), *x)

    free = hosts[len(fixed) :]
    assert_all_close(ours(function, free), differences(function, free), 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (xp.special.digamma, mpmath.digamma, [-7.3, -0.5, 1e-3, 11.9, 12.1, 1e6]),
        (xp.special.erfcx, lambda x: mpmath.exp(x**2) * mpmath.erfc(x), [-3, 0, 7.9, 8.1, 1e6]),
        (xp.special.exprel, lambda x: mpmath.expm1(x) / x, [-30, -0.51, 1e-9, 0.49, 30]),
        (xp.special.log_ndtr, lambda x: mpmath.log(mpmath.ncdf(x)), [-1e3, -40, 0, 5]),
        (xp.sinc, mpmath.sincpi, [1e-9, 0.31, 0.33, 40.25]),
    ],
)
def test_derivatives_whose_plain_formulas_cancel(function, exact, points):
    with mpmath.workdps(60):
        expected = [float(mpmath.diff(exact, mpmath.mpf(x))) for x in points]
    found = xp.grad(lambda x: function(x).sum())(xp.asarray(points, dtype=xp.float64))
    np.testing.assert_allclose(found.get(), expected, rtol=1e-12)


def test_a_shape_parameter_raises():
    with pytest.raises(NotImplementedError, match=r"grad: gammainc has no derivative.*custom_vjp"):
        xp.grad(lambda a: xp.special.gammainc(a, 1.0))(2.0)


def test_what_where_leaves_out_gives_no_nan():
    found = xp.grad(lambda x: xp.sqrt(x, where=x > 0).sum())(xp.asarray([-1.0, 0, 4]))
    assert found.tolist() == [0, 0, 0.25]


def test_a_half_precision_gradient_is_summed_in_float32():
    x, b = random_array((4096, 3), "float16"), random_array(3, "float16")
    found = xp.grad(lambda b: xp.sin(xp.asarray(x) * b).sum(dtype=xp.float32))(xp.asarray(b))
    slopes = np.cos((x * b).astype(float)).astype(np.float16)
    assert_close(found, (slopes * x.astype(float)).sum(0), np.float16, 1)
