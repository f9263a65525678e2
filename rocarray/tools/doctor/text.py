"""The doctor's findings, for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from rocarray.runtime.pool import format_bytes
from rocarray.runtime.profiling import format_table
from rocarray.tools.doctor.facts import LIBRARIES, DeviceFile, Facts, Library, Machine, Trial
from rocarray.tools.doctor.problems import Problem

_WIDTH = 100


def describe_facts(facts: Facts) -> str:
    sections = {
        "System": _system(facts.machine),
        "AMD driver": _driver(facts.machine),
        "ROCm": _rocm(facts),
        "Devices": _devices(facts),
    }
    return "\n\n".join(
        f"{title}\n" + textwrap.indent(format_table(list(rows), text_columns=2), "  ")
        for title, rows in sections.items()
    )


def describe_problem(problem: Problem) -> str:
    lines = [_wrap(f"{problem.severity}: {problem.message}", "")]
    for line in f"Fix: {problem.fix}".splitlines():
        # A command stays on one line, to be pasted.
        lines.append(f"  {line}" if line.startswith("  ") else _wrap(line, "  "))
    return "\n".join(lines)


def conclusion(facts: Facts) -> str:
    chosen = next((each for each in facts.trials if each.name == facts.default_device), None)
    if facts.default_device is None or (chosen and chosen.error):
        return "rocarray cannot run here until the errors above are fixed."
    sentence = f"rocarray will use {facts.default_device}"
    sentence += f" ({chosen.model})." if chosen else "."
    if facts.amd_gpu_present and not facts.amd_gpu_usable:
        return f"{sentence} It cannot use the AMD GPU until the errors above are fixed."
    return sentence


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _system(machine: Machine) -> Iterator[tuple[str, ...]]:
    place = ", WSL" * machine.wsl + ", in a container" * machine.container
    yield "system", f"{machine.distribution}, kernel {machine.kernel}, {machine.processor}{place}"
    yield "versions", ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    yield from machine.environment.items()


def _driver(machine: Machine) -> Iterator[tuple[str, ...]]:
    if machine.wsl:
        yield (
            "/dev/dxg",
            "Windows has an AMD GPU" if machine.wsl_amd_gpu else "no sign of an AMD GPU",
        )
        return
    loaded = f"loaded, {machine.driver_version or 'the version that comes with the kernel'}"
    yield "amdgpu", loaded if machine.driver_loaded else "not loaded"
    yield machine.kfd.path, _access(machine.kfd)
    for card in machine.cards:
        if card.vendor == "amd":
            yield f"PCI {card.address}", f"device {card.device_id}, driver {card.driver or 'none'}"
    for index, node in enumerate(machine.nodes):
        chip = f"{node.arch or 'unknown chip'}, {node.compute_units} compute units"
        yield f"GPU {index}", f"{chip}, {node.render.path} {_access(node.render)}"


def _access(file: DeviceFile) -> str:
    return file.access if file.access in ("ok", "missing") else f"{file.access} ({file.error})"


def _rocm(facts: Facts) -> Iterator[tuple[str, ...]]:
    if rocm := facts.rocm:
        release = f"ROCm {rocm.release}, " if rocm.release else ""
        yield "version", f"{release}HIP {rocm.hip_version}, in {rocm.folder}"
        if rocm.reason:
            yield "why this one", f"it is {rocm.reason}"
    for owner, runtime in facts.other_runtimes.items():
        yield f"{owner}'s HIP", runtime
    for name, library in facts.libraries.items():
        yield LIBRARIES[name], "not looked for" if facts.bindings_error else _state(library)
    for chip, error in facts.compile_errors.items():
        yield chip, "hiprtc cannot compile for it" if error else "hiprtc compiles for it"


def _state(library: Library) -> str:
    if library.is_foreign:
        return "not used: see below"
    if library.error:
        return f"does not load: {library.path or library.error}"
    return library.path or "not found"


def _devices(facts: Facts) -> Iterator[tuple[str, ...]]:
    for kind, vendor in (("hip", facts.hip), ("cuda", facts.cuda)):
        if not vendor.gpus:
            # Without ROCm, HIP's complaint only repeats the section above.
            said = kind == "hip" and facts.rocm and vendor.error
            yield kind, f"none: {said.splitlines()[0]}" if said else "none"
        for gpu in vendor.gpus:
            memory = format_bytes(gpu.memory_bytes) + ", integrated" * gpu.integrated
            yield gpu.name, f"{gpu.model}, {gpu.arch}, {memory}: {_outcome(gpu)}"
    cpu = facts.cpu
    yield cpu.name, f"{cpu.model}, {cpu.compiler}: {_outcome(cpu)}" if cpu.model else _outcome(cpu)


def _outcome(trial: Trial) -> str:
    if trial.error:
        return "unusable"
    if trial.blas_error:
        return "runs kernels, but its BLAS fails"
    return f"works, matmul by {trial.blas or 'rocarray alone'}"
