"""Compiled kernels, in memory and on disk."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import rocarray as xp
from rocarray.backends import disk_cache
from rocarray.backends.cpu.compiler import HostCompiler
from rocarray.core.launch import launch, planned
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.runtime import device as device_module
from rocarray.runtime import kernel_cache
from rocarray.runtime.device import Device
from tests.support import run_python

PROGRAM = "import rocarray as xp; print(int(xp.sum(xp.asarray(range(100)))))"


def plain_kernel(body):
    return Kernel("probe", "array/elementwise.hip", parse_params("i32* out"), body, threads=64)


def test_racing_processes_and_damaged_files_still_give_the_right_answer(tmp_path):
    def race(count):
        def run(_):
            return run_python(PROGRAM, ROCARRAY_CACHE_DIR=tmp_path, ROCARRAY_DEVICE="cpu").stdout

        with ThreadPoolExecutor(count) as pool:
            assert list(pool.map(run, range(count))) == ["4950\n"] * count

    race(8)
    sizes = {path: path.stat().st_size for path in tmp_path.iterdir()}
    assert {path.suffix for path in sizes} == {".so"}
    for path, size in sizes.items():
        os.truncate(path, size // 2)
    race(2)
    assert {path: path.stat().st_size for path in tmp_path.iterdir()} == sizes


def test_a_cached_kernel_is_not_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path))
    compiler, kernels = HostCompiler(), [plain_kernel("*out = 1;")]
    binary = kernel_cache.build(compiler, kernels)
    monkeypatch.setattr(compiler, "compile", lambda source: pytest.fail("compiled again"))
    assert kernel_cache.build(compiler, kernels) == binary


def test_the_key_holds_the_source_the_chip_and_the_compiler():
    one, two = [plain_kernel("*out = 1;")], [plain_kernel("*out = 2;")]
    newer = HostCompiler("gfx1100")
    newer.identity += " newer"
    builds = [(HostCompiler(arch), one) for arch in (None, "gfx1100", "gfx1102", "gfx942")]
    builds += [(HostCompiler("gfx1100"), two), (newer, one)]
    assert len({kernel_cache.binary_name(*build) for build in builds}) == len(builds)


def test_a_cache_folder_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    result = run_python(PROGRAM, ROCARRAY_CACHE_DIR=tmp_path / "file" / "x", ROCARRAY_DEVICE="cpu")
    assert result.stdout == "4950\n"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_kernels_compiled_together_are_each_found_later(cache, monkeypatch):
    backend, compiled = Device("cpu").backend, []
    one, two, three = (plain_kernel(f"*out = {number};") for number in range(3))
    compile_now = backend.compiler.compile
    monkeypatch.setattr(
        backend.compiler, "compile", lambda text: compiled.append(text) or compile_now(text)
    )
    kernel_cache.KernelCache(backend).load_together([one, two, one])
    later = kernel_cache.KernelCache(backend)
    assert later.module(two) is later.module(one)
    assert len(compiled) == 1

    kernel_cache.KernelCache(backend).load_together([two, three])
    assert [each.symbol in compiled[1] for each in (two, three)] == [False, True]
    next(cache.glob("several-*")).unlink()  # as pruning would
    assert not kernel_cache.KernelCache(backend).load_if_built(one)


def test_companions_are_compiled_only_beside_a_kernel_that_is_missing(cache):
    one, two, three = (plain_kernel(f"*out = {number};") for number in range(3))
    kernels = kernel_cache.KernelCache(Device("cpu").backend)
    assert kernels.module(one, [one, two]) is kernels.module(two, [three])
    assert not kernels.load_if_built(three)


NAME, OTHER = (disk_cache.file_name("kernel", key, ".so") for key in "ab")


@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o702])
def test_nothing_is_loaded_from_a_folder_that_others_can_write(cache, mode):
    disk_cache.write(NAME, b"code")
    assert (cache.stat().st_mode & 0o777, (cache / NAME).stat().st_mode & 0o777) == (0o700, 0o600)
    cache.chmod(mode)
    with pytest.warns(RuntimeWarning, match="another user can write to it.*chmod go-w"):
        assert disk_cache.read(NAME) is None
    disk_cache.write(OTHER, b"code")
    assert os.listdir(cache) == [NAME]
    cache.chmod(0o755)
    assert disk_cache.read(NAME) == b"code"
    (cache / NAME).chmod(0o666)
    assert disk_cache.read(NAME) is None


def test_another_users_or_groups_folder_is_not_private():
    me, stranger = os.geteuid(), 54321
    for mode, user, group, private in [
        (0o755, 0, stranger, True),
        (0o755, me, stranger, True),
        (0o775, me, stranger, False),
        (0o700, stranger, stranger, False),
    ]:
        status = os.stat_result((mode, 0, 0, 0, user, group, 0, 0, 0, 0))
        assert disk_cache.is_private(status) == private


def test_an_altered_entry_counts_as_absent(cache):
    disk_cache.write(NAME, b"code")
    stored = (cache / NAME).read_bytes()
    for altered in (b"", b"mode" + stored[4:], stored[:-1] + b"?", stored + b"\0"):
        (cache / NAME).write_bytes(altered)
        assert disk_cache.read(NAME) is None
    (cache / OTHER).write_bytes(stored)  # whole, but another kernel's
    (cache / OTHER).chmod(0o600)
    assert disk_cache.read(OTHER) is None
    (cache / NAME).unlink()
    os.mkfifo(cache / NAME, 0o600)
    assert disk_cache.read(NAME) is None


def test_a_write_that_runs_out_of_room_leaves_the_old_entry_and_nothing_else(cache):
    disk_cache.write(NAME, b"code")
    script = f"""
        import resource
        from rocarray.backends import disk_cache
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        disk_cache.write({NAME!r}, bytes(5000))
    """
    assert run_python(script).returncode == 0
    assert (os.listdir(cache), disk_cache.read(NAME)) == ([NAME], b"code")


@pytest.mark.parametrize("home", ["missing", "/proc"])
def test_a_missing_or_read_only_home_only_costs_time(tmp_path, home):
    variables = {"ROCARRAY_CACHE_DIR": None, "XDG_CACHE_HOME": None, "HOME": tmp_path / home}
    result = run_python(PROGRAM, ROCARRAY_DEVICE="cpu", **variables)
    assert (result.stdout, result.stderr, os.listdir(tmp_path)) == ("4950\n", "", [])


def test_the_cache_stays_within_its_bound(cache, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 64_000)
    monkeypatch.setattr(disk_cache, "_bytes_until_pruning", 0)
    cache.mkdir(0o700)
    (killed := cache / ".rocarray-partial-x").write_bytes(bytes(64_000))
    os.utime(killed, (0, 0))
    for number in range(200):
        disk_cache.write(disk_cache.file_name("kernel", str(number), ".so"), bytes(968))
        assert sum(path.stat().st_size for path in cache.iterdir()) <= 64_000
    assert len(os.listdir(cache)) > 55


def test_pruning_keeps_the_newest_and_other_peoples_files(tmp_path):
    names = [disk_cache.file_name("kernel", str(age), ".so") for age in range(3)]
    for age, name in enumerate([*names, "notes.so"]):
        disk_cache.store(tmp_path, name, bytes(968))
        os.utime(tmp_path / name, (100 - age, 100 - age))
    disk_cache.prune(tmp_path, 2000)
    assert {path.name for path in tmp_path.iterdir()} == {*names[:2], "notes.so"}


def test_plans_and_loaded_kernels_are_bounded(device, monkeypatch):
    monkeypatch.setattr(device_module, "MAX_PLANS", 4)
    monkeypatch.setattr(kernel_cache, "MAX_LOADED", 2)

    def storing(_target, value):
        return Launch(plain_kernel(f"*out = {value % 3};"), (1, 1, 1), {}, 0)

    with Device.over(device.name, device.backend) as own:
        out = xp.empty(1, dtype=xp.int32)
        for value in [*range(6)] * 2:
            launch(planned(own, storing, value), [], [out])
            assert out.tolist() == [value % 3]
            assert 0 < len(own.plans) <= 4
            assert 0 < len(own.kernels._modules) <= 2


def test_a_kernel_that_does_not_compile_shows_target_log_and_source(device):
    with pytest.raises(xp.CompileError) as caught:
        device.kernels.module(plain_kernel("*out = no_such_name;"))
    log, _, source = str(caught.value).partition("The generated source")
    assert f"probe did not compile for {device.arch}" in log
    assert "no_such_name" in log
    assert "*out = no_such_name;" in source
