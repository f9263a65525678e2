"""examples/classify_image.py. The slow tests download ResNet-18 from the Hugging Face hub."""

import json
import runpy
import sys

import numpy as np
import pytest
from PIL import Image

import rocarray as xp
from rocarray import nn
from tests.support import ROOT, run_python

SCRIPT = ROOT / "examples" / "classify_image.py"


@pytest.mark.slow
def test_the_logits_match_timms():
    example = runpy.run_path(SCRIPT)
    folder = example["model_folder"]("timm/resnet18.a1_in1k")
    settings = example["read_config"](folder)["pretrained_cfg"]
    image = xp.asarray(example["prepare"](example["open_photo"](None), settings))
    logits = example["ResNet"](nn.load(folder))(image).get()
    expected = np.loadtxt(ROOT / "tests" / "fixtures" / "resnet18_logits.txt").reshape(1, -1)
    # timm's own float32 logits are 1e-5 from its float64 ones.
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)


@pytest.mark.slow
def test_the_command_names_the_classes():
    result = run_python(f"import runpy; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')")
    assert result.stdout.startswith(" 46.6%  bell cote, bell cot\n  9.6%  castle\n"), result.stderr


def test_bad_input_ends_with_one_line(tmp_path, monkeypatch):
    main = runpy.run_path(SCRIPT)["main"]
    photo, config, labels = (tmp_path / name for name in ("a.png", "config.json", "labels.txt"))

    def assert_exits(message, *more):
        arguments = (SCRIPT, photo, "--model", tmp_path, *more)
        monkeypatch.setattr(sys, "argv", [str(each) for each in arguments])
        with pytest.raises(SystemExit, match=f"^classify_image: .*{message}"):
            main()

    photo.write_text("text")
    assert_exits("cannot identify image file")
    Image.new("L", (4, 4)).save(photo)
    assert_exits("config.json")
    config.write_text(json.dumps({"architecture": "vit_base"}))
    assert_exits("not one of timm's resnet18")
    config.write_text(json.dumps({"architecture": "resnet18", "num_classes": 3}))
    labels.write_text("one\ntwo\n")
    assert_exits("2 labels for a model of 3 classes", "--labels", labels)
    (tmp_path / "model.safetensors").write_bytes(b"\x10")
    assert_exits("model.safetensors.*truncated")
