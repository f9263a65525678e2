"""`grad` and its kin: their arguments, what they keep, and what they refuse."""

import collections
import dataclasses
import gc
import math
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import rocarray as xp
from rocarray.runtime import tracing
from rocarray.runtime.blocks import observers

pytestmark = pytest.mark.usefixtures("device")


def vector(*values):
    return xp.asarray(values or (1, 2, 3), dtype=xp.float64)


def cubes(x):
    return (x**3).sum()


def test_structures_come_back_as_they_went():
    @dataclasses.dataclass
    class Layer:
        weight: object
        bias: object = None

    Pair = collections.namedtuple("Pair", "used unused")
    given = {"layers": [Layer(vector())], "pair": Pair(2.0, np.ones(2, np.float32))}
    found = xp.grad(lambda p: cubes(p["layers"][0].weight) * p["pair"].used)(given)
    assert found["layers"][0].weight.tolist() == [6, 24, 54]
    assert found["layers"][0].bias is None
    assert float(found["pair"].used) == 36
    assert (found["pair"].unused.tolist(), found["pair"].unused.dtype) == ([0, 0], xp.float32)


def test_argnums_aux_and_keywords():
    def function(a, label, b, *, scale):
        return (a * b).sum() * scale, {label: a + 1}

    both = xp.value_and_grad(function, (-1, 0), has_aux=True)
    (value, aux), (of_b, of_a) = both(vector(), "next", vector(4, 5, 6), scale=2)
    assert (float(value), of_a.tolist(), of_b.tolist()) == (64, [8, 10, 12], [2, 4, 6])
    assert aux["next"].tolist() == [2, 3, 4]


def test_one_array_under_two_names_is_two_things():
    x = vector()
    assert xp.grad(lambda a, b: (a * b * b).sum())(x, x).tolist() == [1, 4, 9]
    assert xp.grad(lambda a: (a[1:] * x[:-1]).sum())(x).tolist() == [0, 1, 2]


def test_each_element_of_a_broadcast_argument_has_its_own_gradient():
    found = xp.grad(lambda a: a[0] * 2 + a[1])(xp.broadcast_to(vector(1), (3,)))
    assert found.tolist() == [2, 1, 0]


def test_gradients_have_memory_of_their_own_in_their_arguments_order():
    a = xp.ones((2, 3)).T
    first, second = xp.grad(lambda a, b: xp.sin(a + b).sum(), (0, 1))(a, a.copy("F"))
    first[...] = 7
    np.testing.assert_allclose(second.get(), np.full((3, 2), np.cos(2)))
    assert first.flags.f_contiguous


def test_a_write_to_an_argument_happens_and_is_differentiated():
    def function(a):
        a *= a
        return (a * x).sum()  # x names the same memory, and so now holds the squares too

    x = vector()
    assert xp.grad(function)(x).tolist() == [4, 32, 108]
    assert x.tolist() == [1, 4, 9]


@pytest.mark.parametrize("size", [3, 1 << 17])
@pytest.mark.parametrize("how", ["assign", "set", "draw", "graph", "jit", "share", "stream"])
def test_a_later_write_does_not_change_a_gradient(how, size):
    x = xp.full(size, 2.0)
    if how == "graph":
        with xp.Graph() as graph:
            x[...] = 9
    out, pullback = xp.vjp(lambda x: xp.exp(0 * x) * x**3, x)
    xp.synchronize()
    if how == "assign":
        x += 1
        out *= 5
    elif how == "set":
        x.set(np.zeros(size))
    elif how == "draw":
        xp.random.default_rng(0).random(out=x)
    elif how == "graph":
        graph.launch()
    elif how == "jit":
        for _ in range(2):
            xp.jit(lambda x: x.fill(9))(x)
    elif how == "share":
        xp.from_dlpack(x).fill(9)
    else:
        with xp.Stream():
            x[...] = 9
    for scale in (1, 2):
        np.testing.assert_array_equal(pullback(xp.full(size, scale))[0].get(), 12 * scale)


@pytest.mark.parametrize("how", ["set", "draw"])
def test_what_is_overwritten_from_outside_has_no_gradient(how):
    def function(x):
        y = x * 2
        y[1:].set(np.ones(2)) if how == "set" else xp.random.default_rng(0).random(out=y[1:])
        return y.sum()

    assert xp.grad(function)(vector()).tolist() == [2, 0, 0]


