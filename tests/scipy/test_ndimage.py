"""`rocarray.scipy.ndimage` gives what SciPy's does."""

import inspect
import itertools

import numpy as np
import pytest
from scipy import ndimage as theirs

import rocarray as xp
from rocarray.scipy import ndimage as ours
from tests import gradients

#: For the tests that cover the kernels. The others cover the code above those.
on_each_device = pytest.mark.usefixtures("device")
slow = pytest.mark.slow

MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]
SPLINE_MODES = [*MODES, "grid-wrap", "grid-constant", "grid-mirror"]
RNG = np.random.default_rng(21)
# The image has results whose whole window is inside, in a thread's every item.
IMAGE, VOLUME = RNG.normal(size=(43, 37)), RNG.normal(size=(6, 2, 9))
BYTES = RNG.integers(0, 256, IMAGE.shape, np.uint8)
BYTES[5:30, 5:30] = 100  # where a sum that is off by one bit is cut to 99
BLOBS = theirs.gaussian_filter(RNG.normal(size=(40, 70)), 1.2) > 0
LABELS = RNG.integers(-1, 6, IMAGE.shape)
WEIGHTS = RNG.normal(size=(3, 4))
FOOTPRINT = WEIGHTS > -0.3


def assert_matches(found, expected, bound):
    if isinstance(expected, np.ndarray | np.generic) and isinstance(found, xp.ROCArray):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        found = found.get()
    if isinstance(found, list | tuple):
        assert isinstance(expected, type(found) | np.ndarray)
        for pair in zip(found, expected, strict=True):
            assert_matches(*pair, bound)
    elif np.asarray(expected).dtype.kind in "fc":
        np.testing.assert_allclose(found, expected, rtol=bound, atol=bound)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def check(name, x, *given, bound=1e-12, **options):
    with np.errstate(all="ignore"):
        expected = getattr(theirs, name)(x, *given, **options)
    found = getattr(ours, name)(xp.asarray(x), *given, **options)
    assert not isinstance(found, np.ndarray)
    try:
        assert_matches(found, expected, bound)
    except AssertionError as error:
        error.add_note(f"{name}, of {x.dtype} {x.shape}, with {options}")
        raise


def test_signatures_are_scipys():
    def described(function):
        parameters = inspect.signature(function).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    for name in ours.__all__:
        assert described(getattr(ours, name)) == described(getattr(theirs, name)), name
    with pytest.raises(AttributeError, match="has no watershed_ift; call SciPy's"):
        _ = ours.watershed_ift


@pytest.mark.parametrize("mode", MODES)
@on_each_device
def test_linear_filters(mode):
    edge = {"mode": mode, "cval": 1.5}
    for name in ("correlate", "convolve"):
        check(name, IMAGE, WEIGHTS, origin=(1, -2), **edge)
        check(name, VOLUME, WEIGHTS, origin=(1, -1), axes=(2, 0), **edge)
        for weights in (WEIGHTS[0], [1, 2, 1], [-1, 0, 1], WEIGHTS.ravel()):
            check(f"{name}1d", VOLUME, weights, 1, origin=-1, **edge)
    check("gaussian_filter1d", IMAGE, 2.5, 0, 3, radius=6, **edge)
    check("gaussian_filter", VOLUME, (1, 2, 0), (0, 1, 0), **edge)
    check("gaussian_filter", VOLUME[:, :1], 1.5, axes=(1, -1), **edge)
    check("gaussian_laplace", VOLUME, (1.1, 0.7), axes=(2, 0), truncate=3, **edge)
    check("gaussian_gradient_magnitude", IMAGE, 1.3, **edge)
    check("uniform_filter", IMAGE, (4, 3), origin=(1, 0), **edge)
    check("uniform_filter1d", IMAGE, 5, 0, origin=-2, **edge)
    for name in ("sobel", "prewitt", "laplace"):
        check(name, VOLUME, **edge)


def test_weights_on_the_device_and_of_zero():
    x, weights = IMAGE.copy(), np.where(FOOTPRINT, WEIGHTS, 0)
    x[7, 7] = np.nan
    for name, each in (("convolve", weights), ("convolve1d", weights[0])):
        found = getattr(ours, name)(x, xp.asarray(each))
        assert_matches(found, getattr(theirs, name)(x, each), 1e-12)


def test_derivatives_of_ones_own():
    for name in ("generic_laplace", "generic_gradient_magnitude"):
        found = getattr(ours, name)(xp.asarray(IMAGE), ours.sobel, mode=["wrap", "mirror"])
        expected = getattr(theirs, name)(IMAGE, theirs.sobel, mode=["wrap", "mirror"])
        assert_matches(found, expected, 1e-12)


