"""`matmul`, `@` and `@=`, by each of their routes: BLAS, our two kernels and a reduction."""

import math
import operator

import numpy as np
import pytest

import rocarray as xp
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.compiler import indexing
from rocarray.functions.matmul import matmul_without_blas
from rocarray.ir import dtypes
from rocarray.ir.layout import layout_of
from rocarray.ir.target import GRID_CAP, amd_target, nvidia_target
from rocarray.primitives.matmul import blas, direct, sums, tiles
from rocarray.tools import catalogue
from tests.audit import audit
from tests.support import assert_same, compile_together, eps, exact, prefer_vendors, random_array

#: Those with tile units that the `device` fixture leaves out.
OTHER_CHIPS = ("gfx90a", "gfx1201", "gfx1030")
MATRIX_TYPES = (xp.float16, xp.bfloat16, xp.int8)


def draw(shape, dtype, seed=0):
    """Booleans are mostly false, or every product would be true."""
    if dtype == xp.bool:
        return np.random.default_rng(seed).random(shape) < 0.1
    return random_array(shape, dtype, seed)


def same(x):
    return x


def transposed(x):
    return x.mT


def assert_product(result, a, b):
    """Exact for integers. Otherwise a few roundings of the sum's scale, and one of the result."""
    dtype = dtypes.promote(a.dtype, b.dtype)
    if dtypes.kind(dtype) not in "fc":
        assert_same(result, a @ b)
        return
    a, b = exact(a.astype(dtype)), exact(b.astype(dtype))
    expected = a @ b
    assert (result.shape, result.dtype) == (expected.shape, dtype)
    bound = 8 * eps(dtypes.widened(dtype)) * (np.abs(a) @ np.abs(b))
    bound += eps(dtype) / 2 * np.maximum(np.abs(expected), dtypes.float_info(dtype).tiny)
    excess = np.abs(exact(result.get()) - expected) - bound
    assert np.max(excess, initial=0) <= 0


def launched(function, *operands):
    """The result, and the names of what was launched for it."""
    with xp.profile() as profile:
        result = function(*operands)
    assert not profile.transfers
    return result, [launch.name for launch in profile.launches]


class Product:
    """Two random arrays, and the views of them that are multiplied."""

    def __init__(self, dtype, a_shape, b_shape, a_view=same, b_view=same):
        self.hosts = draw(a_shape, dtype, 1), draw(b_shape, dtype, 2)
        self.views = a_view, b_view

    def operands(self, convert):
        return [view(convert(host)) for view, host in zip(self.views, self.hosts, strict=True)]

    def check(self, function):
        """Gives the names of the launches."""
        result, names = launched(function, *self.operands(xp.asarray))
        assert_product(result, *self.operands(same))
        return names


def check_own_gemm(device, products, launches=1):
    """Each product is right, and takes our kernel, with no copy before it unless it is of bools."""

    def work():
        for product in products:
            matmul_without_blas(*product.operands(xp.asarray))

    compile_together(device, work)
    for product in products:
        names = product.check(matmul_without_blas)
        if all(x.dtype == bool for x in product.operands(same)):  # a true byte may be any but 0
            assert [names.pop(0), names.pop(0)] == ["cast_bool"] * 2
        assert names[0].startswith("gemm_")
        assert len(names) == launches


def broadcast(shape):
    return lambda x: x.__array_namespace__().broadcast_to(x, shape)


def in_every_orientation(dtype, m, n, k, batch=()):
    return [
        Product(dtype, (*batch, *a_shape), (*batch, *b_shape), a_view, b_view)
        for a_shape, a_view in (((m, k), same), ((k, m), transposed))
        for b_shape, b_view in (((k, n), same), ((n, k), transposed))
    ]


@pytest.fixture
def large_blocks(monkeypatch):
    """Use the large blocking on products that are small enough to emulate."""
    monkeypatch.setattr(tiles, "ENOUGH_BLOCKS", 1)


# Our own GEMM


def test_own_gemm_of_every_dtype(device):
    check_own_gemm(device, [Product(dtype, (70, 112), (112, 80)) for dtype in dtypes.ALL])