def test_higher_derivatives_and_closures_over_an_outer_argument():
    assert float(xp.grad(xp.grad(xp.grad(lambda x: x**5)))(2.0)) == 240
    assert float(xp.grad(lambda x: x * xp.grad(lambda y: x + y)(x))(3.0)) == 1
    assert float(xp.grad(lambda x: xp.grad(lambda y: x * x * y)(1.0))(3.0)) == 6


@pytest.mark.parametrize("size", [3, 1 << 17])
def test_stop_gradient(size):
    def function(x):
        frozen = xp.stop_gradient({"square": x * x, "name": "text"})
        assert float(frozen["square"][0]) == 4
        return (x * xp.roll(frozen["square"], 1)).sum()

    np.testing.assert_array_equal(xp.grad(function)(xp.full(size, 2.0)).get(), 4)


def test_jit_outside_and_inside():
    weights = vector()

    def loss(x, scale):
        return (xp.sin(x) * weights).sum() * scale

    step, inner = xp.jit(xp.value_and_grad(loss, (0, 1))), xp.grad(xp.jit(loss))
    for n in range(5):
        weights, x = vector(n, 1, 2), vector(1, n, 3)
        _, (of_x, of_scale) = step(x, n + 0.5)
        expected = np.cos(x.get()) * weights.get() * (n + 0.5)
        np.testing.assert_allclose(of_x.get(), expected)
        np.testing.assert_allclose(inner(x, n + 0.5).get(), expected)
        np.testing.assert_allclose(float(of_scale), np.sin(x.get()) @ weights.get())


def test_the_pass_back_fuses_on_a_large_array():
    x = xp.linspace(0, 1, 1 << 20)
    xp.evaluate(x)
    with xp.profile() as profile:
        xp.evaluate(xp.grad(lambda x: (xp.sin(x) * x + 3 * x**2).sum())(x))
    assert sum(each.bytes for each in profile.launches) < 3.1 * x.nbytes  # one pass each way


def test_another_threads_work_on_a_traced_array_counts():
    def function(x):
        found = []
        thread = threading.Thread(target=lambda: found.append(cubes(x)))
        thread.start()
        thread.join()
        return found[0]

    assert xp.grad(function)(vector()).tolist() == [3, 12, 27]


def test_the_base_of_an_arguments_view_is_the_argument():
    assert xp.grad(lambda x: x[1:].base.sum())(vector()).tolist() == [1, 1, 1]


def test_a_jitted_pullback_keeps_its_values():
    x = vector()
    pullback = xp.jit(xp.vjp(lambda x: x * x, x)[1])
    for _ in range(3):
        assert pullback(xp.ones(3))[0].tolist() == [2, 4, 6]
        x[...] = 7


def test_a_graph_inside_raises():
    def capture(x):
        with xp.Graph():
            x *= 2

    y = vector()
    with xp.Graph() as graph:
        y *= 2
    for function in (capture, lambda _: graph.launch()):
        with pytest.raises(RuntimeError, match="grad cannot see into a graph"):
            xp.grad(function)(vector())


def test_the_error_names_the_function_that_reads_the_value():
    with pytest.raises(RuntimeError, match="grad: arange would copy off its device"):
        xp.grad(lambda x: xp.arange(x, 3).sum())(0.0)


def raw_copy(x):
    return xp.ElementwiseKernel("T x", "T y", "y = x", "copied")(x)


def write_to_shared(x):
    shared = xp.zeros(3)
    shared.data_ptr()
    shared[...] = x


@pytest.mark.parametrize(
    "leave",
    [
        *(lambda x: float(x[0]), lambda x: x[0].item(), lambda x: complex(x[0]), np.asarray),
        *(xp.asnumpy, lambda x: x.tolist(), lambda x: x.__dlpack__(), lambda x: x.data_ptr()),
        *(pickle.dumps, lambda x: x.view(xp.int64) + 1, write_to_shared, raw_copy),
        lambda x: x.to_device("cpu:gfx1201"),
    ],
)
def test_a_value_that_leaves_raises(leave):
    with pytest.raises((RuntimeError, TypeError), match=r"grad: .*stop_gradient"):
        xp.grad(lambda x: xp.asarray(leave(x * 2)).sum())(vector())
    assert not tracing.traces
    assert not observers


