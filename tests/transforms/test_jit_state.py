"""`jit` against the plain call, on Python state that the function or its caller changes."""

import array
import collections
import contextvars
import dataclasses
import functools
import importlib
import sys
import threading
import types
import weakref

import numpy as np
import pytest
import scipy.stats
import torch

import rocarray as xp
from rocarray.scipy import sparse
from rocarray.scipy.sparse.linalg import LinearOperator, aslinearoperator
from tests.transforms.test_jit import counted

pytestmark = pytest.mark.usefixtures("device")

TIME = 0.0


def compare(scenario, recordings):
    """`scenario()` gives a function, and what calls it once and tells what is to be seen."""
    plain, step = scenario()
    expected = [step(plain, n) for n in range(8)]
    function, step = scenario()
    jitted, runs = counted(function)
    assert [step(jitted, n) for n in range(8)] == expected
    assert len({repr(each) for each in expected}) > 1
    assert len(runs) == recordings


def attribute_starts_as_an_alias():
    s = types.SimpleNamespace(u=(u := xp.ones(2)), old=u)

    def function():
        s.old = s.u
        s.u = s.u + s.u

    return function, lambda f, n: (f(), s.old.tolist())


def global_starts_as_an_alias():
    scope = {"__name__": "__main__", "u": (u := xp.ones(2)), "old": u}
    exec("def function():\n global u, old\n old, u = u, u + u", scope)
    return scope["function"], lambda f, n: (f(), scope["old"].tolist())


def cell_starts_as_an_alias():
    u = old = xp.ones(2)

    def function():
        nonlocal u, old
        old = u
        u = u + u

    return function, lambda f, n: (f(), old.tolist())


def cache_is_reset():
    s = types.SimpleNamespace(u=xp.ones(2), total=None)

    def function():
        s.u += s.u
        s.total = None

    def step(f, n):
        f()
        s.total = s.total or float(s.u.sum())
        return s.total

    return function, step


def cache_is_deleted():
    s = types.SimpleNamespace(u=xp.ones(2))

    def function():
        s.u += s.u
        try:  # noqa: SIM105
            del s.total
        except AttributeError:
            pass

    return function, lambda f, n: (f(), vars(s).setdefault("total", float(s.u.sum())))


def two_flags_are_set_in_turn():
    s = types.SimpleNamespace(first=True, second=True)

    def function():
        s.first = s.second = True

    def step(f, n):
        s.first, s.second = n not in (1, 3), n != 2
        return n, f(), s.first, s.second

    return function, step


def branch_is_not_taken():
    s = types.SimpleNamespace(note=0)

    def function(is_wanted):
        if is_wanted:
            s.note = 0

    def step(f, n):
        s.note = n
        return f(False), s.note

    return function, step


@pytest.mark.parametrize(
    "scenario",
    [
        attribute_starts_as_an_alias,
        global_starts_as_an_alias,
        cell_starts_as_an_alias,
        cache_is_reset,
        cache_is_deleted,
        branch_is_not_taken,
    ],
)
def test_an_assignment_that_changed_nothing_at_first(scenario):
    compare(scenario, recordings=2)


def test_an_assignment_that_was_seen_once_is_not_forgotten():
    compare(two_flags_are_set_in_turn, recordings=3)


def counters():
    global TIME
    TIME, steps = 0.0, 0

    class Simulation:
        made = 10

        def __init__(self):
            self.time, self.substeps = 0.0, 5

        def function(self, x):
            global TIME
            nonlocal steps
            self.substeps = 0
            for _ in range(3):
                self.time += 0.1
                self.substeps += 1
            Simulation.made += 2
            TIME += 0.7
            steps += 1
            return x + x

    def step(f, n):
        f(xp.ones(2))
        s.time *= 1.5
        return [(type(x), x) for x in (s.time, s.substeps, Simulation.made, TIME, steps)]

    return (s := Simulation()).function, step


def test_counters_advance_without_a_recording():
    compare(counters, recordings=1)


def test_a_counter_that_is_reset_to_what_it_held():
    def scenario():
        s = types.SimpleNamespace(age=0)

        def function(is_rebuilt):
            s.age += 1
            if is_rebuilt:
                s.age = 0

        return function, lambda f, n: (f(n % 3 == 0), s.age)

    compare(scenario, recordings=2)