def test_own_gemm_at_the_edges_of_tiles_and_blocks(device):
    sizes = [(17, 31, 1), (31, 33, 15), (63, 65, 17), (65, 63, 31), (129, 17, 33), (9, 191, 97)]
    sizes.append((64 * 9 + 1, 65, 3))  # the second band of blocks is short
    check_own_gemm(device, [Product(xp.float16, (m, k), (k, n)) for m, n, k in sizes])


def test_own_gemm_in_every_orientation(device):
    products = in_every_orientation(xp.float16, 72, 80, 104)
    products += in_every_orientation(xp.int8, 35, 37, 67)[1:3]
    check_own_gemm(device, products)


@pytest.mark.usefixtures("large_blocks")
def test_own_gemm_in_large_blocks(device):
    types = (xp.bfloat16, xp.int8, xp.float32, xp.int64)
    check_own_gemm(device, [Product(dtype, (150, 208), (208, 144)) for dtype in types])


def test_own_gemm_reads_any_strides(device):
    views = [
        ((40, 48), lambda x: x[::-1]),
        ((40, 48), lambda x: x[:, ::-1]),
        ((80, 144), lambda x: x[::2, ::3]),
        ((41, 56), lambda x: x[1:, 1:49]),
        ((40, 56), lambda x: x[:, 8:]),
        ((96, 40), lambda x: x[::-2].mT),
        ((1, 48), broadcast((40, 48))),
        ((40, 1), broadcast((40, 48))),
    ]
    products = [
        Product(xp.float16, shape, shape, view, lambda x, view=view: view(x).mT)
        for shape, view in views
    ]
    check_own_gemm(device, products)


def test_own_gemm_broadcasts_batches(device):
    products = [
        Product(xp.int32, (3, 28, 9), (3, 9, 21)),
        Product(xp.int32, (28, 9), (2, 3, 9, 21)),
        Product(xp.int32, (2, 1, 28, 9), (3, 9, 21)),
        Product(xp.int32, (2, 1, 2, 28, 9), (3, 1, 9, 21)),
        Product(xp.int32, (3, 28, 9), (6, 9, 21), lambda x: x[::-1], lambda x: x[::2]),
        Product(xp.int32, (3, 30, 9), (9, 21), lambda x: x[:, :28]),
        # These make one tall matrix.
        Product(xp.int32, (50, 1, 9), (9, 21)),
        Product(xp.int32, (5, 4, 3, 9), (1, 9, 21)),
    ]
    check_own_gemm(device, products)


def test_own_gemm_splits_a_long_k(device):
    batch, k = ((), 70_000) if device.target.serial else ((2,), 1104)
    sparse = Product(xp.bool, (*batch, 24, k), (k, 25))
    sparse.hosts[0][..., 30:-30] = False
    products = [Product(dtype, (*batch, 24, k), (k, 25)) for dtype in (xp.float16, xp.uint8)]
    check_own_gemm(device, [*products, sparse], launches=3)


def test_own_gemm_strides_over_a_capped_grid(device, monkeypatch):
    monkeypatch.setattr(indexing, "grid_size", lambda _target, blocks: min(blocks, 2))
    check_own_gemm(device, [Product(xp.float16, (3, 130, 88), (3, 88, 80))])


def test_own_gemm_reaches_beyond_32_bits(device):
    a, b = draw((18, 48), xp.int8, 1), draw((48, 32), xp.int8, 2)
    far_apart = xp.empty((18, 2**27), dtype=xp.int8)[:, -48:]
    far_apart[...] = xp.asarray(a)
    result, names = launched(operator.matmul, far_apart, xp.asarray(b))
    assert names == ["gemm_i8"]
    assert_same(result, a @ b)


def test_what_lies_around_an_operand_does_not_matter(device):
    surrounded = np.full((2, 48, 64), np.nan, np.float16)
    surrounded[:, 4:44, 8:48] = draw((2, 40, 40), xp.float16)
    for inside in (np.s_[:, 4:44, 8:48], np.s_[:, 5:44, 9:48]):
        a, b = xp.unstack(xp.asarray(surrounded)[inside])
        assert_product(matmul_without_blas(a, b), *surrounded[inside])


