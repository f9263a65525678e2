"""nn.load on files from other tools, and nn.save. fixtures/quantized/make.py made the files."""

import json
import os
import shutil
import struct

import gguf
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import rocarray as xp
from rocarray import nn
from rocarray.nn.quantized.formats import FORMATS
from tests.oracles import finish_gguf
from tests.support import ROOT, assert_close, assert_same, compile_together, exact, random_array

FIXTURES = ROOT / "tests" / "fixtures" / "quantized"
SAVED = FIXTURES / "saved-v1.safetensors"
SOURCES = ["ggml.gguf", "bitsandbytes.safetensors", "gptq", "awq"]
VALUES = load_file(FIXTURES / "values.safetensors")


def dense(weight):
    return weight if isinstance(weight, xp.ROCArray) else weight.dequantize()


def load_all():
    return {
        f"{source.partition('.')[0]}/{name}": weight
        for source in SOURCES
        for name, weight in nn.load(FIXTURES / source).items()
    }


def check_other_tools(device):
    compile_together(device, lambda: [dense(each) for each in load_all().values()])
    weights = load_all()
    assert weights.keys() == VALUES.keys()
    for name, weight in weights.items():
        assert isinstance(weight, nn.QuantizedArray) != name.endswith("bias")
        assert_same(dense(weight), VALUES[name])
    assert ["order" in weights[f"gptq/{x}.weight"].parts for x in ("four", "ordered")] == [0, 1]


def test_weights_stay_quantized_and_have_the_values_that_their_tools_give():
    check_other_tools(xp.Device())


@pytest.mark.slow
def test_the_same_on_every_device(device):
    check_other_tools(device)


@pytest.mark.slow
def test_loaded_weights_multiply():
    for name, weight in load_all().items():
        if weight.ndim == 2 and weight.format != "llm_int8":
            x, values = random_array((2, weight.shape[1]), np.float32), exact(VALUES[name])
            scale = (abs(x) @ abs(values).T).max()
            # Half-precision values were rounded, which the product's are not.
            ulps = 8 if weight.dtype == xp.float32 else 4096
            assert_close(nn.linear(x, weight), x @ values.T, xp.float32, ulps, scale)


def write_gguf(path, tensors, fill=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    fill(writer)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    finish_gguf(writer)
    return path


def test_gguf_dense_types_metadata_and_experts(tmp_path):
    def fill(writer):
        writer.add_custom_alignment(256)
        writer.add_array("words", ["né", ""])
        writer.add_array("nested", [[1, -2], [3]])
        writer.add_bool("flag", True)
        writer.add_float32("eps", 0.25)
        writer.add_uint64("large", 2**63)

    kinds = ("float32", "float16", "float64", "int8", "int32", "bfloat16")
    plain = {kind: random_array((2, 3, 5), getattr(xp, kind)) for kind in kinds}
    tensors = {kind: (values, None) for kind, values in plain.items()}
    tensors["bfloat16"] = (plain["bfloat16"].view(np.uint8), "BF16")
    blocks = gguf.quantize(random_array((2, 3, 64), np.float32), gguf.GGMLQuantizationType.Q8_0)
    path = write_gguf(tmp_path / "blob", tensors | {"experts": (blocks, "Q8_0")}, fill)

    weights = nn.load(path)
    for kind, values in plain.items():
        assert_same(weights[kind], values)
    experts = gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q8_0)
    assert_same(weights["experts"].dequantize(), experts)
    assert nn.load_metadata(path) == {
        "general.architecture": "llama",
        "general.alignment": 256,
        "words": ["né", ""],
        "nested": [[1, -2], [3]],
        "flag": True,
        "eps": 0.25,
        "large": 2**63,
    }


