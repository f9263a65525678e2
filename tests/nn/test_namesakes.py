"""A call that is written for `torch.nn.functional` gives its result in `nn`, or raises."""

import itertools
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import rocarray as xp
from rocarray import nn
from tests.support import assert_close, random_array


def floats(*shape):
    return random_array(shape, np.float32, sum(shape))


# Small enough for eps to matter, and with axes of one size, so that no mix-up fails by its shapes.
X, VECTOR = floats(4, 4, 4, 4) / 1000, floats(4)
INPLACE = {"inplace": [False, True]}
WINDOW = {"input": [X, X[0]], "kernel_size": [3], "stride": [None, 2], "padding": [1]}
ALONG = {
    "input": [X, X[0], X[0, 0], VECTOR],
    "dim": [None, 0, -1],
    "_stacklevel": [3],
    "dtype": [None],
}
NORMALIZED = {"input": [X], "normalized_shape": [(4,), [4], [4, 4]], "weight": [None, VECTOR]}
#: PyTorch's parameters in its order, with values to try.
PARAMETERS = {
    "avg_pool2d": {
        **WINDOW,
        "ceil_mode": [False, True],
        "count_include_pad": [False, True],
        "divisor_override": [None, 2],
    },
    "batch_norm": {
        "input": [X],
        "running_mean": [None, VECTOR / 1000],
        "running_var": [None, VECTOR**2 / 1e6],
        "weight": [VECTOR],
        "bias": [VECTOR + 1],
        "training": [False, True],
        "momentum": [0.5],
        "eps": [1e-7],
    },
    "conv1d": {
        "input": [X[0]],
        "weight": [floats(4, 4, 2), floats(4, 2, 2)],
        "bias": [VECTOR],
        "stride": [2],
        "padding": [1],
        "dilation": [3],
        "groups": [2],
    },
    "conv_transpose2d": {
        "input": [X],
        "weight": [floats(4, 4, 2, 2)],
        "bias": [None],
        "stride": [3],
        "padding": [1],
        "output_padding": [(0, 2)],
        "groups": [2],
        "dilation": [(1, 3)],
    },
    "conv2d": {
        "input": [X],
        "weight": [floats(4, 4, 2, 2), floats(4, 2, 2, 2)],
        "bias": [None, VECTOR],
        "stride": [2],
        "padding": [1, "valid"],
        "dilation": [(1, 3)],
        "groups": [1, 2],
    },
    "cross_entropy": {
        "input": [X * 1000, floats(4, 4), VECTOR],
        "target": [np.array([3, 0, 1, 1]), np.ones((4, 4, 4), int), np.array(2), abs(floats(4, 4))],
        "weight": [None, abs(VECTOR)],
        "size_average": [None, False],
        "ignore_index": [0],
        "reduce": [False],
        "reduction": ["sum", "none"],
        "label_smoothing": [0.25],
    },
    "dropout": {"input": [X], "p": [0, 1], "training": [False], **INPLACE},
    "elu": {"input": [X], "alpha": [2], **INPLACE},
    "embedding": {
        "input": [np.array([[3, 0], [1, 1]])],
        "weight": [floats(4, 4)],
        "padding_idx": [None, 1],
        "max_norm": [None, 0.5],
    },
    "gelu": {"input": [X * 1000], "approximate": ["none", "tanh"]},
    "group_norm": {
        "input": [X],
        "num_groups": [2],
        "weight": [None, VECTOR],
        "bias": [None, VECTOR + 1],
        "eps": [1e-7],
    },
    "interpolate": {
        "input": [X],
        "size": [None, 3],
        "scale_factor": [None, 1.6],
        "mode": ["bilinear"],
        "align_corners": [False, True],
        "recompute_scale_factor": [True],
        "antialias": [False, True],
    },
    "layer_norm": {**NORMALIZED, "bias": [None, VECTOR + 1], "eps": [1e-7]},
    "leaky_relu": {"input": [X], "negative_slope": [0.5], **INPLACE},
    "linear": {"input": [X], "weight": [floats(4, 4), VECTOR], "bias": [None, VECTOR, X[0, 0]]},
    "max_pool2d": {**WINDOW, "dilation": [1, 2], "ceil_mode": [False, True]},
    "relu": {"input": [X], **INPLACE},
    "rms_norm": {**NORMALIZED, "eps": [None, 1e-7]},
    "sigmoid": {"input": [X]},
    "silu": {"input": [X], **INPLACE},
    "softmax": ALONG,
    "log_softmax": ALONG,
}


def calls(parameters):
    """Each choice of values, with the first few by position and up to two others by name."""
    names = list(parameters)
    for count in range(1, len(names) + 1):
        for named in (c for n in range(3) for c in itertools.combinations(names[count:], n)):
            chosen = (parameters[name] for name in (*names[:count], *named))
            for values in itertools.product(*chosen):
                yield values[:count], dict(zip(named, values[count:], strict=True))


def call(function, convert, positional, named):
    def given(value):
        return convert(value) if isinstance(value, np.ndarray) else value

    return function(*map(given, positional), **{key: given(each) for key, each in named.items()})


def test_every_namesake_is_tried():
    namesakes = {name for name in dir(nn) if callable(getattr(nn, name)) and hasattr(F, name)}
    assert namesakes == set(PARAMETERS)


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_call_gives_the_same_result_or_raises(name):
    answered = 0
    for positional, named in calls(PARAMETERS[name]):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "Implicit dimension")  # PyTorch has deprecated it
                expected = call(getattr(F, name), torch.tensor, positional, named).numpy()
        except (TypeError, ValueError, IndexError, RuntimeError, UserWarning):
            continue
        if name == "dropout" and 0 < np.count_nonzero(expected) < expected.size:
            continue  # a random mask
        try:
            result = call(getattr(nn, name), xp.asarray, positional, named)
        except (TypeError, ValueError):
            continue
        assert not named.get("inplace")
        assert_close(result, expected, np.float32, 32, np.abs(expected).max())
        answered += 1
    # PyTorch's two need a normalized_shape, which ours refuse.
    assert bool(answered) == (name not in ("layer_norm", "rms_norm"))


def test_the_refusal_of_normalized_shape_names_what_else_differs():
    with pytest.raises(TypeError, match=r"rms_norm: .*no normalized_shape.*reshape x.*pass eps"):
        nn.rms_norm(X, [4, 4])
