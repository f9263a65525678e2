"""`grad` through `linear` on quantized weights, against NumPy's product in float64."""

import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from rocarray.nn.quantized import products
from rocarray.nn.quantized.formats import FORMATS
from rocarray.tools.quantized_reference import Sample
from tests.nn.gradients import bytes_kept, floats, restart_peak
from tests.nn.quantized.test_linear import BF16, F16, F32, NESTED, packed
from tests.support import assert_close, compile_together, exact

#: Rows of x for the kernels, and for a dequantized weight.
FEW, MANY = 3, 130


def gradients(sample, dtype, count, wrap=lambda f: f):
    (weight, plain), (rows, columns) = packed(sample), sample.shape
    x, bias, seed = floats(dtype, (2, count, columns), rows, (2, count, rows))
    layer = wrap(lambda x, bias: nn.linear(x, weight, bias))
    _, pull = xp.vjp(layer, xp.asarray(x), xp.asarray(bias))
    expected = exact(seed) @ sample.values(plain), exact(seed).sum((0, 1))
    return zip(pull(xp.asarray(seed)), expected, strict=True)


def check(sample, dtype, count, *wrap):
    for got, expected in gradients(sample, dtype, count, *wrap):
        ulps = 1 if got.itemsize == 2 else 16
        assert_close(got, expected, dtype, ulps, np.abs(expected).max(initial=0))


@pytest.mark.parametrize("count", [FEW, MANY])
def test_both_routes(count):
    sample = Sample("int4", (20, 200), extras=("order",))
    check(sample, F32, count)
    check(sample, F32, count, xp.checkpoint)


@pytest.mark.slow
def test_every_format():
    cases = [(Sample(format, (35, 576)), F32, MANY) for format in FORMATS]
    cases += [(Sample("llm_int8", (35, 576)), F16, FEW), (Sample("q8_0", (0, 32)), F32, FEW)]
    compile_together(xp.Device(), lambda: [gradients(*case) for case in cases])
    for case in cases:
        check(*case)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "count"), [(BF16, MANY), (F16, FEW)])
def test_half_precision_in_pieces(device, monkeypatch, dtype, count):
    monkeypatch.setattr(products, "PIECE_BYTES", 1)
    check(Sample("nf4", (300, 67), 64, NESTED), dtype, count)


@pytest.mark.parametrize("count", [FEW, 17])  # in float32, the kernels take 16 rows
def test_the_dense_weight_is_not_kept_and_comes_back_in_pieces(monkeypatch, count):
    monkeypatch.setattr(products, "PIECE_BYTES", 1)
    weight, plain = packed(sample := Sample("q4_0", (2000, 256)))
    x, seed = xp.ones((count, 256), dtype=F32), xp.ones((count, 2000), dtype=F32)
    assert bytes_kept(lambda x: nn.linear(x, weight), x) == 0
    _, pull = xp.vjp(lambda x: nn.linear(x, weight), x)
    xp.evaluate(seed)
    before = restart_peak()
    (grad,) = pull(seed)
    expected = np.tile(sample.values(plain).sum(0), (count, 1))
    assert_close(grad, expected, F32, 16, np.abs(expected).max())
    # `pull` copies its argument.
    assert xp.memory.stats().peak - before - seed.nbytes < weight.size * F32.itemsize / 3


@pytest.mark.parametrize(
    "use",
    [
        lambda weight: nn.linear(xp.ones((FEW, 256), dtype=F32), weight),
        lambda weight: nn.linear(xp.ones((MANY, 256), dtype=F32), weight),
        lambda weight: nn.embedding([0], weight),
        lambda weight: weight.dequantize(),
    ],
)
def test_a_quantized_weight_has_no_gradient(use):
    weight, _ = packed(Sample("q4_0", (32, 256)))

    def loss(scales):
        parts = {**weight.parts, "scales": scales}
        return use(nn.QuantizedArray("q4_0", weight.shape, F32, None, parts)).sum()

    with pytest.raises(NotImplementedError, match=r"(?i)a quantized weight has no gradient"):
        xp.grad(loss)(weight.parts["scales"])
