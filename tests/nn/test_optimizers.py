"""SGD, AdamW and clipping, against PyTorch in float64."""

import functools
import pickle

import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from tests.support import assert_close, assert_same, exact, random_array

SHAPES = [(9, 131), (), (0, 3)]
ADAM = ("AdamW", {"betas": (0.8, 0.99), "eps": 1e-3, "weight_decay": 0.1})
NESTEROV = ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1})
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def tree(seed, dtype=xp.float32):
    a, b, c = (xp.asarray(random_array(shape, dtype, seed)) for shape in SHAPES)
    return {"layers": [(a, None)], "gain": b, "unused": c}


def leaves(of):
    return [of["layers"][0][0], of["gain"], of["unused"]]


def tensors(of):
    return [torch.tensor(exact(each.get())) for each in leaves(of)]


def assert_same_state(ours, theirs):
    assert ours.keys() == theirs.keys()
    for key, each in ours.items():
        for part in ("codes", "scales") if isinstance(each, nn.BlockwiseArray) else ("real",):
            assert_same(getattr(each, part), getattr(theirs[key], part).get())


def follow_torch(kind, settings, dtype, bits=32):
    """Five steps with a falling rate. It gives our optimizer, our weights and PyTorch's."""
    theirs = tensors(weights := tree(0, dtype))
    ours = getattr(nn, kind)(weights, 0.05, state_bits=bits, **settings)
    reference = getattr(torch.optim, kind)(theirs, 0.05, **settings)
    for step in range(1, 6):
        ours.step(weights, grads := tree(step, dtype))
        for weight, grad in zip(theirs, tensors(grads), strict=True):
            weight.grad = grad
        reference.step()
        ours.lr *= 0.75
        reference.param_groups[0]["lr"] *= 0.75
    return ours, leaves(weights), [each.numpy() for each in theirs]


@pytest.mark.parametrize(
    ("kind", "settings", "dtype"),
    [
        (*ADAM, xp.float32),
        (*NESTEROV, xp.float32),
        ("AdamW", {}, xp.float32),
        ("SGD", {"momentum": 0.9}, xp.float32),
        slow("SGD", {"weight_decay": 0.5}, xp.float32),
        slow(*ADAM, xp.float64),
        slow(*NESTEROV, xp.float64),
    ],
)
def test_the_weights_follow_pytorchs(kind, settings, dtype):
    optimizer, ours, theirs = follow_torch(kind, settings, dtype)
    assert int(optimizer.count) == 5
    for pair in zip(ours, theirs, strict=True):
        assert_close(*pair, dtype, 4, scale=1)


@pytest.mark.parametrize(("kind", "settings"), [ADAM, slow(*NESTEROV)])
def test_half_precision_weights_are_rounded_from_float32_ones(kind, settings, device):
    optimizer, ours, theirs = follow_torch(kind, settings, xp.bfloat16)
    master = optimizer.state_dict()["master['layers'][0][0]"]
    assert_close(master, theirs[0], xp.float32, 4, scale=1)
    assert_same(ours[0], master.get().astype(xp.bfloat16))


def test_small_updates_add_up_and_a_write_to_the_weight_holds():
    weight = xp.ones(2, dtype=xp.bfloat16)
    optimizer, grad = nn.AdamW(weight, 2**-12, weight_decay=0), xp.ones_like(weight)
    for step in range(256):
        if step == 128:
            weight[1] = 0.5
        optimizer.step(weight, grad)
    assert weight.tolist() == [1 - 2**-4, 0.5 - 2**-5]


def test_8_bit_adamw_is_adam_step():
    weights, alone = tree(0), leaves(tree(0))[0]
    optimizer, moments = nn.AdamW(weights, 0.05, state_bits=8, **ADAM[1]), nn.adam_moments(alone)
    for step in (1, 2, 3):
        optimizer.step(weights, tree(step))
        nn.adam_step(alone, leaves(tree(step))[0], moments, step, lr=0.05, **ADAM[1])
    assert_same(leaves(weights)[0], alone.get())


