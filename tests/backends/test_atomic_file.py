"""Every way to save leaves the whole new file or the whole old one, and otherwise acts as open."""

import contextlib
import errno
import gc
import io
import itertools
import os
import resource
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import rocarray as xp
from rocarray import nn
from rocarray.backends import atomic_file, disk_cache
from tests.interrupting import interrupt_at

HOST = np.random.default_rng(0).random(100_000)
NAMES = {"save": "a.npy", "savez": "a.npz", "savez_compressed": "a.npz", "nn": "a.safetensors"}
NOBODY = 65534


class Saver:
    """One way to save, and the format's own library to read it back."""

    def __init__(self, kind, folder):
        self.kind, self.path = kind, folder / NAMES[kind]

    def __call__(self, host, file=None):
        if self.kind == "nn":
            nn.save(file or self.path, {"arr_0": xp.asarray(host, device="cpu")})
        else:
            getattr(xp, self.kind)(file or self.path, host)

    def read(self, data=None):
        data = self.path.read_bytes() if data is None else data
        found = safetensors.numpy.load(data) if self.kind == "nn" else np.load(io.BytesIO(data))
        return (found if self.kind == "save" else found["arr_0"]).tolist()


@pytest.fixture(params=NAMES)
def save(request, tmp_path):
    return Saver(request.param, tmp_path)


@contextlib.contextmanager
def room_for(nbytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("old", [None, b"", b"old"])
def test_a_save_that_runs_out_of_room_raises_and_changes_nothing(save, tmp_path, old):
    save(HOST)
    needed = save.path.stat().st_size
    save.path.unlink()
    if old is not None:
        save.path.write_bytes(old)
    before = contents(tmp_path)
    for room in (10, needed - 1128, needed - 1):
        with (
            pytest.raises(OSError, match=f"save.*{save.path}.*make room") as caught,
            room_for(room),
        ):
            save(HOST)
        assert (caught.value.errno, contents(tmp_path)) == (errno.EFBIG, before)
    with room_for(needed):
        save(HOST)
    assert save.read() == HOST.tolist()


@pytest.mark.parametrize("kind", ["save", "savez"])
@pytest.mark.parametrize("buffering", [0, -1])
@pytest.mark.parametrize("opener", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
def test_a_short_write_to_an_open_file_raises(tmp_path, kind, buffering, opener):
    save = Saver(kind, tmp_path)
    with opener(buffering=buffering) as file:
        save(HOST, file)
        needed = os.fstat(file.fileno()).st_size
        assert save.read(os.pread(file.fileno(), needed, 0)) == HOST.tolist()
        file.seek(0)
        with pytest.raises(OSError, match="too large"), room_for(needed - 1):
            save(HOST, file)


def test_a_file_that_takes_a_few_bytes_at_a_time_gets_them_all():
    class Slow(io.RawIOBase):
        def write(self, data):
            return ours.write(data[:7])

    ours, theirs = io.BytesIO(), io.BytesIO()
    xp.save(Slow(), HOST[:50])
    np.save(theirs, HOST[:50])
    assert ours.getvalue() == theirs.getvalue()


def test_a_new_file_has_the_umasks_mode_and_an_old_one_keeps_its_own(save):
    before = os.umask(0o027)
    try:
        save([1])
        assert stat.S_IMODE(save.path.stat().st_mode) == 0o640
        owner = (NOBODY, NOBODY) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
        os.chown(save.path, *owner)
        save.path.chmod(0o606)
        save([2])
    finally:
        os.umask(before)
    status = save.path.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o606, *owner)


def test_links_are_followed_even_to_a_file_that_is_not_there_yet(save, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "link").symlink_to("real")
    save.path.symlink_to("inner/link")
    for values in ([1], [2]):
        save(values)
        assert save.read((tmp_path / "inner" / "real").read_bytes()) == values
    assert save.path.is_symlink()
    assert sorted(os.listdir(tmp_path / "inner")) == ["link", "real"]


def test_a_read_only_file_is_refused(save):
    save([0])  # so that nothing is left to import as another user
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as restore:
        (folder := Path(name)).chmod(0o777)
        if os.geteuid() == 0:  # root may write to any file
            os.seteuid(NOBODY)
            restore.callback(os.seteuid, 0)
        save([1], path := folder / save.path.name)
        path.chmod(0o444)
        with pytest.raises(PermissionError, match="must be writable"):
            save([2], path)
        assert (save.read(path.read_bytes()), os.listdir(folder)) == ([1], [path.name])


def test_a_pipe_and_a_device_are_written_to_and_not_replaced(save):
    os.mkfifo(save.path)
    with ThreadPoolExecutor(1) as thread:
        received = thread.submit(save.path.read_bytes)
        save(HOST)
        assert save.read(received.result()) == HOST.tolist()
    assert save.path.is_fifo()
    save.path.unlink()
    save.path.symlink_to(os.devnull)
    save(HOST)
    assert save.path.is_char_device()


def test_a_temporary_file_can_be_read_through_its_makers_handle(save):
    with tempfile.NamedTemporaryFile(suffix=save.path.suffix) as file:
        save([1, 2], file.name)
        assert save.read(file.read()) == [1, 2]


def test_the_longest_name_can_be_saved(save):
    save.path = save.path.with_stem("é" * 121)
    save([1])
    assert save.read() == [1]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # unclosed files
@pytest.mark.parametrize("old", [None, b"", b"old"])
def test_a_signal_at_any_moment_arrives_and_leaves_one_whole_file(tmp_path, old):
    def write():
        atomic_file.write("save", link, lambda file: (file.write(b"ne"), file.write(b"w")))

    link, real = tmp_path / "link", tmp_path / "real"
    link.symlink_to(real)
    for moment in itertools.count():
        real.unlink(missing_ok=True) if old is None else real.write_bytes(old)
        raised = interrupt_at(moment, write)
        assert set(os.listdir(tmp_path)) <= {"link", "real"}
        assert (real.read_bytes() if real.exists() else None) in (old, b"new")
        assert link.is_symlink()
        if not raised:
            break
    gc.collect()
    assert (moment > 10, real.read_bytes()) == (True, b"new")


def test_the_cache_replaces_a_link_or_a_pipe_and_never_writes_through_it(tmp_path):
    (tmp_path / "mine").write_bytes(b"mine")
    (tmp_path / "link").symlink_to("mine")
    os.mkfifo(tmp_path / "pipe")
    for name in ("link", "pipe"):
        disk_cache.store(tmp_path, name, b"code")
        assert disk_cache.read(name, tmp_path) == b"code"
    assert (tmp_path / "mine").read_bytes() == b"mine"
