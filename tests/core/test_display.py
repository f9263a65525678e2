"""The HTML that notebooks show, read back with a strict parser."""

import time
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np

import rocarray as xp

MARKUP = "<script>alert('a & b')</script>"


def rows(text):
    return [[cell.text or "" for cell in row] for row in ElementTree.fromstring(text).iter("tr")]


def tracks(profile):
    """The bars of each row, as (left, right) in pixels."""
    found = ElementTree.fromstring(profile._repr_html_()).iterfind(".//tbody/tr")
    return {
        row[0].text: [
            (int(bar.get("x")), int(bar.get("x")) + int(bar.get("width")))
            for bar in row.iter("rect")
        ]
        for row in found
    }


def test_a_large_matrix_shows_and_fetches_only_its_corners():
    x = xp.asarray(np.arange(3000).reshape(3, 1000)).T
    with xp.profile() as profile:
        text = x._repr_html_()
    shown = [["", "0", "1", "2"]]
    for row in (0, 1, 2, 3, None, 996, 997, 998, 999):
        shown.append(["…"] * 4 if row is None else [str(row + n) for n in (0, 0, 1000, 2000)])
    assert rows(text) == shown
    assert all(fact in text for fact in ("(1000, 3)", "int64", str(x.device)))
    assert [each.bytes for each in profile.transfers] == [24 * 8]


def test_arrays_of_other_shapes_and_dtypes():
    assert rows(xp.asarray([True, False])._repr_html_()) == [["0", "1"], ["True", "False"]]
    assert rows(xp.asarray([1.5, np.nan], dtype=xp.bfloat16)._repr_html_())[1] == ["1.5", "nan"]
    with np.printoptions(precision=2):
        assert rows(xp.asarray([1 / 3 + 1j])._repr_html_())[1] == ["0.33+1.j"]
    for host in (np.array(2.5), np.zeros((0, 3)), np.arange(8).reshape(2, 2, 2)):
        assert ElementTree.fromstring(xp.asarray(host)._repr_html_()).findtext(".//pre") == str(
            host
        )


def test_a_formatters_text_stays_text():
    with np.printoptions(formatter={"int": lambda _: MARKUP}):
        assert rows(xp.asarray([1])._repr_html_())[1] == [MARKUP]
        assert "<script" not in xp.asarray([[[1]]])._repr_html_()


def test_a_device(device):
    assert ["kernels built for", device.arch] in rows(device._repr_html_())
    backend = SimpleNamespace(compiler=device.backend.compiler, model=MARKUP, compute_units=3)
    page = ElementTree.fromstring(xp.Device.over("hip:0", backend)._repr_html_())
    assert page.findtext(".//span") == MARKUP


def test_the_timeline_shows_order_and_gaps(device):
    with xp.profile() as profile:
        device.submit(MARKUP, 0, lambda: None)
        device.synchronize()
        time.sleep(0.01)
        with xp.profile():
            xp.asarray([1.0])
        time.sleep(0.01)
        device.submit(MARKUP, 0, lambda: None)
    drawn = tracks(profile)
    assert list(drawn) == [MARKUP, "host to device"]
    (first, last), (copy,) = drawn.values()
    assert 0 == first[0] < first[1] <= copy[0] < copy[1] <= last[1] == 300


def test_a_profile_of_nothing_or_of_many_calls_is_short():
    device = xp.Device()
    with xp.profile() as empty:
        pass
    with xp.profile() as busy:
        for _ in range(2000):
            device.submit("step", 1, lambda: None)
    assert not tracks(empty)
    assert 1 <= len(tracks(busy)["step"]) <= 100
