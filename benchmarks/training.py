"""One training step in bfloat16: on rocarray and on PyTorch, each eager and compiled.

    python benchmarks/training.py [--only gpt2 perceptron resnet] [--small] [--no-compile]

A step is the loss, its gradients and AdamW. Our AdamW keeps float32 moments and master weights, and
PyTorch's fused one bfloat16 moments and no masters. PyTorch's attention is FlashAttention. ResNet
runs on our own kernels, and on PyTorch's fastest. `--small` shrinks the models to suit a cpu.

Before any timing, the loss and every gradient, in both float32 and bfloat16, are checked against
PyTorch's in float32. Afterwards the loss must have fallen. The peak includes weights and optimizer.
"""

from __future__ import annotations

import argparse
import functools
import gc
import importlib
import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import rocarray as xp
from rocarray import nn
from rocarray.primitives.tuning import routes
from rocarray.tools.bench.libraries import PEERS
from rocarray.tools.case import Host

torch = importlib.import_module("torch")
functional = torch.nn.functional

RATE = 3e-4
WARM_UPS, ROUNDS, ROUND_SECONDS = 3, 5, 0.3
#: Errors are fractions of an array's norm; unrelated gradients give 1.4. In float32 ours may be off
#: by the margin, which allows for a few relus that switch. In bfloat16, so many times PyTorch's own
#: error comes on top.
MARGIN, RATIO = 0.02, 2

Arrays = dict[str, Any]


def flash_attention(q: Any, k: Any, v: Any) -> Any:
    backends = torch.nn.attention.SDPBackend
    chosen = (
        backends.EFFICIENT_ATTENTION if q.is_cuda and q.itemsize > 2 else backends.FLASH_ATTENTION
    )
    with torch.nn.attention.sdpa_kernel(chosen):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def layers(module: Any, **own: Any) -> Any:
    """The models are written once, over the functions that both libraries name alike."""
    alike = "batch_norm conv2d cross_entropy embedding gelu linear max_pool2d relu"
    return SimpleNamespace(**{name: getattr(module, name) for name in alike.split()}, **own)


OURS = layers(
    nn,
    layer_norm=nn.layer_norm,
    attention=functools.partial(nn.attention, causal=True),
    unstack=xp.unstack,
)
THEIRS = layers(
    functional,
    layer_norm=lambda x, *affine: functional.layer_norm(x, x.shape[-1:], *affine),
    attention=flash_attention,
    unstack=lambda x, axis: x.unbind(axis),
)


class Model(NamedTuple):
    title: str
    #: `loss(layers, weights, data)`.
    loss: Callable[[Any, Arrays, Arrays], Any]
    weights: dict[str, Host]
    #: The batch, and any running statistics.
    data: dict[str, Host]
    route: str = routes.setting


RNG = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1) -> Host:
    """Four axes lie with their channels last."""
    drawn = (scale * RNG.standard_normal(shape, np.float32)).astype(xp.bfloat16)
    if len(shape) < 4:
        return drawn
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(drawn, 1, -1)), -1, 1)


def affine(name: str, weight: Host) -> dict[str, Host]:
    return {f"{name}.weight": weight, f"{name}.bias": np.zeros(len(weight), xp.bfloat16)}


def norm(name: str, width: int) -> dict[str, Host]:
    return affine(name, np.ones(width, xp.bfloat16))


def both(weights: Arrays, name: str) -> tuple[Any, Any]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def gpt2(small: bool) -> Model:
    """Its vocabulary of 50,257 is padded to a multiple of 128, as is usual in training."""
    batch, length, depth, heads, words = (2, 64, 2, 2, 512) if small else (8, 1024, 12, 12, 50304)
    width = 64 * heads
    weights = {
        "words": normal(words, width, scale=0.02),
        "places": normal(length, width, scale=0.01),
        **norm("last", width),
    }
    sizes = {"qkv": (3, 1), "out": (1, 1), "up": (4, 1), "down": (1, 4)}
    for n in range(depth):
        weights |= norm(f"{n}.first", width) | norm(f"{n}.second", width)
        for name, (rows, columns) in sizes.items():
            weights |= affine(f"{n}.{name}", normal(rows * width, columns * width, scale=0.02))

    def loss(f: Any, w: Arrays, data: Arrays) -> Any:
        x = f.embedding(data["tokens"], w["words"]) + w["places"]
        for n in range(depth):
            qkv = f.linear(f.layer_norm(x, *both(w, f"{n}.first")), *both(w, f"{n}.qkv"))
            parts = f.unstack(qkv.reshape(batch, length, 3, heads, 64), axis=2)
            mixed = f.attention(*[each.swapaxes(1, 2) for each in parts]).swapaxes(1, 2)
            x = x + f.linear(mixed.reshape(x.shape), *both(w, f"{n}.out"))
            up = f.linear(f.layer_norm(x, *both(w, f"{n}.second")), *both(w, f"{n}.up"))
            x = x + f.linear(f.gelu(up, approximate="tanh"), *both(w, f"{n}.down"))
        logits = f.linear(f.layer_norm(x, *both(w, "last")), w["words"])
        return f.cross_entropy(logits.reshape(-1, words), data["targets"])

    tokens = RNG.integers(words, size=(batch, length + 1))
    data = {"tokens": tokens[:, :-1].copy(), "targets": tokens[:, 1:].flatten()}
    return Model(f"GPT-2, {depth} layers, {batch} x {length:,} tokens", loss, weights, data)


