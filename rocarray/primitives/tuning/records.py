"""What timing has found, on disk beside the compiled kernels.

Each finding is a file of its own, so processes that write at once lose nothing. Its name holds the
card and the question, and the cache's digest ties the contents to that name. So a file that is
damaged, or was made for anything else, counts as absent. The cache never prunes these files.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from rocarray import interrupts
from rocarray._version import __version__
from rocarray.backends import disk_cache
from rocarray.runtime.device import Device

_SUFFIX = ".tuning"


def can_time(device: Device) -> bool:
    return device.kind != "cpu" and not device.plans_only


def _card(device: Device) -> str:
    """All that a finding depends on. The compiler's identity has the chip and ROCm's version."""
    backend = device.backend
    return f"{backend.model}, {backend.compute_units}, {backend.compiler.identity}, {__version__}"


def _label(device: Device) -> str:
    return disk_cache.file_name(device.arch, _card(device), "")


def _name(device: Device, question: str) -> str:
    return disk_cache.file_name(_label(device), question, _SUFFIX)


def _load(name: str) -> dict[str, Any]:
    try:
        record = json.loads(disk_cache.read(name) or b"{}")
    except ValueError as error:
        interrupts.pass_on(error)
        return {}
    return record if isinstance(record, dict) else {}


def read(device: Device, question: str) -> list[Any] | None:
    """The answer that was kept, if any."""
    answer = _load(_name(device, question)).get("answer")
    return answer if isinstance(answer, list) else None


def write(device: Device, question: str, answer: list[Any], seconds: dict[str, float]) -> None:
    """Keep an answer if the folder allows it. The rest is for a person who opens the file."""
    record = {"card": _card(device), "question": question, "answer": answer, "seconds": seconds}
    disk_cache.write(_name(device, question), f"{json.dumps(record)}\n".encode())


def _files(device: Device) -> list[Path]:
    folder = disk_cache.folder()
    return sorted(folder.glob(f"{_label(device)}-*{_SUFFIX}")) if folder else []


def findings(device: Device) -> list[dict[str, Any]]:
    """All that is kept for this card."""
    return [record for path in _files(device) if (record := _load(path.name))]


def forget(device: Device) -> None:
    for path in _files(device):
        path.unlink(missing_ok=True)
