"""The choice between the vendor's library and our kernel. Trials run, but their times are given."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from rocarray.backends import disk_cache
from rocarray.backends.errors import DeviceError
from rocarray.nn import convolution_classes
from rocarray.primitives.matmul import classes, own, shapes, tiles
from rocarray.primitives.tuning import records, routes, trials
from rocarray.tools import cli, tune
from rocarray.tools.bench import quick
from tests.standins.inside import faults
from tests.support import assert_close, exact, prefer_vendors, random_array

VENDOR, OURS = ["hipBLAS gemm"], ["gemm_f32"]
A, B = random_array((64, 48), np.float32), random_array((48, 56), np.float32, 1)


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    """A GPU with no findings yet, on which ours is 1.6 times as fast unless a test changes that."""
    state = SimpleNamespace(seconds={"own": 1.0}, second={}, other=1.6, trials=0, folder=tmp_path)

    def given_times(_device, _out, calls, is_whole):
        state.trials += 1
        best = {name: state.seconds.get(name, state.other) for name in calls}
        return trials.Timings(best, best | state.second, is_whole)

    def restart():
        routes._fixed.clear()
        state.device.plans.clear()

    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(trials, "_time", given_times)
    monkeypatch.setattr(classes, "LARGE", 40**3)
    monkeypatch.setattr(convolution_classes, "LARGE", 40**3)
    prefer_vendors(monkeypatch.setattr)
    state.restart, state.files = restart, lambda: sorted(tmp_path.glob("*.tuning"))
    with xp.Device("hip:0") as state.device:
        restart()
        yield state


def route(a=A, b=B, multiply=xp.matmul):
    """Checks the product too."""
    x, y = xp.asarray(a), xp.asarray(b)
    with xp.profile() as seen:
        product = multiply(x, y)
    assert_close(product, exact(a) @ exact(b), np.float32, 16, 8)
    return [launch.name for launch in seen.launches]


@pytest.mark.parametrize(("vendors", "expected"), [(0.5, VENDOR), (1.49, VENDOR), (1.51, OURS)])
def test_ours_must_gain_half_and_a_class_is_timed_once(machine, vendors, expected):
    machine.other = vendors
    assert route() == route(A[:60, :44], B[:44]) == expected
    machine.other = 2.5 - vendors
    machine.restart()
    assert route() == expected
    assert (machine.trials, len(machine.files())) == (1, 1)


def test_small_products_and_pinned_routes_time_nothing(machine, monkeypatch):
    assert route(A[:16]) == VENDOR
    for setting, expected in (("vendor", VENDOR), ("own", OURS)):
        monkeypatch.setattr(routes, "setting", setting)
        machine.restart()
        assert route() == route(A[:16]) == expected
    assert (machine.trials, machine.files()) == (0, [])


def test_a_route_outlives_its_plan_and_its_file(machine):
    assert route() == OURS
    machine.other = 0.1
    machine.device.plans.clear()
    records.forget(machine.device)
    assert (machine.files(), route(), machine.trials) == ([], OURS, 1)


def test_threads_share_one_trial(machine):
    x, y, together = xp.asarray(A), xp.asarray(B), threading.Barrier(4)

    def work(_):
        together.wait()
        return (x @ y).get().tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(work, range(4)))) == 1
    assert machine.trials == 1


def test_a_process_that_finishes_first_decides_for_both(machine, monkeypatch):
    kinds, timed = [], trials._time
    monkeypatch.setattr(records, "read", lambda _, kind: ["hipBLAS"] if kind in kinds else None)

    def overtaken(*arguments):
        kinds.append("a @ b, float32, up to 1 of 64 x 64 x 64")
        return timed(*arguments)

    monkeypatch.setattr(trials, "_time", overtaken)
    assert (route(), machine.files()) == (VENDOR, [])


def in_a_graph(x, y):
    with xp.Graph() as graph:
        product = x @ y
    graph.launch()
    return product


def test_a_class_first_met_in_a_capture_keeps_the_vendors(machine):
    assert (route(multiply=in_a_graph), route()) == (["graph"], VENDOR)
    assert (machine.trials, machine.files()) == (0, [])
    machine.restart()
    assert route() == OURS
    machine.restart()
    route(multiply=in_a_graph)
    assert (route(), machine.trials) == (OURS, 1)


def test_another_threads_capture_is_not_spoiled(machine):
    x, y = xp.asarray(A), xp.asarray(B)
    with xp.Graph() as graph, ThreadPoolExecutor(1) as pool:
        doubled = x * 2
        pool.submit(xp.matmul, x, y).result()
    graph.launch()
    assert np.array_equal(doubled.get(), A * 2)
    assert (route(), machine.trials) == (VENDOR, 0)


def test_jit_times_beside_its_recording(machine):
    jitted = xp.jit(lambda x, y: ((x * 2) @ y) / 2)
    assert [route(a, multiply=jitted).count(*OURS) for a in (A, -A)] == [1, 1]
    assert (route(), machine.trials) == (OURS, 1)


@pytest.mark.parametrize("harm", ["cut", "changed", "folder", "not json", "no list", "no names"])
def test_a_damaged_file_is_ignored(machine, harm):
    assert route() == OURS
    (file,) = machine.files()
    stored = file.read_bytes()
    file.unlink()
    if harm in ("cut", "changed"):
        file.write_bytes(stored[:50] if harm == "cut" else stored.replace(b"1.6", b"1.7"))
    elif harm == "folder":
        file.mkdir()
    else:
        texts = {"not json": b"\xff{", "no list": b'{"answer": 1}', "no names": b'{"answer": [1]}'}
        disk_cache.write(file.name, texts[harm])
    machine.other = 1
    machine.restart()
    assert (route(), machine.trials) == (VENDOR, 2)


@pytest.mark.parametrize("differs", ["identity", "model"])
def test_another_cards_or_releases_file_is_ignored_even_if_renamed(machine, monkeypatch, differs):
    assert route() == OURS
    (theirs,) = machine.files()
    backend = machine.device.backend
    monkeypatch.setattr(backend.compiler if differs == "identity" else backend, differs, "another")
    machine.other = 1
    machine.restart()
    assert route() == VENDOR
    theirs.replace(*(set(machine.files()) - {theirs}))
    machine.restart()
    assert (route(), machine.trials) == (VENDOR, 3)


def test_a_folder_that_cannot_be_written_only_costs_time(machine, monkeypatch):
    (machine.folder / "file").touch()
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(machine.folder / "file/cache"))
    assert route() == route(A[:60]) == OURS
    assert machine.trials == 1


@pytest.mark.parametrize(
    ("vendors", "second", "expected"),
    [(1.6, {"own": 1.2}, OURS), (1.6, {"hipBLAS": 3}, OURS), (1, {"own": 2}, VENDOR)],
)
def test_a_verdict_that_rests_on_one_sample_is_not_kept(machine, vendors, second, expected):
    machine.other, machine.second = vendors, second
    assert (route(), machine.files()) == (expected, [])


def test_the_quick_benchmark_reports_the_findings(machine):
    assert route() == OURS
    (machine.folder / f"{machine.files()[0].stem}0.tuning").write_text("damaged")
    (finding,) = quick._measure("hip:0", 4096, (), None)[3]
    assert finding["seconds"] == {"hipBLAS": 1.6, "own": 1}


def test_with_little_memory_the_vendors_stays_and_nothing_is_kept(machine):
    xp.memory.set_limit(xp.memory.stats().in_use + 60_000)
    try:
        assert route() == VENDOR
    finally:
        xp.memory.set_limit(None)
    assert (route(A[:60]), machine.trials, machine.files()) == (VENDOR, 0, [])


def test_ours_stays_if_the_library_could_not_start_at_first(machine, monkeypatch):
    with monkeypatch.context() as starved:
        starved.setattr(machine.device.backend, "blas", lambda: None)
        assert route() == OURS
    machine.device.plans.clear()
    assert (route(), machine.trials, machine.files()) == (OURS, 0, [])


def test_ctrl_c_leaves_no_choice_and_no_memory(machine, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    x, y = xp.asarray(A), xp.asarray(B)
    before = xp.memory.stats().in_use
    with monkeypatch.context() as patch:
        patch.setattr(trials, "_time", interrupt)
        with pytest.raises(KeyboardInterrupt):
            x @ y
    assert (xp.memory.stats().in_use, routes._fixed, machine.files()) == (before, {}, [])
    assert route() == OURS
    assert xp.memory.stats().in_use == before


@pytest.mark.filterwarnings("ignore:rocarray. (something was not freed|GPU . stays)")
def test_any_call_of_a_trial_may_fail(machine):
    x, y = xp.asarray(A), xp.asarray(B)
    assert route() == OURS
    records.forget(machine.device)
    machine.restart()
    with faults.harm() as seen:
        x @ y
    for at in range(0, len(seen.calls), 3):
        records.forget(machine.device)
        machine.restart()
        with faults.harm(faults.FAIL_ONE_CALL, at), contextlib.suppress(DeviceError, MemoryError):
            x @ y
        assert route() in (OURS, VENDOR)


@pytest.mark.parametrize("fault", ["nothing", "a wrong element"])
def test_a_kernel_that_disagrees_is_never_chosen(machine, monkeypatch, fault):
    honest = own.fill

    def faulty(stacks, out, a, b):
        if fault != "nothing":
            honest(stacks, out, a, b)
            out[-1, -1, -1] = np.nan

    monkeypatch.setattr(own, "fill", faulty)
    with pytest.warns(RuntimeWarning, match="'hipBLAS' and 'own' give different results"):
        assert route() == VENDOR


def convolution_route(machine, height=9, channels_last=False):
    """The solution that MIOpen ran, or "own". Checks the result too."""
    x, weight = random_array((2, 8, height, 9), np.float32), random_array((16, 8, 3, 3), np.float32)
    images = xp.asarray(x)
    if channels_last:
        images = xp.moveaxis(xp.asarray(np.moveaxis(x, 1, -1).copy()), -1, 1)
    machine.device.plans.clear()
    with xp.profile() as seen:
        result = nn.conv2d(images, xp.asarray(weight))
    windows = np.lib.stride_tricks.sliding_window_view(exact(x), (3, 3), (2, 3))
    assert_close(result, np.einsum("nchwij,ocij->nohw", windows, weight), np.float32, 16, 8)
    (plan,) = [each.plan for each in machine.device.plans.values() if hasattr(each, "fills")]
    assert ("MIOpen conv2d" in [launch.name for launch in seen.launches]) == bool(plan)
    return plan._solution if plan else "own"


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "expected"), [(1.2, 1.4, 91), (9, 1.4, 85), (9, 1.6, "own")]
)
def test_ours_must_beat_miopens_best(machine, first, second, expected, channels_last):
    machine.seconds |= {"MIOpen 91": first, "MIOpen 85": second}
    assert convolution_route(machine, 9, channels_last) == expected
    machine.restart()
    assert (convolution_route(machine, 10, channels_last), machine.trials) == (expected, 1)


@pytest.mark.parametrize(("second", "expected"), [(1.4, 85), (9, "own")])
def test_the_next_route_serves_a_shape_that_the_best_cannot(machine, monkeypatch, second, expected):
    machine.seconds |= {"MIOpen 91": 1, "MIOpen 85": second}
    assert convolution_route(machine) == 91
    monkeypatch.setenv("STANDIN_MIOPEN_REFUSES", "first")
    assert convolution_route(machine, 10) == expected


@pytest.mark.parametrize(("setting", "expected"), [("vendor", 91), ("own", "own")])
def test_a_convolutions_route_can_be_pinned(machine, monkeypatch, setting, expected):
    monkeypatch.setattr(routes, "setting", setting)
    assert (convolution_route(machine), machine.trials) == (expected, 0)


@pytest.mark.parametrize(("vendors", "count"), [(1.4, 3), (1.6, 0)])
def test_each_gradient_of_a_convolution_is_a_class_of_its_own(machine, vendors, count):
    """A trial also compares the two routes' results, and would warn if they differed."""
    machine.other = vendors
    x, weight = (xp.asarray(random_array(s, np.float32)) for s in [(2, 8, 17, 17), (16, 8, 3, 3)])
    with xp.profile() as seen:
        xp.grad(lambda *arrays: nn.conv2d(*arrays, stride=2).sum(), (0, 1))(x, weight)
    assert sum(launch.name.startswith("MIOpen") for launch in seen.launches) == count
    assert (machine.trials, len(machine.files())) == (3, 3)


