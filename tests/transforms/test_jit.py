"""`jit` against the plain call: the same bits, layouts, aliasing and effects."""

import collections
import dataclasses
import functools
import gc
import itertools
import math
import pickle
import threading
import types
import weakref

import numpy as np
import pytest

import rocarray as xp
from rocarray.core import storage
from rocarray.runtime import blocks
from rocarray.transforms.jitted import MAX_RECORDINGS
from tests.interrupting import interrupt_at
from tests.support import assert_same, random_array

SCALE, WEIGHTS = 2.0, None
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class State:
    position: object
    rate: float


def new(seed=0, shape=(6,), dtype=np.float32):
    return xp.asarray(random_array(shape, dtype, seed))


def counted(function):
    """The jitted function, and a list with an entry for each time that Python ran it."""
    runs = []

    @functools.wraps(function)
    def noting(*args, **kwargs):
        runs.append(1)
        return function(*args, **kwargs)

    return xp.jit(noting), runs


def smooth(x, steps=4):
    """Writes x in enough launches to become a graph."""
    for _ in range(steps):
        x[1:] = x[1:] + x[:-1]
    return x


def described(value, arrays):
    """All that a caller can tell about a value. `arrays` gathers the arrays in it."""
    if type(value) is xp.ROCArray:
        shared = [(x is value, storage.distance(x, value)) for x in arrays if x.size]
        arrays.append(value)
        facts = (value.dtype, value.shape, value.strides, value._layout.is_scalar, value.flags)
        return facts, value.get().tobytes(), shared
    if dataclasses.is_dataclass(value):
        return type(value), described(vars(value), arrays)
    if isinstance(value, dict):
        return type(value), [(key, described(x, arrays)) for key, x in value.items()]
    if isinstance(value, (list, tuple)):
        return type(value), [described(x, arrays) for x in value]
    return type(value), repr(value)


def check(function, make, *, calls=4, recordings=1):
    """`make(n)` gives the arguments of call n. All calls are compared after the last one."""
    jitted, runs = counted(function)
    found = {}
    for each in (jitted, function):
        found[each] = [(given := make(n), each(*given)) for n in range(calls)]
    assert described(found[jitted], []) == described(found[function], [])
    assert len(runs) == recordings


def launches(work):
    with xp.profile() as profile:
        work()
    return [each.name for each in profile.launches]


def test_a_call_on_new_small_arrays_is_one_graph(device):
    jitted, runs = counted(lambda x: smooth(x) + x)
    kept = [(x := new(n), jitted(x)) for n in range(2)]
    x = new(2)
    assert launches(lambda: kept.append((x, jitted(x)))) == ["staging", "graph", "staging"]
    for n, (x, result) in enumerate(kept):
        expected = smooth(random_array((6,), np.float32, n))
        assert_same(x, expected)
        assert_same(result, expected + expected)
    assert len(runs) == 1


def test_large_arrays_are_not_copied(fresh):
    size = 1 << 18
    jitted = xp.jit(lambda x: smooth(x) + x)
    x, expected = xp.ones(size), np.ones(size)
    names = [launches(lambda: jitted(x)) for _ in range(6)]
    assert names[-1] == ["graph"]
    assert_same(x, smooth(expected, 24))
    check(lambda x: smooth(x) + x, lambda n: (new(n, (size,), np.float64),))


def test_a_formula_stores_none_of_its_parts(fresh):
    jitted, x = xp.jit(lambda x: ((x + x) * x + x) * x), xp.ones(1 << 18)
    jitted(x)
    with xp.profile() as profile:
        jitted(x)
    assert [each.bytes for each in profile.launches] == [2 * x.nbytes]


def test_a_recording_keeps_no_large_memory(fresh):
    jitted = xp.jit(lambda x: smooth(x + x) + x)
    for _ in range(3):
        jitted(xp.ones(1 << 19))
    gc.collect()
    assert fresh.pool.stats().in_use < 1 << 20


