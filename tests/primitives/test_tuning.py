"""Routes and block shapes that are chosen by timing. standins/inside/routes.py has the rest."""

import functools
import itertools
import math

import numpy as np
import pytest

import rocarray as xp
from rocarray.core import storage
from rocarray.ir.convolution import Convolution, Window
from rocarray.ir.layout import layout_of
from rocarray.ir.target import amd_target
from rocarray.nn import convolution_classes, convolution_own
from rocarray.nn.memory_order import images_layout
from rocarray.primitives.matmul import classes, own, shapes, tiles
from rocarray.primitives.matmul.stacks import stacks_of
from rocarray.primitives.tuning import routes, trials
from rocarray.tools import cli
from rocarray.tools.bench.convolution import host_conv2d
from tests import standins
from tests.support import assert_close, compile_together, exact, random_array, run_python

TARGET = amd_target("gfx1201")


def product_of(a, b):
    return classes.Product.of(TARGET, stacks_of(a, b))


def test_a_band_ends_at_each_power_of_four():
    extents = (1, 2, 4, 5, 1024, 1025, 4096, 4097)
    assert list(map(routes.band, extents)) == [1, 4, 4, 16, 1024, 4096, 4096, 16384]


def test_a_trial_reads_its_operands_as_the_product_does():
    def variants(rows, columns):
        for strides in ((columns, 1), (1, rows), (columns + 3, 1), (2, 2 * rows)):
            yield layout_of(xp.float16, (rows, columns), strides)
        yield layout_of(xp.float16, (rows, columns), (columns, 1), False)

    kinds = set()
    for a, b in itertools.product(variants(512, 2048), variants(2048, 1024)):
        product = product_of(a, b)
        assert classes.Product.of(TARGET, product.model()) == product
        kinds.add(product.kind)
    assert len(kinds) == 16


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((40000, 40001), (40001, 40000)),
        ((2**31, 64), (64, 64)),
        ((64, 2**30), (2**30, 64)),
        ((100000, 300, 200), (100000, 200, 100)),
    ],
)
def test_a_huge_products_trial_is_scaled_down(a, b):
    product = product_of(layout_of(xp.float32, a), layout_of(xp.float32, b))
    model = product.model()
    assert 2**28 < model.a.nbytes + model.b.nbytes + model.result.nbytes <= 2**30
    assert model.result.size * model.a.shape[-1] <= 8192**3
    assert classes.Product.of(TARGET, model).outline.kernel == product.outline.kernel


@pytest.mark.parametrize("shape", [(4096, 64, 56, 56), (1, 64, 20000, 20000)])
def test_a_huge_convolutions_trial_is_scaled_down(shape):
    call = Convolution(xp.float16, shape, 64, 1, Window((3, 3), (1, 1), (1, 1), (1, 1)))
    model = convolution_classes.model(call)
    assert 2**34 < math.prod(model.output_shape) * 64 * 9 <= 2**36


@pytest.mark.parametrize(
    ("delay", "slow", "expected"), [(0, 3, True), (5, 3, False), (5, 400, True)]
)
def test_a_busy_host_spoils_all_but_long_samples(monkeypatch, delay, slow, expected):
    """In milliseconds. The first sample of each is disturbed too."""
    samples = {"a": iter([50, *[1] * 4]), "b": iter([slow + 50, *[slow] * 4])}
    monkeypatch.setattr(trials, "_delay", lambda: delay / 1e3)
    monkeypatch.setattr(trials, "_sample", lambda _d, _out, call, _count: call() / 1e3)
    monkeypatch.setattr(trials, "_ENOUGH_SECONDS", math.inf)
    timings = trials._time(None, None, {name: x.__next__ for name, x in samples.items()}, True)
    assert (timings and timings.best) == ({"a": 1e-3, "b": slow / 1e3} if expected else None)


def test_the_cpu_has_nothing_to_tune(capsys):
    assert cli.main(["tune", "--device", "cpu"]) == 1
    assert "is not a GPU" in capsys.readouterr().err


