"""examples/quantize_colors.py, on pictures as people really save them."""

import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT, run_python

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 40, 4), np.uint8)


def demo(*arguments):
    script = ROOT / "examples" / "quantize_colors.py"
    words = [str(each) for each in (script, *arguments, "--steps", "3")]
    return run_python(
        f"import runpy, sys; sys.argv = {words}; runpy.run_path(sys.argv[0], run_name='__main__')"
    )


def test_a_rotated_photo_comes_out_upright_in_16_colours(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(PIXELS[..., :3]).save(tmp_path / "my photo.jpg", exif=turned)
    result = demo(tmp_path / "my photo.jpg", "--out", tmp_path / "out.png")
    assert "Every pixel matches NumPy's" in result.stdout
    with Image.open(tmp_path / "out.png") as written:
        assert written.size == (24, 40)
        assert len(written.getcolors()) == 16


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (np.full((4, 4), 0x8000, np.uint16), np.full((4, 4, 3), 128)),
        (PIXELS[:2, :2], PIXELS[:2, :2]),
    ],
    ids=["16-bit grey", "transparent"],
)
def test_few_colours_are_kept_as_they_are(tmp_path, pixels, expected):
    Image.fromarray(pixels).save(tmp_path / "in.png")
    assert demo(tmp_path / "in.png", "--out", tmp_path / "out.png").returncode == 0
    with Image.open(tmp_path / "out.png") as written:
        np.testing.assert_array_equal(np.asarray(written), expected)


def test_bad_files_are_named_and_none_is_overwritten(tmp_path):
    broken = tmp_path / "broken.png"
    broken.write_text("not a picture")
    assert "broken.png cannot be read as a picture" in demo(broken).stderr
    assert "would replace" in demo(broken, "--out", broken).stderr
    assert broken.read_text() == "not a picture"