def test_looking_at_a_value_is_fine():
    def function(x):
        y = x * 2
        assert (bool(y[0]), int(y[1]), f"{y[2]:.1f}", str(y)) == (True, 4, "6.0", "[2. 4. 6.]")
        assert "2., 4., 6." in repr(y)
        assert float(xp.floor(y[0])) == 2
        xp.unique(y)  # it has no rule, and no gradient reaches it
        return y[y.argmax()]

    assert xp.grad(function)(vector()).tolist() == [0, 0, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.grad(xp.sin)(vector()), TypeError, r"float64 array of shape \(3,\).*sum"),
        (lambda: xp.grad(lambda x: x * 1j)(1.0), TypeError, "complex128 array"),
        (lambda: xp.grad(lambda x: 1.0)(1.0), TypeError, "returned a float"),
        (lambda: xp.grad(lambda x: (x, x))(1.0), TypeError, "has_aux"),
        (lambda: xp.grad(xp.sin, has_aux=True)(1.0), TypeError, "must return a pair"),
        (lambda: xp.grad(xp.sin)(1), TypeError, "argument 0 is int64"),
        (lambda: xp.grad(xp.sin)({"a": ["b"]}), TypeError, r"argument 0\['a'\]\[0\] is a str"),
        (lambda: xp.grad(xp.sin, 1)(1.0), TypeError, "1 positional arguments"),
        (lambda: xp.grad(xp.sin, (0, -1))(1.0), ValueError, "twice"),
        (lambda: xp.grad(xp.sin, "x"), TypeError, "argnums must be"),
        (lambda: xp.grad(3), TypeError, "takes a function"),
        (lambda: xp.vjp(xp.sin, vector())[1](xp.ones(2)), ValueError, r"shape \(2,\)"),
        (lambda: xp.vjp(lambda x: [x], 1.0)[1](1.0), ValueError, "must be a structure"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


class TestCustomVjp:
    def test_a_raw_kernel_gets_a_derivative(self):
        @xp.custom_vjp
        def squared(x):
            return raw_copy(x) ** 2

        squared.defvjp(lambda x: (raw_copy(x) ** 2, x), lambda x, g: (2 * x * g,))

        def function(x):
            y = x + 0
            out = squared(y)
            y += 1  # the residual keeps its value
            out[0] *= 3
            return out.sum()

        assert xp.grad(function)(vector()).tolist() == [6, 4, 6]
        assert squared(vector()).tolist() == [1, 4, 9]

    def test_the_identity_with_options_and_structures(self):
        reverse = xp.custom_vjp(lambda scale, pair, other=None: pair, nondiff_argnums=[0])
        reverse.defvjp(
            lambda scale, pair, other: (pair, None),
            lambda scale, _, g: ({"b": None, "a": scale * g["a"] + g["b"]}, None),
        )

        def function(x):
            return (reverse(-3, pair={"a": x, "b": x})["a"] + x).sum()

        assert xp.grad(function)(vector()).tolist() == [-2, -2, -2]

    def test_a_second_derivative_goes_through_the_rule(self):
        sine = xp.custom_vjp(xp.sin)
        sine.defvjp(lambda x: (sine(x), xp.cos(x)), lambda slope, g: (2 * slope * g,))
        np.testing.assert_allclose(float(xp.grad(xp.grad(sine))(1.0)), -2 * np.sin(1))

    @pytest.mark.parametrize(
        ("fwd", "bwd", "message"),
        [
            (lambda x, y: x, None, "fwd must return a pair"),
            (lambda x, y: (x, None), lambda _, g: g, "bwd must return a tuple of 1"),
            (lambda x, y: (x, None), lambda _, g: (g[:1],), r"bwd\(...\)\[0\] is float64 of shape"),
            (lambda x, y: (x * y, None), None, "not among its arguments"),
            (lambda x, y: x.fill(0), None, "writes to its argument"),
            (lambda x, y: (x, lambda: x), None, "cannot look into a function"),
            (lambda x, y: (x, y.fill(xp.stop_gradient(x))), None, "does not return"),
        ],
    )
    def test_mistakes_raise(self, fwd, bwd, message):
        def function(y):
            custom = xp.custom_vjp(lambda x: x)
            custom.defvjp(lambda x: fwd(x, y), bwd or print)
            return custom(y * 2).sum()

        with pytest.raises((TypeError, ValueError), match=message):
            xp.grad(function)(vector())

    def test_a_value_in_a_closure_or_an_object_raises(self):
        custom = xp.custom_vjp(lambda box: box.x * 2)
        with pytest.raises(TypeError, match="not among its arguments"):
            xp.grad(lambda x: custom(SimpleNamespace(x=x)))(1.0)
        with pytest.raises(TypeError, match="cannot look into a SimpleNamespace"):
            xp.grad(lambda x: xp.stop_gradient(SimpleNamespace(x=x)).x)(1.0)

    def test_results_from_the_host(self):
        sine = xp.custom_vjp(math.sin)
        sine.defvjp(lambda x: (math.sin(x), x), lambda x, g: (g * math.cos(x),))
        assert float(xp.grad(lambda x: sine(x) + x)(1.0)) == 1 + math.cos(1)

    def test_a_result_that_is_written_into_a_given_array(self):
        def forward(x, out):
            out[1:] = x[1:] * 2
            return out[1:], None

        custom = xp.custom_vjp(forward)
        custom.defvjp(lambda x, _: forward(x, target), lambda _, g: (xp.pad(2 * g, (1, 0)), None))
        target = xp.zeros(3)
        found = xp.grad(lambda x: (custom(x, None), target.sum())[1])(vector())
        assert found.tolist() == [0, 2, 2]

    def test_jit_follows_what_the_rule_names(self):
        reverse = xp.custom_vjp(lambda x: x)
        reverse.defvjp(lambda x: (x, None), lambda _, g: (-strength * g,))
        step = xp.jit(xp.grad(lambda x: reverse(x).sum()))
        for strength in (1.0, 2.0, 3.0):
            assert step(vector()).tolist() == [-strength] * 3


class TestCheckpoint:
    def test_it_runs_once_and_keeps_the_draws(self):
        calls = []

        def noisy(x):
            calls.append(noise := rng.random(3))
            return xp.sin(xp.sin(x * noise))

        rng = xp.random.default_rng(1)
        found = xp.grad(lambda x: xp.checkpoint(noisy)(x).sum())(vector())
        (noise,) = [each.get() for each in calls]
        angles = noise * [1, 2, 3]
        np.testing.assert_allclose(found.get(), np.cos(np.sin(angles)) * np.cos(angles) * noise)

    @pytest.mark.parametrize("in_place", [False, True])
    def test_it_keeps_the_state_between_calls_only(self, fresh, in_place):
        def advance(u):
            for _ in range(12):
                change = xp.sin(u.cumsum())[1:] * 1e-3
                if in_place:
                    u[1:] += change * u[1:]
                else:
                    u = xp.concat([u[:1], u[1:] + change * u[1:]])
            return u

        def kept_and_gradient(wrap):
            def simulate(u):
                u = u.copy()
                for _ in range(4):
                    u = wrap(advance)(u)
                return u.sum()

            out, pullback = xp.vjp(simulate, start)
            float(out)
            gc.collect()
            return xp.memory.stats().in_use / start.nbytes, pullback(1.0)[0].get()

        start = xp.linspace(0, 1e-4, 1 << 15)
        (few, found), (many, expected) = map(kept_and_gradient, (xp.checkpoint, lambda f: f))
        np.testing.assert_array_equal(found, expected)
        assert few < 20
        assert many > 48

    def test_columns_keep_only_themselves(self, fresh):
        def function(x):
            u = x.copy()
            for n in range(1, 64):
                u[:, n] = (
                    xp.checkpoint(lambda a, b: xp.sin(a * b) + a @ b)(u[:, n - 1], u[:, n]) / 999
                )
            return u.sum()

        x = xp.ones((512, 64))
        _, pullback = xp.vjp(function, x)
        assert xp.memory.stats().in_use < 16 * x.nbytes  # and not 64 times some
        assert float(pullback(1.0)[0][0, 0]) > 1

    def test_threads_have_checkpoints_of_their_own(self, device):
        def advance(u):
            u[1:] += xp.sin(u[:-1] * u[1:])

        def function(x, advance):
            u = x * 1
            for _ in range(4):
                advance(u)
            return u.sum()

        def run(advance):
            with device:
                return xp.grad(function)(vector(), advance).tolist()

        expected, interval = run(advance), sys.getswitchinterval()
        sys.setswitchinterval(1e-4)
        try:
            with ThreadPoolExecutor(3) as pool:
                assert list(pool.map(run, [xp.checkpoint(advance)] * 30)) == [expected] * 30
        finally:
            sys.setswitchinterval(interval)
