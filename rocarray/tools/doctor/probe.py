"""The facts that only trying can give. Each try is made in a child process, which may die."""

from __future__ import annotations

import contextlib
import warnings

import numpy as np

import rocarray
from rocarray.backends import discovery
from rocarray.backends.errors import DeviceError
from rocarray.backends.hip.bindings import imported
from rocarray.backends.hip.blas import rocblas_has_kernels
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.backends.hip.installation import DOCTOR_HINT
from rocarray.backends.worker import Worker, WorkerError
from rocarray.primitives.matmul import multiply
from rocarray.runtime.device import Device
from rocarray.tools.doctor import libraries
from rocarray.tools.doctor.facts import LIBRARIES, Facts, Library, Machine, Trial, Vendor

_SECONDS_A_TRY = 90


def gather(machine: Machine) -> Facts:
    facts = Facts(machine)
    with Worker(_SECONDS_A_TRY) as worker:
        _find_rocm(worker, facts)
        facts.hip = _vendor(worker, "hip")
        if facts.rocm and facts.libraries["hiprtc"].loads:
            facts.compile_errors = {chip: _compile_error(worker, chip) for chip in facts.chips}
        if facts.libraries["hipblas"].loads:
            for index, gpu in enumerate(facts.hip.gpus):
                with contextlib.suppress(WorkerError):
                    gpu.rocblas_kernels = worker.call(_has_rocblas_kernels, index)
        facts.cuda = _vendor(worker, "cuda")
        for trial in facts.trials:
            _try_device(worker, trial)
        try:
            facts.default_device = worker.call(default_device_name)
        except WorkerError as error:
            facts.default_error = _reason(error)
    return facts


def default_device_name() -> str:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return Device().name


def _reason(error: WorkerError) -> str:
    return str(error).replace(DOCTOR_HINT, "").strip()


def _find_rocm(worker: Worker, facts: Facts) -> None:
    facts.libraries = {name: Library(name) for name in LIBRARIES}
    try:
        worker.call(_import_bindings)
    except WorkerError as error:
        facts.bindings_error = _reason(error)
        return
    for name in LIBRARIES:
        try:
            facts.libraries[name] = worker.call(libraries.load, name)
        except WorkerError as error:
            facts.libraries[name].error = _reason(error)
    if facts.libraries["amdhip64"].loads:
        # A runtime that cannot even say its version fails again, audibly, when it lists GPUs.
        with contextlib.suppress(WorkerError):
            facts.other_runtimes = worker.call(libraries.other_runtimes)
            facts.rocm = worker.call(libraries.describe_rocm)


def _vendor(worker: Worker, kind: str) -> Vendor:
    try:
        return Vendor(worker.call(_list_gpus, kind))
    except WorkerError as error:
        return Vendor(error=_reason(error))


def _compile_error(worker: Worker, chip: str) -> str | None:
    try:
        worker.call(_start_compiler, chip)
    except WorkerError as error:
        return _reason(error)
    return None


def _try_device(worker: Worker, trial: Trial) -> None:
    try:
        trial.model, trial.arch, trial.compiler = worker.call(_open, trial.name)
        worker.call(_run_kernels, trial.name)
    except WorkerError as error:
        trial.error = _reason(error)
    else:
        try:
            trial.blas = worker.call(_multiply, trial.name)
        except WorkerError as error:
            trial.blas_error = _reason(error)
    # A failure can outlast the call, and rocBLAS serves one kind of chip in each process.
    worker.stop()


# What follows runs in the child.


def _import_bindings() -> None:
    imported("hip")


def _start_compiler(chip: str) -> None:
    HipCompiler(chip)


def _has_rocblas_kernels(index: int) -> bool:
    return rocblas_has_kernels(discovery.driver("hip").describe(index).arch)


def _list_gpus(kind: str) -> list[Trial]:
    driver = discovery.driver(kind)
    return [
        Trial(
            f"{kind}:{index}",
            model=info.model,
            arch=info.arch.partition(":")[0],
            compute_units=info.compute_units,
            memory_bytes=info.memory_bytes,
            integrated=info.integrated,
        )
        for index, info in enumerate(map(driver.describe, range(driver.device_count())))
    ]


def _open(name: str) -> tuple[str, str, str]:
    device = Device(name)
    return device.model, device.arch, device.backend.compiler.identity.splitlines()[0]


def _run_kernels(name: str) -> None:
    host = np.arange(1000, dtype=np.int32)
    total = int(rocarray.sum(rocarray.asarray(host, device=name)))
    if total != host.sum():
        raise DeviceError(f"the sum of 0 to 999 came out as {total}")


def _multiply(name: str) -> str | None:
    """The name of the vendor's BLAS, once it has given a right product."""
    blas = Device(name).backend.blas()
    if blas is None:
        return None
    host = np.arange(12, dtype=np.float32).reshape(3, 4)
    a, b = (rocarray.asarray(x, device=name) for x in (host, host.T))
    if not np.array_equal(multiply(a, b, prefer="blas").get(), host @ host.T):
        raise DeviceError(f"{blas.name} gave a wrong product of two small matrices")
    return blas.name