def test_a_split_gguf_model_loads_from_any_part_and_misses_none(tmp_path):
    tensors = {name: (np.ones(2, "f"), None) for name in "abc"}
    write_gguf(tmp_path / "m.gguf", tensors, split_max_tensors=2)
    first, second = sorted(tmp_path.iterdir())
    assert list(nn.load(first)) == list(nn.load(second)) == list("abc")
    assert nn.load_metadata(second)["general.architecture"] == "llama"
    with pytest.raises(FileNotFoundError, match=f"for a GGUF model pass its file, such as {first}"):
        nn.load(tmp_path)
    renamed = second.rename(tmp_path / "other.gguf")
    with pytest.raises(FileNotFoundError, match=f"{second.name} is missing"):
        nn.load(first)
    with pytest.raises(ValueError, match="is one of 2 parts"):
        nn.load(renamed)


@pytest.mark.parametrize(("names", "number"), [("wxyz", 1), ("xyz", 0), ("vwxyz", 1), ("x", 0)])
def test_a_gguf_part_from_another_model_is_refused(tmp_path, names, number):
    for stem, each in (("m", "abc"), ("other", names)):
        tensors = {name: (np.ones(2, "f"), None) for name in each}
        write_gguf(tmp_path / f"{stem}.gguf", tensors, split_max_tensors=2)
    parts = sorted(tmp_path.glob("m-*"))
    sorted(tmp_path.glob("other*"))[number].replace(parts[1])
    for part in parts:
        assert_refused_before_any_copy(part, "are not of one model: split")


def test_gguf_parts_must_agree_even_where_the_tensors_add_up(tmp_path):
    def parts(stem, names):
        tensors = {name: (np.ones(2, "f"), None) for name in names}
        write_gguf(tmp_path / f"{stem}.gguf", tensors, split_max_tensors=1)
        return sorted(tmp_path.glob(f"{stem}-*"))

    ours = parts("m", "abc")
    parts("other", "xyz")[2].replace(ours[1])
    assert_refused_before_any_copy(ours[0], f"split.no is 2 in {ours[1].name}")
    parts("third", "xy")[1].replace(ours[1])
    assert_refused_before_any_copy(ours[0], f"split.count is 2 in {ours[1].name}")


def test_gguf_text_keeps_bytes_that_are_not_whole_characters(tmp_path):
    tokens = [b"\xe2\x82", b"\xe2\x83"]
    path = write_gguf(tmp_path / "a.gguf", {}, lambda writer: writer.add_array("tokens", tokens))
    assert [x.encode(errors="surrogateescape") for x in nn.load_metadata(path)["tokens"]] == tokens


def assert_refused_before_any_copy(path, message):
    with xp.profile() as seen, pytest.raises(ValueError, match=f"^load: .*{message}"):
        nn.load(path)
    assert not seen.transfers


#: An entry is its name, a count of axes, their sizes, a type and an offset.
@pytest.mark.parametrize(
    ("after", "offset", "layout", "value", "message"),
    [
        (b"GGUF", 0, "<I", 4, "of version 4, and only 2 and 3 can be read; upgrade"),
        (b"GGUF", 0, ">I", 3, "big-endian"),
        (b"GGUF", 4, "<Q", 2**60, "its header needs at least"),
        (b"general.architecture", 0, "<I", 77, "'general.architecture' is of an unknown type"),
        (b"general.architecture", 4, "<Q", 2**40, "'general.architecture' needs at least"),
        (b"Q6_K", 0, "<I", 2**31, "'Q6_K' has 2147483648 axes"),
        (b"Q6_K", 4, "<Q", 500, "'Q6_K' in .* rows of 500, which blocks of 256 do not fill"),
        (b"Q6_K", 12, "<Q", 2**40, "'Q6_K' in .* ends at byte .*truncated or damaged"),
        (b"Q6_K", 12, "<Q", 2**63, "'Q6_K' in .* more than 2"),
        (b"Q6_K", 20, "<I", 41, "'Q6_K' in .* has the type Q1_0, and only Q4_0, "),
        (b"Q6_K", 20, "<I", 999, "'Q6_K' in .* has the type 999"),
        (b"Q6_K", 24, "<Q", 2**62, "'Q6_K' in .* ends at byte"),
        (b"Q5_1", -1, "c", b"0", "'Q5_0' in .* occurs twice"),
    ],
)
def test_a_damaged_gguf_header_is_named(tmp_path, after, offset, layout, value, message):
    data = bytearray((FIXTURES / "ggml.gguf").read_bytes())
    struct.pack_into(layout, data, data.index(after) + len(after) + offset, value)
    (tmp_path / "a.gguf").write_bytes(data)
    assert_refused_before_any_copy(tmp_path / "a.gguf", message)