def test_infinity_and_nan_stay_in_their_row_and_column(device):
    a, b = np.ones((20, 40), np.float16), np.ones((40, 24), np.float16)
    a[3, 39], b[0, 23], b[39, 5] = np.inf, np.nan, 0
    expected = np.full((20, 24), 40, np.float16)
    expected[:, 5], expected[3], expected[:, 23], expected[3, 5] = 39, np.inf, np.nan, np.nan
    for function in (xp.matmul, matmul_without_blas):
        assert_same(function(xp.asarray(a), xp.asarray(b)), expected)


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=str)
def test_halves_are_summed_in_float32(device, dtype):
    """The sum passes float16's largest value on its way, and needs 19 bits there."""
    row = np.array([256] * 4 + [1] * 88 + [-256] * 4, dtype)
    a, b = np.tile(row, (24, 1)), np.tile(np.abs(row)[:, None], (1, 24))
    for function in (xp.matmul, matmul_without_blas):
        assert_same(function(xp.asarray(a), xp.asarray(b)), np.full((24, 24), 88, dtype))


def test_256_true_products_are_true(device):
    a, b = xp.asarray(np.ones((24, 256), bool)), xp.asarray(np.ones((256, 24), bool))
    assert_same(a @ b, np.ones((24, 24), bool))


@pytest.mark.usefixtures("large_blocks")
@pytest.mark.parametrize("chip", OTHER_CHIPS)
def test_own_gemm_on_other_chips(chip):
    products = [Product(dtype, (150, 112), (112, 144)) for dtype in MATRIX_TYPES]
    products += [in_every_orientation(dtype, 35, 37, 67)[3] for dtype in (xp.float16, xp.int8)]
    with xp.Device(f"cpu:{chip}") as device:
        check_own_gemm(device, products)


def every_variant(dtype):
    sizes = ((48, 80, 112), (144, 160, 208), (67, 35, 69))
    return [product for size in sizes for product in in_every_orientation(dtype, *size, (2,))]


@pytest.mark.slow
@pytest.mark.usefixtures("large_blocks")
@pytest.mark.parametrize("dtype", [*MATRIX_TYPES, xp.float32, xp.complex128], ids=str)
def test_every_variant_of_own_gemm(device, dtype):
    check_own_gemm(device, every_variant(dtype))


@pytest.mark.parametrize(
    "target", [amd_target("gfx942"), nvidia_target(9, 0)], ids=lambda t: t.name
)
@pytest.mark.parametrize(
    ("batch", "m", "n", "k"),
    [((), 2**33, 64, 16), ((), 64, 2**33, 16), ((), 64, 64, 2**33), ((2**27,), 32, 32, 32)],
)
def test_huge_products_get_launches_that_fit(target, batch, m, n, k):
    a, b = layout_of(xp.int8, (*batch, m, k)), layout_of(xp.int8, (*batch, k, n))
    launch = tiles.plan_tiled(target, a, b, batch).launch
    launch.check()
    launch.prepack()
    assert launch.grid[0] <= GRID_CAP
    assert launch.constants["span"] < 2**31
    assert "i32" not in {param.ctype for param in launch.kernel.params}


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx942", "gfx1100", "gfx1201"])
def test_no_gemm_spills_whether_or_not_it_has_a_speed_target(chip):
    compiler = HipCompiler(chip)
    entries = catalogue.entries(compiler.target, catalogue.matmul.cases())
    built = audit.build(compiler, entries)
    assert len(built) > 20
    spilling = [each for each in built if each.spilled_registers or each.scratch_bytes]
    assert [each.entry.cases[0].name for each in spilling] == []


# Routes


def test_integers_take_our_gemm(device):
    assert Product(xp.int32, (28, 9), (9, 21)).check(operator.matmul) == ["gemm_i32"]


def test_a_device_without_blas_takes_our_gemm(device, monkeypatch):
    monkeypatch.setattr(device.backend, "blas", lambda: None)
    monkeypatch.setattr(device, "plans", {})
    assert Product(xp.float64, (200, 112), (112, 160)).check(operator.matmul) == ["gemm_f64"]


@pytest.mark.parametrize(
    "shapes", [((300,), (300,)), ((70, 50), (50,)), ((50,), (50, 70)), ((40, 3, 3), (40, 3, 3))]
)
def test_thin_and_tiny_products_take_a_reduction(device, shapes):
    (name,) = Product(xp.int32, *shapes).check(operator.matmul)
    assert not name.startswith("gemm")


