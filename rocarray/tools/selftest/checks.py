"""What the selftest checks, and how one check runs. The functions here run in a `Worker`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, cast

from rocarray.backends.base import Backend
from rocarray.backends.errors import DeviceUnavailableError
from rocarray.ir import dtypes
from rocarray.ir.kernel import Kernel
from rocarray.primitives.matmul import multiply
from rocarray.runtime.device import Device
from rocarray.runtime.machine import profile
from rocarray.tools import catalogue
from rocarray.tools.case import Case, Data

Group = Literal["copies", "kernels", "vendor BLAS"]

_M, _N, _K = 67, 45, 72
_PRODUCTS: dict[str, tuple[tuple[int, ...], tuple[int, ...], Callable[..., Any]]] = {
    "as stored": ((_M, _K), (_K, _N), lambda a, b: (a, b)),
    "left transposed": ((_K, _M), (_K, _N), lambda a, b: (a.T, b)),
    "right transposed": ((_M, _K), (_N, _K), lambda a, b: (a, b.T)),
    "padded rows": ((_M, _K + 5), (_K, _N + 3), lambda a, b: (a[:, :_K], b[:, :_N])),
    "batched": ((3, _M, _K), (3, _K, _N), lambda a, b: (a, b)),
    "one matrix for a batch": ((_M, _K), (3, _N, _K), lambda a, b: (a, b.mT)),
}


class Check(NamedTuple):
    group: Group
    name: str


def _copies() -> Iterator[Case]:
    # The runtime stages small and large copies differently.
    for nbytes in (1, 4099, (32 << 20) + 3):
        data = (Data((nbytes,), dtypes.uint8, 0, 256),)
        yield Case(f"{nbytes} bytes to the device and back", data, lambda xp, a: a)
        yield Case(f"{nbytes} bytes within the device", data, lambda xp, a: a.copy())
    words = (Data((1 << 20,), dtypes.int32, -1000, 1000),)
    yield Case("from the middle of an array", words, lambda xp, a: a[1001:-7])
    yield Case("after queued work", words, lambda xp, a: sum([a] * 100, a))


def _products() -> Iterator[Case]:
    for dtype in dtypes.ALL:
        if dtypes.kind(dtype) in "fc":
            for layout, (left, right, views) in _PRODUCTS.items():
                yield Case(
                    f"{dtype} product, {layout}",
                    (Data(left, dtype, -1, 1), Data(right, dtype, -1, 1)),
                    lambda _, a, b, views=views: multiply(*views(a, b), prefer="blas"),
                    lambda np, a, b, views=views: np.matmul(*views(a, b)),
                    tolerance=1 if dtype in dtypes.HALVES else 16,
                    scale=math.sqrt(_K),
                )


@functools.cache
def cases() -> dict[Check, Case]:
    """Copies come first, because all else rests on them."""
    groups: dict[Group, list[Case]] = {
        "copies": list(_copies()),
        "kernels": [case for case in catalogue.all_cases() if not case.compile_only],
        "vendor BLAS": list(_products()),
    }
    return {Check(group, case.name): case for group, members in groups.items() for case in members}


class _WithoutBlas:
    """A back end that owns up to no BLAS, so that a product takes rocarray's own kernels."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def blas(self) -> None:
        return None


@functools.lru_cache(maxsize=1)
def _own_kernels_only(name: str) -> Device:
    """The device, launching just what the catalogue plans for it."""
    return Device.over(name, cast(Backend, _WithoutBlas(Device(name).backend)))


def describe(name: str | None) -> dict[str, Any]:
    """Open the device, or the default one."""
    device = Device(name)
    return {
        "name": device.name,
        "model": device.model,
        "arch": device.arch,
        "wave_size": device.wave_size,
        "compiler": device.backend.compiler.identity.splitlines()[0],
    }


def kernels_of(name: str, check: Check) -> list[Kernel]:
    if check.group == "vendor BLAS":
        return []
    return [entry.kernel for entry in catalogue.entries(Device(name).target, [cases()[check]])]


def load(name: str, kernels: list[Kernel]) -> None:
    _own_kernels_only(name).kernels.load_together(kernels)


def run(name: str, check: Check) -> float | None:
    """The worst error over what is allowed; None if the device lacks a library for this check."""
    case = cases()[check]
    if check.group != "vendor BLAS":
        device = _own_kernels_only(name)
        try:
            error = case.check(device)
        except DeviceUnavailableError:  # the device is open, so this is its solver or its FFT
            return None
        device.synchronize()  # so that a late fault is this check's, and not the next one's
        return error
    device = Device(name)
    blas = device.backend.blas()
    if blas is None or not blas.supports(case.inputs[0].dtype):
        return None
    with profile() as seen:
        error = case.check(device)
    if not any(launch.name.startswith(blas.name) for launch in seen.launches):
        raise RuntimeError(f"the product did not go through {blas.name}")
    return error
