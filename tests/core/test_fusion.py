"""What fuses, what is stored, and that a program cannot tell."""

import threading
import tracemalloc

import numpy as np
import pytest

import rocarray as xp
from rocarray.core import policy
from rocarray.runtime.device import Device
from tests.support import assert_same, random_array, run_python

MIB = 1 << 20


@pytest.fixture(autouse=True)
def always():
    with xp.fusion.mode("always"):
        yield


def stored(host):
    return xp.asarray(host), host


def kernels(profile):
    return [launch.operations for launch in profile.launches]


def test_a_chain_through_broadcasts_slices_casts_and_where_is_one_kernel(device):
    (a, ha), (b, hb) = stored(random_array((6, 9), "f4")), stored(random_array((5, 9), "i2"))
    with xp.profile() as profile:
        result = xp.where(a[1:] > 0, a[0] * xp.astype(b, xp.float32), -a[1:]).get()
    assert kernels(profile) == [("greater", "cast", "multiply", "negative", "where")]
    assert "greater, cast, multiply, negative, where" in str(profile)
    np.testing.assert_array_equal(result, np.where(ha[1:] > 0, ha[0] * hb, -ha[1:]))


def test_a_chain_feeds_a_reduction_an_assignment_and_an_update(device):
    (a, ha), (out, hout) = stored(random_array(50, "i8")), stored(random_array((2, 50), "i8"))
    with xp.profile() as profile:
        xp.evaluate(total := xp.sum(a * a - 1))
        out[0] = a * 2 + 1
        out[1] -= a * 3
        out[...] = out * 5 + a
    assert kernels(profile) == [
        ("multiply", "subtract", "sum"),
        ("multiply", "add"),
        ("multiply", "subtract"),
        ("multiply", "add"),
    ]
    assert_same(total, np.sum(ha * ha - 1))
    assert_same(out, np.stack([ha * 2 + 1, hout[1] - ha * 3]) * 5 + ha)


def test_results_of_different_dtypes_share_a_kernel_over_broadcasts(device):
    a, column, row = (random_array(shape, "i4") for shape in ((50, 42), (50, 1), (1, 42)))
    x = xp.asarray(a)
    xp.evaluate(mask := x > 0, total := x - xp.asarray(column) + xp.asarray(row))
    assert_same(mask, a > 0)
    assert_same(total, a - column + row)


def test_updates_of_an_array_without_views_fuse_and_stay_in_place(fresh):
    (m, hm), (g, hg) = stored(random_array(MIB, "i4")), stored(random_array(MIB, "i4", 1))
    with xp.profile() as profile:
        m *= 3
        m += g * m
    assert kernels(profile) == [("multiply", "multiply", "add")]
    assert xp.memory.stats().peak == 8 * MIB
    assert_same(m, hm * 3 + hg * hm * 3)


@pytest.mark.parametrize("mode", ["always", "auto"])
def test_a_broadcast_that_is_reduced_is_never_stored(fresh, mode):
    x, host = stored(random_array((1024, 2), "i4"))
    with xp.fusion.mode(mode):
        offsets = x[:, None] - x
        results = [xp.sum(xp.abs(offsets), axis=(1, 2)), xp.max(offsets), xp.min(offsets)]
        xp.synchronize(fresh)
    assert xp.memory.stats().peak < MIB
    assert_same(results[0], np.abs(host[:, None] - host).sum(axis=(1, 2)))


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.__setitem__(..., 0),
        lambda x: x[::-2].__imul__(7),
        lambda x: x.__iadd__(x),
        lambda x: xp.reshape(x, (2, 3)).T.__setitem__(1, x[:2] + 9),
    ],
)
def test_writing_an_input_leaves_earlier_results_alone(device, write):
    x, host = stored(np.arange(6))
    inner = x * 2
    results = [inner + 1, x[2:] - 1, x.copy()]
    del inner
    write(x)
    for result, expected in zip(results, (host * 2 + 1, host[2:] - 1, host), strict=True):
        assert_same(result, expected)


def test_writing_a_result_leaves_those_made_from_it_alone(device):
    x, host = stored(np.arange(6))
    first = x + 1
    second = first * 2
    first[0] = 100
    third = first - second
    first += 1
    assert_same(second, (host + 1) * 2)
    assert_same(third, np.array([100, 2, 3, 4, 5, 6]) - (host + 1) * 2)