def test_a_damaged_count_is_refused_even_where_the_file_is_that_long(tmp_path):
    with (tmp_path / "a.gguf").open("wb") as stream:
        stream.write(b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 0, 2**28))
        stream.truncate(2**29)
    assert_refused_before_any_copy(tmp_path / "a.gguf", "'k' runs past 100 MB of header")


@pytest.mark.parametrize("source", ["ggml.gguf", SAVED.name])
def test_a_file_cut_anywhere_is_refused(tmp_path, source):
    data = (FIXTURES / source).read_bytes()
    for size in [*range(0, 500, 7), len(data) - 40]:
        (tmp_path / source).write_bytes(data[:size])
        assert_refused_before_any_copy(tmp_path / source, "truncated")
    assert_refused_before_any_copy(tmp_path / source, "('Q6_K' in .* ends at|not fully covered)")


def test_a_scale_that_is_not_finite_is_named(tmp_path):
    block = np.concatenate([np.float16([np.nan]).view(np.uint8), np.zeros(32, np.uint8)])
    path = write_gguf(tmp_path / "a.gguf", {"w": (block[None], "Q8_0")})
    with pytest.raises(ValueError, match=r"'w' in .*a.gguf has NaN or infinity in its scales"):
        nn.load(path)


def edited(tmp_path, source, settings=None, **changes):
    """A copy of a checkpoint. Each change is a function of a tensor, or None to drop it."""
    shutil.copytree(FIXTURES / source, tmp_path, dirs_exist_ok=True)
    tensors = load_file(tmp_path / "model.safetensors")
    for name, change in changes.items():
        old = tensors.pop(name)
        tensors |= {name: np.ascontiguousarray(change(old))} if change else {}
    save_file(tensors, tmp_path / "model.safetensors")
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] |= settings or {}
    (tmp_path / "config.json").write_text(json.dumps(config))
    return tmp_path


@pytest.mark.parametrize("key", ["checkpoint_format", "format"])
def test_gptq_v2_stores_its_zero_points_as_they_are(tmp_path, key):
    changes = {f"{x}.qzeros": lambda words: words + 0x11111111 for x in ("four", "ordered")}
    changes["eight.qzeros"] = lambda words: words + 0x01010101
    for name, weight in nn.load(edited(tmp_path, "gptq", {key: "gptq_v2"}, **changes)).items():
        assert_same(weight.dequantize(), VALUES[f"gptq/{name}"])


def test_gptq_v1_borrows_from_the_next_field_for_a_zero_point_of_0(tmp_path):
    tensors = {
        "qweight": np.zeros((1, 8), np.int32),
        "qzeros": np.int32([[0x7F005030 - 0x11111111]]),
        "scales": np.full((1, 8), -1, np.float16),
    }
    save_file(tensors, tmp_path / "gptq_model-4bit.safetensors")
    assert_refused_before_any_copy(tmp_path, "'qweight' in .* only the model's config.json")
    (tmp_path / "quantize_config.json").write_text('{"bits": 4, "group_size": -1}')
    assert nn.load(tmp_path)["weight"].dequantize()[:, 0].tolist() == [0, 3, 0, 5, 0, 0, 15, 7]