def perceptron(_small: bool) -> Model:
    batch, widths = 64, (256, 256, 256, 10)
    weights: dict[str, Host] = {}
    for n, (columns, rows) in enumerate(itertools.pairwise(widths)):
        weights |= affine(str(n), normal(rows, columns, scale=columns**-0.5))

    def loss(f: Any, w: Arrays, data: Arrays) -> Any:
        x = f.relu(f.linear(f.relu(f.linear(data["x"], *both(w, "0"))), *both(w, "1")))
        return f.cross_entropy(f.linear(x, *both(w, "2")), data["targets"])

    data = {"x": normal(batch, widths[0]), "targets": RNG.integers(widths[-1], size=batch)}
    return Model(f"perceptron of width 256, {batch} rows", loss, weights, data)


def resnet(small: bool) -> Model:
    batch, side, base, classes = (8, 64, 8, 10) if small else (128, 224, 64, 1000)
    weights = affine("head", normal(classes, 8 * base, scale=(8 * base) ** -0.5))
    data = {"x": normal(batch, 3, side, side), "targets": RNG.integers(classes, size=batch)}

    def add(name: str, inputs: int, outputs: int, size: int) -> None:
        scale = math.sqrt(2 / (outputs * size * size))
        weights.update(
            {name: normal(outputs, inputs, size, size, scale=scale)} | norm(name, outputs)
        )
        data[f"{name}.mean"] = np.zeros(outputs, xp.bfloat16)
        data[f"{name}.variance"] = np.ones(outputs, xp.bfloat16)

    add("stem", 3, base, 7)
    blocks = list(itertools.pairwise(base * n for n in (1, 1, 1, 2, 2, 4, 4, 8, 8)))
    for n, (inputs, outputs) in enumerate(blocks):
        add(f"{n}.a", inputs, outputs, 3)
        add(f"{n}.b", outputs, outputs, 3)
        if inputs != outputs:
            add(f"{n}.skip", inputs, outputs, 1)

    def loss(f: Any, w: Arrays, data: Arrays) -> Any:
        def convolved(name: str, x: Any, stride: int) -> Any:
            x = f.conv2d(x, w[name], None, stride, w[name].shape[-1] // 2)
            running = data[f"{name}.mean"], data[f"{name}.variance"]
            return f.batch_norm(x, *running, *both(w, name), training=True)

        x = f.max_pool2d(f.relu(convolved("stem", data["x"], 2)), 3, 2, 1)
        for n, (inputs, outputs) in enumerate(blocks):
            inner = convolved(f"{n}.b", f.relu(convolved(f"{n}.a", x, outputs // inputs)), 1)
            x = f.relu(inner + (x if inputs == outputs else convolved(f"{n}.skip", x, 2)))
        return f.cross_entropy(f.linear(x.mean((2, 3)), *both(w, "head")), data["targets"])

    title = f"ResNet-18, {batch} images of {side} x {side}"
    return Model(title, loss, weights, data, route=routes.OWN)


MODELS = {each.__name__: each for each in (gpt2, perceptron, resnet)}


class Trainer(NamedTuple):
    #: The loss and each gradient, by name, without an update.
    gradients: Callable[[], dict[str, Host]]
    #: Gives the loss before its update.
    step: Callable[[], Any]
    wait: Callable[[Any], object]
    #: The most bytes in use during one more step, if the library can tell.
    peak: Callable[[], int | None]


def our_trainer(model: Model, dtype: Any, *, jitted: bool = False) -> Trainer:
    weights, data = (
        {name: xp.array(x, dtype if x.dtype == xp.bfloat16 else None) for name, x in each.items()}
        for each in (model.weights, model.data)
    )
    optimizer = nn.AdamW(weights, RATE)
    differentiated = xp.value_and_grad(functools.partial(model.loss, OURS))

    def gradients() -> dict[str, Host]:
        loss, grads = differentiated(weights, data)
        return {name: x.get().astype(np.float32) for name, x in (grads | {"loss": loss}).items()}

    def update(weights: Arrays, data: Arrays) -> Any:
        loss, grads = differentiated(weights, data)
        optimizer.step(weights, grads)
        return loss

    step = functools.partial(xp.jit(update) if jitted else update, weights, data)

    def peak() -> int:
        xp.memory.release()
        xp.memory.reset_peak()
        xp.evaluate(step())
        return xp.memory.stats().peak

    return Trainer(gradients, step, lambda _: xp.synchronize(), peak)


def their_trainer(model: Model, dtype: Any, *, compiled: bool = False) -> Trainer:
    library = PEERS["torch"](xp.Device())
    # The library's own settings are for comparing accuracy. This one is PyTorch's default.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = True

    def load(host: Host) -> Any:
        x = library.load(host.copy("K"))
        return x.to(dtype) if x.is_floating_point() else x

    weights = {name: load(x).requires_grad_() for name, x in model.weights.items()}
    data = {name: load(x) for name, x in model.data.items()}
    optimizer = torch.optim.AdamW(weights.values(), RATE, fused=True)
    forward = functools.partial(torch.compile(model.loss) if compiled else model.loss, THEIRS)

    def gradients() -> dict[str, Host]:
        loss = forward(weights, data)
        grads = dict(zip(weights, torch.autograd.grad(loss, [*weights.values()]), strict=True))
        return {name: x.float().numpy(force=True) for name, x in (grads | {"loss": loss}).items()}

    def step() -> Any:
        loss = forward(weights, data)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    def peak() -> int | None:
        if (device := data["targets"].device).type != "cuda":
            return None
        torch.cuda.reset_peak_memory_stats(device)
        step()
        return int(torch.cuda.max_memory_allocated(device))

    return Trainer(gradients, step, library.wait, peak)


def errors(found: dict[str, Host], exact: dict[str, Host]) -> dict[str, float]:
    size = np.linalg.norm
    return {name: float(size(found[name] - x) / size(x)) for name, x in exact.items()}


def check(name: str, off: dict[str, float], allowed: dict[str, float]) -> None:
    if wrong := {key: round(each, 3) for key, each in off.items() if not each <= allowed[key]}:
        sys.exit(f"{name}: these are off by such fractions of their norms: {wrong}")


def trainers(model: Model, *, compiles: bool) -> Iterator[tuple[str, Callable[[], Trainer]]]:
    yield "PyTorch, eager", lambda: their_trainer(model, torch.bfloat16)
    if compiles:
        yield "torch.compile", lambda: their_trainer(model, torch.bfloat16, compiled=True)
    yield "rocarray", lambda: our_trainer(model, xp.bfloat16)
    yield "rocarray, jit", lambda: our_trainer(model, xp.bfloat16, jitted=True)


def release() -> None:
    """The libraries take turns with the device's memory."""
    gc.collect()
    xp.memory.release()
    torch.cuda.empty_cache()


def seconds(trainer: Trainer) -> float:
    """The median of some runs of steps, with one wait at the end of each."""

    def run(steps: int) -> float:
        start = time.perf_counter()
        trainer.wait([trainer.step() for _ in range(steps)])
        return (time.perf_counter() - start) / steps

    for _ in range(WARM_UPS):
        run(2)
        xp.fusion.wait()  # for kernels that are compiling in the background
    steps = math.ceil(ROUND_SECONDS / run(2))
    return statistics.median(run(steps) for _ in range(ROUNDS))


def compare(model: Model, *, compiles: bool) -> None:
    print(f"\n{model.title}")
    exact = their_trainer(model, torch.float32).gradients()
    release()
    off = errors(our_trainer(model, xp.float32).gradients(), exact)
    check("rocarray in float32", off, dict.fromkeys(off, MARGIN))
    print(f"In float32, the loss and the gradients agree to {max(off.values()):.1g}.")
    print(f"{'':16}{'ms':>10}{'speed':>8}{'peak MiB':>10}{'worst error':>13}")
    allowed: dict[str, float] = {}
    times = []
    for name, make in trainers(model, compiles=compiles):
        release()
        trainer = make()
        off = errors(trainer.gradients(), exact)
        allowed = allowed or {key: RATIO * each + MARGIN for key, each in off.items()}
        check(name, off, allowed)
        times.append(seconds(trainer))
        if not (last := float(trainer.step())) < exact["loss"]:
            sys.exit(f"{name}: the loss went from {exact['loss']:.3f} to {last:.3f}")
        peak = trainer.peak()
        print(
            f"{name:16}{1e3 * times[-1]:10.3f}{times[0] / times[-1]:7.2f}x"
            f"{'' if peak is None else f'{peak / 2**20:.1f}':>10}{max(off.values()):13.3f}",
            flush=True,
        )
        del trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # for the reference
    print(f"{xp.Device()} ({xp.Device().model}), PyTorch {torch.__version__}")
    for name in options.only:
        model = MODELS[name](options.small)
        with mock.patch.object(routes, "setting", model.route):
            compare(model, compiles=not options.no_compile)


if __name__ == "__main__":
    main()