def test_structures_and_keywords(device):
    def function(tree, *, pair, state, mode="sum"):
        total = tree["a"][0] + tree["b"][1][0] + pair.first
        inner = collections.OrderedDict(z=smooth(total), mode=mode)
        return {"out": [inner, Pair(total, None)], "state": State(state.position + total, 2.0)}

    def make(n):
        return {"a": [new(n)], "b": (3, (new(n + 10),))}, Pair(new(n + 20), ()), State(new(n), 1.0)

    check(lambda tree, pair, state: function(tree, pair=pair, state=state), make)
    jitted = xp.jit(function)
    tree, pair, state = make(0)
    for mode in ("sum", "max", "sum"):
        assert jitted(tree, state=state, pair=pair, mode=mode)["out"][0]["mode"] == mode


@pytest.mark.parametrize("steps", [0, 4])
def test_results_alias_as_in_the_plain_call(device, steps):
    def function(x, m):
        smooth(x, steps)
        y = x + x
        return x, x[::-2], y, y, y[1:], m.T + m.T, m.T, x[2], y.sum(), xp.broadcast_to(y, (2, 6))

    check(function, lambda n: (new(n), new(n, (3, 4))))


def test_an_element_that_is_returned_cannot_be_written(device):
    jitted = xp.jit(lambda x: x[1])
    for x in (new(0), new(1)):
        with pytest.raises(ValueError, match="is an element"):
            jitted(x)[...] = 1