def test_a_named_value_survives_being_assigned_over_its_input(device):
    x, host = stored(np.arange(6))
    value = x * 3 + 1
    later = value - 1
    x[...] = value
    x[...] = 0
    assert_same(value, host * 3 + 1)
    assert_same(later, host * 3)


def test_an_input_that_another_value_needs_is_not_overwritten(device):
    x, host = stored(np.arange(600))
    shared = x + 1
    first, second, shifted = shared * 2, shared * 3, x[::-1] - x
    del x, shared
    for result, expected in (
        (first, host * 2 + 2),
        (shifted, host[::-1] - host),
        (second, host * 3 + 3),
    ):
        assert_same(result, expected)


def test_errors_arise_at_their_own_line(device):
    x = xp.ones(3) * 2
    with pytest.raises(ValueError, match="add: shapes"):
        x + xp.ones(4)
    with pytest.raises(TypeError, match="bitwise_and"):
        x & x


@pytest.mark.parametrize("shape", [(70, 61), (64, 64), (2100, 3), (5, 21, 22)], ids=str)
@pytest.mark.parametrize("name", ["sum", "var"])
def test_a_fused_reduction_adds_in_the_order_of_the_unfused_one(device, shape, name):
    padded = xp.asarray(random_array((*shape[:-1], shape[-1] + 1), "f4"))
    row = xp.asarray(random_array(shape[-1], "f4"))

    def results():
        axes = (None, 0, (-2, -1))
        return [getattr(xp, name)(padded[..., 1:] * row, axis=axis).get() for axis in axes]

    fused = results()
    with xp.fusion.mode("never"):
        assert [each.tobytes() for each in results()] == [each.tobytes() for each in fused]


def test_trees_are_capped_and_values_are_not_recomputed_without_bound(device):
    x = xp.asarray(np.arange(10))
    with xp.profile() as long_chain:
        for _ in range(200):
            x = x + 1
    assert 32 <= max(map(len, kernels(long_chain))) <= policy.MAX_DEPTH + 1
    assert sum(map(len, kernels(long_chain))) == 200

    value = x * x - 3
    with xp.profile() as reuse:
        totals = {int(xp.sum(value)) for _ in range(20)}
    assert sum("multiply" in each for each in kernels(reuse)) <= 3
    assert totals == {int(np.sum(np.arange(200, 210) ** 2 - 3))}


def test_deferred_values_do_not_pile_up_dead_inputs(fresh):
    total = xp.zeros(MIB, dtype=xp.int32)
    for step in range(30):
        total = total + xp.full(MIB, step, dtype=xp.int32)
    assert int(total[-1]) == 435
    assert xp.memory.stats().peak <= 3 * 4 * MIB


def test_small_results_do_not_keep_large_deferred_inputs_alive(fresh):
    base, results = xp.zeros(MIB, dtype=xp.int32), []
    for step in range(30):
        large = base + step
        results.append(large[:10] * 2)
    assert xp.memory.stats().peak < 4 * 4 * MIB
    del base, large
    xp.memory.release()
    assert xp.memory.stats().in_use < MIB
    assert [int(each[0]) for each in results] == list(range(0, 60, 2))


def test_a_synchronization_frees_each_dead_input_as_it_goes(fresh):
    arrays = [xp.ones(MIB, dtype=xp.int32) for _ in range(8)]
    arrays = [each[::-1] * 2 + 1 for each in arrays]
    fresh.synchronize()
    assert xp.memory.stats().peak <= 9 * 4 * MIB
    assert [int(each[0]) for each in arrays] == [3] * 8


def test_an_update_of_the_last_view_of_an_array_needs_no_memory(fresh):
    x = xp.ones(2 * MIB, dtype=xp.int32)[:MIB]
    xp.memory.set_limit(9 * MIB)
    x += 1
    assert int(x[0]) == 2


def test_an_update_of_what_a_small_value_reads_needs_no_memory(fresh):
    x = xp.ones(MIB, dtype=xp.int32)
    earlier = x[:10] * 2
    xp.memory.set_limit(6 * MIB)
    x += 2
    assert (int(x[0]), int(earlier[0])) == (3, 2)


def test_an_update_from_shared_memory_runs_at_once_and_in_place(fresh):
    x, shared = xp.ones(MIB, dtype=xp.int32), xp.ones(1, dtype=xp.int32)
    shared.__dlpack__()
    earlier = x[:10] * 2
    xp.memory.set_limit(6 * MIB)
    x += shared
    assert (int(x[0]), int(earlier[0])) == (2, 2)