def test_bytes_are_cut_as_scipy_cuts_them():
    for sigma in (0.8, 1, 1.7, 2):
        check("gaussian_filter", BYTES, sigma)
    check("uniform_filter", BYTES, 5)
    check("sobel", BYTES)


@pytest.mark.parametrize("mode", MODES)
@on_each_device
def test_rank_filters_and_grey_morphology(mode):
    edge = {"mode": mode, "cval": 0.25}
    check("median_filter", IMAGE, 3, **edge)
    check("median_filter", IMAGE, 6, origin=(2, -3), **edge)
    check("rank_filter", VOLUME, -2, (2, 3), axes=(2, 1), **edge)
    check("percentile_filter", IMAGE, 50, footprint=FOOTPRINT[:, :3], origin=1, **edge)
    check("percentile_filter", VOLUME, 100, (2, 3), axes=(2, 0), origin=(1, -1), **edge)
    for name in ("minimum_filter", "maximum_filter"):
        check(name, VOLUME, (2, 5, 3), origin=(-1, 2, 0), **edge)
        check(name, IMAGE, footprint=FOOTPRINT, origin=(0, 1), **edge)
        check(f"{name}1d", IMAGE, 4, 0, origin=1, **edge)
    for name in ours.grey_morphology.__all__:
        check(name, IMAGE, (2, 3), origin=(-1, 1), **edge)
        check(name, IMAGE, footprint=FOOTPRINT, structure=WEIGHTS, origin=(1, 0), **edge)


def test_output_may_overlap_the_input():
    calls = [("gaussian_filter", 1), ("correlate", WEIGHTS), ("median_filter", 3), ("shift", 0.5)]
    for name, given in calls:
        x = xp.asarray(IMAGE)
        out = x[1:]
        assert getattr(ours, name)(x[:-1], given, output=out) is out
        assert_matches(out, getattr(theirs, name)(IMAGE[:-1], given), 1e-12)


def test_a_filter_that_does_nothing_gives_a_copy():
    x = xp.asarray(IMAGE)
    for same in (ours.gaussian_filter(x, 0), ours.grey_opening(x, 1), ours.shift(x, 0)):
        assert not xp.may_share_memory(x, same)
        assert_matches(same, IMAGE, 0)


def test_binary_morphology():
    mask, full = np.roll(BLOBS, 3), np.ones((3, 3), bool)
    for name in ("erosion", "dilation", "opening", "closing"):
        check(f"binary_{name}", BLOBS)
        check(f"binary_{name}", BLOBS, FOOTPRINT, 2, origin=(1, -1), mask=mask, border_value=1)
        check(f"binary_{name}", BLOBS, full, 0, mask=mask)
        check(f"binary_{name}", VOLUME > 0, axes=(0, 2))
    seeds = np.random.default_rng(0).random(BLOBS.shape) < 0.01
    for structure in (None, full, np.triu(full), np.ones((5, 1))):
        check("binary_propagation", seeds, structure, BLOBS)
        check("binary_fill_holes", BLOBS, structure)
    check("binary_fill_holes", VOLUME > -0.5, axes=(0, 2))
    check("binary_hit_or_miss", BLOBS, [[1, 1]], [[0, 0], [0, 1]], origin2=(-1, 0))
    for rank, connectivity in itertools.product(range(4), range(4)):
        structure = ours.generate_binary_structure(rank, connectivity)
        assert_matches(structure, theirs.generate_binary_structure(rank, connectivity), 0)
    cross = ours.generate_binary_structure(2, 1)
    diamond, origin = ours.iterate_structure(xp.asarray(cross), 2, 1)
    assert (diamond.sum(), diamond.shape, origin) == (13, (5, 5), [2, 2])


@pytest.mark.parametrize("shape", [(200,), (33, 64), (50, 97), (70, 1), (5, 6, 35), (3, 4, 3, 5)])
@on_each_device
def test_label(shape):
    rng = np.random.default_rng(len(shape))
    for density in (0, 0.3, 0.6, 0.95, 1):
        x, some = rng.random(shape) < density, rng.random((3,) * len(shape)) < 0.25
        for structure in (None, np.ones_like(some), some | np.flip(some)):
            check("label", x, structure)


def test_label_follows_a_long_path_and_checks_its_output():
    snake = np.zeros((101, 90), bool)
    snake[:, ::2] = snake[0, 1::4] = snake[-1, 3::4] = True
    check("label", snake)
    check("label", snake.T)
    out = xp.zeros(BLOBS.shape, dtype=xp.int32)
    assert ours.label(BLOBS, output=out) == theirs.label(BLOBS)[1]
    assert_matches(out, theirs.label(BLOBS)[0], 0)
    with pytest.raises(RuntimeError, match="uint8 cannot number 256 regions"):
        ours.label(np.arange(512) % 2, output=np.uint8)


