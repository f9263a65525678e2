"""DLPack, with NumPy on the host and with our own capsules on every device."""

import gc
import weakref

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from rocarray.sharing import capsules
from tests.support import assert_same, random_array, run_python

NUMPY_DTYPES = [dtype for dtype in dtypes.ALL if dtype != xp.bfloat16]
VIEWS = [np.s_[...], np.s_[::-1, 1::2], np.s_[1, 2, ...], np.s_[:0]]


class Foreign:
    """Hides that an array is ours, so that it travels as a capsule."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Old(Foreign):
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_numpy_shares_memory_both_ways(dtype):
    host = random_array((3, 4), dtype)
    ours = xp.asarray(host, device="cpu")
    for key in VIEWS:
        np.testing.assert_array_equal(np.from_dlpack(ours[key]), host[key], strict=True)
        assert xp.from_dlpack(host[key]).shape == host[key].shape
    borrowed = xp.from_dlpack(host)
    np.from_dlpack(ours)[0, 0] = host[0, 0] = not host[0, 0]
    assert_same(ours, host)
    assert_same(borrowed, host)


@pytest.mark.parametrize("producer", [Foreign, Old])
@pytest.mark.parametrize("dtype", [xp.bfloat16, xp.int32], ids=str)
def test_a_capsule_shares_memory_on_the_device(device, producer, dtype):
    host = random_array((3, 4), dtype)
    x = xp.asarray(host)
    for key in VIEWS:
        assert_same(xp.from_dlpack(producer(x[key]), device=device), host[key])
    xp.from_dlpack(producer(x), device=device)[1] = 0
    host[1] = 0
    assert_same(x, host)


def test_copies_are_made_only_when_asked_for_or_needed(device):
    x = xp.arange(4.0)
    xp.from_dlpack(Foreign(x), device=device, copy=True)[0] = 9
    np.from_dlpack(x, device="cpu", copy=True)[1] = 9
    assert_same(x, np.arange(4.0))
    assert_same(xp.from_dlpack(np.arange(3), device=device), np.arange(3))
    if device.kind != "cpu":
        with pytest.raises(BufferError, match="only by a copy"):
            np.from_dlpack(x, device="cpu", copy=False)
        with pytest.raises(BufferError, match="only by a copy"):
            xp.from_dlpack(np.arange(3), device=device, copy=False)


def test_each_side_keeps_the_others_memory_alive_and_no_longer():
    host = np.arange(5.0)
    watch, borrowed = weakref.ref(host), xp.from_dlpack(host)[1:]
    del host
    assert_same(borrowed, np.arange(1.0, 5))
    del borrowed
    assert watch() is None

    gc.collect()
    before = xp.memory.stats("cpu").in_use
    lent = np.from_dlpack(xp.full(1000, 7.0, device="cpu"))
    unused = xp.ones(1000, device="cpu").__dlpack__()
    assert xp.memory.stats("cpu").in_use > before
    assert lent.tolist() == [7.0] * 1000
    del lent, unused
    assert xp.memory.stats("cpu").in_use == before


def test_read_only_memory_stays_so():
    host = np.arange(3.0)
    host.flags.writeable = False
    borrowed = xp.from_dlpack(host)
    with pytest.raises(ValueError, match="read-only"):
        borrowed += 1
    assert not np.from_dlpack(borrowed).flags.writeable
    assert not np.from_dlpack(xp.broadcast_to(xp.ones(1, device="cpu"), (3,))).flags.writeable
    assert_same(borrowed + 1, [1.0, 2.0, 3.0])


def test_misaligned_host_elements_are_copied():
    host = np.frombuffer(bytearray(49), np.complex64, offset=1)[::-2]
    host[:] = [1, 2j, 3]
    assert_same(xp.from_dlpack(host), host)
    with pytest.raises(BufferError, match="aligned to 8 bytes"):
        xp.from_dlpack(host, copy=False)


def test_shared_memory_is_never_a_deferred_input():
    with xp.fusion.mode("always"):
        x = xp.ones(5, device="cpu")
        before = x[1:] * 2
        outside = np.from_dlpack(x)
        after = x * 3
        imported = xp.from_dlpack(outside) * 4
        x += 1
        assert outside.tolist() == [2.0] * 5
        outside[:] = -1
        assert [each.tolist()[1] for each in (before, after, imported, x)] == [2, 3, 4, -1]


def test_the_consumers_stream_waits_for_the_producers(device):
    first, second = xp.Stream(non_blocking=True), xp.Stream(non_blocking=True)
    x = xp.zeros(8, dtype=xp.int64)
    xp.synchronize()
    with first:
        slow = xp.sum(xp.ones(2**20 if device.kind != "cuda" else 2**28))
        x[...] = xp.astype(slow > 0, xp.int64) * 5
        capsule = x.__dlpack__(stream=None if device.kind == "cpu" else second.ptr)
    made = Foreign(x)
    made.__dlpack__ = lambda **_: capsule
    with second:
        assert int(xp.sum(xp.from_dlpack(made, device=device))) == 40


def test_stream_numbers_that_the_standard_forbids(device):
    for number in {"cpu": (0, 5), "cuda": (0, -2), "hip": (1, 2, -2)}[device.kind]:
        with pytest.raises(ValueError, match=f"__dlpack__: .*{number}"):
            xp.empty(1).__dlpack__(stream=number)


def test_what_cannot_be_imported_is_named_and_left_to_its_owner():
    with pytest.raises(AttributeError, match="a list has no __dlpack__"):
        xp.from_dlpack([1])
    host = np.zeros(2)
    strange = Foreign(host)
    strange.__dlpack_device__ = lambda: (7, 0)
    with pytest.raises(BufferError, match="device type 7"):
        xp.from_dlpack(strange)
    capsule = host.__dlpack__()
    capsules._contents(capsule)[1].tensor.lanes = 4
    strange = Foreign(host)
    strange.__dlpack__ = lambda **_: capsule
    with pytest.raises(BufferError, match="4 lanes"):
        xp.from_dlpack(strange)


def test_a_process_ends_cleanly_with_memory_lent_and_borrowed():
    code = """
        import numpy as np, rocarray as xp
        x = xp.ones(3, device="cpu")
        kept = [np.from_dlpack(x), x.__dlpack__(), xp.from_dlpack(np.ones(3))]
    """
    result = run_python(code)
    assert (result.returncode, result.stderr) == (0, "")


def test_borrowed_memory_outlasts_the_destructor_of_its_holder_in_a_cycle():
    class Holder:
        def __del__(self):
            seen.append(source() is not None)

    seen = []
    for _ in range(20):
        holder, host = Holder(), np.ones(1000)
        holder.itself, source, holder.x = holder, weakref.ref(host), xp.from_dlpack(host)
        del holder, host
        gc.collect()
    assert seen == [True] * 20
