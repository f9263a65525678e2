"""`python -m rocarray compile`, and what hiprtc does with bad input."""

import dataclasses
import os
import signal
import subprocess
import sys
import time

import pytest

from rocarray.backends import disk_cache
from rocarray.backends.errors import CompileError, DeviceUnavailableError
from rocarray.backends.hip import hiprtc
from rocarray.backends.hip.compiler import HipCompiler, ParallelHipCompiler
from rocarray.ir.kernel import Kernel, parse_params
from rocarray.ir.target import amd_target
from rocarray.runtime import kernel_cache
from rocarray.tools import catalogue, cli
from tests.audit.code_object import CodeObject
from tests.support import ROOT, run_python

ARCH = "gfx942"
COMMAND = (sys.executable, "-m", "rocarray", "compile")
#: gfx942 has no such instruction, and LLVM aborts when it finds that out.
CRASHING = """using Sums = int __attribute__((ext_vector_type(4)));
  *(Sums*)out = __builtin_amdgcn_mfma_i32_16x16x16i8(out[0], out[1], Sums(0), 0, 0, 0);"""


def kernel(name, body):
    return Kernel(name, "array/elementwise.hip", parse_params("i32* out"), body, 64)


GOOD = [kernel(f"store{value}", f"out[0] = {value};") for value in range(3)]


@pytest.fixture
def compile_these(tmp_path, monkeypatch, capsys):
    """Run the command on a catalogue of the given kernels, with an empty cache of its own."""
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path / "cache"))

    def run(kernels, *words, arch=ARCH, out=tmp_path / "out"):
        monkeypatch.setattr(catalogue, "entries", lambda _: list(map(catalogue.Entry, kernels)))
        status = cli.main(["compile", "--arch", arch, "--out", str(out), *words])
        return status, *capsys.readouterr()

    return run


def labels(folder):
    return sorted(path.name.partition("-")[0] for path in folder.iterdir())


