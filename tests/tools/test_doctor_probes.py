"""The doctor's tries, for real: on broken libraries, and over the stand-ins for ROCm."""

import json
import os
import shlex
import signal
import subprocess
import time

import pytest

from rocarray.backends.worker import Worker, WorkerError
from rocarray.tools import cli
from rocarray.tools.doctor import Diagnosis, libraries, machine, probe
from rocarray.tools.doctor.problems import judge
from tests import standins
from tests.rocm_layouts import Machine
from tests.standins import Gpu
from tests.tools.test_doctor import add_gpus, write

RUNTIME = "int hipRuntimeGetVersion(int* version) { *version = 70200000; return 0; }\n"
FINDS_NO_GPU = "int hipGetDeviceCount(int* count) { *count = 0; return 100; }\n"


@pytest.fixture
def examine(tmp_path, monkeypatch):
    """Facts and problems by code, for a machine with `chips` and these variables."""
    for name in machine.inspect().environment.keys() - {"ROCM_PATH", "CXX"}:
        monkeypatch.delenv(name)

    def examine(*chips, **variables):
        if chips and not (tmp_path / "root").exists():
            add_gpus(tmp_path / "root", *chips)
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, str(value))
            facts = probe.gather(machine.inspect(tmp_path / "root"))
        return facts, {problem.code: problem for problem in judge(facts)}

    return examine


def build_library(folder, name, source, *options):
    folder.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", name, f"-Wl,-soname,{name}"]
    subprocess.run([*command, "-L.", *options], input=source, text=True, cwd=folder, check=True)


def commands_of(problem):
    return [shlex.split(line) for line in problem.fix.splitlines() if line.startswith("  ")]


def print_much_and_abort():
    os.write(2, b"x" * 300_000 + b"Memory access fault")
    os.abort()


def test_a_worker_outlives_an_exception_and_is_replaced_after_a_crash():
    with Worker(60) as worker:
        first = worker.call(os.getpid)
        with pytest.raises(WorkerError, match="invalid literal") as raised:
            worker.call(int, "many")
        assert raised.value.raised == "ValueError"
        assert worker.call(os.getpid) == first != os.getpid()
        with pytest.raises(WorkerError, match=f"signal {signal.SIGABRT:d} .*xMemory access fault$"):
            worker.call(print_much_and_abort)
        with pytest.raises(WorkerError, match="status 3"):
            worker.call(os._exit, 3)
        last = worker.call(os.getpid)
    with pytest.raises(ProcessLookupError):
        os.kill(last, 0)


def test_a_worker_that_hangs_is_ended():
    with Worker(0.2) as worker:
        with pytest.raises(WorkerError, match=r"no answer in 0\.2 seconds"):
            worker.call(time.sleep, 600)
        assert not worker.running


def test_no_rocm_and_no_cpu_compiler(examine, tmp_path):
    facts, problems = examine("gfx1100", ROCM_PATH=tmp_path, CXX="no-such-compiler")
    assert problems["no-rocm"].severity == "error"
    assert "no-such-compiler" in facts.cpu.error
    assert "rocarray[cpu]" in problems["device-fails"].fix


def test_a_stray_runtime_of_hip_5_is_no_rocm(examine, tmp_path):
    build_library(tmp_path / "system", "libamdhip64.so.5", RUNTIME)
    _, problems = examine("gfx1100", ROCM_PATH=tmp_path, LD_LIBRARY_PATH=tmp_path / "system")
    assert "no-rocm" in problems
    assert "library-does-not-load" not in problems


def test_a_versioned_name_is_enough(examine, tmp_path):
    build_library(tmp_path / "my rocm/lib", "libamdhip64.so.7", RUNTIME + FINDS_NO_GPU)
    write(tmp_path, "my rocm/.info/version", "7.2.1-43\n")
    facts, problems = examine("gfx1100", ROCM_PATH=tmp_path / "my rocm")
    assert "library-does-not-load" not in problems
    assert (facts.rocm.release, facts.rocm.hip_version) == ("7.2.1", "7.2.0")
    assert (facts.rocm.folder, facts.rocm.reason) == (f"{tmp_path}/my rocm", "named by ROCM_PATH")
    assert facts.cpu.error is None


