"""Judging the facts: what is wrong, and the fix. Nothing here looks at the machine."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal, NamedTuple

from rocarray.backends.hip.installation import DOCTOR_HINT, OLDEST
from rocarray.tools.doctor.facts import LIBRARIES, DeviceFile, Facts, Library

#: An error keeps rocarray from a GPU or from a right result. With a warning it still works.
#: A note needs no action, or is about an AMD GPU that this machine does not have.
Severity = Literal["error", "warning", "note"]
#: What a finding does, which with the state of the GPUs gives its severity.
_Effect = Literal["breaks", "can block", "hinders", "harmless"]

OLDEST_ROCM = ".".join(map(str, OLDEST))
#: The first ROCm release that AMD supports the chip in, if later than OLDEST_ROCM.
FIRST_ROCM = {"gfx950": "7.0", "gfx1200": "6.4.1", "gfx1201": "6.4.1"}
#: The graphics of Ryzen processors, for when HIP cannot say which GPU is integrated.
_INTEGRATED_CHIPS = re.compile(r"gfx(90[29c]|103[3567]|1103|115[0-3])")
_VISIBILITY = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_GUIDE = "https://rocm.docs.amd.com/projects/install-on-linux/en/latest/install/quick-start.html"
_WHEELS = "https://stable.repo.amd.com/rocm/whl-next/"
_PASS_DEVICES = (
    "A container must be started with the GPU's device files:\n"
    "  docker run --device /dev/kfd --device /dev/dri ..."
)
_REPORT = "`python -m rocarray selftest` writes a report to attach to a bug."


@dataclass(frozen=True)
class Problem:
    severity: Severity
    #: A name that scripts can rely on.
    code: str
    message: str
    #: Lines that start with two spaces are commands.
    fix: str


class _Finding(NamedTuple):
    effect: _Effect
    code: str
    message: str
    fix: str


def judge(facts: Facts) -> list[Problem]:
    """The problems: the worst first, and otherwise in the order in which to fix them."""
    checks = (
        *(_driver, _permissions, _rocm, _others, _age),
        *(_override, _visibility, _integrated_first, _blas),
    )
    found = [finding for check in checks for finding in check(facts)]
    explained = any(finding.effect == "can block" for finding in found)
    found += [*_amd_failures(facts, explained), *_other_devices(facts)]
    problems = [Problem(_severity(effect, facts), *words) for effect, *words in found]
    return sorted(problems, key=lambda each: ("error", "warning", "note").index(each.severity))


def _severity(effect: _Effect, facts: Facts) -> Severity:
    if effect == "breaks":
        return "error"
    if effect == "can block" and facts.amd_gpu_present:
        return "warning" if facts.amd_gpu_usable else "error"
    return "warning" if effect == "hinders" else "note"


def _install_rocm(facts: Facts, what: str = "ROCm") -> str:
    chips = dict.fromkeys(chip.removesuffix("-strict") for chip in facts.chips)
    devices = [f"device-{chip}" for chip in chips] or ["device-all"]
    text = (
        f"Install {what}, into this Python environment with\n"
        f'  pip install -U --index-url {_WHEELS} "rocm[libraries,{",".join(devices)}]"\n'
        f"or for the whole machine by AMD's guide, {_GUIDE}"
    )
    if facts.rocm and facts.rocm.reason in ("PyTorch's", "CuPy's"):
        text += (
            f"\nThe ROCm in use is {facts.rocm.reason}, and stays so until that package is built "
            "for the new one, or ROCARRAY_ROCM_PATH names the new one's folder."
        )
    return text


def _driver(facts: Facts) -> Iterator[_Finding]:
    machine = facts.machine
    if facts.hip.gpus or (machine.kfd.access != "missing" and machine.nodes):
        return
    if machine.kfd.access in ("denied", "blocked", "broken"):
        return  # the driver is there, and `_permissions` speaks
    cards = [card for card in machine.cards if card.vendor == "amd"]
    others = sorted({card.driver for card in cards if card.driver} - {"amdgpu"})
    bound = bool(machine.nodes) or any(card.driver == "amdgpu" for card in cards)
    install = (
        "install AMD's kernel driver and reboot:\n  sudo apt install amdgpu-dkms\n"
        f"AMD's guide shows how to add its repository first: {_GUIDE}"
    )
    if machine.wsl_lack:
        message, fix = machine.wsl_lack
    elif not facts.amd_gpu_present:
        message = "No AMD GPU was found: none is on the PCI bus, and no amdgpu driver lists one."
        fix = f"If this machine has one, {install}"
        fix += f"\n{_PASS_DEVICES}" if machine.container else ""
        if "microsoft" in machine.kernel.lower():
            fix = (
                "This is WSL, without /dev/dxg. It takes WSL 2 and AMD's Adrenalin driver in "
                "Windows, and a container needs\n  docker run --device /dev/dxg ..."
            )
        yield _Finding("can block", "no-gpu", message, fix)
        return
    elif bound and machine.container:
        message = "The host has an AMD GPU and its driver, but this container was not given them."
        yield _Finding("can block", "container", message, _PASS_DEVICES)
        return
    elif bound:
        message = "The amdgpu driver runs the GPU, but does not offer it for compute on /dev/kfd."
        fix = f"`sudo dmesg | grep kfd` says why. If the kernel is older than the GPU, {install}"
    elif others:
        message = f"The AMD GPU is held by the {' and '.join(others)} driver, not by amdgpu."
        fix = (
            "ROCm needs amdgpu. vfio-pci keeps a card for a virtual machine: take it out of that "
            "setup and reboot. radeon drives cards that are too old for ROCm."
        )
    elif machine.driver_loaded:
        message = "The amdgpu driver is loaded, but has not taken the GPU."
        fix = f"`sudo dmesg | grep amdgpu` says why. If the kernel is older than the GPU, {install}"
    elif machine.driver_disabled_by:
        message = f"The amdgpu driver is not loaded: {machine.driver_disabled_by} turns it off."
        fix = "Remove the amdgpu blacklist entry, or nomodeset, and reboot."
    else:
        message = "There is an AMD GPU, but the amdgpu driver is not loaded."
        fix = f"Load it:\n  sudo modprobe amdgpu\nIf that fails, {install}"
    if machine.container and not machine.wsl:
        fix = f"On the host, not in this container: {fix}"
    yield _Finding("can block", "no-driver", message, fix)


def _permissions(facts: Facts) -> Iterator[_Finding]:
    machine = facts.machine
    renders = [node.render for node in machine.nodes]
    files = [machine.kfd, *renders]
    if denied := [file for file in files if file.access == "denied"]:
        message = f"You have no permission to open {_paths(denied)}."
        yield _Finding("can block", "no-permission", message, _join_groups(denied, facts))
    if broken := [file for file in files if file.access == "broken"]:
        message = f"{_paths(broken)} cannot be opened: {broken[0].error}."
        fix = "The driver did not start properly. `sudo dmesg | grep -E 'amdgpu|kfd'` says why."
        yield _Finding("can block", "no-driver", message, fix)
    # To be given only some of a machine's GPUs is usual, and no problem.
    kept = [machine.kfd] if machine.kfd.access == "blocked" else []
    if machine.kfd.access != "missing" and all(f.access in ("missing", "blocked") for f in renders):
        kept += renders
    if kept:
        message = f"{_paths(kept)} must be open to ROCm, but this process was not given that."
        fix = f"{_PASS_DEVICES}\nUnder a job scheduler, ask for a GPU."
        yield _Finding("can block", "container", message, fix)


def _paths(files: list[DeviceFile]) -> str:
    return ", ".join(file.path for file in files)


def _join_groups(denied: list[DeviceFile], facts: Facts) -> str:
    if all(file.joined_since_login for file in denied):
        return "You joined the right group after this login began. Log out and in again."
    if facts.machine.container:
        # A group's name in the image may stand for another number than the host's.
        options = " ".join(dict.fromkeys(f"--group-add {file.gid}" for file in denied if file.gid))
        return (
            "Give the container's user the host's groups that own them:\n"
            f"  docker run {options or '--group-add video'} ...\n"
            "With rootless Podman, use --group-add keep-groups."
        )
    owners = [file.group for file in denied if file.group and file.gid]
    groups = ",".join(dict.fromkeys(["render", "video", *owners]))
    fix = f"Join the groups, then log out and in again:\n  sudo usermod -a -G {groups} $LOGNAME"
    if rooted := [file for file in denied if file.gid == 0]:
        fix += (
            "\nNo group but root's may use them, so a udev rule is missing. Until the next boot:\n"
            f"  sudo chgrp render {' '.join(file.path for file in rooted)}\n"
            f"  sudo chmod g+rw {' '.join(file.path for file in rooted)}"
        )
    return fix


def _rocm(facts: Facts) -> Iterator[_Finding]:
    machine = facts.machine
    if facts.bindings_error:
        if (machine.system, machine.processor) == ("Linux", "x86_64"):
            fix = "Install it:\n  pip install 'hip-python>=10,<11'"
        else:
            fix = "rocarray reaches AMD GPUs only from Linux on x86-64."
        yield _Finding("can block", "no-hip-python", facts.bindings_error, fix)
        return
    runtime = facts.libraries["amdhip64"]
    if not runtime.path and not runtime.error:
        yield _no_rocm(facts)
        return
    # One cause usually stops them all, and is told once.
    by_fix: dict[str, list[Library]] = {}
    for library in facts.libraries.values():
        if library.error and not library.is_foreign:
            by_fix.setdefault(_loading_fix(library, facts), []).append(library)
    if foreign := [each for each in facts.libraries.values() if each.is_foreign]:
        names = ", ".join(LIBRARIES[each.name] for each in foreign)
        message = f"No one ROCm has both the HIP runtime and {names}."
        if runtime.is_foreign:
            message = "rocarray cannot settle on a ROCm."
        fix = (foreign[0].error or "").replace(DOCTOR_HINT, "").strip()
        effect = _effect_of_losing(foreign)
        yield _Finding("hinders" if effect == "harmless" else effect, "mixed-rocm", message, fix)
    for fix, failed in by_fix.items():
        names = ", ".join(LIBRARIES[each.name] for each in failed)
        message = f"Installed, but cannot be loaded: {names} ({failed[0].error})."
        yield _Finding(_effect_of_losing(failed), "library-does-not-load", message, fix)
    if runtime.is_foreign:
        return
    losses = {"hiprtc": "no kernel can be built", "hipblas": "matmul uses rocarray's own kernels"}
    for name, loss in losses.items():
        library = facts.libraries[name]
        if not library.path and not library.error and (name == "hiprtc" or facts.amd_gpu_present):
            message = f"This ROCm has no {LIBRARIES[name]}, so {loss}."
            fix = _install_rocm(facts, "ROCm with its libraries")
            yield _Finding(_effect_of_losing([library]), "library-missing", message, fix)


def _effect_of_losing(libraries: list[Library]) -> _Effect:
    names = {library.name for library in libraries}
    if names & {"amdhip64", "hiprtc"}:
        return "can block"
    return "hinders" if names & {"hipblas", "rocblas"} else "harmless"


def _no_rocm(facts: Facts) -> _Finding:
    environment = facts.machine.environment
    variable = next((name for name in ("ROCM_PATH", "ROCM_HOME") if environment.get(name)), None)
    where = f"{variable} is {environment[variable]}, which has" if variable else "/opt/rocm has"
    message = f"ROCm was not found: {where} no lib/libamdhip64.so, nor has Python or the system."
    if installed := facts.machine.installations:
        newest = max(installed, key=_numbers)
        fix = f"There is one in {newest}:\n  export ROCM_PATH={shlex.quote(newest)}"
    else:
        fix = _install_rocm(facts) + "\nIf it is installed elsewhere, set ROCM_PATH to its folder."
    return _Finding("can block", "no-rocm", message, fix)


def _others(facts: Facts) -> Iterator[_Finding]:
    """PyTorch or CuPy would load another runtime than rocarray alone does."""
    ours = facts.libraries["amdhip64"].path
    for owner, runtime in facts.other_runtimes.items():
        message = (
            f"{owner} loads the HIP runtime {runtime}, and rocarray {ours}. A process that has "
            "both cannot share arrays between them, and may find no GPU."
        )
        if facts.machine.environment.get("ROCARRAY_ROCM_PATH"):
            fix = f"Let rocarray follow {owner}:\n  unset ROCARRAY_ROCM_PATH"
        elif owner == "PyTorch":
            fix = f"Install a PyTorch for ROCm {OLDEST_ROCM} or newer, which rocarray then follows."
        else:
            fix = (
                "Import torch before cupy, which then takes PyTorch's runtime if it is made for "
                "that major version of HIP. Without torch, import cupy before you use rocarray."
            )
        yield _Finding("hinders", "mixed-rocm", message, fix)


def _loading_fix(library: Library, facts: Facts) -> str:
    error = library.error or ""
    if library.newer_libstdcxx:
        return (
            "Python has already loaded an older libstdc++ than ROCm needs. Load this one first:\n"
            f"  export LD_PRELOAD={shlex.quote(library.newer_libstdcxx)}"
        )
    if re.search(r"(GLIBCXX|CXXABI|GLIBC)_[0-9]", error):
        return (
            "This ROCm was built for a newer system library than Python has loaded. Install the "
            "ROCm packages made for this release of the distribution. In a conda environment, "
            "update its libstdc++:\n  conda install -c conda-forge libstdcxx-ng"
        )
    if library.path and (needed := re.match(r"(\S+): cannot open shared object file: No", error)):
        folder = shlex.quote(str(PurePath(library.path).parent))
        return (
            f"Install the package that provides {needed[1]}. If ROCm has that file, let the "
            f"loader find it:\n  export LD_LIBRARY_PATH={folder}:$LD_LIBRARY_PATH"
        )
    return "The installation is damaged, or LD_LIBRARY_PATH mixes two releases. " + _install_rocm(
        facts, "ROCm again"
    )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)]


def _age(facts: Facts) -> Iterator[_Finding]:
    if facts.rocm is None:
        return
    # HIP's first two numbers were ROCm's up to 7.x, and have only grown since.
    installed = _numbers(facts.rocm.release or "") or _numbers(facts.rocm.hip_version)[:2]
    this = f"ROCm {facts.rocm.release}" if facts.rocm.release else f"HIP {facts.rocm.hip_version}"
    for chip in facts.chips or [""]:
        first = FIRST_ROCM.get(chip, OLDEST_ROCM)
        older = installed < _numbers(first)[: len(installed)]
        wanted = f"ROCm {first} or newer" if older else "a newer ROCm"
        if error := facts.compile_errors.get(chip):
            message = f"{this} is too old for {chip}, or damaged: {error}"
        elif older:
            message = f"{this} is too old for {chip if chip in FIRST_ROCM else 'rocarray'}."
        else:
            continue
        yield _Finding("can block", "rocm-too-old", message, _install_rocm(facts, wanted))


def _override(facts: Facts) -> Iterator[_Finding]:
    real = ", ".join(dict.fromkeys(node.arch for node in facts.machine.nodes if node.arch))
    for name, value in facts.machine.environment.items():
        if not name.startswith("HSA_OVERRIDE_GFX_VERSION"):
            continue
        fix = (
            f"rocarray builds its kernels for the real chip, and needs no override:\n  unset {name}"
        )
        if parts := re.fullmatch(r"([0-9]{1,2})\.([0-9]{1,3})\.([0-9]{1,3})", value):
            posing = f"gfx{int(parts[1])}{int(parts[2]):x}{int(parts[3]):x}"
            message = (
                f"{name}={value} passes {real or 'the GPU'} off as {posing}. AMD does not support "
                "that, and code for another chip can crash or give wrong results."
            )
            yield _Finding("hinders", "gfx-override", message, fix)
        else:
            message = f"{name}={value!r} is not like 10.3.0, which stops ROCm from starting."
            yield _Finding("can block", "gfx-override", message, fix)


def _visibility(facts: Facts) -> Iterator[_Finding]:
    environment, seen = facts.machine.environment, len(facts.hip.gpus)
    for name in _VISIBILITY:
        if name not in environment:
            continue
        # HIP reads CUDA's variable only in place of its own.
        if name == "CUDA_VISIBLE_DEVICES" and (
            environment.get("HIP_VISIBLE_DEVICES") or not (facts.amd_gpu_present or facts.rocm)
        ):
            continue
        setting = f"{name}={shlex.quote(environment[name])}"
        fix = f"To let HIP see every GPU:\n  unset {name}"
        if seen:
            total = f" of {len(facts.machine.nodes)}" if facts.machine.nodes else ""
            message = f"{setting} chooses and renumbers the AMD GPUs: HIP sees {seen}{total}."
            yield _Finding("hinders", "visible-devices", message, fix)
        elif _hides_all(environment[name], len(facts.machine.nodes)):
            yield _Finding("can block", "visible-devices", f"{setting} hides every AMD GPU.", fix)
        else:
            message = f"{setting} limits the AMD GPUs that HIP may use, and it sees none."
            yield _Finding("hinders", "visible-devices", message, fix)


def _hides_all(value: str, gpu_count: int) -> bool:
    """ROCm drops the first entry that names no GPU, and all the entries after it."""
    first = value.partition(",")[0].strip()
    if re.fullmatch(r"[0-9]{1,9}", first):
        return 0 < gpu_count <= int(first)
    return not first.startswith("GPU-")


def _integrated_first(facts: Facts) -> Iterator[_Finding]:
    listed = [(gpu.arch, gpu.integrated) for gpu in facts.hip.gpus]
    listed = listed or [(node.arch or "", False) for node in facts.machine.nodes]
    integrated = [flag or bool(_INTEGRATED_CHIPS.fullmatch(chip)) for chip, flag in listed]
    if not integrated or not integrated[0] or all(integrated):
        return
    discrete = [index for index, flag in enumerate(integrated) if not flag]
    message = (
        f"The integrated GPU ({listed[0][0]}) is listed before the discrete one "
        f"({listed[discrete[0]][0]}), so 'hip:0' means the integrated one."
    )
    if facts.default_device in [f"hip:{index}" for index in discrete]:
        message += f" rocarray's own choice is {facts.default_device}; other programs may err."
    # ROCr's variable hides the GPU before HIP meets it. Where one is set, edit that one.
    environment = facts.machine.environment
    name = next((each for each in _VISIBILITY if environment.get(each)), _VISIBILITY[0])
    entries = environment.get(name, "").split(",")
    if not facts.hip.gpus or len(entries) != len(listed):
        entries = [str(index) for index in range(len(listed))]
    chosen = shlex.quote(",".join(entries[index] for index in discrete))
    fix = f"Hide it, or turn it off in the BIOS:\n  export {name}={chosen}"
    yield _Finding("hinders", "integrated-first", message, fix)


def _blas(facts: Facts) -> Iterator[_Finding]:
    for chip in dict.fromkeys(gpu.arch for gpu in facts.hip.gpus if gpu.rocblas_kernels is False):
        message = (
            f"The installed rocBLAS has no kernels for {chip}, and would abort the process. "
            "rocarray does not call it, and multiplies matrices with its own kernels."
        )
        fix = _install_rocm(facts, f"a ROCm whose rocBLAS has {chip}")
        if folder := facts.machine.environment.get("ROCBLAS_TENSILE_LIBPATH"):
            fix = f"It was told to look in {folder} alone:\n  unset ROCBLAS_TENSILE_LIBPATH"
        yield _Finding("hinders", "no-rocblas-kernels", message, fix)
    if len(served := dict.fromkeys(gpu.arch for gpu in facts.hip.gpus if gpu.blas)) > 1:
        message = (
            f"rocBLAS serves only one of {', '.join(served)} in a process: the first to multiply "
            "matrices. On the others, matmul uses rocarray's own kernels."
        )
        fix = "To have rocBLAS on each, give each kind of GPU a process of its own."
        yield _Finding("harmless", "mixed-chips", message, fix)
    for gpu in facts.hip.gpus:
        if gpu.rocblas_kernels and not (gpu.blas or gpu.error or gpu.blas_error):
            message = f"hipBLAS does not start on {gpu.name}, so matmul uses rocarray's kernels."
            fix = "Free some of the GPU's memory, or else: " + _install_rocm(facts, "ROCm again")
            yield _Finding("hinders", "blas-fails", message, fix)
    for trial in facts.trials:
        if trial.blas_error:
            message = f"A matrix product on {trial.name} failed: {trial.blas_error}"
            yield _Finding(_effect_of_failing(trial.name, facts), "blas-fails", message, _REPORT)


def _effect_of_failing(device: str, facts: Facts) -> _Effect:
    return "breaks" if facts.default_device in (device, None) else "hinders"


def _amd_failures(facts: Facts, explained: bool) -> Iterator[_Finding]:
    """The failures for which no cause was found."""
    logs = "AMD_LOG_LEVEL=3 makes HIP say more, and `sudo dmesg | grep amdgpu` the driver."
    if facts.amd_gpu_present and not facts.hip.gpus and not explained:
        message = f"HIP does not start: {facts.hip.error}"
        fix = f"{logs} If the GPU is newer than ROCm: " + _install_rocm(facts, "a newer ROCm")
        yield _Finding("can block", "hip-fails", message, fix)
    for gpu in facts.hip.gpus:
        if gpu.error and facts.libraries["hiprtc"].loads and not facts.compile_errors.get(gpu.arch):
            effect: _Effect = "breaks" if gpu.name == facts.default_device else "can block"
            message = f"{gpu.name} cannot run a kernel: {gpu.error}"
            yield _Finding(effect, "device-fails", message, f"{logs} {_REPORT}")


def _other_devices(facts: Facts) -> Iterator[_Finding]:
    cuda_fix = "The cuda device needs NVIDIA's driver and\n  pip install 'rocarray[cuda]'"
    if facts.cuda.error and any(card.vendor == "nvidia" for card in facts.machine.cards):
        message = f"There is an NVIDIA GPU, but no cuda device: {facts.cuda.error}"
        yield _Finding("harmless", "no-cuda", message, cuda_fix)
    cpu_fix = (
        "The cpu device needs a C++ compiler. Install g++ or clang++, name one in CXX, or\n"
        "  pip install 'rocarray[cpu]'"
    )
    for trial in (*facts.cuda.gpus, facts.cpu):
        if trial.error:
            message = f"{trial.name} cannot run a kernel: {trial.error}"
            fix = cpu_fix if trial is facts.cpu else cuda_fix
            yield _Finding(_effect_of_failing(trial.name, facts), "device-fails", message, fix)
    if facts.default_error:
        fix = "Fix the other problems first."
        if facts.machine.environment.get("ROCARRAY_DEVICE"):
            fix = "Name a device that works, or let rocarray choose:\n  unset ROCARRAY_DEVICE"
        message = f"rocarray has no default device: {facts.default_error}"
        yield _Finding("breaks", "no-default-device", message, fix)
