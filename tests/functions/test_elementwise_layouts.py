"""Every arrangement of the elementwise kernel, at sizes around its packs, waves and tiles."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.compiler.indexing import magic_divisor
from rocarray.core import evaluation
from rocarray.core.terms import Scalar
from rocarray.functions.trees import term
from tests.support import assert_same, compile_together, random_array

DTYPES = [xp.int8, xp.float16, xp.float32, xp.complex128]
PAIRS = {
    "contiguous": [((n,), (n,), lambda a, b: (a, b)) for n in (0, 1, 15, 17, 65, 1023, 4097)],
    "offset": [((5000,), (5000,), lambda a, b, k=k: (a[k:], b[:-k])) for k in (1, 4, 16)],
    "stepped": [((9000,), (3000,), lambda a, b: (a[::3], b[::-1]))],
    "row": [((70, n), (n,), lambda a, b: (a, b)) for n in (1, 3, 32, 63, 64, 65)],
    "column": [((70, n), (70, 1), lambda a, b: (a, b)) for n in (3, 32, 63, 64)],
    "outer": [((70, 1), (64,), lambda a, b: (a, b)), ((), (3000,), lambda a, b: (a, b))],
    "padded rows": [((50, 160), (50, 144), lambda a, b: (a[:, :131], b[:, :131]))],
    "transposed": [
        ((m, n), (n, m), lambda a, b: (a, b.T))
        for m, n in ((64, 64), (136, 264), (65, 67), (17, 300), (300, 5))
    ],
    "transposed inside": [((80, 80), (96, 96), lambda a, b: (a, b[8:88, 1:81].T))],
    "both transposed": [((64, 48), (64, 48), lambda a, b: (a.T, b.T))],
    "batched transposed": [((3, 40, 48), (3, 48, 40), lambda a, b: (a, b.mT))],
    "reversed axes": [((20, 5, 24), (24, 5, 20), lambda a, b: (a, b.T))],
    "many axes": [((3, 2, 3, 2, 3, 2), (2, 3, 2, 3, 2, 3), lambda a, b: (a, b.T))],
    "empty": [((0, 5), (5,), lambda a, b: (a, b))],
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_subtraction_in_every_layout(device, dtype):
    cases = [
        (random_array(first, dtype), random_array(second, dtype, seed=1), pick)
        for group in PAIRS.values()
        for first, second, pick in group
    ]

    def work():
        return [xp.subtract(*pick(xp.asarray(a), xp.asarray(b))) for a, b, pick in cases]

    compile_together(device, work)
    for (a, b, pick), result in zip(cases, work(), strict=True):
        assert_same(result, np.subtract(*pick(a, b)))


@pytest.mark.parametrize("dtype", [xp.int8, xp.float32], ids=str)
@pytest.mark.parametrize(
    "key",
    [np.s_[:, :131], np.s_[1:-1, 1:-1], np.s_[::2, ::3], np.s_[::-1, ::-1], np.s_[:, 7], np.s_[2:]],
    ids=str,
)
def test_a_write_touches_only_its_own_elements(device, dtype, key):
    host = random_array((100, 160), dtype)
    source = random_array(host[key].shape[::-1], dtype, seed=1)
    x = xp.asarray(host)
    x[key] = xp.asarray(source).T
    x[key] += 1
    host[key] = source.T
    host[key] += 1
    assert_same(x, host)


def test_a_result_keeps_the_order_that_its_inputs_share(device):
    a = xp.ones((40, 30)).T
    assert (a + a).strides == a.strides
    assert (a + xp.ones((30, 40))).strides == (320, 8)


def test_layout_changes_no_bit_of_a_math_function(device):
    host = random_array((64, 96), xp.float32)
    whole, x = xp.exp(xp.asarray(host)).get(), xp.asarray(host)
    for key in (np.s_[::-1, ::2], np.s_[:3, :5], np.s_[7, 9]):
        assert_same(xp.exp(x[key]), whole[key])


def test_a_whole_tree_is_one_launch_and_rounds_at_every_node(device):
    hosts = random_array((2, 5000), xp.float16)
    a, b = xp.asarray(hosts[0]), xp.asarray(hosts[1])
    shared = term("multiply", a, b)
    tree = term("subtract", term("add", shared, Scalar(0.1, xp.float16)), term("square", shared))
    with xp.profile() as profile:
        result = evaluation.compute("test", device, tree, a.shape)
    product = hosts[0] * hosts[1]
    assert_same(result, product + 0.1 - product * product)
    assert [launch.name for launch in profile.launches] == ["multiply_add_square_subtract_f16"]


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 641, 2**16 + 1, 2**30, 2**31 - 1])
def test_magic_division_is_exact_below_2_to_the_31(divisor):
    magic, shift = magic_divisor(divisor)
    top = (2**31 - 1) // divisor * divisor
    for n in (0, 1, divisor - 1, divisor, top - 1, top, 2**31 - 1):
        assert magic < 2**32
        assert ((n * magic >> 32) + n) % 2**32 >> shift == n // divisor