@pytest.mark.slow
def test_wheels_without_libraries_and_wheels_of_two_releases(examine, tmp_path, monkeypatch):
    layout = Machine(tmp_path)
    monkeypatch.syspath_prepend(layout.site)
    layout.wheels(libraries=None)
    _, problems = examine("gfx1100", ROCM_PATH=layout.amd().parent)
    assert "rocm[libraries,device-gfx1100]" in problems["library-missing"].fix
    layout.wheels(libraries="7.11.0")
    _, problems = examine("gfx1100")
    assert "hipBLAS, rocBLAS, hipSOLVER, hipFFT, MIOpen" in problems["mixed-rocm"].message
    assert '"rocm[libraries]==7.12.0"' in problems["mixed-rocm"].fix
    assert not {"library-missing", "library-does-not-load"} & problems.keys()


@pytest.mark.slow
def test_pytorch_and_cupy_that_disagree(examine, tmp_path, monkeypatch):
    layout = Machine(tmp_path)
    monkeypatch.syspath_prepend(layout.site)
    other, theirs = layout.amd(), layout.torch()
    layout.cupy()
    facts, problems = examine("gfx1100", LD_LIBRARY_PATH=other)
    assert (facts.rocm.folder, facts.rocm.reason) == (str(theirs.parent), "PyTorch's")
    assert f"CuPy loads the HIP runtime {other}/libamdhip64.so.7" in problems["mixed-rocm"].message
    assert "Import torch before cupy" in problems["mixed-rocm"].fix
    assert "CuPy's HIP" in Diagnosis(facts, []).as_text()
    _, problems = examine("gfx1100", LD_LIBRARY_PATH=other, ROCARRAY_ROCM_PATH=other.parent)
    assert f"PyTorch loads the HIP runtime {theirs}" in problems["mixed-rocm"].message
    assert commands_of(problems["mixed-rocm"]) == [["unset", "ROCARRAY_ROCM_PATH"]]
    _, problems = examine("gfx1100", ROCARRAY_ROCM_PATH=tmp_path / "nowhere")
    assert problems["mixed-rocm"].severity == "error"
    assert "nowhere, which has no lib/libamdhip64.so" in problems["mixed-rocm"].fix


def test_libraries_that_do_not_load_or_crash(examine, tmp_path):
    lib = tmp_path / "lib"
    aborts = '{ puts("no way"); fflush(0); abort(); }'
    headers = "#include <stdio.h>\n#include <stdlib.h>\n"
    build_library(lib, "libamdhip64.so", f"{headers}{RUNTIME}int hipGetDeviceCount() {aborts}")
    build_library(lib, "libhipfft.so", f"{headers}__attribute__((constructor)) void f() {aborts}")
    write(lib, "libhipsolver.so", "cut short")
    calls_helper = "void helper(void); void f(void) { helper(); }"
    build_library(lib, "libhelper.so.1", "void helper(void) {}")
    build_library(lib, "libhipblas.so", calls_helper, "-l:libhelper.so.1")
    # NumPy has loaded the system's libstdc++ by then, so the run path does not help.
    write(lib, "versions", "GLIBCXX_3.4.999 { global: helper; };")
    build_library(lib, "libstdc++.so.6", "void helper(void) {}", "-Wl,--version-script=versions")
    build_library(lib, "libhiprtc.so", calls_helper, "-l:libstdc++.so.6", "-Wl,-rpath,$ORIGIN")

    facts, _ = examine("gfx1100", ROCM_PATH=tmp_path)
    assert facts.libraries["amdhip64"].loads
    assert "(Aborted): no way" in facts.libraries["hipfft"].error
    assert "(Aborted): no way" in facts.hip.error
    assert "(Aborted): no way" in facts.default_error
    failures = (each for each in judge(facts) if each.code == "library-does-not-load")
    compiler, blas, others = failures
    assert (compiler.severity, blas.severity, others.severity) == ("error", "warning", "note")
    assert commands_of(compiler) == [["export", f"LD_PRELOAD={lib}/libstdc++.so.6"]]
    assert "provides libhelper.so.1" in blas.fix
    assert "hipSOLVER, hipFFT" in others.message