@pytest.mark.slow
def test_8_bit_momentum_stays_within_its_rounding_and_comes_to_rest(device):
    optimizer, ours, theirs = follow_torch(*NESTEROV, xp.float32, bits=8)
    # A code is within 0.71% of the scale, and an error lasts for 1 / (1 - momentum) steps.
    largest = float(optimizer.state_dict()["momentum_buffer['layers'][0][0]"].scales.max())
    assert 0 < abs(ours[0].get() - theirs[0]).max() < 0.0071 * largest * 0.05 * 5

    weight = xp.zeros(2, dtype=xp.float32)
    optimizer = nn.SGD(weight, momentum=0.99, state_bits=8)
    for step in range(300):
        optimizer.step(weight, xp.asarray([1, step == 0], dtype=xp.float32))
    assert optimizer.state_dict()["momentum_buffer"].dequantize().tolist()[1] == 0


def test_a_step_is_one_launch_for_each_weight_and_never_waits():
    weights, grads = ([xp.full(70_000, x, dtype=xp.float32) for x in (1, 2)] for _ in range(2))
    optimizer = nn.AdamW(weights)
    xp.evaluate(*weights, *grads, *optimizer.state_dict().values())
    with xp.profile() as seen:
        optimizer.step(weights, grads)
    assert [x.name for x in seen.launches if x.bytes > 100] == ["adam_step_f32"] * 2
    with xp.profile() as seen:
        optimizer.step(weights, nn.clip_grad_norm(grads, 1)[0])
    assert not seen.transfers


@pytest.mark.parametrize("is_passed", [True, False])
@pytest.mark.parametrize(("kind", "settings", "bits"), [(*ADAM, 32), (*ADAM, 8), (*NESTEROV, 32)])
def test_a_jitted_step_has_the_plain_ones_bits(kind, settings, bits, is_passed):
    def trained(wrap):
        own, calls = tree(0), []
        optimizer = getattr(nn, kind)(own, state_bits=bits, **settings)

        @wrap
        def step(grads):
            calls.append(None)
            optimizer.step(own, nn.clip_grad_norm(grads, 9)[0])

        @wrap
        def passed_step(weights, grads, lr):
            calls.append(None)
            optimizer.lr = lr
            optimizer.step(weights, nn.clip_grad_norm(grads, 9)[0])

        for count in range(1, 9):
            if is_passed:
                passed_step(own, tree(count), 0.1 / count)
            else:
                optimizer.lr = 0.1 / count
                step(tree(count))
        return dict(enumerate(leaves(own))) | optimizer.state_dict(), len(calls)

    (plain, _), (jitted, recordings) = trained(lambda f: f), trained(xp.jit)
    assert_same_state(jitted, plain)
    assert recordings <= 2


def test_a_varying_rate_is_checked_under_jit():
    optimizer, runs = nn.SGD(xp.ones(1)), []

    @xp.jit
    def decay(left):
        runs.append(1)
        optimizer.lr = left / 4

    for left in (4.0, 3.0, 2.0, 1.0):
        decay(left)
    assert len(runs) == 2
    with pytest.raises(ValueError, match=r"lr must lie in .*-0\.25"):
        decay(-1.0)
    assert float(optimizer.lr) == 0.25


def test_a_pickled_optimizer_goes_on():
    weights = {"w": xp.ones(2), "bias": None}
    (optimizer := nn.SGD(weights, 0.5, momentum=0.5)).step(weights, weights)
    pickle.loads(pickle.dumps(optimizer)).step(weights, weights)
    assert weights["w"].tolist() == [0.5 - 0.5 * (0.5 * 1 + 0.5)] * 2


def test_a_step_inside_grad_raises():
    def loss(weight):
        nn.SGD(moved := weight * 2, momentum=0.5).step(moved, weight)
        return moved.sum()

    with pytest.raises(NotImplementedError, match=r"SGD.*call it outside grad"):
        xp.grad(loss)(xp.ones(4, dtype=xp.float32))