def test_a_counter_that_starts_from_its_class():
    def scenario():
        class Clock:
            time = 0.5

        def function():
            clock.time += 1
            Clock.time = 7.0

        clock = Clock()
        return function, lambda f, n: (f(), clock.time, Clock.time)

    compare(scenario, recordings=2)


@pytest.mark.parametrize("read", [lambda s: vars(s)["time"], lambda s: dataclasses.astuple(s)[0]])
def test_a_counter_that_is_read_without_its_name(read):
    def scenario():
        s = dataclasses.make_dataclass("Clock", ["time"], repr=False)(0.0)

        def function(x):
            s.time += 0.25
            return x * read(s)

        return function, lambda f, n: f(xp.ones(1)).tolist()

    compare(scenario, recordings=8)


def test_threads_lose_no_count():
    s = types.SimpleNamespace(count=0)

    @xp.jit
    def function(x):
        s.count += 1
        return x + x

    def work(x):
        for _ in range(200):
            function(x)

    work(xp.ones(2))
    threads = [threading.Thread(target=work, args=(xp.ones(2),)) for _ in range(3)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert s.count == 800


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Layers(list):
    pass


def setter():
    class Heater:
        def set(self, value):
            self.inner = value + value

        power = property(fset=set)

    def function(x):
        heater.power = x

    heater = Heater()
    heater.inner = xp.zeros(1)
    return function, lambda f, n: (f(xp.full(1, float(n))), heater.inner.tolist())


def dict_of_attributes():
    def step(f, n):
        found = f(Attributes(x=xp.full(1, float(n))))
        return found.y.tolist(), found["y"].tolist()

    return lambda given: Attributes(y=given.x + given["x"]), step


def list_with_an_attribute():
    def function(layers):
        layers.total = layers.total + layers[0]

    layers = Layers([xp.ones(1)])
    layers.total = xp.zeros(1)
    return function, lambda f, n: (f(layers), layers.total.tolist())


def log_is_replaced():
    s = types.SimpleNamespace(trace=[("y", xp.zeros(1))])

    def function(x):
        s.trace = []
        s.trace.append(("y", x + x))

    return function, lambda f, n: (f(xp.full(1, float(n))), s.trace[0][1].tolist())


def optional_import():
    def function(x):
        try:
            from ... import absent
        except ImportError:
            return x + x
        return absent(x)

    return function, lambda f, n: f(xp.full(1, float(n))).tolist()


@pytest.mark.parametrize(
    "scenario",
    [setter, dict_of_attributes, list_with_an_attribute, log_is_replaced, optional_import],
)
def test_less_usual_places(scenario):
    compare(scenario, recordings=1)


def test_a_log_of_results_that_the_caller_empties():
    def scenario():
        losses = []

        def function(x):
            losses.append({"loss": (loss := x + x)})
            return loss

        return function, lambda f, n: (f(xp.full(1, float(n))) is None, losses.pop()["loss"].item())

    compare(scenario, recordings=1)


@pytest.mark.parametrize("is_also_read", [False, True])
def test_a_log_of_numbers(is_also_read):
    def scenario():
        times = same = []

        def function(time):
            times.append(time)
            times.append((1, time))

        def reading(time):
            return function(time), len(same)

        return reading if is_also_read else function, lambda f, n: (f(n / 2), times.copy())

    compare(scenario, recordings=8 if is_also_read else 2)


def test_a_failed_call_leaves_a_log_as_it_was():
    log = [0]
    with pytest.raises(RuntimeError, match="needs the host"):
        xp.jit(lambda x: (log.append(x), float(x)))(xp.ones(()))
    assert log == [0]


def test_a_count_in_a_dict():
    def scenario():
        counts = {"steps": 0}

        def function():
            counts["steps"] += 1

        return function, lambda f, n: (f(), counts["steps"])

    compare(scenario, recordings=8)


@pytest.mark.parametrize("text", ["'{0.time}'.format(s)", "repr(s)", "globals()['s'].time"])
def test_state_that_is_read_by_way_of_text(text):
    def scenario():
        class Clock:
            def __repr__(self):
                return str(self.time)

        scope = {
            "__name__": "__main__",
            "s": (Clock if "repr" in text else types.SimpleNamespace)(),
        }
        return eval(f"lambda: {text}", scope), lambda f, n: (setattr(scope["s"], "time", n), f())

    plain, step = scenario()
    jitted = xp.jit(plain)
    assert [str(step(jitted, n)[1]) for n in range(3)] == ["0", "1", "2"]


def test_a_mapped_file_that_the_caller_changes(tmp_path):
    table = np.memmap(tmp_path / "table", np.float64, "w+", shape=1 << 14)
    jitted = xp.jit(lambda x: x * table[9])
    for table[9] in (1, 2):
        assert jitted(xp.ones(1)).tolist() == [table[9]]


def test_grad_follows_a_dict_of_attributes():
    found = xp.grad(lambda p: (p.w * p.w).sum())(Attributes(w=xp.asarray([3.0])))
    assert found.w.tolist() == found["w"].tolist() == [6]


def test_a_counter_is_a_number_to_others_and_a_failed_call_leaves_it():
    s, seen = types.SimpleNamespace(time=0.5), []
    watcher = threading.Thread(target=lambda: seen.append(f"{s.time:.2f}"))

    def function(x):
        s.time += 0.25
        watcher.start(), watcher.join()
        return float(x)

    with pytest.raises(RuntimeError, match="needs the host"):
        xp.jit(function)(xp.ones(()))
    assert (seen, type(s.time), s.time) == (["0.75"], float, 0.5)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
@pytest.mark.parametrize("is_argument", [False, True])
def test_a_dict_changes_its_order(kind, is_argument):
    def scenario():
        queue = kind(a=xp.zeros(1), b=xp.ones(1))

        def rotate(queue):
            key = next(iter(queue))
            queue[key] = queue.pop(key)
            return queue[key] + queue[key]

        if is_argument:
            return rotate, lambda f, n: (f(queue).tolist(), list(queue))
        return lambda: rotate(queue), lambda f, n: (f().tolist(), list(queue))

    compare(scenario, recordings=2)


def wrapped_dict(wrap):
    def scenario():
        inner = {0: 0.0}
        table = wrap(inner)
        place = table if hasattr(table, "__setitem__") else inner
        return (lambda x: x * table[0]), functools.partial(place.__setitem__, 0)

    return scenario


def large(make):
    def scenario():
        table = make(1 << 14)
        return (lambda x: x * table[9]), functools.partial(table.__setitem__, 9)

    return scenario


def bound_get():
    get = (table := {}).get
    return (lambda x: x * get(0)), functools.partial(table.__setitem__, 0)


def dispatched():
    table, function = [0.0], functools.singledispatch(lambda x: x)
    function.register(xp.ROCArray, lambda x: x * table[0])
    return function, functools.partial(table.__setitem__, 0)


def imported():
    def function(x):
        from jit_settings import gain

        return x * gain

    return function, functools.partial(setattr, sys.modules["jit_settings"], "gain")


def operator_of_a_function():
    table = [0.0]
    op = LinearOperator((2, 2), lambda v: table[0] * v, lambda v: table[0] * v, dtype=float)
    combined = (2 * op + op @ op).T ** 2
    return (lambda x: combined @ x), functools.partial(table.__setitem__, 0)


def operator_subclass():
    class Scaling(LinearOperator):
        def _matvec(self, v):
            return self.gain * v

    op = Scaling(float, (2, 2))
    return (lambda x: op @ x), functools.partial(setattr, op, "gain")


def operator_of_a_matrix():
    op = aslinearoperator(matrix := sparse.eye_array(2))
    return (lambda x: op @ x), lambda k: setattr(matrix, "data", xp.full(2, k))


def object_of_an_installed_class():
    p = np.polynomial.Polynomial([0.0, 1.0])
    return (lambda x: x * p(2.0)), lambda k: setattr(p, "coef", np.array([k, 1.0]))


def number_of_an_installed_class():
    law = scipy.stats.norm(loc=1.0)
    return (lambda x: x * float(law.mean())), lambda k: law.kwds.update(loc=k)


def module_of_pytorchs():
    class Gain(torch.nn.Module):
        def forward(self, x):
            return x * self.gain

    model = torch.nn.Sequential(Gain())
    return (lambda x: model(x)), lambda k: setattr(model[0], "gain", k)


def constructed(how):
    def scenario():
        table = [0.0]

        class Base:
            def __init__(self):
                self.gain = table[0]

        class Layer(Base):
            @classmethod
            def another(cls):
                return cls()

        layer = Layer()
        make = {
            "named": lambda: Layer(),
            "type": lambda: type(layer)(),
            "class": lambda: layer.__class__(),
            "method": lambda: layer.another(),
        }[how]
        return (lambda x: x * make().gain), functools.partial(table.__setitem__, 0)

    return scenario


class Box:
    def __call__(self, x):
        return x * self.gain


class JittedBox:
    __call__ = xp.jit(Box.__call__)


def boxed(kind, wrap):
    def scenario():
        function = wrap(box := kind())
        return function, functools.partial(setattr, box, "gain")

    return scenario


def with_a_context_variable():
    variable = contextvars.ContextVar("gain")
    return (lambda x: x * variable.get()), variable.set


def polynomial():
    p = xp.poly1d([1.0, 0.0])
    return p, lambda k: p.__setitem__(2, k)


@pytest.mark.parametrize(
    "scenario",
    [
        *map(wrapped_dict, (collections.UserDict, collections.ChainMap, types.MappingProxyType)),
        *map(large, (np.zeros, lambda n: np.zeros(n, object), lambda n: [0.0] * n)),
        *map(constructed, ("named", "type", "class", "method")),
        boxed(JittedBox, lambda box: lambda x: box(x)),
        boxed(Box, lambda box: lambda x, keys={box: 0}: next(iter(keys))(x)),
        boxed(Box, lambda box: lambda x, near=weakref.ref(box): near()(x)),  # noqa: B008
        boxed(Box, lambda box: lambda x, near=weakref.proxy(box): near(x)),  # noqa: B008
        boxed(threading.local, lambda box: lambda x: x * box.gain),
        with_a_context_variable,
        bound_get,
        dispatched,
        imported,
        operator_of_a_function,
        operator_subclass,
        operator_of_a_matrix,
        object_of_an_installed_class,
        number_of_an_installed_class,
        module_of_pytorchs,
        polynomial,
    ],
)
def test_a_coefficient_that_the_caller_changes(scenario, monkeypatch):
    monkeypatch.setitem(sys.modules, "jit_settings", types.ModuleType("jit_settings"))
    function, change = scenario()
    jitted, runs = counted(function)
    x = xp.ones(2)
    for k in (0.0, 2.0, 3.0, 2.0):
        change(k)
        assert jitted(x).tolist() == function(x).tolist()
    assert len(runs) <= 3


@pytest.mark.parametrize("data", [torch.zeros(1), bytearray(1), array.array("i", [0])], ids=type)
def test_another_librarys_elements_are_read_at_each_call(data):
    named, passed = (xp.jit(f) for f in (lambda x: x * int(data[0]), lambda x, y: x * int(y[0])))
    for data[0] in range(4):
        assert named(xp.ones(1)).item() == passed(xp.ones(1), data).item() == data[0]


def test_an_installed_scheduler_advances():
    def rates(wrap):
        optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
        optimizer.step()
        step = wrap(lambda x: (schedule.step(), x * schedule.get_last_lr()[0])[1])
        return [step(xp.ones(1)).item() for _ in range(6)]

    assert rates(xp.jit) == rates(lambda f: f) == [1, 0.5, 0.5, 0.25, 0.25, 0.125]


@pytest.mark.parametrize(
    ("folder", "wrap"),
    [("ml-packages", lambda f: lambda x: f(x)), ("site-packages", functools.partial)],
)
def test_the_users_own_module_is_followed_wherever_it_lies(folder, wrap, tmp_path, monkeypatch):
    name = f"scaled_in_{folder[:2]}"
    (tmp_path / folder).mkdir()
    (tmp_path / folder / f"{name}.py").write_text("def scaled(x):\n    return x * GAIN")
    monkeypatch.syspath_prepend(tmp_path / folder)
    module = importlib.import_module(name)
    jitted = xp.jit(wrap(module.scaled))
    for module.GAIN in (1.0, 2.0):
        assert jitted(xp.ones(1)).item() == module.GAIN
    del sys.modules[name]


def test_what_only_a_constructor_reads_is_not_compared():
    class Trainer:
        def __init__(self):
            self.samples, self.gain = np.zeros(4), 2.0
            self.count = len(self.samples)

        def step(self, x):
            return x * self.gain

    jitted, runs = counted((trainer := Trainer()).step)
    for trainer.samples[0] in range(3):
        assert jitted(xp.ones(1)).tolist() == [2]
    assert len(runs) == 1