def test_a_dot_product_does_not_take_blas(device):
    names = Product(xp.float32, (5000,), (5000,)).check(operator.matmul)
    assert not any("gemm" in name for name in names)


def test_a_large_matrix_that_meets_a_vector_is_not_stored(device, monkeypatch):
    if device.target.serial:
        pytest.skip("the plain cpu gives it to BLAS")
    monkeypatch.setattr(sums, "_LARGE", 1 << 10)
    monkeypatch.setattr(device, "plans", {})
    a, x = draw((60, 60), xp.float32), draw((60,), xp.float32)
    matrix, vector = xp.asarray(a), xp.asarray(x)
    for operands in (lambda a, x: (a, x), lambda a, x: (x, a), lambda a, x: (a, x[:, None])):
        with xp.fusion.mode("always"), xp.profile() as seen:
            fused = xp.matmul(*operands(2 * matrix, vector))
        assert len(seen.launches) == 1
        assert_product(fused, *operands(2 * a, x))
        with xp.fusion.mode("never"):
            assert_same(xp.matmul(*operands(2 * matrix, vector)), fused.get())


# The direct kernel


def check_direct(device, products):
    compile_together(device, lambda: [xp.matmul(*each.operands(xp.asarray)) for each in products])
    for product in products:
        (name,) = product.check(operator.matmul)
        assert name.startswith("matmul_direct_")


def test_small_products_of_every_float_dtype(device):
    floats = [dtype for dtype in dtypes.ALL if dtypes.kind(dtype) in "fc"]
    check_direct(device, [Product(dtype, (7, 45), (45, 9)) for dtype in floats])


def test_small_products_share_k_in_every_way(device):
    sizes = [(1, 1, 1), (3, 5, 16), (3, 5, 17), (2, 67, 3), (67, 2, 3), (1, 9, 255), (9, 1, 256)]
    if not device.target.serial:
        sizes += [(1, 3, 3001), (3, 1, 4001), (33, 31, 65)]
    products = [each for size in sizes for each in in_every_orientation(xp.float32, *size)]
    check_direct(device, products)


def test_small_products_read_any_strides(device):
    cases = [case for name, case in _READABLE.items() if "crossed" not in name]
    cases = [*cases, *_UNREADABLE.values(), ((40, 33), (40, 33), lambda x: x[:, 3], same)]
    check_direct(device, [Product(xp.float64, *case) for case in cases if case[1] != (2, 3, 9, 11)])


def test_stacks_of_tiny_matrices(fresh, monkeypatch):
    monkeypatch.setattr(direct, "_SMALL_ON_ONE_THREAD", 1 << 20)
    monkeypatch.setattr(direct, "_FULL", 1 << 10)  # so that they take the kernel without teams
    shapes = [((700, 3, 3), (700, 3, 3)), ((700, 4, 4), (4,)), ((3,), (5, 140, 3, 2))]
    check_direct(fresh, [Product(xp.float32, *each) for each in shapes])


def test_the_direct_kernel_strides_over_a_capped_grid(fresh, monkeypatch):
    monkeypatch.setattr(indexing, "grid_size", lambda _target, blocks: min(blocks, 2))
    check_direct(fresh, in_every_orientation(xp.float32, 9, 11, 40))


def test_a_loop_over_new_shapes_prepares_few_launches(fresh, monkeypatch):
    prepared, prepare = [], fresh.prepare
    monkeypatch.setattr(fresh, "prepare", lambda launch: prepared.append(launch) or prepare(launch))
    host = draw((4, 400), xp.float32)
    x = xp.asarray(host)
    for first in range(100):
        assert_product(x[:, 0] @ x[:, first:], host[:, 0], host[:, first:])
    assert len(prepared) < 10


# BLAS


@pytest.fixture
def blas_call(device, monkeypatch):
    """The name that profiles give to the device's BLAS, which now takes small products too."""
    prefer_vendors(monkeypatch.setattr)
    monkeypatch.setattr(device, "plans", {})
    library = device.backend.blas()
    if library is None:
        pytest.skip(f"{device} has no BLAS")
    return f"{library.name} gemm"


