"""`save` and `load` exchange files with NumPy, and never unpickle."""

import io
import pickle

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same, random_array

HOST = random_array((3, 4), np.float32)


class Toucher:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(
    "host", [HOST, HOST.T, HOST.astype(">f8"), HOST > 0, HOST[:0], np.array(2j)]
)
def test_npy_files_pass_both_ways(tmp_path, host):
    np.save(tmp_path / "theirs.npy", host)
    x = xp.load(tmp_path / "theirs.npy")
    assert_same(x, host.astype(host.dtype.newbyteorder("=")))
    xp.save(tmp_path / "ours", x)
    assert_same(x, np.load(tmp_path / "ours.npy"))


def test_several_arrays_follow_each_other_in_an_open_file():
    file = io.BytesIO()
    for row in xp.asarray(HOST):
        xp.save(file, row)
    file.seek(0)
    for row in HOST:
        assert_same(xp.load(file), row)


@pytest.mark.parametrize("name", ["savez", "savez_compressed"])
def test_npz_files_pass_both_ways(tmp_path, name):
    getattr(xp, name)(tmp_path / "ours", xp.asarray(HOST), labels=[1, 2])
    with np.load(tmp_path / "ours.npz") as theirs:
        getattr(np, name)(tmp_path / "theirs", **theirs)
    with xp.load(tmp_path / "theirs.npz", device="cpu") as arrays:
        assert sorted(arrays) == sorted(arrays.files) == ["arr_0", "labels"]
        assert_same(arrays["arr_0"], HOST)
        assert arrays["labels"].device == xp.Device("cpu")
        with pytest.raises(KeyError, match="labels"):
            arrays["label"]
    with pytest.raises(ValueError, match="closed"):
        arrays["labels"]


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Toucher(tmp_path / "ran")])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", bad=objects, good=HOST)
    (tmp_path / "a.pickle").write_bytes(pickle.dumps(objects))
    for name in ("a.npy", "a.pickle"):
        with pytest.raises(ValueError, match=r"pickle.* never loaded"):
            xp.load(tmp_path / name, allow_pickle=True)
    with xp.load(tmp_path / "a.npz", allow_pickle=True) as arrays:
        assert_same(arrays["good"], HOST)
        with pytest.raises(ValueError, match=r"'bad' in .* pickled"):
            arrays["bad"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("save", "name"), [(np.save, "a.npy"), (np.savez, "a.npz")])
@pytest.mark.parametrize("kept", [0, 7, 40, -5])
def test_a_file_that_is_cut_short_is_named(tmp_path, save, name, kept):
    path = tmp_path / name
    save(path, HOST)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"load: cannot read '.*{name}': ."):
        xp.load(path)


@pytest.mark.parametrize("fault", [TimeoutError, RuntimeError, ValueError])
@pytest.mark.parametrize("save", [np.save, np.savez])
def test_an_exception_of_the_programs_is_not_taken_for_damage(save, fault):
    class Interrupted(io.BytesIO):
        def read(self, size=-1):
            if self.tell() in range(500, 40_000) or size > 20_000:
                raise fault("from a handler")
            return super().read(size)

    save(file := Interrupted(), np.ones(10_000))
    file.seek(0)
    with pytest.raises(fault, match=r"^from a handler\nwhile rocarray.load read"):
        xp.load(file)["arr_0"]


def test_a_refused_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.npz"
    path.write_bytes(b"old")
    with pytest.raises(TypeError, match="no bfloat16"):
        xp.savez(path, HOST, xp.empty(2, dtype=xp.bfloat16))
    assert path.read_bytes() == b"old"
