"""`logsumexp`, against PyTorch in float64."""

import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from tests.nn.gradients import assert_gradients
from tests.support import assert_close, exact, random_array


@pytest.mark.parametrize(
    ("dtype", "dim", "keepdim"),
    [(xp.float64, (0, 2), False), pytest.param(xp.float16, -1, True, marks=pytest.mark.slow)],
)
def test_values_and_gradients(dtype, dim, keepdim):
    host = random_array((3, 4, 50), dtype) + np.array(1000, dtype)
    host[1, 2, :40] = -np.inf
    assert_gradients(
        lambda x: nn.logsumexp(x, dim, keepdim),
        lambda x: (x - 1000).logsumexp(dim, keepdim) + 1000,  # its gradient would lose digits
        [host],
    )


def test_infinite_and_empty_rows():
    inf = np.inf
    host = np.float32(
        [[-inf, -inf], [inf, 1], [inf, -inf], [inf, inf], [np.nan, inf], [3e38, 3e38]]
    )
    for each in (host, host[:, :0]):
        expected = torch.tensor(exact(each)).logsumexp(1)
        assert_close(nn.logsumexp(each, 1), expected, xp.float32, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.logsumexp([1, 2], 0), TypeError, "logsumexp: x is int64"),
        (lambda: nn.logsumexp([1.0], ()), ValueError, "dim is empty"),
        (lambda: nn.logsumexp([1.0], 1), np.exceptions.AxisError, "logsumexp: axis 1"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
