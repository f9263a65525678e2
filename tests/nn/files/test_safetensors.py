"""nn.load, on files that the safetensors package writes from PyTorch's tensors."""

import io
import json
import re
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import rocarray as xp
from rocarray import nn
from rocarray.nn.files import weights as loading
from tests.support import assert_same, run_python

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = "model.safetensors.index.json"


@pytest.fixture
def single(tmp_path):
    save_file({"a": torch.arange(100.0)}, tmp_path / "model.safetensors", {"format": "pt"})
    return tmp_path / "model.safetensors"


@pytest.fixture
def sharded(tmp_path):
    save_file({"a": torch.tensor([1, 2]), "b": torch.tensor([3])}, tmp_path / SHARDS[0])
    save_file({"c": torch.tensor([4, 5, 6])}, tmp_path / SHARDS[1])
    write_index(tmp_path, a=SHARDS[0], b=SHARDS[0], c=SHARDS[1])
    return tmp_path


def write_index(folder, **weight_map):
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))


def as_lists(weights):
    return {name: weight.get().tolist() for name, weight in weights.items()}


def test_every_dtype_and_odd_shapes_arrive_unchanged(device, tmp_path):
    values = np.arange(15).reshape(3, 5)
    tensors = {name: torch.tensor(values).to(getattr(torch, name)) for name in DTYPES}
    tensors |= {"scalar": torch.tensor(-0.0), "empty": torch.zeros(0, 3)}
    save_file(tensors, tmp_path / "all.safetensors")
    weights = nn.load(str(tmp_path / "all.safetensors"))
    assert weights.keys() == tensors.keys()
    assert {weight.device for weight in weights.values()} == {device}
    for name in DTYPES:
        assert_same(weights[name], values.astype(getattr(xp, name)))
    assert_same(weights["scalar"], np.float32(-0.0))
    assert_same(weights["empty"], np.zeros((0, 3), np.float32))


def test_bfloat16_loads_in_a_process_that_has_not_used_it(tmp_path):
    save_file({"a": torch.tensor([1.5], dtype=torch.bfloat16)}, tmp_path / "a.safetensors")
    done = run_python(f"from rocarray import nn; print(nn.load({str(tmp_path)!r})['a'].item())")
    assert (done.stdout, done.stderr) == ("1.5\n", "")


def test_the_device_can_be_named(single):
    assert nn.load(single, "cpu:gfx942")["a"].device is xp.Device("cpu:gfx942")


def test_shards_load_by_index_by_folder_and_without_an_index(sharded):
    expected = {"a": [1, 2], "b": [3], "c": [4, 5, 6]}
    assert as_lists(nn.load(sharded / INDEX)) == expected
    save_file({"a": torch.tensor([9])}, sharded / "consolidated.safetensors")
    assert as_lists(nn.load(sharded)) == expected
    (sharded / INDEX).unlink()
    with pytest.raises(ValueError, match=r"consolidated.safetensors and .* both hold 'a'"):
        nn.load(sharded)
    (sharded / "consolidated.safetensors").unlink()
    assert as_lists(nn.load(sharded)) == expected


def write(folder, **files):
    for stem, tensors in files.items():
        tensors = {name: torch.tensor([value]) for name, value in tensors.items()}
        save_file(tensors, folder / f"{stem}.safetensors")


@pytest.mark.parametrize("left", ["everything", "no shards", "no index", "a cut index"])
def test_a_model_saved_over_a_sharded_one_is_the_one_that_loads(sharded, left):
    nn.save(sharded / "model.safetensors", {"a": xp.asarray([7])})
    for name in {"no shards": SHARDS, "no index": [INDEX]}.get(left, []):
        (sharded / name).unlink()
    if left == "a cut index":
        (sharded / INDEX).write_text("{")
    assert as_lists(nn.load(sharded)) == {"a": [7]}
    assert "rocarray" in nn.load_metadata(sharded)


def test_any_file_comes_before_its_own_index_unless_it_is_one_of_the_shards(sharded):
    (sharded / INDEX).rename(sharded / "unet.safetensors.index.json")
    write(sharded, unet={"a": 7})
    assert as_lists(nn.load(sharded)) == {"a": [7]}
    (sharded / "unet.safetensors.index.json").unlink()
    write(sharded, model={"m": 1, "unlisted": 2})
    write_index(sharded, m="model.safetensors", c=SHARDS[1])
    assert as_lists(nn.load(sharded)) == {"c": [4, 5, 6], "m": [1], "unlisted": [2]}


