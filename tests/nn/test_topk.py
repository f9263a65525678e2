"""`topk`, against PyTorch."""

import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from tests.nn.gradients import assert_gradients
from tests.support import assert_same, counted_reads, random_array


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("length", "k"), [(9, 0), (9, 4), (9, 9), (1500, 1), (1500, 7)])
def test_values_and_indices(length, k, largest):
    host = random_array((2, length, 3), xp.float32)
    host[0, 5], host[1, 2, 0], host[1, 3, 0] = np.nan, np.inf, -np.inf
    expected = torch.topk(torch.tensor(host), k, 1, largest)
    result = nn.topk(host, k, 1, largest)
    assert_same(result.values, expected.values)
    assert_same(result.indices, expected.indices)
    unsorted = nn.topk(host, k, 1, largest, sorted=False).indices.get()
    np.testing.assert_array_equal(np.sort(unsorted, 1), np.sort(expected.indices, 1))


def test_equal_elements_are_each_taken_once_with_no_wait(monkeypatch):
    x = xp.asarray(np.arange(1500, dtype=np.float32) % 2)
    with monkeypatch.context() as patch:
        reads = counted_reads(x.device, patch)
        values, indices = nn.topk(x, 7)
        xp.evaluate(values, indices)
        assert not reads
    assert values.tolist() == [1] * 7
    assert len({n for n in indices.tolist() if n % 2}) == 7


def test_the_gradient():
    host = random_array((3, 1500), xp.float32)
    assert_gradients(lambda x: nn.topk(x, 7).values, lambda x: x.topk(7).values, [host])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.topk([1, 2], 3), ValueError, "k is 3, and must be from 0 to 2"),
        (lambda: nn.topk([1, 2], 1.0), TypeError, "topk: k"),
        (lambda: nn.topk([1j], 1), TypeError, "x is complex128"),
        (lambda: nn.topk([1, 2], 1, 1), np.exceptions.AxisError, "topk: axis 1"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
