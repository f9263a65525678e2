"""How the kinds of device differ, where code outside the back ends has to know."""

from __future__ import annotations

import re
from typing import NamedTuple


class Kind(NamedTuple):
    #: DLPack's number for its memory.
    dlpack_type: int
    #: DLPack's numbers for other memory that it can use: pinned for the host, managed for a GPU.
    other_dlpack_types: tuple[int, ...] = ()
    #: What the array API standard calls its default stream, and the numbers that it forbids.
    default_stream: int | None = None
    forbidden_streams: tuple[int, ...] = ()
    #: The variables that choose which GPUs a process sees. The first that is set counts.
    visibility_variables: tuple[str, ...] = ()
    #: Whether waiting for one device spoils the captures on all the others of its kind.
    wait_spoils_all_captures: bool = False


KINDS = {
    "hip": Kind(
        dlpack_type=10,
        default_stream=0,
        forbidden_streams=(1, 2),
        visibility_variables=("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
        wait_spoils_all_captures=True,
    ),
    "cuda": Kind(
        dlpack_type=2,
        other_dlpack_types=(13,),
        default_stream=1,
        forbidden_streams=(0,),
        visibility_variables=("CUDA_VISIBLE_DEVICES",),
    ),
    "cpu": Kind(dlpack_type=1, other_dlpack_types=(3, 11)),
}
#: The kind of AMD's GPUs.
AMD = "hip"
#: In the order in which a default device is sought.
GPU_KINDS = (AMD, "cuda")


class Name(NamedTuple):
    """A device's name, taken apart."""

    kind: str
    number: int
    #: The chip that a cpu device emulates.
    arch: str | None

    def __str__(self) -> str:
        if self.kind != "cpu":
            return f"{self.kind}:{self.number}"
        return f"cpu:{self.arch}" if self.arch else "cpu"


def parse_name(name: str) -> Name:
    parts = re.fullmatch(r"(hip|cuda)(?::0*([0-9]{1,9}))?|cpu(?::0|:(gfx\w+(?:-strict)?))?", name)
    if not parts:
        raise ValueError(
            f"{name!r} is not a device name; use 'hip:0', 'cuda:0', 'cpu' or 'cpu:gfx942'"
        )
    return Name(parts[1] or "cpu", int(parts[2] or 0), parts[3])
