"""An APU's arrays may fill the RAM that it shares, and not just the pool that HIP reports."""

import pytest

from rocarray.backends.hip import system
from rocarray.backends.hip.apu import SharedMemory
from tests.backends.test_hip_backend import output
from tests.standins import Gpu
from tests.tools.test_doctor import write

GIB = 1 << 30
ADDRESS = "0000:01:00.0"


def set_up(root, ram, available, set_aside, nodes=1):
    lines = {"MemTotal": ram, "MemFree": 0, "MemAvailable": available}
    write(root, "proc/meminfo", "".join(f"{name}:  {n >> 10} kB\n" for name, n in lines.items()))
    write(root, f"sys/bus/pci/devices/{ADDRESS}/mem_info_vram_total", f"{set_aside}\n")
    for name in ("online", *(f"node{n}/meminfo" for n in range(nodes))):
        write(root, f"sys/devices/system/node/{name}")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "ROOT", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("arch", "pool", "machine", "reported_free", "free", "total"),
    [
        ("gfx1151", 64, (128, 120, 0.5), 64, 112, 120),
        ("gfx1151", 64, (128, 20, 0.5), 120, 64, 120),
        ("gfx1151", 96, (32, 28, 96), 90, 116, 126),
        ("gfx1103", 0.5, (16, 10, 0.5), 0.25, 8.25, 14.5),
        ("gfx942:sramecc+:xnack-", 96, (512, 500, 96, 4), 96, 120, 120),
    ],
    ids=["half of RAM", "free above total", "set aside", "old kernel", "four MI300A"],
)
def test_sizes_in_gib(root, arch, pool, machine, reported_free, free, total):
    set_up(root, *(int(size * GIB) for size in machine[:3]), *machine[3:])
    memory = SharedMemory(arch, ADDRESS, int(pool * GIB))
    assert (memory.free(int(reported_free * GIB)), memory.total) == (free * GIB, total * GIB)


def test_a_jobs_limit_counts_and_its_file_cache_does_not(root):
    set_up(root, 128 * GIB, 120 * GIB, 0)
    write(root, "proc/self/cgroup", "0::/job/step\n")
    write(root, "sys/fs/cgroup/job/step/memory.max", "max\n")
    write(root, "sys/fs/cgroup/job/memory.max", f"{16 * GIB}\n")
    write(root, "sys/fs/cgroup/job/memory.stat", f"anon {3 * GIB}\nfile {9 * GIB}\nshmem {GIB}\n")
    assert SharedMemory("gfx1151", ADDRESS, GIB).spare() == 11 * GIB


def test_with_nothing_to_read_the_pool_is_all(root):
    memory = SharedMemory("gfx1151", ADDRESS, GIB)
    assert (memory.spare(), memory.free(5), memory.total) == (0, 5, GIB)


@pytest.mark.slow
@pytest.mark.parametrize("integrated", [True, False])
def test_arrays_outgrow_the_pool_and_leave_hipblas_room(tmp_path, integrated):
    set_up(tmp_path, 3 * GIB, 2 * GIB + (700 << 20), 512 << 20)
    script = f"""
        import pathlib
        from rocarray.backends.hip import system
        from tests.standins.inside.faults import census
        system.ROOT = pathlib.Path({str(tmp_path)!r})

        print(xp.Device().backend.memory_info()[1] >> 20)
        try:
            held = [xp.empty(size << 20, dtype=xp.int8) for size in (120, 300, 600)]
        except MemoryError:
            raise SystemExit(print("no room"))
        held[2][-3:] = xp.asarray([1, 2, 3], dtype=xp.int8)
        print((held[2][-3:] * 2).get().tolist(), multiplier())
        try:
            xp.empty(800 << 20, dtype=xp.int8)
        except MemoryError:
            xp.memory.release()
            before = census()["allocation"]
        del held
        xp.memory.release()
        print(before - census()["allocation"])
    """
    gpu = Gpu("gfx1151", integrated=integrated, memory_bytes=512 << 20)
    expected = ["1536", "[2, 4, 6] hipBLAS", "3"] if integrated else ["512", "no room"]
    assert output(script, devices=[gpu]) == expected
