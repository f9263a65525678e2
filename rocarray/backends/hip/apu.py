"""The memory of a GPU that shares the processor's, such as a Ryzen AI MAX or an MI300A.

hipMalloc draws on one pool: what the firmware has set aside, or what the kernel lets the driver
map, which by default is only part of RAM. Page-locked memory of the host is the same RAM, and
neither limit applies to it. So arrays go there once the pool is full.
"""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from rocarray.backends.hip import system

#: Page-locked memory cannot be swapped, so this part of RAM is left to everything else.
_RESERVED_SHARE = 16
_LEAST_RESERVED = 2 << 30


class SharedMemory:
    """One such GPU's sizes, in bytes."""

    def __init__(self, arch: str, pci_address: str, pool_bytes: int) -> None:
        sizes = _sizes("proc/meminfo")
        self._reserved = max(sizes.get("MemTotal", 0) // _RESERVED_SHARE, _LEAST_RESERVED)
        self._pool_bytes = pool_bytes
        set_aside = _number(f"sys/bus/pci/devices/{pci_address}/mem_info_vram_total") or 0
        #: Whether the pool lies outside the RAM that Linux counts. An MI300A sets nothing aside.
        self._is_apart = pool_bytes <= set_aside and not arch.startswith("gfx94")
        # Each MI300A of a machine is a NUMA node.
        nodes = len(system.listing(system.ROOT / "sys/devices/system/node", "node")) or 1
        self._share = max(sizes.get("MemTotal", 0) - self._reserved, 0) // nodes
        self.total = pool_bytes + self._share if self._is_apart else max(pool_bytes, self._share)

    def spare(self) -> int:
        """What can be locked now without bringing on the out-of-memory killer."""
        available = _sizes("proc/meminfo").get("MemAvailable", 0) - self._reserved
        return max(min(available, self._share, *_room_in_control_groups()), 0)

    def free(self, in_pool: int) -> int:
        in_pool = min(in_pool, self._pool_bytes)  # HIP can report more than its total
        return in_pool + self.spare() if self._is_apart else max(in_pool, self.spare())


def _room_in_control_groups() -> list[int]:
    """Under each limit of a container or a job, less what cannot be dropped, and a margin."""
    own = re.search(r"(?m)^0::/(.*)$", system.read(system.ROOT / "proc/self/cgroup"))
    group, rooms = PurePosixPath(own[1] if own else ""), []
    for each in (group, *group.parents):
        if (limit := _number(f"sys/fs/cgroup/{each}/memory.max")) is not None:
            used = _sizes(f"sys/fs/cgroup/{each}/memory.stat")
            kept = used.get("anon", 0) + used.get("shmem", 0)
            rooms.append(limit - limit // _RESERVED_SHARE - kept)
    return rooms


def _number(file: str) -> int | None:
    text = system.read(system.ROOT / file)
    return int(text) if text.isdecimal() else None


def _sizes(file: str) -> dict[str, int]:
    lines = re.findall(r"(?m)^(\w+):? +([0-9]+)( kB)?$", system.read(system.ROOT / file))
    return {name: int(number) << (10 if unit else 0) for name, number, unit in lines}