@pytest.fixture
def small_tune(monkeypatch):
    monkeypatch.setattr(tune, "_DTYPES", (xp.float32,))
    monkeypatch.setattr(tune, "_PRODUCTS", [(64, 48, 56)])
    monkeypatch.setattr(tune, "LAYERS", [(7, 8, 16, 3, 1)])
    monkeypatch.setattr(tune, "_IMAGES", 2)
    monkeypatch.setattr(tune, "_SIDE", 256)


@pytest.mark.usefixtures("small_tune")
def test_tune_leaves_nothing_to_time(machine, capsys):
    assert cli.main(["tune", "--only", "up to"]) == 0
    printed = capsys.readouterr().out
    assert "a @ b, float32, up to 1 of 64 x 64 x 64: own (hipBLAS 1.6e+03 ms" in printed
    assert (machine.trials, len(machine.files())) == (4, 4)
    assert (route(), convolution_route(machine), machine.trials) == (OURS, "own", 4)


@pytest.mark.usefixtures("small_tune")
@pytest.mark.parametrize(("gain", "chosen"), [(1.04, 0), (1.2, 1)])
def test_tune_picks_block_shapes_that_products_then_use(machine, monkeypatch, gain, chosen):
    monkeypatch.setattr(tiles, "ENOUGH_BLOCKS", 1)
    two = shapes.candidates(machine.device.target, xp.float32)[:2]
    monkeypatch.setattr(shapes, "candidates", lambda *_: two)
    machine.seconds[tune._describe(two[1])] = machine.other / gain
    assert cli.main(["tune", "--only", "blocks of a @ b,"]) == 0
    machine.restart()
    launches, prepare = [], machine.device.prepare
    monkeypatch.setattr(machine.device, "prepare", lambda x: launches.append(x) or prepare(x))
    monkeypatch.setattr(routes, "setting", "own")
    assert route(np.tile(A, (4, 1)), np.tile(B[:, :32], (1, 4))) == OURS
    assert tiles.template_arguments(*two[chosen]) in launches[-1].kernel.declarations


@pytest.mark.usefixtures("small_tune")
def test_tune_says_what_stops_it(machine, monkeypatch, capsys):
    machine.second = {"own": 1.2}
    assert cli.main(["tune", "--only", "a @ b, float32, up"]) == 1
    assert "1 not settled" in capsys.readouterr().out
    machine.second = {}
    (machine.folder / "file").touch()
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(machine.folder / "file/cache"))
    for only, message in (("up to", "cannot be written"), ("float8", "nothing matches")):
        assert cli.main(["tune", "--only", only]) == 1
        assert message in capsys.readouterr().err