VIEWS = {
    "a column": lambda m: m[:, 1],
    "reversed": lambda m: m[2, ::-1],
    "unaligned": lambda m: m.ravel()[3:],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_a_view_is_written_and_nothing_around_it(device, view, dtype):
    jitted = xp.jit(smooth)
    for n in range(3):
        host = random_array((9, 7), dtype, n)
        m = xp.asarray(host)
        jitted(VIEWS[view](m))
        smooth(VIEWS[view](host))
        assert_same(m, host)


def test_the_signature_holds_how_arguments_overlap(device):
    def function(a, b):
        a += b
        return smooth(a) + b

    jitted, runs = counted(function)
    starts = [(0, 8), (0, 0), (0, 4), (4, 0), (16, 0), (8, 12), (0, 16), (12, 12)]
    for first, second in starts * 2:
        x, host = new(0, (24,)), random_array((24,), np.float32)
        result = jitted(x[first : first + 6], x[second : second + 6])
        assert_same(result, function(host[first : first + 6], host[second : second + 6]))
        assert_same(x, host)
    assert len(runs) == 4
    check(function, lambda n: (x := new(n), x if n % 2 else new(9)), recordings=2)


def test_memory_that_another_library_lends_twice(device):
    def function(a, b):
        before = b + b
        return smooth(a) + b + before

    def make(n):
        x, other = new(n), new(9)
        return lent(x), lent(x if n % 2 else other)

    def lent(x):
        methods = {name: getattr(x, name) for name in ("__dlpack__", "__dlpack_device__")}
        return xp.from_dlpack(types.SimpleNamespace(**methods))

    check(function, make, recordings=3)  # the two calls that overlap are plain ones


def test_values_that_were_deferred_keep_what_they_read(device):
    jitted = xp.jit(smooth)
    for n in range(3):
        x, host = new(n), random_array((6,), np.float32, n)
        before, argument = x + x, x + x
        jitted(x), jitted(argument)
        assert_same(before, host + host)
        assert_same(argument, smooth(host + host))


def test_more_arrays_than_one_copy_takes(device):
    def function(arrays):
        return [smooth(x, 1) + x for x in arrays]

    check(function, lambda n: ([new(20 * n + k) for k in range(20)],))


def test_scalars_are_values_and_zero_d_arrays_are_written(device):
    def function(s, total, state):
        s += 1
        total += s
        state[0] += s
        return s

    check(function, lambda n: (new(n)[1], xp.asarray(np.float32(n)), [new(n).sum()]))


def test_assignments_to_the_arguments_structures(device):
    def function(params, log):
        params["w"] = params["w"] + params.pop("g")
        params["same"] = log[0]
        log.append(params["w"])
        log[0].shape = (2, 3)

    check(function, lambda n: ({"w": new(n), "g": new(n + 9)}, [new(n)]))


def test_functions_that_launch_nothing_and_empty_arrays(device):
    check(lambda: None, lambda n: ())
    check(lambda x: (x.shape, x.T, "text"), lambda n: (new(n),))
    check(lambda e, x: (e + e, e.sum(), smooth(x)[:0]), lambda n: (xp.zeros((0, 3)), new(n)))
    jitted = xp.jit(lambda: xp.empty(3))
    assert not storage.may_overlap(jitted(), jitted())


def test_a_layout_or_a_dtype_is_a_new_signature(device):
    arrays = [lambda: new(0, (3, 3)), lambda: new(0, (3, 3)).T, lambda: new(0, (3, 3), np.int8)]
    check(lambda x: x + x, lambda n: (arrays[n % 3](),), calls=6, recordings=3)


def test_libraries_and_other_families(device):
    def function(m, v):
        spectrum = xp.fft.irfft(xp.fft.rfft(v), 6)
        return m @ m, xp.sort(v), xp.cumsum(v), spectrum, xp.linalg.det(m), xp.concat([v, v])

    check(function, lambda n: (new(n, (40, 40), np.float64), new(n)))


def test_a_users_kernel_may_reach_past_its_view(device):
    source = 'extern "C" __global__ void add(float* x) { x[threadIdx.x] += 1; }'
    kernel = xp.RawKernel(source, "add")

    def function(x):
        for _ in range(4):
            kernel((1,), (6,), (x,))

    jitted = xp.jit(function)
    for _ in range(3):
        x = xp.zeros(6, xp.float32)
        before = x[3:] + x[3:]
        jitted(x[:1])
        assert (x.tolist(), before.tolist()) == ([4] * 6, [0] * 3)


def test_every_fusion_mode(device):
    for mode in ("always", "never"):
        with xp.fusion.mode(mode):
            check(lambda x, t: smooth(x * t + x).sum(), lambda n: (new(n), n / 3), recordings=2)


def test_host_data_is_a_constant_that_each_call_gets_afresh(device):
    table = np.arange(6, dtype=np.float32)

    def function(x):
        return smooth(xp.asarray(table)) + x, x[[0, 2]]

    check(function, lambda n: (new(n),))
    jitted = xp.jit(function)
    for table[0] in (1, 2, 1):
        assert_same(jitted(new())[0], function(new())[0].get())


# Numbers

RATES = [0.1, 0.3, -0.0, 0.0, math.inf, 1e-50, 1e300, 0.3]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64", "int8"])
def test_a_float_may_change_without_a_recording(device, dtype):
    def function(x, rate):
        return x * rate, (1 - rate / 2) * x, rate * 2

    dtype = getattr(xp, dtype)
    check(function, lambda n: (new(n, dtype=dtype), RATES[n]), calls=8, recordings=2)


def test_where_a_changing_number_may_go(device):
    def function(x, t, step):
        x *= t
        x[0] = t
        smooth(x)
        return xp.where(x > t, x, -t) / (1 - 0.9**step), xp.maximum(t, x), xp.arange(3) + step

    check(function, lambda n: (new(n), RATES[n], n + 1), calls=6, recordings=3)


def test_a_numpy_scalar_keeps_its_dtype_as_it_changes(device):
    check(lambda x, t: x * (np.float32(2) * t), lambda n: (new(n), np.float64(n)), recordings=2)


LOOKS = {
    "comparison": lambda x, t: x + x if t > 1 else x,
    "truth": lambda x, t: x + x if t else x,
    "math": lambda x, t: x * math.sqrt(t),
    "numpy": lambda x, t: x * float(np.sqrt(t)),
    "isinstance": lambda x, t: x * t if isinstance(t, float) else x,
    "type": lambda x, t: x * t if type(t) is float else x,
    "text": lambda x, t: (x, f"{t:.1f}", str(t)),
    "exponent": lambda x, t: x**t,
    "full": lambda x, t: xp.full(3, t),
    "attribute": lambda x, t: x if t.is_integer() else x + x,
}


@pytest.mark.parametrize("look", LOOKS)
def test_a_number_whose_value_is_looked_at_joins_the_signature(device, look):
    values = [0.0, 2.0, 0.5, 2.0, 0.0, 0.5]
    recordings = 3 if look == "type" else 4  # one is broken off
    check(LOOKS[look], lambda n: (new(n), values[n]), calls=6, recordings=recordings)


def test_an_integer_that_indexes_does_not_fix_a_float(device):
    jitted, runs = counted(lambda x, i, t: x[i:] * t)
    for n in range(24):
        assert_same(jitted(new(), n % 4, n / 7), new().get()[n % 4 :] * (n / 7))
    assert len(runs) <= 8


def test_a_changing_number_raises_as_in_the_plain_call(device):
    jitted = xp.jit(lambda x, n: (x + n, 1 / n, 2**n))
    x = xp.ones(3, xp.int8)
    for n in (1, 2, 3, 4, -1):
        total, *numbers = jitted(x, n)
        assert (total.tolist(), numbers) == ([1 + n] * 3, [1 / n, 2**n])
    with pytest.raises(ZeroDivisionError):
        jitted(x, 0)
    with pytest.raises(OverflowError, match="out of bounds for int8"):
        jitted(x, 300)


def test_a_number_that_the_function_keeps_stays_usable(device):
    log = []

    def logging(x, t):
        log.append(t)
        return x * t

    jitted = xp.jit(logging)
    for t in (1.5, 2.5):
        jitted(new(), t)
    assert (log, log[1] + log[1]) == ([1.5, 2.5], 5)
    assert_same(new() * log[1], new().get() * 2.5)
    boxed = xp.jit(lambda t: types.SimpleNamespace(t=t))
    assert [type(boxed(t).t) for t in (1.5, 2.5, 3.5)] == [float] * 3


def test_numbers_that_are_equal_but_not_alike(device):
    values = [1, 1.0, True, 1 + 0j, np.float32(1)]
    check(lambda x, n: x + n, lambda n: (xp.ones(2, xp.int8), values[n]), calls=5, recordings=5)


# What the function names


def scaled(x):
    return x * SCALE + WEIGHTS


def test_globals_of_the_functions_that_it_names(device, monkeypatch):
    jitted, runs = counted(lambda x: next(scaled(each) for each in (x,)))
    for n, scale in enumerate((2.0, 2.0, 3.0, 3.0, 2.0, 0.0, -0.0)):
        monkeypatch.setitem(globals(), "SCALE", scale)
        monkeypatch.setitem(globals(), "WEIGHTS", new(n) * 0)
        assert_same(jitted(new()), scaled(new()).get())
    assert len(runs) == 4


class Model:
    bias = 1.0

    def __init__(self):
        self.layers = [types.SimpleNamespace(w=new(1))]
        self.unread, self.calls = 0, 0

    @property
    def weight(self):
        return self.layers[0].w

    def __call__(self, x):
        self.calls += 1
        return x * self.weight + self.bias

    @xp.jit
    def train(self, x):
        self.layers[0].w = self(x)


def test_objects_bound_methods_defaults_and_partials(device, monkeypatch):
    model, options = Model(), {"gain": 1.0}

    def with_defaults(x, inner=model, *, chosen=options):
        return inner(x) * chosen["gain"]

    plain = [model, model.__call__, with_defaults, functools.partial(with_defaults, inner=model)]
    jitted = [*map(xp.jit, plain)]
    changes = [
        lambda: None,
        lambda: setattr(model.layers[0], "w", new(2)),
        lambda: model.weight.fill(3),
        lambda: monkeypatch.setattr(Model, "bias", 5.0),
        lambda: setattr(model, "bias", 7.0),
        lambda: options.update(gain=2.0),
    ]
    for change in changes:
        change()
        for ours, theirs in zip(jitted, plain, strict=True):
            assert_same(ours(new()), theirs(new()).get())


def test_a_method_that_replaces_its_own_arrays(device):
    ours, theirs = Model(), Model()
    for n in range(4):
        ours.unread = n
        ours.train(new(n))
        Model.train.__wrapped__(theirs, new(n))
        assert_same(ours.weight, theirs.weight.get())
    assert ours.calls == theirs.calls == 4


def test_writes_and_assignments_to_the_closure(device):
    def make():
        written, replaced, step = new(1), new(2), 0

        def function(x):
            nonlocal replaced, step
            step += 1
            written[...] += x
            replaced = replaced + smooth(written) * step
            return replaced

        return function, lambda: (written, replaced, step)

    (ours, our_state), (theirs, their_state) = make(), make()
    ours = xp.jit(ours)
    for n in range(3):
        assert described((ours(new(n)), our_state()), []) == described(
            (theirs(new(n)), their_state()), []
        )


@pytest.mark.parametrize("how", ["named", "hidden"])
def test_an_argument_that_the_function_also_reaches_otherwise(device, how):
    own = new(7)
    fetch = (lambda: own) if how == "named" else itertools.repeat(own).__next__

    def function(x):
        other = fetch()
        before = other + other
        return smooth(x) + other + before

    jitted = xp.jit(function)
    for is_own in (True, False, True, False):
        start, x = own.copy(), own if is_own else new()
        result = jitted(x).get()
        own[...] = start
        assert_same(function(own if is_own else new()), result)


def test_arrays_that_the_function_keeps_have_their_values(device):
    history = []

    @functools.cache
    def table():
        return xp.arange(6.0, dtype=xp.float32)

    def function(x):
        history.append((x[1:], x + table()))

    jitted = xp.jit(function)
    for n in range(3):
        jitted(new(n))
    for n, (view, total) in enumerate(history):
        assert_same(view, new(n).get()[1:])
        assert_same(total, new(n).get() + np.arange(6, dtype=np.float32))
    assert len(history) == 3


def test_an_array_that_the_signature_misses_is_followed_and_written(device):
    total = xp.zeros(1 << 20, xp.float32)
    pending = new() + new()
    hidden = itertools.repeat((total, pending))

    def function():
        for each in next(hidden):
            each += 1

    jitted, runs = counted(function)
    for _ in range(3):
        jitted()
    assert_same(total, np.full(1 << 20, 3, np.float32))
    assert_same(pending, 2 * new().get() + 1 + 1 + 1)
    assert len(runs) == 1


def test_a_result_of_the_users_own_class(device):
    jitted = xp.jit(lambda x: types.SimpleNamespace(y=x + x))
    for n, result in enumerate([jitted(new(n)) for n in range(3)]):
        assert_same(result.y, 2 * new(n).get())


# Draws and faults


def test_draws_advance_as_in_the_plain_call(device):
    def function(rng, x):
        same = xp.random.default_rng(5).random(6, dtype=xp.float32)
        return smooth(rng.random(6, dtype=xp.float32)) + x, xp.random.rand(3), same

    found = []
    for each in (counted(function)[0], function):
        xp.random.seed(1)
        rng = xp.random.default_rng(2)
        found.append(described([(each(rng, new()), rng.random(2)) for _ in range(3)], []))
    assert found[0] == found[1]


def test_a_bad_index_raises_at_the_next_wait(device):
    jitted = xp.jit(lambda x, i: smooth(x[i]))
    good, bad = xp.asarray([0, 5, 2]), xp.asarray([0, 6, 2])
    for _ in range(2):
        result = jitted(new(), bad)
        with pytest.raises(IndexError, match="index 6 is out of bounds"):
            result.get()
        assert_same(jitted(new(), good), smooth(new().get()[[0, 5, 2]]))


@pytest.mark.parametrize("side", [3, 40, 256])
def test_solvers_work_and_a_bad_matrix_raises_at_the_next_wait(device, side):
    def function(m, v):
        return xp.linalg.solve(m, v), xp.linalg.inv(m), xp.linalg.cholesky(m)

    def make(n):
        return new(n, (side, side), np.float64) + 4 * side * xp.eye(side), new(n, (side,))

    check(function, make)
    jitted = xp.jit(lambda m, v: xp.linalg.solve(m, v))
    for _ in range(2):
        result = jitted(xp.zeros((side, side)), make(0)[1])
        with pytest.raises(np.linalg.LinAlgError, match="solve, in a jitted function"):
            result.get()
        assert_same(jitted(*make(0)), xp.linalg.solve(*make(0)).get())


NEEDS_HOST = {
    "float": lambda x: float(x[0]),
    "if": lambda x: x if x.sum() > 0 else -x,
    "mask": lambda x: x[x > 0],
    "get": lambda x: x.get(),
    "print": lambda x: str(x),
    "synchronize": lambda x: xp.synchronize(),
    "upload": lambda x: xp.asarray(np.zeros(1 << 16)),
    "address": lambda x: x.data.ptr,
    "capture": lambda x: xp.Graph().__enter__(),
}


@pytest.mark.parametrize("name", NEEDS_HOST)
def test_what_needs_the_host_names_the_line_and_changes_nothing(device, name):
    action, total = NEEDS_HOST[name], new(1)

    def function(state):
        nonlocal total
        state["x"] += 1
        state["y"] = total = total + state["x"]
        action(state["x"])

    state = {"x": new()}
    line = action.__code__.co_firstlineno
    with pytest.raises(RuntimeError, match=rf"jit: .*test_jit.py, line {line}, `\"{name}\""):
        xp.jit(function)(state)
    assert list(state) == ["x"]
    assert_same(state["x"], new().get())
    assert_same(total, new(1).get())
    assert not blocks.observers


def test_an_array_from_a_failed_recording_raises_when_used(device):
    kept = collections.deque()

    @xp.jit
    def function(x):
        kept.append(x + x)
        raise KeyError

    with pytest.raises(KeyError):
        function(new())
    with pytest.raises(RuntimeError, match="never has one"):
        kept[0].get()


def test_a_read_only_argument_is_refused_after_a_writable_one(device):
    jitted, x = xp.jit(lambda s: s.fill(1)), new()
    jitted(x.sum())
    with pytest.raises(ValueError, match="is an element"):
        jitted(x[0])


def test_bad_input(device):
    with pytest.raises(TypeError, match="jit: takes a function, not int"):
        xp.jit(3)
    with pytest.raises(TypeError, match=r"convert it with rocarray\.asarray"):
        xp.jit(smooth)(np.zeros(1 << 16))


# Its surroundings


def test_nested_and_inside_a_graph(device):
    inner = xp.jit(scaled_by_closure := (lambda x: smooth(x) * gain))
    outer = xp.jit(lambda x: inner(x) + x)
    for gain in (2.0, 3.0, 2.0):  # noqa: B007
        x = new()
        assert_same(outer(new()), (scaled_by_closure(x) + x).get())
    x = new()
    with xp.Graph() as graph:
        y = inner(x)
    graph.launch()
    assert_same(y, smooth(new().get()) * 2)


def test_threads_and_streams_share_a_function(device):
    jitted, runs = counted(lambda x: smooth(x) + x)
    failures = []

    def work(seed, stream):
        try:
            with device, stream:
                for n in range(seed, seed + 20):
                    result = jitted(new(n))
                    xp.synchronize(device)
                    assert_same(result, 2 * smooth(new(n).get()))
        except BaseException as error:
            failures.append(error)

    streams = [xp.Stream(null=True), xp.Stream(null=True), xp.Stream(non_blocking=True)]
    threads = [threading.Thread(target=work, args=(100 * n, x)) for n, x in enumerate(streams)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert (failures, len(runs)) == ([], 1)


def test_other_threads_work_and_wait_during_a_recording(device):
    found = []

    def other():
        with device:
            y = smooth(new(1))
            xp.synchronize(device)
            found.append(y.get())

    def function(x, thread):
        thread.start()
        thread.join()
        return smooth(x)

    assert_same(xp.jit(function)(new(), threading.Thread(target=other)), smooth(new().get()))
    np.testing.assert_array_equal(found[0], smooth(new(1).get()))


@pytest.mark.parametrize("stride", [37, pytest.param(11, marks=pytest.mark.slow)])
@pytest.mark.parametrize("earlier_calls", [0, 1, 2], ids=["recording", "capture", "replay"])
def test_ctrl_c_at_any_moment_leaves_it_working(device, earlier_calls, stride):
    def function(x):
        return smooth(x + x, 2)

    x, expected = new(), smooth(2 * new().get(), 2)
    names = (warm := xp.jit(function))._names  # reading the bytecode would take most moments
    warm(x), warm(x)
    for moment in itertools.count(0, stride):
        jitted = xp.jit(function)
        jitted._names = names
        for _ in range(earlier_calls):
            jitted(x)
        if not interrupt_at(moment, functools.partial(jitted, x)):
            break
        for _ in range(2):
            assert_same(jitted(x), expected)
        xp.synchronize(device)
        assert not blocks.observers


def test_the_recordings_are_bounded_and_keep_no_argument_alive(device):
    jitted = xp.jit(lambda x, name: x + x)
    first = weakref.ref((x := new())._buffer)
    for n in range(3 * MAX_RECORDINGS):
        assert_same(jitted(x, str(n)), 2 * x.get())
    del x
    assert first() is None
    assert len(jitted._recordings) <= MAX_RECORDINGS


def test_it_looks_like_the_function_and_pickles(device):
    jitted = xp.jit(smooth)
    assert (jitted.__name__, jitted.__doc__) == ("smooth", smooth.__doc__)
    assert_same(pickle.loads(pickle.dumps(jitted))(new()), smooth(new().get()))