@pytest.mark.parametrize(
    "index", [[4, 1, -1, 4], *(pytest.param(n, marks=slow) for n in (None, 3))]
)
def test_measurements(index):
    for name in set(ours.measurements.__all__) - {"histogram"}:
        check(name, IMAGE, LABELS, index, bound=1e-11)
    check("histogram", IMAGE, -1, 2, 7, LABELS, index)


def test_absent_regions():
    for name in ("sum_labels", "mean", "variance", "extrema", "center_of_mass"):
        check(name, IMAGE, LABELS, [9, 2], bound=1e-11)
    check("histogram", IMAGE, -1, 2, 7, LABELS, [9, 2])
    assert np.isnan(ours.median(IMAGE, LABELS, [9]).item())
    check("find_objects", theirs.label(BLOBS)[0] * 2)
    check("find_objects", LABELS, 3)


@on_each_device
def test_distance_transform():
    for x, sampling in ((BLOBS, None), (VOLUME > -1, (1.5, 0.25, 2)), (np.ones((3, 4), bool), 2)):
        check("distance_transform_edt", x, sampling, return_indices=True)
    out = xp.zeros(BLOBS.shape)
    assert ours.distance_transform_edt(BLOBS, distances=out) is None
    assert_matches(out, theirs.distance_transform_edt(BLOBS), 0)


def check_interpolation(order):
    # Halves and whole numbers are where the modes differ most.
    points = np.concatenate([np.arange(-180, 220) / 2, np.linspace(-200, 200, 400)]).reshape(2, -1)
    points, x = np.hstack([points, points[::-1], points[:, ::-1] / 4]), IMAGE[:23, :30]
    for mode, cval in (
        *((each, 0.0) for each in SPLINE_MODES),
        ("constant", 2),
        ("grid-constant", 2),
    ):
        options = {"order": order, "mode": mode, "cval": cval}
        check("map_coordinates", x, points, **options)
        check("map_coordinates", x[:2, :1], points / 8, prefilter=False, **options)
        check("affine_transform", x, [[0.9, 0.3], [-0.2, 1.1]], (1, -3), (20, 41), **options)
        check("affine_transform", x, [1.7, 0.6], -2.1, **options)
        check("shift", x, (2.25, -30.5), **options)
        check("zoom", x, (1.7, 0.5), **options)
        check("zoom", x, (1, 2.2), grid_mode=mode not in ("wrap", "constant"), **options)
        for angle in (90, 31):
            check("rotate", np.stack([x, -x], axis=1), angle, (2, 0), **options)
        if order > 1:
            check("spline_filter", x, order, mode=mode)
            check("spline_filter1d", x, order, 0, mode=mode)


@on_each_device
def test_cubic_interpolation():
    check_interpolation(3)


@pytest.mark.parametrize("order", [1, *(pytest.param(n, marks=slow) for n in (0, 2, 4, 5))])
def test_other_orders(order):
    check_interpolation(order)


@on_each_device
def test_wild_coordinates_read_nothing_outside():
    points = np.array([[np.nan, np.inf, -np.inf, 1e300, -1e300, 2.0**51 + 0.5], [0] * 6])
    for mode in SPLINE_MODES:
        found = ours.map_coordinates(np.full((3, 2), 7.0), points, order=1, mode=mode, cval=7)
        assert found.tolist() == [7] * 6


@slow
def test_other_dtypes():
    single = IMAGE.astype(np.float32)
    check("gaussian_filter", single, 2, bound=1e-6)
    check("zoom", single, 1.5, bound=4e-6)
    check("gaussian_filter", BYTES, 1, output=np.float32, bound=1e-6)
    check("zoom", BYTES, 1.7)
    check("median_filter", BYTES, 7)
    check("minimum_filter", BYTES, 3, mode="constant", cval=np.inf)
    check("grey_dilation", BYTES, structure=[[1, 2, 200]])
    waves = IMAGE + 1j * IMAGE[::-1]
    check("correlate", waves, WEIGHTS + 1j, mode="constant", cval=1 + 2j)
    check("convolve1d", IMAGE, WEIGHTS[0] + 1j)
    check("shift", waves, 0.3, cval=1j)