def test_a_bad_setting_is_refused():
    result = run_python("import rocarray", ROCARRAY_ROUTE="ours")
    assert "ROCARRAY_ROUTE must be 'auto', 'vendor' or 'own', not 'ours'" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [xp.float16, xp.float32], ids=str)
def test_every_block_shape_gives_the_same_bits(device, dtype, monkeypatch):
    """With ragged edges, and a k that is split and ends inside a panel."""
    if device.target.serial:
        pytest.skip("the plain cpu has one shape")
    monkeypatch.setattr(tiles, "ENOUGH_BLOCKS", 4)
    monkeypatch.setattr(tiles, "_MIN_SPAN", 32)
    monkeypatch.setattr(tiles, "tuned_or_usual", lambda tuned, *_: tuned)
    a, b = random_array((200, 104), dtype), random_array((104, 136), dtype, 1)
    x, weight = random_array((1, 12, 12, 16), dtype), random_array((136, 3, 3, 16), dtype, 1)
    x, weight = np.moveaxis(x, -1, 1), np.moveaxis(weight, -1, 1)
    call = Convolution(dtype, x.shape, 136, 1, Window((3, 3), (1, 1), (1, 1), (1, 1)))

    def each_shape(way, layout, *hosts):
        arrays = list(map(xp.asarray, hosts))
        for blocking in shapes.candidates(device.target, dtype):
            out = storage.allocate("test", xp.Device(), layout)
            way(out, *arrays, blocking=blocking)
            yield out

    stacks = stacks_of(layout_of(dtype, a.shape), layout_of(dtype, b.shape))
    products = functools.partial(own.fill, stacks), stacks.result, a, b
    convolve = functools.partial(convolution_own.through_tiles, call=call)
    layers = convolve, images_layout(dtype, call.output_shape, True), x, weight
    expected = exact(a) @ exact(b), host_conv2d(exact(x), exact(weight), 1, 1)
    compile_together(device, lambda: [*each_shape(*products), *each_shape(*layers)])
    for work, wanted in zip((products, layers), expected, strict=True):
        usual, *others = each_shape(*work)
        assert_close(usual, wanted, dtype, 1 if dtype == xp.float16 else 16, 12)
        assert len(others) >= 3
        assert {each.get().tobytes() for each in others} == {usual.get().tobytes()}


@pytest.mark.slow
def test_the_choice_of_routes():
    standins.assert_passes_inside("routes.py")


MEET = """
    import rocarray as xp
    from rocarray.nn import convolution_classes
    from rocarray.primitives.matmul import classes
    from tests.standins.inside.faults import harm
    from tests.support import prefer_vendors
    prefer_vendors()
    classes.LARGE = convolution_classes.LARGE = 1
    a, x = xp.asarray([[1.0] * 32] * 32, xp.float32), xp.asarray([[[[1.0]]] * 8] * 8, xp.float32)
    with harm() as seen, xp.profile() as profile:
        results = a @ a, xp.nn.conv2d(x, x)
    print(*(each.get().sum() for each in results), *(each.name for each in profile.launches))
    print(sum("Gemm" in call or "Immediate" in call for call in seen.calls))
"""


@pytest.mark.slow
def test_ours_replaces_a_slow_library_and_the_next_process_times_nothing(tmp_path):
    slow = {"STANDIN_HIPBLAS_SLOW": 1, "STANDIN_MIOPEN_SLOW": "all", "ROCARRAY_CACHE_DIR": tmp_path}
    first, second = (standins.run(MEET, slow) for _ in range(2))
    assert (first.stderr, second.stderr) == ("", "")
    outcome, vendor_calls = first.stdout.splitlines()
    assert outcome == "32768.0 512.0 gemm_f32 conv2d_f32"
    assert int(vendor_calls) >= 9  # three runs of hipBLAS, and of each of MIOpen's solutions
    assert second.stdout.splitlines() == [outcome, "0"]
