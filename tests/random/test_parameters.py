"""Parameters, sizes and dtypes of the distributions, and what NumPy refuses."""

import itertools
import math

import numpy as np
import pytest

import rocarray as xp
from tests.random.test_distributions import CONTINUOUS, DISCRETE, listed
from tests.support import assert_same

ORDINARY = listed(CONTINUOUS | DISCRETE, first_only=True)
SPECIAL = (-math.inf, -1, 0, 1e-300, 0.5, 1, 2, 1e19, math.inf, math.nan)
#: The places of parameters that are integers.
WHOLE = {"binomial": (0,), "hypergeometric": (0, 1, 2)}


def fresh():
    return xp.random.default_rng(5, device="cpu")


def on_cpu(x):
    return xp.asarray(x, device="cpu")


def outcome(method, given):
    """The error's type, or else whether the draws are NaN."""
    try:
        with np.errstate(all="ignore"):
            return bool(np.isnan(np.asarray(method(*given, size=2))).any())
    except (ValueError, OverflowError) as error:
        return type(error)


@pytest.mark.parametrize("legacy", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "ordinary"), ORDINARY, ids=[name for name, _ in ORDINARY])
def test_special_values_raise_as_in_numpy_and_otherwise_end(name, ordinary, legacy):
    ours = xp.random.RandomState(1, device="cpu") if legacy else fresh()
    numpys = np.random.RandomState(1) if legacy else np.random.default_rng(1)
    for place, value in itertools.product(range(len(ordinary)), SPECIAL):
        if place in WHOLE.get(name, ()) and not isinstance(value, int):
            continue
        given = [*ordinary[:place], value, *ordinary[place + 1 :]]
        found = outcome(getattr(ours, name), given)
        # NumPy's older functions loop for ever, or overflow unchecked, on some of these.
        is_safe = not legacy or name not in ("negative_binomial", "vonmises", "zipf")
        expected = outcome(getattr(numpys if is_safe else np.random.default_rng(1), name), given)
        if isinstance(expected, type) or math.isfinite(value) or math.isnan(value):
            assert found == expected, given
        else:
            assert not isinstance(found, type), given
        for convert in (np.array, on_cpu)[: 1 if legacy else 2]:
            given[place] = convert([ordinary[place], value])
            assert outcome(getattr(ours, name), given) == found, given


def test_a_parameter_may_be_any_array():
    def draws(shape, scale, size=None):
        return fresh().gamma(shape, scale, size)

    shapes, scales = np.array([[1], [2], [3]]), np.array([0.5, 4.0])
    expected = draws(*np.broadcast_arrays(shapes * 1.0, scales)).get()
    assert_same(draws(shapes.tolist(), on_cpu(scales.astype("e"))), expected)
    assert_same(draws(on_cpu(shapes[::-1].astype("B"))[::-1], tuple(scales)), expected)
    assert_same(draws(on_cpu(np.tile(shapes.T, (2, 1)) * 1.0).T, scales), expected)
    assert_same(draws(on_cpu([2.0]), on_cpu(4), (3, 2)), draws(2, 4, (3, 2)).get())


@pytest.mark.parametrize(("name", "given"), ORDINARY, ids=[name for name, _ in ORDINARY])
def test_sizes_are_numpys(name, given):
    ours, numpys = (getattr(rng, name) for rng in (fresh(), np.random.default_rng()))
    for size, shape in itertools.product((None, (), 0, (3, 2)), ((), (2,), (0,))):
        arrays = [np.full(shape, x) for x in given]
        try:
            expected = np.asarray(numpys(*arrays, size=size))
        except ValueError:
            with pytest.raises(ValueError, match=f"{name}: .*broadcast"):
                ours(*arrays, size=size)
        else:
            found = ours(*arrays, size=size)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize("size", [300, 1 << 16])
@pytest.mark.parametrize("dtype", [xp.bool, xp.int8, xp.uint16, xp.int32, xp.uint64, xp.float32])
def test_counts_stop_at_the_dtypes_largest(dtype, size):
    most = {"b": 1, "f": 2**62}.get(np.dtype(dtype).kind) or min(np.iinfo(dtype).max, 2**62)
    for name, *given in (("poisson", 1), ("poisson", 125), ("binomial", 65540, 0.9999)):
        wide, narrow = (getattr(fresh(), name)(*given, size, each) for each in (xp.int64, dtype))
        assert_same(narrow, np.minimum(wide.get(), most).astype(dtype))