@pytest.mark.parametrize(
    ("source", "settings", "changes", "message"),
    [
        ("gptq", {"checkpoint_format": "marlin"}, {}, "in GPTQ's layout 'marlin'; only 'gptq' and"),
        ("awq", {"version": "GEMV"}, {}, "in AWQ's layout 'gemv'; only 'gemm'"),
        ("awq", {"quant_method": "eetq"}, {}, "quantized by 'eetq'; only GPTQ and AWQ"),
        ("awq", {"quant_method": "gptq"}, {}, "do not fit together in GPTQ's layout"),
        ("gptq", {}, {"four.qzeros": lambda x: x[:, :3]}, "'four.qweight' .* 3 bits a weight"),
        ("gptq", {}, {"four.scales": None}, "'four.qweight' .* needs 'four.scales'"),
        ("gptq", {}, {"four.scales": lambda x: x[0]}, "do not fit together"),
        ("gptq", {}, {"four.qweight": np.int64}, "is int64 .* needs int32"),
        ("gptq", {}, {"ordered.g_idx": lambda x: x + 1}, "'ordered.g_idx' .* 64 columns to each"),
    ],
)
def test_a_checkpoint_that_we_cannot_take_is_named(tmp_path, source, settings, changes, message):
    assert_refused_before_any_copy(edited(tmp_path, source, settings, **changes), message)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"[3, 67]", b"[9, 67]", r"'nf4.weight' .* has 101 bytes, and its shape of \(9, 67\)"),
        (b'"blocksize": 64', b'"blocksize": 32', r"absmax' .* the rest of its weight needs"),
        (b'"blocksize": 64', b'"blocksize"? 64', "quant_state.* is damaged"),
        (b'"nested_blocksize": 256', b'"nested_blocksize": 128', "in blocks of 128"),
        (b"bitsandbytes__nf4", b"bitsandbytes__af4", "of the format 'af4'"),
        (b"nf4.weight.quant_map", b"nf4.weight.other_map", "needs 'nf4.weight.quant_map'"),
    ],
)
def test_a_damaged_bitsandbytes_weight_is_named(tmp_path, old, new, message):
    data = (FIXTURES / "bitsandbytes.safetensors").read_bytes()
    (tmp_path / "a.safetensors").write_bytes(data.replace(old, new))
    assert_refused_before_any_copy(tmp_path, message)


def test_convert_sees_each_weight_as_it_arrives():
    found = nn.load(FIXTURES / "awq", convert=lambda name, weight: (name, weight.format))
    assert found == {"four.weight": ("four.weight", "int4")}


def test_the_first_saved_format_still_opens():
    compile_together(xp.Device(), lambda: [dense(each) for each in nn.load(SAVED).values()])
    weights = nn.load(SAVED)
    formats = {w.format for w in weights.values() if isinstance(w, nn.QuantizedArray)}
    assert formats == {name for name, form in FORMATS.items() if form.version == 1}
    for name, weight in weights.items():
        if not name.endswith(" values"):
            expected = VALUES[name] if "/" in name else weights[f"{name} values"].get()
            assert_same(dense(weight), expected)


@pytest.mark.slow
def test_the_formats_of_version_3_still_open_and_are_saved_as_that(tmp_path):
    weights = nn.load(file := FIXTURES / "saved-v3.safetensors")
    formats = [name for name, form in FORMATS.items() if form.version > 1]
    compile_together(xp.Device(), lambda: [dense(x) for x in nn.load(file).values()])
    for name in formats:
        assert_same(weights[name].dequantize(), weights[f"{name} values"].get())
        nn.save(tmp_path / "a", {"w": weights[name]})
        assert json.loads(nn.load_metadata(tmp_path / "a")["rocarray"])["version"] == 3


def test_every_device_saves_the_same_bytes(device, tmp_path):
    nn.save(tmp_path / "a", nn.load(SAVED))
    nn.save(tmp_path / "b", nn.load(tmp_path / "a", "cpu"))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with safe_open(SAVED, "numpy") as old, safe_open(tmp_path / "a", "numpy") as new:
        assert json.loads(new.metadata()["rocarray"]) == json.loads(old.metadata()["rocarray"])
        for name in old.keys():  # noqa: SIM118
            assert new.get_tensor(name).tobytes() == old.get_tensor(name).tobytes()


