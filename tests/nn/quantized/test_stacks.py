"""Stacks of experts: each must be what it would be alone, however it is made, cut or stored."""

import json
import pickle

import numpy as np
import pytest
from safetensors import safe_open

import rocarray as xp
from rocarray import nn
from rocarray.core import storage
from rocarray.nn.quantized.quantize_plan import SCHEMES
from tests.nn.files.test_quantized import FIXTURES
from tests.oracles import bitsandbytes
from tests.support import assert_same, random_array

HOST = random_array((3, 19, 301), np.float32)


def values(weight):
    return weight.dequantize().get()


@pytest.mark.parametrize(
    ("format", "nested"),
    [
        ("int4", False),
        ("nf4", True),
        *(pytest.param(each, False, marks=pytest.mark.slow) for each in SCHEMES if each != "int4"),
    ],
)
def test_each_expert_is_quantized_as_if_alone(format, nested):
    stack = nn.quantize(HOST, format, nested=nested)
    alone = [nn.quantize(each, format, nested=nested) for each in HOST]
    expected = np.stack([values(each) for each in alone])
    assert (stack.shape, stack.ndim, stack.size) == (HOST.shape, 3, HOST.size)
    assert stack.nbytes == sum(each.nbytes for each in alone)
    assert_same(stack.dequantize(), expected)
    if "positions" in stack.parts:  # the padding too, which the sparse instructions read
        assert_same(stack[1].parts["positions"], alone[1].parts["positions"].get())
    assert_same(nn.stack_weights(alone).dequantize(), expected)
    assert_same(pickle.loads(pickle.dumps(stack[1:])).dequantize(), expected[1:])
    for index in (1, -1, slice(1, None), slice(0), slice(None, None, -2)):
        assert_same(stack[index].dequantize(), expected[index])
    for picked in (stack[1], stack[1:]):
        for name, part in picked.parts.items():
            assert storage.distance(stack.parts[name], part) == stack.parts[name].nbytes // 3


def test_a_stack_moves(device):
    stack = nn.quantize(xp.asarray(HOST, device="cpu"), "int4")
    moved = stack[1:].to_device(device)
    assert moved.device is device
    assert_same(moved.to_device("cpu").dequantize(), values(stack)[1:])


@pytest.mark.parametrize("format", ["int4", None])
def test_stacks_join_along_out(format):
    hosts = HOST[:, :16], HOST[::-1], HOST[:2]
    stacks = [nn.quantize(each, format) if format else xp.asarray(each) for each in hosts]
    read = values if format else xp.ROCArray.get
    joined, apart = nn.join_weights(stacks)
    np.testing.assert_array_equal(read(joined), np.hstack([read(each) for each in stacks[:2]]))
    assert apart is stacks[2]


def test_stacks_are_saved_in_the_version_that_added_them(tmp_path):
    nn.save(tmp_path / "a", nn.load(FIXTURES / "saved-v2.safetensors"))
    with safe_open(tmp_path / "a", "numpy") as file:
        assert json.loads(file.metadata()["rocarray"])["version"] == 2
    again = nn.load(tmp_path / "a")
    for name in ("int4", "nf4"):
        assert_same(again[name].dequantize(), again[f"{name} values"].get())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "nested", "loaded"),
    [((2, 4, 48), False, None), ((2, 128, 128), True, None), ((2, 4, 48), True, (8, 48))],
)
def test_bitsandbytes_experts_stay_apart_unless_they_share_a_scale(tmp_path, shape, nested, loaded):
    import torch
    from safetensors.torch import save_file

    functional, dense = bitsandbytes().functional, torch.tensor(random_array(shape, np.float32))
    codes, state = functional.quantize_4bit(dense, compress_statistics=nested, quant_type="nf4")
    parts = {f"w.{name}": part for name, part in state.as_dict(packed=True).items()}
    save_file({"w": codes, **parts}, tmp_path / "a.safetensors")
    expected = functional.dequantize_4bit(codes, state).numpy().reshape(loaded or shape)
    assert_same(nn.load(tmp_path)["w"].dequantize(), expected)


def test_misuse_is_named():
    stack = nn.quantize(HOST, "int4")
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        stack[3]
    with pytest.raises(TypeError, match="an index that is not a slice"):
        stack[0, 1]
    with pytest.raises(TypeError, match="only a stack can be indexed"):
        stack[0][0]
    with pytest.raises(ValueError, match=r"weight \(3, 19, 301\); their axes must be"):
        nn.linear(HOST[0], stack)
    with pytest.raises(ValueError, match="must have two axes"):
        nn.embedding([0], stack)
    with pytest.raises(ValueError, match=r"all alike, and got Quant.* and float32 of shape"):
        nn.stack_weights([stack[0], xp.asarray(HOST[0])])
    with pytest.raises(ValueError, match="all alike, and got none"):
        nn.stack_weights([])
    with pytest.raises(TypeError, match="of two axes, not QuantizedArray"):
        nn.stack_weights([stack])
    with pytest.raises(ValueError, match="a stack has three"):
        nn.quantize(HOST[None], "int4")