def test_blas_serves_every_dtype_that_it_supports(device, blas_call):
    supported = [dtype for dtype in dtypes.ALL if device.backend.blas().supports(dtype)]
    assert xp.float32 in supported
    for dtype in supported:
        for product in in_every_orientation(dtype, 13, 17, 19):
            assert product.check(operator.matmul) == [blas_call]


_READABLE = {
    "rows with gaps": ((14, 20), (18, 30), lambda x: x[::2, 1:10], lambda x: x[::2, 3:14]),
    "columns with gaps": ((20, 12), (22, 15), lambda x: x[2:11, :7].mT, lambda x: x[::2, :9].mT),
    "a strided vector": ((7, 9), (27,), same, lambda x: x[::3]),
    "a vector on the left": ((18,), (9, 11), lambda x: x[::2], same),
    "an outer product": ((7, 1), (1, 11), same, same),
    "stacks": ((4, 7, 9), (4, 11, 9), same, transposed),
    "stacks with gaps": ((8, 7, 9), (4, 9, 11), lambda x: x[::2], same),
    "interleaved stacks": ((7, 4, 9), (4, 9, 11), lambda x: permuted(x, (1, 0, 2)), same),
    "one matrix on the left": ((7, 9), (2, 3, 9, 11), same, same),
    "one matrix on the right": ((2, 3, 7, 9), (9, 11), same, same),
    "transposed stacks times one matrix": ((3, 9, 7), (9, 11), transposed, same),
    "rows times one matrix": ((5, 1, 9), (9, 11), same, same),
    "a broadcast stack": ((7, 9), (5, 9, 11), broadcast((5, 7, 9)), same),
    "two broadcast stacks": ((7, 9), (9, 11), broadcast((5, 7, 9)), broadcast((5, 9, 11))),
    "crossed batches": ((2, 1, 7, 9), (3, 9, 11), same, same),
    "crossed batches of large matrices": ((3, 1, 90, 200), (3, 200, 90), same, same),
}


def permuted(x, axes):
    return x.__array_namespace__().permute_dims(x, axes)


@pytest.mark.parametrize("name", _READABLE)
def test_operands_reach_blas_with_no_copy(blas_call, name):
    assert Product(xp.float32, *_READABLE[name]).check(operator.matmul) == [blas_call]


_UNREADABLE = {
    "no contiguous axis": ((14, 18), (9, 11), lambda x: x[::2, ::2]),
    "reversed rows": ((7, 9), (9, 11), lambda x: x[::-1]),
    "reversed columns": ((7, 9), (9, 11), same, lambda x: x[:, ::-1]),
    "a reversed stack": ((3, 7, 9), (3, 9, 11), lambda x: x[::-1]),
    "a repeated row": ((1, 9), (9, 11), broadcast((7, 9))),
}


@pytest.mark.parametrize("name", _UNREADABLE)
def test_only_the_operand_that_blas_cannot_read_is_copied(blas_call, name):
    assert Product(xp.float32, *_UNREADABLE[name]).check(operator.matmul)[1:] == [blas_call]


def test_a_repeated_matrix_is_copied_once(blas_call):
    a, b = draw((7, 9), xp.float32), draw((9, 11), xp.float32)
    stack, right = xp.broadcast_to(xp.asarray(a)[::-1], (50, 7, 9)), xp.asarray(b)
    with xp.profile() as profile:
        result = stack @ right
    assert [launch.bytes for launch in profile.launches[:-1]] == [2 * a.nbytes]
    assert_product(result, np.broadcast_to(a[::-1], (50, 7, 9)), b)


def test_many_small_crossed_batches_are_copied_for_one_call(blas_call):
    names = Product(xp.float32, (30, 1, 3, 4), (5, 4, 2)).check(operator.matmul)
    assert names[2:] == [blas_call]


def test_a_batch_longer_than_a_grid_axis(blas_call):
    assert Product(xp.float32, (70_000, 2, 3), (70_000, 3, 2)).check(operator.matmul) == [blas_call]


def test_many_matrices_times_one_are_one_tall_product():
    plan = blas.plan_gemm(layout_of(xp.float32, (6, 7, 9)), layout_of(xp.float32, (9, 5)), (6,))
    assert [(call.batch, call.m) for call, _ in plan.calls()] == [(1, 42)]


