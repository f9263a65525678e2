"""The cpu device's two checking modes: sanitized kernels, and a shuffled order of work."""

from __future__ import annotations

import functools
import os
import re

#: Without -flto, a template's shared memory would get no red zone. With any optimization,
#: instrumented kernels take several times as long to compile.
SANITIZER_OPTIONS = (
    *("-O0", "-g1", "-flto", "-flto-partition=none", "-DRA_SANITIZE=1"),
    "-fno-sanitize-recover=all",
    "-fsanitize=address,undefined,bounds-strict,float-cast-overflow",
)


@functools.cache
def sanitizing() -> bool:
    """Whether kernels are built with AddressSanitizer and UBSan."""
    value = os.environ.get("ROCARRAY_SANITIZE") or "0"
    if value not in ("0", "1"):
        raise ValueError(f"ROCARRAY_SANITIZE must be 0 or 1, not {value!r}")
    return value == "1"


@functools.cache
def shuffle_seed() -> int:
    """What decides the order of blocks, waves and lanes; 0 for the usual one."""
    value = os.environ.get("ROCARRAY_SHUFFLE") or "0"
    if not re.fullmatch(r"[0-9]{1,18}", value):
        raise ValueError(
            f"ROCARRAY_SHUFFLE must be a seed of up to 18 digits, or 0 for none, not {value!r}"
        )
    return int(value)