def run_long_loop(steps):
    x, step = xp.zeros(8, dtype=xp.int64), xp.ones(8, dtype=xp.int64)
    sizes = []
    tracemalloc.start()
    for _ in range(4):
        for _ in range(steps // 16):
            x = x + step
            x += 1
            x * 2
            step - 1
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert x.tolist() == [steps // 2] * 8
    assert max(sizes[2:]) < sizes[1] + 200_000


def test_a_long_loop_keeps_its_memory_flat():
    run_long_loop(32_000)


@pytest.mark.slow
def test_a_million_operations_keep_their_memory_flat():
    run_long_loop(1_000_000)


def test_running_out_of_memory_names_the_operation_and_loses_nothing(fresh):
    x, host = stored(random_array(MIB, "i4"))
    result = xp.abs(x * 2)
    xp.memory.set_limit(6 * MIB)
    with pytest.raises(MemoryError, match=r"abs: .* no room for 4 MiB"):
        xp.evaluate(result)
    with pytest.raises(MemoryError, match="abs"):
        x[0] = 1
    xp.memory.set_limit(None)
    assert_same(result, np.abs(host * 2))
    assert_same(x, host)


def test_threads_share_deferred_values(device):
    x, host = stored(np.arange(300))
    shared = x * 2 + 1
    results = {}

    def work(number):
        own = shared + number
        for _ in range(20):
            own += shared
            own[0] = 0
        results[number] = own

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    x[...] = -1
    for thread in threads:
        thread.join()
    for number in range(4):
        assert results[number].tolist() == [0, *((host[1:] * 2 + 1) * 21 + number)]


class TestAuto:
    @pytest.fixture(autouse=True)
    def auto(self, always, tmp_path, monkeypatch):
        monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path))
        with xp.fusion.mode("auto"):
            yield

    def launches(self, x):
        with xp.profile() as profile:
            total = int(xp.max((x * 3 + 1) * 5))
        assert total == 20
        return len(profile.launches)

    def test_a_kernel_on_disk_is_used_at_first_sight(self, fresh):
        with xp.fusion.mode("always"):
            fused = self.launches(xp.ones(2**20, dtype=xp.int8))
        with Device.over(fresh.name, fresh.backend):
            assert self.launches(xp.ones(2**20, dtype=xp.int8)) == fused

    def test_temporaries_that_do_not_fit_are_fused_away(self, fresh):
        x = xp.ones(2**20, dtype=xp.int32)
        xp.memory.set_limit(6 * MIB)
        assert self.launches(x) <= 2


def test_the_mode_comes_from_the_environment_and_is_checked():
    code = "import rocarray as xp; print(xp.fusion.get_mode())"
    assert run_python(code, ROCARRAY_FUSE="never").stdout == "never\n"
    assert run_python(code, ROCARRAY_FUSE=None).stdout == "auto\n"
    assert "ROCARRAY_FUSE must be 'auto'" in run_python(code, ROCARRAY_FUSE="1").stderr
    with pytest.raises(ValueError, match="not 'sometimes'"):
        xp.fusion.set_mode("sometimes")


def test_one_switch_prints_the_generated_source():
    code = "import rocarray as xp; x = xp.asarray([1.0]); print(xp.tanh(x * x))"
    result = run_python(code, ROCARRAY_FUSE="always", ROCARRAY_PRINT_SOURCE=1)
    assert "multiply_tanh_f64" in result.stderr
    assert "multiply(x1, x2)" in result.stderr


@pytest.mark.parametrize("mode", ["auto", "always"])
@pytest.mark.parametrize("dtype", [xp.complex64, xp.complex128])
def test_complex_arithmetic_rounds_each_product(device, mode, dtype):
    a, b = (random_array((4099,), dtype, seed) for seed in (0, 1))
    b.real, b.imag = abs(b.real) + abs(b.imag), b.imag
    ratio = b.imag / b.real
    scale = b.real + b.imag * ratio
    product = a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real
    quotient = (a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale
    x, y = xp.asarray(a), xp.asarray(b)
    with xp.fusion.mode(mode):
        for step in (1, 2):
            for got, parts in ((x[::step] * y[::step], product), (x[::step] / y[::step], quotient)):
                assert_same(got, (parts[0] + 1j * parts[1])[::step].astype(dtype))