def test_plain_arrays_of_any_layout_and_name_come_back(tmp_path):
    host = random_array((3, 5), np.float32)
    plain = {"x.qweight": host > 0, 'a "né"\n': host.T, "SCB": np.int8(3), "empty": host[:0]}
    plain |= {"mask": np.float64([-np.inf]), "c": np.complex64([1j])}
    tensors = {name: xp.asarray(each) for name, each in plain.items()}
    nn.save(tmp_path / "a.safetensors", tensors | {'a "né"\n': xp.asarray(host).T})
    for found in (nn.load(tmp_path), load_file(tmp_path / "a.safetensors")):
        assert found.keys() == plain.keys()
        for name, each in plain.items():
            assert_same(xp.asarray(found[name]), each)
    nn.save(tmp_path / "a.safetensors", {})
    assert nn.load(tmp_path) == {}


def test_training_resumes_from_saved_moments(tmp_path):
    weight, grad = xp.ones(300, dtype=xp.float32), random_array(300, np.float32)
    moments = nn.adam_moments(weight)
    nn.adam_step(weight, grad, moments, 1)
    nn.save(tmp_path / "state", {"w": weight, "m": moments[0], "v": moments[1]})
    state = nn.load(tmp_path / "state")
    nn.adam_step(weight, grad[::-1], moments, 2)
    nn.adam_step(state["w"], grad[::-1], (state["m"], state["v"]), 2)
    assert_same(state["w"], weight.get())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 9', "'ggml/Q4_0' in .* version 9, .* upgrade rocarray"),
        ('"version"', '"vers1on"', "the metadata of .* is damaged"),
        ('"q6_k"', '"q7_k"', "'ggml/Q6_K' in .*'q7_k' is not a format"),
        ("[2, 512]", "[99,999]", r"'ggml/Q4_K.codes' in .* needs uint32 of shape \(7, 8, 256\)"),
        ('"float16"', '"int16"  ', "has a damaged description"),
    ],
)
def test_a_later_or_damaged_saved_file_is_named(tmp_path, old, new, message):
    old, new = (each.replace('"', '\\"').encode() for each in (old, new))
    (tmp_path / "a.safetensors").write_bytes(SAVED.read_bytes().replace(old, new))
    assert_refused_before_any_copy(tmp_path, message)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_save_leaves_the_old_file_whole(tmp_path, monkeypatch, fault):
    def fail(_descriptor):
        assert path.read_bytes() == before  # as a kill at this point would leave it
        raise fault

    path = tmp_path / "a.safetensors"
    nn.save(path, {"a": xp.asarray([1])})
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        nn.save(path, {"a": xp.asarray([2, 3])})
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    nn.save(link, {"a": xp.asarray([1])})
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert nn.load(real)["a"].tolist() == [1]


def test_what_cannot_be_saved_is_named(tmp_path):
    one, packed = xp.asarray([1]), nn.load(SAVED)["int8"]
    for path, tensors, message in [
        (tmp_path / "a", [one], "must be a dict"),
        (tmp_path / "a", {"w": np.ones(2)}, "'w' is a ndarray"),
        (tmp_path / "a", {0: one}, "a name must be text"),
        (tmp_path / "a", {"w": xp.asarray([1j])}, "'w' is complex128"),
        (tmp_path / "a", {"w": packed, "w.codes": one}, "'w.codes' is needed for a part of 'w'"),
        (tmp_path, {"w": one}, "is not a plain file"),
        (tmp_path / "a" / "b", {"w": one}, "there is no folder"),
    ]:
        with pytest.raises((TypeError, ValueError, OSError), match=f"save: .*{message}"):
            nn.save(path, tensors)
    assert not list(tmp_path.iterdir())


def test_a_pickle_is_never_opened(tmp_path):
    import torch

    for zipped in (True, False):
        torch.save({"w": torch.ones(2)}, tmp_path / "a.bin", _use_new_zipfile_serialization=zipped)
        assert_refused_before_any_copy(tmp_path / "a.bin", "PyTorch checkpoint")