@pytest.mark.slow
def test_the_whole_catalogue_becomes_a_ready_cache(tmp_path):
    finished = subprocess.run(
        [*COMMAND, "--arch", f"{ARCH}:sramecc+:xnack-", "--out", tmp_path / "new" / "folder"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    symbols = [entry.kernel.symbol for entry in catalogue.entries(amd_target(ARCH))]
    assert len(symbols) > 50
    assert f"{len(symbols)} kernels for {ARCH}" in finished.stdout
    assert f"{len(symbols)}/{len(symbols)}" in finished.stderr  # the progress bar

    folder = (tmp_path / "new" / "folder").rename(tmp_path / "moved")
    objects = [CodeObject(path.read_bytes()) for path in folder.iterdir()]
    assert {code.arch for code in objects} == {ARCH}
    assert sorted(list(code.kernels) for code in objects) == sorted(
        [symbol] for symbol in [*symbols, "probe"]
    )

    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    user = run_python(
        f"""
        from types import SimpleNamespace
        from rocarray.backends.hip import hiprtc
        from rocarray.backends.hip.compiler import HipCompiler
        from rocarray.runtime.kernel_cache import KernelCache
        from rocarray.tools import catalogue
        from tests.audit.code_object import CodeObject

        del hiprtc.compile_for
        compiler = HipCompiler("{ARCH}")
        cache = KernelCache(SimpleNamespace(compiler=compiler, load=CodeObject))
        for entry in catalogue.entries(compiler.target):
            print(*cache.module(entry.kernel).kernels)
        """,
        ROCARRAY_CACHE_DIR=folder,
    )
    assert user.stdout.split() == symbols, user.stderr
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == before


@pytest.mark.slow
def test_only_missing_and_damaged_kernels_are_added(compile_these, tmp_path):
    assert "(2 added)" in compile_these(GOOD[:2])[1]
    (kept,), (damaged,) = ((tmp_path / "out").glob(f"store{number}-*") for number in (0, 1))
    inode, whole = kept.stat().st_ino, damaged.read_bytes()
    damaged.write_bytes(whole[:100])
    (tmp_path / "out" / "notes.txt").write_text("the user's own")

    assert "(2 added)" in compile_these(GOOD)[1]
    assert (kept.stat().st_ino, damaged.read_bytes()) == (inode, whole)
    assert labels(tmp_path / "out") == ["notes.txt", f"probe_{ARCH}", "store0", "store1", "store2"]
    assert "(0 added)" in compile_these(GOOD)[1]


@pytest.mark.slow
def test_the_ordinary_cache_is_filled_and_reused(compile_these, tmp_path, monkeypatch):
    compile_these(GOOD)
    monkeypatch.delattr(hiprtc, "compile_for")
    assert "(3 added)" in compile_these(GOOD, out=tmp_path / "second")[1]
    assert labels(tmp_path / "second") == labels(tmp_path / "cache") == labels(tmp_path / "out")


@pytest.mark.slow
def test_chips_share_a_folder_without_sharing_files(compile_these, tmp_path):
    for arch in ("gfx1100", "gfx1102"):
        assert "(1 added)" in compile_these(GOOD[:1], arch=arch)[1]
    objects = [CodeObject(path.read_bytes()) for path in (tmp_path / "out").glob("store0-*")]
    assert sorted(code.arch for code in objects) == ["gfx1100", "gfx1102"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "log"),
    [
        ("out[0] = missing;", "error: use of undeclared identifier 'missing'"),
        (CRASHING, "hiprtc died"),
    ],
    ids=["refused", "crash"],
)
def test_a_failure_shows_target_log_and_source(compile_these, tmp_path, body, log):
    status, printed, errors = compile_these([GOOD[0], kernel("bad", body)], "--jobs", "1")
    assert (status, printed) == (1, "")
    assert f"bad did not compile for {ARCH}" in errors
    assert log in errors
    assert body.splitlines()[-1] in errors.partition("The generated source")[2]
    assert labels(tmp_path / "out") == ["store0"]


@pytest.mark.slow
def test_the_compiler_goes_on_after_a_crash_and_gives_the_same_code():
    with ParallelHipCompiler(ARCH) as compiler:
        with pytest.raises(CompileError, match="hiprtc died"):
            kernel_cache.compile_kernels(compiler, [kernel("bad", CRASHING)])
        binary = kernel_cache.compile_kernels(compiler, GOOD[:1])
    here = kernel_cache.compile_kernels(HipCompiler(ARCH), GOOD[:1])
    assert CodeObject(binary).kernels == CodeObject(here).kernels


@pytest.mark.slow
def test_a_failure_in_this_process_shows_target_log_and_source():
    bad = dataclasses.replace(GOOD[0], body="out[0] = missing;")
    with pytest.raises(CompileError, match=r"(?s)for gfx1100.*undeclared.*source.*= missing;"):
        kernel_cache.compile_kernels(HipCompiler("gfx1100"), [bad])


@pytest.mark.slow
def test_a_chip_that_hiprtc_does_not_know_is_a_message(compile_these, tmp_path):
    status, _, errors = compile_these(GOOD, arch="gfx1199")
    assert status == 1
    assert "cannot compile for gfx1199" in errors
    assert "install a newer ROCm" in errors
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(DeviceUnavailableError, match="cannot compile for gfx1199"):
        HipCompiler("gfx1199")


@pytest.mark.slow
def test_ctrl_c_stops_soon_and_keeps_whole_files(tmp_path):
    folder = tmp_path / "out"
    with subprocess.Popen(
        [*COMMAND, "--arch", ARCH, "--out", folder, "--jobs", "1"],
        cwd=ROOT,
        env={**os.environ, "ROCARRAY_CACHE_DIR": str(tmp_path / "cache")},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as command:
        while command.poll() is None and not list(folder.glob("*.hsaco")):
            time.sleep(0.05)
        os.killpg(command.pid, signal.SIGINT)  # as a terminal does
        errors = command.communicate()[1]
    assert command.returncode == 130
    assert "Traceback" not in errors
    binaries = [disk_cache.read(path.name, folder) for path in folder.iterdir()]
    assert 0 < len(binaries) < 50
    assert all(binaries)


@pytest.mark.parametrize("arch", ["", "gfx", "sm_90", "RX 7900 XTX", "GFX942", "gfx942 -O0"])
def test_a_name_that_is_no_chip_is_a_message(compile_these, tmp_path, arch):
    status, _, errors = compile_these(GOOD, arch=arch)
    assert status == 1
    assert f"{arch!r} is not the name of an AMD chip" in errors
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("out", ["file", "file/below", "dangling"])
def test_a_folder_that_cannot_be_written_fails_first(compile_these, tmp_path, out):
    (tmp_path / "file").write_text("kept")
    (tmp_path / "dangling").symlink_to(tmp_path / "nowhere")
    status, _, errors = compile_these(GOOD, out=tmp_path / out)
    assert status == 1
    assert f"cannot write to {tmp_path / out}" in errors
    assert labels(tmp_path) == ["dangling", "file"]
    assert (tmp_path / "file").read_text() == "kept"


@pytest.mark.parametrize(
    ("words", "message"), [(("--jobs", "0"), "--jobs is 0"), (("--out", ""), "--out is empty")]
)
def test_senseless_options_are_messages(compile_these, words, message):
    status, _, errors = compile_these(GOOD, *words)
    assert status == 1
    assert message in errors
