"""Each client computes on our arrays, gives them back, and agrees with itself on NumPy's."""

import array_api_compat
import array_api_extra
import einops
import numpy as np
import opt_einsum
import pytest
import xarray
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import rocarray as xp
from tests.support import assert_close, random_array, run_python

HOST = random_array((6, 4), xp.float64)
GAPS = np.where(HOST > 1, np.nan, HOST)


def assert_agrees(task, host=HOST):
    x = xp.asarray(host)
    with xp.profile() as profile:
        result = task(x)
    # A library may look at a flag or a count, but the data stays where it is.
    fetched = [each.bytes for each in profile.transfers if each.name == "device to host"]
    assert max(fetched, default=0) < host[0].nbytes
    expected = np.asarray(task(host.copy()))
    assert isinstance(result, xp.ROCArray)
    if expected.dtype.kind == "f":
        assert_close(result, expected, expected.dtype, ulps=64, scale=1.0)
    else:
        np.testing.assert_array_equal(result.get(), expected, strict=True)


def tasks(**named):
    return pytest.mark.parametrize("task", named.values(), ids=named)


def test_array_api_compat():
    x = xp.asarray(HOST)
    assert array_api_compat.is_array_api_obj(x)
    assert array_api_compat.array_namespace(x, 1.0, None) is xp
    assert array_api_compat.device(x) is x.device
    assert array_api_compat.to_device(x, "cpu:gfx942").device.name == "cpu:gfx942"
    assert array_api_compat.size(x) == 24
    assert array_api_compat.is_writeable_array(x)
    assert not array_api_compat.is_lazy_array(x)


@tasks(
    at=lambda x: array_api_extra.at(x, x > 0).multiply(2, copy=True),
    apply_where=lambda x: array_api_extra.apply_where(x > 0, x, lambda y: y**0.5, fill_value=0.0),
    cov=array_api_extra.cov,
    create_diagonal=array_api_extra.create_diagonal,
    isclose=lambda x: array_api_extra.isclose(x, x.round(1), atol=0.02),
    kron=lambda x: array_api_extra.kron(x, x[:2]),
    nan_to_num=lambda x: array_api_extra.nan_to_num(x),
    nunique=lambda x: array_api_extra.nunique(x.round()),
    pad=lambda x: array_api_extra.pad(x, 1),
    sinc=array_api_extra.sinc,
)
def test_array_api_extra(task):
    assert_agrees(task)


@tasks(
    rearrange=lambda x: einops.rearrange(x, "(a b) c -> b (c a)", a=2),
    stack=lambda x: einops.rearrange([x, x], "n a b -> a (n b)"),
    reduce=lambda x: einops.reduce(x, "(a 2) b -> b a", "mean"),
    repeat=lambda x: einops.repeat(x, "a b -> a (n b)", n=2),
    einsum=lambda x: einops.einsum(x, x, "row i, row j -> i j"),
    pack=lambda x: einops.unpack(*einops.pack([x, x[:, 0]], "a *"), "a *")[0],
)
def test_einops(task):
    assert_agrees(task)


@pytest.mark.parametrize("imports", ["rocarray, einops", "einops, rocarray"])
def test_einops_knows_us_whichever_is_imported_first(imports):
    result = run_python(
        f"""
        import gc, {imports}
        gc.collect()
        assert einops.rearrange(rocarray.empty((2, 3)), "a b -> b a").shape == (3, 2)
        assert type(einops._backends.__loader__) is type(einops.__loader__)
        """
    )
    assert result.returncode == 0, result.stderr


@tasks(
    chain=lambda x: opt_einsum.contract("ij,kj,kl->li", x, x, x),
    batched=lambda x: opt_einsum.contract("ij,ij,ik->ik", x, x, x),
    planned=lambda x: opt_einsum.contract_expression("ij,ik->", x.shape, x.shape)(x, x),
)
def test_opt_einsum(task):
    assert_agrees(task)


@tasks(
    arithmetic=lambda a: np.exp(a) + a.T * 2,
    mean=lambda a: a.mean("time"),
    std=lambda a: a.std("place", ddof=1),
    extremes=lambda a: a.max("time") - a.min("time"),
    sum=lambda a: a.sum(min_count=1),
    median=lambda a: a.median("time"),
    cumsum=lambda a: a.cumsum("time"),
    select=lambda a: a.sel(time=[4, 1]).isel(place=slice(1, None)),
    where=lambda a: a.where(a > 0, -1).fillna(0).clip(max=0.5).round(1),
    rolling=lambda a: a.rolling(time=3, min_periods=1).mean(),
    coarsen=lambda a: a.coarsen(time=2).mean(),
    groupby=lambda a: a.groupby("season").mean(),
    weighted=lambda a: a.weighted(a.notnull() * 2.0).mean("time"),
    concat=lambda a: xarray.concat([a, a.shift(time=1), a.roll(time=2)], "copy"),
    align=lambda a: a[1:].reindex(time=range(8)).diff("time"),
    stack=lambda a: a.stack(cell=("time", "place")).astype("float32").astype("float64"),
    dot=lambda a: xarray.dot(a.fillna(0), a.fillna(1), dim="time"),
)
def test_xarray(task):
    def labelled(x):
        coords = {"time": range(6), "season": ("time", [0, 1, 0, 1, 1, 2])}
        return task(xarray.DataArray(x, dims=("time", "place"), coords=coords)).data

    assert_agrees(labelled, GAPS)