def test_the_command_on_this_machine(monkeypatch, capsys):
    monkeypatch.setenv("ROCARRAY_DEVICE", "hip:999")
    assert cli.main(["doctor", "--json"]) == 1
    data = json.loads(capsys.readouterr().out)
    assert (data["default_device"], data["cpu"]["error"]) == (None, None)
    (problem,) = (each for each in data["problems"] if each["code"] == "no-default-device")
    assert "unset ROCARRAY_DEVICE" in problem["fix"]


@pytest.mark.slow
def test_the_real_rocm_loads_at_once_or_after_the_fix(monkeypatch):
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    with Worker(60) as worker:
        runtime = worker.call(libraries.load, "amdhip64")
        if not runtime.loads:
            monkeypatch.setenv("LD_PRELOAD", runtime.newer_libstdcxx)
            worker.stop()
        assert worker.call(libraries.load, "amdhip64").loads


@pytest.mark.slow
def test_two_working_gpus(examine):
    facts, problems = examine("gfx942", "gfx1100", **standins.environment())
    assert [(code, each.severity) for code, each in problems.items()] == [("mixed-chips", "note")]
    assert [(gpu.name, gpu.model, gpu.arch, gpu.error, gpu.blas) for gpu in facts.hip.gpus] == [
        ("hip:0", "AMD Instinct MI300X", "gfx942", None, "hipBLAS"),
        ("hip:1", "AMD Radeon RX 7900 XTX", "gfx1100", None, "hipBLAS"),
    ]
    assert facts.default_device == "hip:0"
    loaded = [name for name, library in facts.libraries.items() if library.loads]
    assert loaded[:4] == ["amdhip64", "hiprtc", "hipblas", "rocblas"]


@pytest.mark.slow
def test_an_integrated_gpu_listed_first(examine):
    gpus = [Gpu("gfx1036", compute_units=1, integrated=True), Gpu("gfx1100", compute_units=48)]
    facts, problems = examine("gfx1036", "gfx1100", **standins.environment(gpus, ["gfx1100"]))
    assert list(problems) == ["integrated-first", "no-rocblas-kernels"]
    assert facts.default_device == "hip:1"


@pytest.mark.slow
def test_no_rocblas_kernels_for_the_chip(examine):
    facts, problems = examine("gfx1031", **standins.environment(["gfx1031"], ["gfx1030"]))
    assert {code: each.severity for code, each in problems.items()} == {
        "no-rocblas-kernels": "warning"
    }
    assert facts.default_device == "hip:0"


@pytest.mark.slow
def test_no_hipblas(examine):
    _, problems = examine("gfx1100", **standins.environment(["gfx1100"], hipblas=False))
    assert [(code, each.severity) for code, each in problems.items()] == [
        ("library-missing", "warning")
    ]


@pytest.mark.slow
def test_an_override(examine):
    variables = standins.environment(["gfx1031"], ["gfx1030"])
    facts, problems = examine("gfx1031", **variables, HSA_OVERRIDE_GFX_VERSION="10.3.0")
    assert list(problems) == ["gfx-override"]
    assert (facts.machine.nodes[0].arch, facts.hip.gpus[0].arch) == ("gfx1031", "gfx1030")


@pytest.mark.slow
@pytest.mark.parametrize(("value", "severity"), [("1", "warning"), ("2", "error")])
def test_visible_devices(examine, value, severity):
    _, problems = examine("gfx942", "gfx1100", **standins.environment(), HIP_VISIBLE_DEVICES=value)
    assert [(code, each.severity) for code, each in problems.items()] == [
        ("visible-devices", severity)
    ]


@pytest.mark.slow
def test_a_chip_that_the_real_hiprtc_does_not_know(examine):
    facts, problems = examine(**standins.environment(["gfx1399"]))
    assert [(code, each.severity) for code, each in problems.items()] == [("rocm-too-old", "error")]
    assert "cannot compile for gfx1399" in problems["rocm-too-old"].message
    assert not facts.default_device.startswith("hip")


@pytest.mark.slow
def test_a_rocm_that_finds_no_gpu_for_want_of_a_driver(examine, tmp_path):
    write(tmp_path, "root/sys/bus/pci/devices/0000:03:00.0/vendor", "0x1002")
    write(tmp_path, "root/sys/bus/pci/devices/0000:03:00.0/class", "0x030000")
    facts, problems = examine(**standins.environment([]))
    assert [(code, each.severity) for code, each in problems.items()] == [("no-driver", "error")]
    assert "hipErrorNoDevice" in facts.hip.error