@slow
def test_every_size_of_median():
    x = np.random.default_rng(0).normal(size=(7, 8, 9)).astype(np.float32)
    for size in ((1, 5, 5), 3, 5):
        check("median_filter", x, size, bound=0)
    check("rank_filter", x, 20, 4, bound=0)


@slow
def test_long_windows_more_axes_and_no_elements():
    for mode, name in itertools.product(MODES, ("uniform", "minimum", "maximum")):
        check(f"{name}_filter1d", IMAGE.reshape(1, -1), 301, origin=9, mode=mode, cval=1)
    x = IMAGE[:12, :15].reshape(3, 4, 3, 5)
    check("correlate", x, x[:2, :3, :2, :2])
    check("zoom", x, 1.5, order=1)
    check("affine_transform", IMAGE, [[1.5], [0.5]], 2, (20,))
    for name, given in (("gaussian_filter", 1), ("median_filter", 3), ("label", None), ("zoom", 2)):
        check(name, np.zeros((0, 4)), given)


@slow
@pytest.mark.parametrize("mode", ["reflect", "grid-constant"])
def test_gradients(mode):
    x, weights = IMAGE[:4, :5], WEIGHTS[:, :2]

    def results(m, x, weights):
        module, edge = theirs if m is np else ours, {"mode": mode, "cval": 0.5}
        return [
            module.convolve(x, weights, **edge),
            module.gaussian_filter(x, 1.5, (0, 1), **edge),
            module.uniform_filter(x, 2, **edge),
            module.median_filter(x, 3, **edge),
            module.grey_dilation(x, structure=WEIGHTS, **edge),
            module.map_coordinates(x, 3 * weights.T, prefilter=False, **edge),
            module.shift(x, 0.3, mode="mirror"),
            module.mean(x, LABELS[:4, :5], [LABELS[0, 0], LABELS[1, 1]]),
        ]

    found = gradients.ours(results, [x, weights])
    gradients.assert_all_close(found, gradients.differences(results, [x, weights]), 1e-8)


def test_under_jit():
    def pipeline(module, x):
        blurred = module.gaussian_filter(x, 1)
        shapes = module.binary_fill_holes(module.binary_opening(blurred > 0))
        return module.distance_transform_edt(shapes), module.zoom(blurred, 1.5)

    jitted = xp.jit(lambda x: pipeline(ours, x))
    for x in (IMAGE, -IMAGE, IMAGE[::-1].copy()):
        assert_matches(jitted(xp.asarray(x)), pipeline(theirs, x), 1e-12)


def test_a_repeated_call_sends_nothing_to_the_device(monkeypatch):
    x = xp.asarray(IMAGE)

    def work():
        return ours.zoom(ours.gaussian_filter(x, 1), 1.5), ours.binary_fill_holes(x > 0)

    expected = [each.get() for each in work()]
    for name in ("write", "upload"):
        monkeypatch.setattr(x.device.backend, name, None)
    assert_matches(list(work()), expected, 0)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (RuntimeError, "boundary mode not supported", lambda x: ours.sobel(x, mode="edge")),
        (ValueError, "invalid origin 2", lambda x: ours.median_filter(x, 3, origin=2)),
        (ValueError, "invalid origin 5", lambda x: ours.binary_erosion(x, origin=5)),
        (RuntimeError, "sigma has 3 values", lambda x: ours.gaussian_filter(x, (1, 1, 1))),
        (RuntimeError, "output shape", lambda x: ours.laplace(x, output=x[1:])),
        (TypeError, "on the host", lambda x: ours.laplace(x, output=IMAGE)),
        (ValueError, "not symmetric", lambda x: ours.label(x, np.tri(3))),
        (RuntimeError, "must start with 2", lambda x: ours.map_coordinates(x, [[0.0]])),
        (RuntimeError, "order not supported", lambda x: ours.zoom(x, 2, order=6)),
        (ValueError, "no element", lambda x: ours.map_coordinates(x[:0], [[0.0], [0.0]])),
    ],
)
def test_bad_input(error, message, call):
    with pytest.raises(error, match=message):
        call(xp.asarray(IMAGE))


def test_the_extremes_pass_nan_on(device):
    x = np.arange(9.0)
    x[4] = np.nan
    for function in (ours.minimum_filter, ours.maximum_filter):
        assert np.isnan(function(x, 3).get()).tolist() == [False] * 3 + [True] * 3 + [False] * 3


def test_one_number_has_no_centre():
    for module in (ours, theirs):
        with pytest.raises(IndexError):
            module.center_of_mass(np.ones(()), np.ones((), int), [1])


def test_the_variance_of_no_regions_of_bools():
    check("variance", np.zeros(0, bool), np.zeros(0), np.zeros(0))
