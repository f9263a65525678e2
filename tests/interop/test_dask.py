"""Dask arrays with ROCArray chunks, in one process and on workers that listen on loopback."""

import importlib.util
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import rocarray as xp
from rocarray.interop import cluster
from tests import standins
from tests.support import ROOT, assert_same, random_array, run_python

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("distributed"), reason="needs Dask")

EXPRESSIONS = [
    "(x - x.mean(0)) / x.std(0)",
    "x @ x.T + whole[:, :1]",
    "whole + x.rechunk((5, 3))",
    "x.mean((0, -1), keepdims=True)",
]
MORE_EXPRESSIONS = [
    "x.argmax(0)",
    "x[[3, 1, 7]].cumsum(0)",
    "da.nanmean(da.where(x > 0, x, np.nan), 0)",
    "da.einsum('ij,kj->ik', x, x)",
    "da.concatenate([x, x]).reshape(-1)",
    "x.map_overlap(lambda b: b + np.roll(b, 1, 0), depth=1, boundary='reflect')",
    "da.linalg.svd(x.rechunk((6, 10)))[1]",
    "da.percentile(x[:, 0], [50])",
]


@pytest.mark.parametrize(
    "expression",
    [*EXPRESSIONS, *(pytest.param(each, marks=pytest.mark.slow) for each in MORE_EXPRESSIONS)],
)
def test_chunks_stay_on_the_device_and_give_numpys_answer(expression):
    import dask.array as da

    def compute(whole):
        names = {"da": da, "np": np, "whole": whole, "x": da.from_array(whole, chunks=(4, 5))}
        return eval(expression, names).compute(scheduler="threads")

    host = random_array((12, 10), np.float64)
    result = compute(xp.asarray(host))
    assert isinstance(result, xp.ROCArray)
    np.testing.assert_allclose(result.get(), compute(host), rtol=1e-12, atol=1e-14)


def test_the_back_end_makes_and_moves_chunks():
    import dask
    import dask.array as da

    with dask.config.set({"array.backend": "rocarray", "scheduler": "sync"}):
        x = da.ones(5, chunks=2) + da.arange(5, chunks=2) * da.full(5, 2.0) + da.zeros(5)
        assert_same(x.compute(), [1.0, 3, 5, 7, 9])
        assert type(x.to_backend("numpy").compute()) is np.ndarray
        assert_same(da.from_array(np.eye(2)).to_backend().compute(), np.eye(2))


@pytest.mark.parametrize("shape", [(7,), (5, 4), (3, 0)])
def test_nonzero_and_its_kin_stay_on_the_device(shape):
    import dask.array as da

    host = random_array(shape, np.float64).round()
    host[:3] = 0  # a chunk with nothing to find
    x = da.from_array(xp.asarray(host), chunks=3)
    found = [da.argwhere(x), da.flatnonzero(x), *x.nonzero(), *da.where(x), np.argwhere(x)]
    assert {type(each._meta) for each in found} == {xp.ROCArray}
    with xp.profile() as profile:
        results = da.compute(*found, scheduler="sync")
    assert all(each.bytes <= 8 for each in profile.transfers)  # counts
    expected = [np.argwhere(host), np.flatnonzero(host), *host.nonzero() * 2, np.argwhere(host)]
    for result, each in zip(results, expected, strict=True):
        assert_same(result, each)
    assert type(da.argwhere(da.ones(2)).compute()) is np.ndarray


@pytest.mark.parametrize("make", ["default_rng", "RandomState"])
def test_random_chunks_are_drawn_on_the_device(make):
    import dask
    import dask.array as da
    import scipy.stats

    def draw(seed, mean=3.0):
        return getattr(da.random, make)(seed).normal(mean, 2.0, size=4000, chunks=1000).compute()

    with dask.config.set({"array.backend": "rocarray", "scheduler": "sync"}):
        x, again, other = draw(0), draw(0), draw(1)
        shifted = draw(0, da.arange(4000.0, chunks=700))
    assert_same(again, x.get())
    assert len({*x.tolist(), *other.tolist()}) == 8000  # no two chunks repeat each other
    assert scipy.stats.kstest(x.get(), scipy.stats.norm(3, 2).cdf).pvalue > 1e-3
    np.testing.assert_allclose(shifted.get(), x.get() - 3 + np.arange(4000), atol=1e-11)


def test_tokens_follow_values_and_sizes_follow_memory():
    from dask.base import tokenize
    from dask.sizeof import sizeof

    x = xp.asarray([[0.0, 1], [0, 1]])
    assert tokenize(x) == tokenize(xp.broadcast_to(x[0], (2, 2)), ensure_deterministic=True)
    others = [x, x.T, x.reshape(4), x.view(xp.int64), x.get()]
    assert len(set(map(tokenize, others))) == len(others)
    assert (sizeof(x), sizeof(x[:, 0]), sizeof(xp.broadcast_to(x, (1000, 2, 2)))) == (32, 16, 32)


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 50)])
@pytest.mark.parametrize("dtype", ["bool", "complex64", "bfloat16"])
def test_serializers(shape, dtype):
    from distributed.protocol import deserialize_bytes, serialize, serialize_bytes

    host = random_array(shape, getattr(xp, dtype))
    x = xp.asarray(host).T
    assert serialize(x)[0]["serializer"] == "dask"
    assert_same(deserialize_bytes(serialize_bytes(x)), host.T)


@pytest.mark.slow
@pytest.mark.parametrize("first", ["rocarray", "dask.array, distributed"])
def test_either_may_be_imported_first(first):
    code = f"""
        import sys, {first}
        assert ("dask" in sys.modules) != ("rocarray" in sys.modules)
        import rocarray as xp, dask.array as da
        from distributed.protocol import serialize
        x = xp.ones(2)
        print(type(da.ones(2) + x).__name__, serialize(x)[0]["serializer"])
    """
    result = run_python(code)
    assert result.stdout == "Array dask\n", result.stderr


def test_a_worker_sees_only_its_own_gpu(monkeypatch):
    second = type("Device", (), {"kind": "hip", "name": "hip:1"})
    monkeypatch.delenv("HIP_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4, 6")
    assert cluster._environment(second) == {"ROCARRAY_DEVICE": "hip:0", "HIP_VISIBLE_DEVICES": "6"}
    for devices, message in (("hip:0", "is a list"), ([], "is empty"), (["gpu"], "device name")):
        with pytest.raises((TypeError, ValueError), match=message):
            xp.local_cluster(devices)


@pytest.mark.slow
def test_the_manuals_cluster(tmp_path):
    examples = re.findall(r"(?s)```py(?:thon)?\n(.*?)```", (ROOT / "docs/dask.md").read_text())
    result = run_python("\n".join(examples), DASK_TEMPORARY_DIRECTORY=tmp_path)
    assert result.stdout.count("3.354") == 3, result.stderr


def run_workers(folder, *devices, **environment):
    command = [sys.executable, "-m", "tests.dask_workers", folder, *devices]
    variables = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(folder), **environment}
    result = subprocess.run(
        command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.slow
def test_a_worker_is_killed_midway_and_the_result_is_right(tmp_path):
    assert run_workers(tmp_path, "cpu", "cpu:gfx1100") == "cpu:gfx1100 cpu:host"


@pytest.mark.slow
def test_each_amd_gpu_gets_a_worker(tmp_path):
    gpus = [standins.Gpu("gfx1103", integrated=True, compute_units=2), *standins.TWO_GPUS]
    found = run_workers(tmp_path, **standins.environment(gpus, hipblas=False), ROCARRAY_DEVICE="")
    assert found == "hip:gfx1100 hip:gfx942"