@pytest.mark.parametrize(("dtype", "bits"), [(xp.bfloat16, 32), (xp.float32, 8)])
def test_a_saved_state_goes_on_bit_for_bit(dtype, bits, tmp_path):
    first = nn.AdamW(weights := tree(0, dtype), 0.1 / 3, state_bits=bits)
    first.step(weights, tree(1, dtype))
    nn.save(tmp_path / "state.safetensors", first.state_dict())

    second = nn.AdamW(others := tree(9, dtype), state_bits=bits)
    step = xp.jit(second.step)
    step(others, tree(9, dtype))  # a recording from before the load must see it
    second.load_state_dict(nn.load(tmp_path / "state.safetensors"))
    for goal, source in zip(leaves(others), leaves(weights), strict=True):
        goal[...] = source
    first.step(weights, tree(2, dtype))
    step(others, tree(2, dtype))
    assert_same_state(second.state_dict(), first.state_dict())
    assert_same(leaves(others)[0], leaves(weights)[0].get())

    with pytest.raises(ValueError, match=r"AdamW: for .exp_avg.* the state has .*settings"):
        nn.AdamW(weights, state_bits=40 - bits).load_state_dict(first.state_dict())


@pytest.mark.parametrize(("size", "max_norm"), [(1, 2), (1, 99), (1e30, 2), (0, 2)])
def test_clipping_gives_pytorchs_gradients_and_leaves_the_given_ones(size, max_norm):
    grads = tree(1)
    grads["layers"][0][0][...] *= size
    before, holders = tensors(grads), tensors(grads)
    for holder, grad in zip(holders, tensors(grads), strict=True):
        holder.grad = grad
    expected = torch.nn.utils.clip_grad_norm_(holders, max_norm)
    clipped, norm = nn.clip_grad_norm(grads, max_norm)
    assert_close(norm, expected.numpy(), xp.float64, 8)
    for ours, holder in zip(leaves(clipped), holders, strict=True):
        assert_close(ours, holder.grad.numpy(), xp.float32, 2)
    assert all(map(torch.equal, tensors(grads), before))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: nn.SGD({}), "SGD: weights holds no array"),
        (
            lambda w: nn.SGD(iter([w])),
            "SGD: weights must be a ROCArray, not list_iterator; collect",
        ),
        (lambda w: nn.SGD({"b": np.ones(2)}), r"weights\['b'\] must be a ROCArray.*asarray"),
        (lambda w: nn.SGD([xp.arange(2)]), r"weights\[0\] is int64"),
        (lambda w: nn.SGD([w, w[1:]]), r"weights\[0\] and weights\[1\] lie in the same memory"),
        (lambda w: nn.SGD([w[0]]), r"weights\[0\]: the destination is an element"),
        (lambda w: nn.SGD(w, nesterov=True), "nesterov needs a momentum"),
        (lambda w: nn.SGD(w, lr=-1), "lr must lie in"),
        (lambda w: nn.SGD(w, lr=w), "lr has shape .4,."),
        (lambda w: nn.AdamW(w, state_bits=16), "AdamW: state_bits must be 32 or 8"),
        (lambda w: nn.AdamW(xp.ones(2), state_bits=8), "float64, which 8-bit state"),
        (lambda w: nn.AdamW(w).load_state_dict("file"), "must be a dict, as nn.load gives"),
        (lambda w: nn.clip_grad_norm([w], 0), "clip_grad_norm: max_norm must be above 0"),
        (lambda w: nn.clip_grad_norm([w, 1.0], 1), r"grads\[1\] must be a ROCArray"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(xp.ones(4, dtype=xp.float32))


def test_a_refused_step_changes_nothing_and_no_setting_is_ignored():
    optimizer = nn.AdamW(weights := tree(0))
    for grads, message in [
        (tree(1) | {"gain": xp.ones(2)}, r"weights\['gain'\] .* gradient of shape \(2,\)"),
        (tree(1) | {"gain": None}, r"grads\['gain'\] must be a ROCArray, not NoneType"),
        (leaves(tree(1)), "grads has .0, 1, 2., and must be a structure with"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"AdamW: {message}"):
            optimizer.step(weights, grads)
    assert_same(leaves(weights)[0], leaves(tree(0))[0].get())
    assert int(optimizer.count) == 0
    with pytest.raises(AttributeError):
        optimizer.weight_decay = 0.5


@pytest.mark.parametrize("wrap", [lambda step: step, xp.jit])
def test_a_gradient_that_is_another_weight_is_read_before_the_step(wrap):
    weights = [xp.asarray([1.0]), xp.asarray([2.0])]
    optimizer = nn.SGD(weights, lr=0.5)
    step = wrap(lambda w: optimizer.step(w, [w[1], w[0][:]]))
    for expected in ([0, 1.5], [-0.75, 1.5]):
        step(weights)
        assert [weight.item() for weight in weights] == expected