@pytest.mark.parametrize(
    "code",
    [
        "e = d[0, 1]; e += 9",
        "e = d.sel(r=2, c=3); e *= 9",
        "for e in d[0]: e += 1",
        "d[0, 1][...] = 9",
        "d[0, 1] += d[1, 1]",
        "e = d[0, 1]; d[0, 1] = 9; d[1, 1] = e",
    ],
)
def test_writes_through_xarrays_elements_arrive(code):
    x, host = xp.asarray(HOST), HOST.copy()
    for data in (x, host):
        exec(code, {"d": xarray.DataArray(data, dims=("r", "c"))})
    np.testing.assert_array_equal(x.get(), host)


@tasks(
    position=lambda d, i: d[i],
    both=lambda d, i: d[i, i],
    named=lambda d, i: d.to_dataset(name="v").isel(time=i).v,
    label=lambda d, i: d.sel(time=i * 10),
    labels_from=lambda d, i: d.sel(time=slice(i * 10, None)),
    largest=lambda d, _: d.isel(d.argmax(...)),
    pointwise=lambda d, _: d.isel(time=d.argmax("time")),
    assigned=lambda d, i: d.__setitem__(i, 7) or d,
    outer_assigned=lambda d, _: d.__setitem__(([0, 2], [1, 3]), 7) or d,
)
def test_xarray_selects_by_our_scalars_and_arrays(task):
    def select(x):
        labelled = xarray.DataArray(x, dims=("time", "place"), coords={"time": range(0, 60, 10)})
        return task(labelled, x[:4, 0].argmax())

    ours, theirs = select(xp.asarray(HOST)), select(HOST.copy())
    assert isinstance(ours.data, xp.ROCArray)
    xarray.testing.assert_identical(ours.as_numpy(), theirs)


def test_xarray_prints_and_exports():
    ours, theirs = xarray.DataArray(xp.asarray(HOST)), xarray.DataArray(HOST)
    assert "ROCArray" in repr(ours)
    assert ours.to_pandas().equals(theirs.to_pandas())


def surface(figure, x, kind="plot_surface"):
    """On a grid of this size, matplotlib cuts its patches with `as_strided`."""
    m = x.__array_namespace__()
    across, down = m.meshgrid(m.arange(50.0), m.arange(50.0))
    getattr(figure.add_subplot(projection="3d"), kind)(across, down, m.resize(x, (50, 50)))


@tasks(
    plot=lambda axes, x: axes.plot(x[:, 0], x[:, 1:]),
    scatter=lambda axes, x: axes.scatter(x[:, 0], x[:, 1], s=abs(x[:, 2]) * 99, c=x[:, 3]),
    hist=lambda axes, x: axes.hist(x.ravel(), bins=5),
    bar=lambda axes, x: axes.bar(range(6), x[:, 0]),
    bars_at=lambda axes, x: axes.bar(x[:, 1], x[:, 0], hatch="/"),
    surface=lambda axes, x: surface(axes.figure, x),
    wireframe=lambda axes, x: surface(axes.figure, x, "plot_wireframe"),
    barh=lambda axes, x: axes.barh(x[:, 0], x[:, 1], x[0, 2], left=x[:, 2], xerr=abs(x[:, 3])),
    hists=lambda axes, x: axes.hist(x, range=(x.min(), x.max()), stacked=True),
    hist2d=lambda axes, x: axes.hist2d(x[:, 0], x[:, 1], bins=3),
    imshow=lambda axes, x: axes.imshow(x),
    colours=lambda axes, x: axes.imshow(x.T.reshape(2, 4, 3).clip(0, 1)),
    contour=lambda axes, x: axes.clabel(axes.contour(x.T[::-1], vmax=x.max())),
    limits=lambda axes, x: axes.errorbar(x[:, 0], x[:, 1], abs(x[:, 2:].T), lolims=x[:, 3] > 0),
    contourf=lambda axes, x: axes.contourf(x),
    pcolormesh=lambda axes, x: axes.pcolormesh(x),
    fill_between=lambda axes, x: axes.fill_between(x[:, 0], x[:, 1], x[:, 2]),
    errorbar=lambda axes, x: axes.errorbar(x[:, 0], x[:, 1], abs(x[:, 2])),
    boxplot=lambda axes, x: axes.boxplot(x),
    quiver=lambda axes, x: axes.quiver(x, -x),
    line=lambda axes, x: axes.axhline(x.max()),
    coloured_bars=lambda axes, x: axes.bar(range(6), x[:, 0], color=abs(x) % 1),
    coloured_line=lambda axes, x: axes.plot(x[:, 0], color=abs(x[0, :3]) % 1, alpha=0.5),
    colour_of_scalars=lambda axes, x: axes.scatter(*x.T[:2], color=(abs(x[0, 0]) % 1, 0, 1)),
)
def test_matplotlib_draws_the_same_pixels(task):
    def pixels(x):
        canvas = FigureCanvasAgg(Figure((2, 2), dpi=50))
        task(canvas.figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[]), x)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())

    expected = pixels(HOST)
    assert len(np.unique(expected)) > 2
    np.testing.assert_array_equal(pixels(xp.asarray(HOST)), expected)
