"""What the doctor finds, as plain data. `machine` and `probe` fill it in; `problems` judges it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

#: "denied" is the file's own permissions; "blocked" is a container's or a job's device rules.
Access = Literal["ok", "missing", "denied", "blocked", "broken"]


@dataclass
class DeviceFile:
    """`/dev/kfd` or a render node, and what opening it for reading and writing gave."""

    path: str
    access: Access = "missing"
    error: str | None = None
    #: The number of the group that owns it.
    gid: int | None = None
    #: That group's name, if it has one here and is not somebody's personal group.
    group: str | None = None
    #: Whether the user has been added to that group since this login began.
    joined_since_login: bool = False


@dataclass
class Card:
    """A GPU on the PCI bus."""

    vendor: Literal["amd", "nvidia"]
    address: str
    device_id: str
    #: The kernel driver that is bound to it.
    driver: str | None


@dataclass
class Node:
    """A GPU in the kernel driver's compute topology."""

    #: None where the kernel is too old to say.
    arch: str | None
    compute_units: int
    render: DeviceFile


@dataclass
class Machine:
    """What files and variables say, with no vendor library loaded."""

    system: str = "Linux"
    processor: str = "x86_64"
    distribution: str = ""
    kernel: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    container: bool = False
    wsl: bool = False
    #: Whether Windows seems to have an AMD GPU.
    wsl_amd_gpu: bool = False
    #: Under WSL, the likeliest reason should HIP find no GPU, and its fix.
    wsl_lack: tuple[str, str] | None = None
    driver_loaded: bool = False
    #: Only AMD's own build of the driver, amdgpu-dkms, has a version.
    driver_version: str | None = None
    #: The file that keeps the driver from loading.
    driver_disabled_by: str | None = None
    cards: list[Card] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    kfd: DeviceFile = field(default_factory=lambda: DeviceFile("/dev/kfd"))
    #: The folders in /opt that hold a HIP runtime.
    installations: list[str] = field(default_factory=list)
    #: Only the variables that steer ROCm or rocarray.
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Library:
    """One ROCm library. With neither `path` nor `error`, it is not installed."""

    #: As in `lib<name>.so`.
    name: str
    #: The file, with links followed.
    path: str | None = None
    #: Why it does not load.
    error: str | None = None
    #: Whether `error` is that it is from another release than the runtime. It then names the fix.
    is_foreign: bool = False
    #: A libstdc++ on this machine that has the version that `error` asks for.
    newer_libstdcxx: str | None = None

    @property
    def loads(self) -> bool:
        return self.path is not None and self.error is None


@dataclass
class Rocm:
    """The installation that rocarray loads."""

    folder: str
    hip_version: str
    #: ROCm's own number, where the installation states it. From ROCm 10 on it is not HIP's.
    release: str | None = None
    #: Why it is this one.
    reason: str = ""


@dataclass
class Trial:
    """A device, and what came of using it."""

    name: str
    model: str = ""
    #: The chip as the runtime names it, which HSA_OVERRIDE_GFX_VERSION changes.
    arch: str = ""
    compute_units: int = 0
    memory_bytes: int = 0
    integrated: bool = False
    compiler: str | None = None
    #: Why it did not run a small kernel, or ran it wrongly.
    error: str | None = None
    #: Whether rocBLAS ships kernels for the chip; None if that could not be asked.
    rocblas_kernels: bool | None = None
    #: The vendor's BLAS that matmul uses on it.
    blas: str | None = None
    #: Why a small product through that BLAS failed.
    blas_error: str | None = None


@dataclass
class Vendor:
    """The GPUs that HIP or CUDA lists."""

    gpus: list[Trial] = field(default_factory=list)
    #: Why the runtime lists none.
    error: str | None = None


@dataclass
class Facts:
    machine: Machine = field(default_factory=Machine)
    #: Why hip-python cannot be imported.
    bindings_error: str | None = None
    libraries: dict[str, Library] = field(default_factory=dict)
    rocm: Rocm | None = None
    #: For PyTorch and CuPy, the HIP runtime that each would load, where that is not ours.
    other_runtimes: dict[str, str] = field(default_factory=dict)
    #: For each chip that hiprtc was tried for, why it failed, or None.
    compile_errors: dict[str, str | None] = field(default_factory=dict)
    hip: Vendor = field(default_factory=Vendor)
    cuda: Vendor = field(default_factory=Vendor)
    cpu: Trial = field(default_factory=lambda: Trial("cpu"))
    #: Where rocarray puts new arrays, or why it has nowhere to.
    default_device: str | None = None
    default_error: str | None = None

    @property
    def trials(self) -> list[Trial]:
        return [*self.hip.gpus, *self.cuda.gpus, self.cpu]

    @property
    def amd_gpu_present(self) -> bool:
        on_the_bus = any(card.vendor == "amd" for card in self.machine.cards)
        return on_the_bus or bool(self.machine.nodes or self.machine.wsl_amd_gpu or self.hip.gpus)

    @property
    def amd_gpu_usable(self) -> bool:
        return any(gpu.error is None for gpu in self.hip.gpus)

    @property
    def chips(self) -> list[str]:
        """The AMD chips that kernels would be built for: HIP's word, else the driver's."""
        real = [node.arch for node in self.machine.nodes if node.arch]
        return list(dict.fromkeys([gpu.arch for gpu in self.hip.gpus] or real))


#: The libraries that the doctor looks for, with AMD's names for them.
LIBRARIES = {
    "amdhip64": "HIP runtime",
    "hiprtc": "hiprtc",
    "hipblas": "hipBLAS",
    "rocblas": "rocBLAS",
    "hipsolver": "hipSOLVER",
    "hipfft": "hipFFT",
    "MIOpen": "MIOpen",
}