# The interface


@pytest.mark.parametrize("dtype", [xp.float32, xp.int32], ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        ((9,), (9,)),
        ((9,), (2, 3, 9, 5)),
        ((2, 3, 5, 9), (9,)),
        ((1, 1), (1, 1)),
        ((0,), (0,)),
        ((20, 0), (0, 21)),
        ((0, 4), (4, 5)),
        ((3, 4), (4, 0)),
        ((0, 20, 4), (4, 21)),
        ((2, 1, 3, 4), (0, 4, 5)),
    ],
    ids=str,
)
def test_vectors_and_empty_operands(device, shapes, dtype):
    Product(dtype, *shapes).check(xp.matmul)


def test_mixed_dtypes_are_promoted_first(device):
    pairs = [
        (xp.int8, xp.uint8, xp.int16),
        (xp.bool, xp.int8, xp.int8),
        (xp.int8, xp.float16, xp.float16),
        (xp.float16, xp.bfloat16, xp.float32),
        (xp.int64, xp.uint64, xp.float64),
        (xp.float64, xp.complex64, xp.complex128),
    ]
    hosts = [(draw((70, 112), first), draw((112, 80), second)) for first, second, _ in pairs]
    compile_together(device, lambda: [xp.asarray(a) @ xp.asarray(b) for a, b in hosts])
    for (a, b), (_, _, common) in zip(hosts, pairs, strict=True):
        result = xp.asarray(a) @ xp.asarray(b)
        assert result.dtype == common
        assert_product(result, a, b)


def test_a_converted_stack_still_broadcasts(device):
    a, b = draw((28, 9), xp.int8), draw((9, 21), xp.int32)
    stack = xp.broadcast_to(xp.asarray(a), (3, 28, 9))
    assert_same(stack @ xp.asarray(b), np.broadcast_to(a @ b, (3, 28, 21)))


def test_a_host_array_on_either_side(device):
    a, b = draw((7, 9), xp.float32), draw((9, 11), xp.float32)
    assert_product(xp.asarray(a) @ b, a, b)
    assert_product(a @ xp.asarray(b), a, b)


@pytest.mark.parametrize("dtype", [xp.float32, xp.int32], ids=str)
def test_in_place_with_itself_through_a_view(device, dtype):
    host = np.arange(25 * 21).reshape(25, 21).astype(dtype) % 7
    whole = xp.asarray(host)
    x = before = whole[2:23]
    x @= x
    host[2:23] = host[2:23] @ host[2:23]
    assert x is before
    assert_same(whole, host)


def test_in_place_refuses_another_shape_or_kind_and_keeps_the_array(device):
    host = draw((3, 4), xp.int32)
    x = xp.asarray(host)
    with pytest.raises(ValueError, match=r"matmul: the result, of shape \(3, 5\), does not fit"):
        x @= xp.asarray(draw((4, 5), xp.int32))
    with pytest.raises(TypeError, match="matmul: the float64 result cannot be stored"):
        x @= xp.asarray(draw((4, 4), xp.float64))
    assert_same(x, host)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (((), (3, 3)), "must each have an axis"),
        (((3,), ()), "must each have an axis"),
        (((3, 4), (5, 6)), "the first has 4 columns and the second 5 rows"),
        (((3,), (4,)), "the first has 3 columns and the second 4 rows"),
        (((3, 1), (4, 3)), "the first has 1 columns and the second 4 rows"),
        (((2, 3, 4), (5, 4, 3)), r"\(2,\) and \(5,\) cannot be broadcast"),
    ],
)
def test_shapes_that_do_not_fit(device, shapes, message):
    with pytest.raises(ValueError, match=f"matmul.*{message}"):
        xp.matmul(*map(xp.empty, shapes))


def test_a_number_is_refused(device):
    with pytest.raises(ValueError, match=r"use \* to scale"):
        xp.empty((3, 3)) @ math.pi


def test_operands_on_two_devices_are_refused():
    with pytest.raises(ValueError, match=r"matmul.*cpu:gfx90a.*cpu:gfx1201"):
        xp.empty((3, 3), device="cpu:gfx90a") @ xp.empty((3, 3), device="cpu:gfx1201")