def test_variants_and_copies_are_left_out_and_further_weights_are_not(tmp_path):
    write(tmp_path, model={"a": 1}, consolidated={"b": 2}, adapter_model={"c": 3}, old={"a": 4})
    write(tmp_path, head={"d": 5}, **{"model.ema": {"e": 6}, "model.v-00001-of-00002": {"a": 7}})
    assert as_lists(nn.load(tmp_path)) == {"a": [1], "d": [5], "e": [6]}
    write(tmp_path, partly={"a": 8, "f": 9})
    with pytest.raises(ValueError, match="'a'"):
        nn.load(tmp_path)
    (tmp_path / "config.json").write_text('{"transformers_weights": "old.safetensors"}')
    assert as_lists(nn.load(tmp_path)) == {"a": [4]}
    (tmp_path / "config.json").write_text('{"transformers_weights": "../old.safetensors"}')
    with pytest.raises(ValueError, match="no safetensors file in that folder"):
        nn.load(tmp_path)


def test_the_models_index_comes_before_those_of_its_copies(sharded):
    for name in ("consolidated", "model.fp16"):
        (sharded / f"{name}.safetensors.index.json").write_text("{}")
    assert list(nn.load(sharded)) == list("abc")


def test_shards_of_two_saves_need_their_index(sharded):
    write(sharded, **{"model-00001-of-00001": {"stale": 0}})
    assert list(nn.load(sharded)) == list("abc")
    (sharded / INDEX).unlink()
    with pytest.raises(ValueError, match="from two saves, one of 1 and one of 2"):
        nn.load(sharded)


def test_a_timeout_while_opening_a_file_is_not_taken_for_damage(single, monkeypatch):
    def time_out(*_arguments, **_options):
        raise TimeoutError

    monkeypatch.setattr("safetensors.safe_open", time_out)
    with pytest.raises(TimeoutError):
        nn.load(single)


def test_progress_shows_on_a_terminal_only(single, monkeypatch):
    monkeypatch.setattr(loading, "_SECONDS_BEFORE_PROGRESS", 0)
    for is_terminal in (True, False):
        screen = io.StringIO()
        screen.isatty = lambda answer=is_terminal: answer
        monkeypatch.setattr(sys, "stderr", screen)
        nn.load(single)
        assert bool(re.search(r"loading model.safetensors.*/400", screen.getvalue())) == is_terminal


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "too small"),
        (lambda data: data[:20], "header length"),
        (lambda data: data[:-1], "not fully covered"),
        (lambda data: data + b"x", "not fully covered"),
        (lambda data: data.replace(b'"shape"', b"?shape?"), "JSON"),
        (lambda data: data.replace(b"[100]", b"[101]"), "shape"),
        (lambda data: b"\xff" * 50, "too large"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "too large.*Git LFS"),
        (lambda data: b"PK\x03\x04" + data, "too large.*PyTorch checkpoint"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(single, spoil, cause):
    data = single.read_bytes()
    single.write_bytes(spoil(data))
    with pytest.raises(ValueError, match=f"load: cannot read {re.escape(str(single))}.*{cause}"):
        nn.load(single.parent)


def test_a_damaged_last_shard_is_found_before_anything_is_copied(sharded):
    (sharded / SHARDS[1]).write_bytes((sharded / SHARDS[1]).read_bytes()[:-4])
    with xp.profile() as seen, pytest.raises(ValueError, match=f"{SHARDS[1]}.*truncated"):
        nn.load(sharded)
    assert not seen.transfers


@pytest.mark.parametrize("shard", SHARDS)
@pytest.mark.parametrize("indexed", [True, False])
def test_a_missing_shard_is_named(sharded, shard, indexed):
    (sharded / shard).unlink()
    if not indexed:
        (sharded / INDEX).unlink()
    with pytest.raises(FileNotFoundError, match=f"{shard} is missing"):
        nn.load(sharded)


def test_a_bad_index_is_named(sharded):
    write_index(sharded, a=SHARDS[1])
    with pytest.raises(ValueError, match=f"{SHARDS[1]} lacks 'a'"):
        nn.load(sharded)
    write_index(sharded, a=f"inner/{SHARDS[0]}")
    with pytest.raises(ValueError, match="not beside it"):
        nn.load(sharded)
    for text, cause in [('{"weight_map": {', "is damaged"), ("[]", "no weight_map")]:
        (sharded / INDEX).write_text(text)
        with pytest.raises(ValueError, match=f"{INDEX}.*{cause}"):
            nn.load(sharded)
    (sharded / f"other.{INDEX}").write_text("{}")
    with pytest.raises(ValueError, match="several models"):
        nn.load(sharded)


def test_other_mistakes(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="snapshot_download"):
        nn.load(tmp_path / "owner/model")
    with pytest.raises(FileNotFoundError, match=r"holds no \.safetensors file"):
        nn.load(tmp_path)
    with pytest.raises(TypeError, match="not NoneType"):
        nn.load(None)
    save_file({"w": torch.zeros(2, dtype=torch.float8_e4m3fn)}, tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match=r"'w' in .*a.safetensors has the dtype F8_E4M3"):
        nn.load(tmp_path)
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(ImportError, match=r"rocarray\[nn\]"):
        nn.load(tmp_path)
