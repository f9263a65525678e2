"""The memory pool."""

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same

MIB = 1 << 20


def megabytes(count):
    return xp.empty(count * MIB, dtype=xp.uint8)


def test_freed_memory_is_reused_and_can_be_released(fresh):
    x = megabytes(4)
    view = x[5:]
    del x
    assert xp.memory.stats()[:2] == (4 * MIB, 0)
    del view
    assert xp.memory.stats()[:2] == (0, 4 * MIB)
    again = megabytes(4)
    assert xp.memory.stats()[:3] == (4 * MIB, 0, 4 * MIB)
    del again
    assert xp.memory.release() == 4 * MIB
    assert xp.memory.stats()[:2] == (0, 0)


def test_the_cache_and_garbage_are_freed_before_giving_up(fresh):
    xp.memory.set_limit(10 * MIB)
    megabytes(3)
    cycle = [megabytes(5)]
    cycle.append(cycle)
    del cycle
    assert megabytes(9).size == 9 * MIB


def test_running_out_names_the_sizes_and_the_program_goes_on(fresh):
    xp.memory.set_limit(10 * MIB)
    x = xp.ones(6 * MIB, dtype=xp.uint8)
    with pytest.raises(MemoryError, match=r"add: .* no room for 6 MiB.* hold 6 MiB .* 10 MiB"):
        xp.evaluate(x + x)
    assert_same(x[:3] + x[:3], np.full(3, 2, np.uint8))


@pytest.mark.parametrize("elements", [2**42, 2**62])
def test_more_than_the_device_has(device, elements):
    with pytest.raises(MemoryError, match=r"zeros: .* no room for .*[TP]iB"):
        xp.zeros(elements)
    assert float(xp.sum(xp.ones(3))) == 3


def test_ever_changing_sizes_do_not_pile_up(fresh):
    for count in range(20, 60):
        megabytes(count)
    assert xp.memory.stats().cached <= (256 + 60) * MIB


def test_size_classes_waste_little(fresh):
    for nbytes in (1, 513, 10_000, 3 * MIB + 1, 2**33 + 1):
        assert nbytes <= fresh.pool.size_class(nbytes) <= max(nbytes * 17 / 16, nbytes + 511)


def test_a_negative_limit_is_refused():
    with pytest.raises(ValueError, match=r"set_limit: .* -1"):
        xp.memory.set_limit(-1)