def test_other_dtypes_are_rounded_from_the_nearest_precision():
    assert_same(fresh().gamma(2, 9, 50, xp.float16), fresh().gamma(2, 9, 50, "f").get().astype("e"))
    assert_same(fresh().gamma(2, 9, 50, xp.int32), fresh().gamma(2, 9, 50).get().astype("i"))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *[("poisson", (lam,)) for lam in (0.0, 1e-20, 0.7, 19.999)],
        *[("binomial", each) for each in ((1, 0.5), (39, 0.5), (9, 0.8), (7, 1.0), (0, 0.3))],
        ("binomial", (2**63 - 1, 1e-18)),
    ],
    ids=str,
)
def test_a_table_gives_the_draws_of_a_search(device, name, given):
    tabled, searched = (xp.random.default_rng(1) for _ in range(2))
    size = (1 << 16) + 1
    expected = getattr(searched, name)(*[np.array([x]) for x in given], size).get()
    with xp.profile() as profile:
        assert_same(getattr(tabled, name)(*given, size), expected)
    assert any("variates_tabled" in str(each) for each in profile.launches)
    assert tabled.bit_generator.state == searched.bit_generator.state


def test_standard_gamma_fills_out_even_if_that_holds_its_shapes():
    shapes = np.arange(1.0, 601)
    expected = fresh().standard_gamma(shapes).get()
    x = on_cpu(shapes)
    assert fresh().standard_gamma(x, out=x) is x
    assert_same(x, expected)
    fresh().standard_gamma(shapes, out=x[::-1])
    assert_same(x, expected[::-1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda rng: rng.poisson(None), TypeError, "poisson: expected an array or a number"),
        (lambda rng: rng.poisson("3"), TypeError, "poisson: expected an array or a number"),
        (lambda rng: rng.gamma([1j]), TypeError, "shape must be real"),
        (lambda rng: rng.gamma(1, dtype=xp.complex64), TypeError, "dtype must be a real one"),
        (lambda rng: rng.standard_gamma(1, dtype=xp.float16), TypeError, "float32 or float64"),
        (lambda rng: rng.standard_gamma([1, 2], out=on_cpu([0.0])), ValueError, "broadcast"),
        (lambda rng: rng.beta([1, 2], [1, 2, 3]), ValueError, "beta: shapes"),
        (lambda rng: rng.binomial([1.5], 0.5), TypeError, "n must hold whole numbers"),
        (lambda rng: rng.binomial(2**63, 0.5), OverflowError, r"less than 2\*\*63"),
        (lambda rng: rng.binomial(np.uint64([2**63]), 0.5), ValueError, "n must be from 0"),
        (lambda rng: rng.binomial(math.nan, 0.5), ValueError, "n must be 0 or more"),
        (lambda rng: rng.hypergeometric(2**62, 1, 1), ValueError, r"less than 2\*\*62"),
        (lambda rng: rng.uniform(0, 1e39, dtype=xp.float32), OverflowError, "finite"),
        (lambda rng: rng.multinomial(-1, [1]), ValueError, "n must be 0 or more"),
        (lambda rng: rng.multinomial(1, []), ValueError, "a last axis"),
        (lambda rng: rng.multinomial(1, 0.5), ValueError, "a last axis"),
        (lambda rng: rng.multinomial(1, [0.5, math.nan]), ValueError, r"in \[0, 1\]"),
        (lambda rng: rng.multinomial(1, [0.6, 0.6, 0]), ValueError, "more than 1"),
        (lambda rng: rng.dirichlet([[1, 2]]), ValueError, "one axis"),
        (lambda rng: rng.dirichlet([1, -1]), ValueError, "negative"),
        (lambda rng: rng.multivariate_normal(0, [[1]]), ValueError, "one axis"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1]]), ValueError, "must be 2 x 2"),
        (lambda rng: rng.multivariate_normal([0], [[1]], method="lu"), ValueError, "method"),
        (lambda rng: rng.multivariate_normal([0], [[1]], 1, "no"), ValueError, "check_valid"),
        (
            lambda rng: rng.multivariate_normal([0], [[0]], method="cholesky"),
            np.linalg.LinAlgError,
            "not positive definite",
        ),
        (lambda rng: rng.multivariate_hypergeometric([1, 2], 4), ValueError, "sum"),
        (lambda rng: rng.multivariate_hypergeometric([1, -2], 0), ValueError, "colors must"),
        (lambda rng: rng.multivariate_hypergeometric([2**62] * 4, 0), ValueError, "add up"),
        (lambda rng: rng.multivariate_hypergeometric([1], [1]), ValueError, "one integer"),
        (lambda rng: rng.permuted([1, 2], axis=1), IndexError, "permuted: axis 1"),
        (lambda rng: rng.permuted([1, 2], out=on_cpu([1])), ValueError, "out has the shape"),
        (lambda rng: rng.permuted([1.5], out=on_cpu([1])), TypeError, "cannot hold"),
        (lambda rng: rng.spawn(-1), ValueError, "must not be negative"),
        (lambda rng: rng.bytes(1.5), TypeError, "length must be an integer"),
    ],
)
def test_bad_arguments(call, error, message):
    rng = fresh()
    with pytest.raises(error, match=message):
        call(rng)
    assert rng.bit_generator.state == fresh().bit_generator.state
