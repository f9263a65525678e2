"""What a shared library asks of the system's loader, read without loading it."""

from __future__ import annotations

import mmap
import os
import struct
from pathlib import Path
from typing import NamedTuple

from rocarray import interrupts

_LITTLE_ENDIAN_64 = b"\x7fELF\x02\x01"
_LOAD, _DYNAMIC = 1, 2
_NEEDED, _STRINGS, _SONAME, _RPATH, _RUNPATH = 1, 5, 14, 15, 29


class Links(NamedTuple):
    #: The name by which the loader knows it once it is loaded, whatever its file is called.
    soname: str = ""
    needed: tuple[str, ...] = ()
    #: The folders that are searched before LD_LIBRARY_PATH, and those after it.
    rpath: tuple[Path, ...] = ()
    runpath: tuple[Path, ...] = ()


def links(path: Path) -> Links:
    """Nothing for a file that is absent or damaged: loading it says what is wrong."""
    with (
        interrupts.suppress(OSError, ValueError, OverflowError, struct.error, StopIteration),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image,
    ):
        if image[:6] == _LITTLE_ENDIAN_64:
            return _parse(image, str(path.parent))
    return Links()


def _parse(image: mmap.mmap, origin: str) -> Links:
    first, step, count = struct.unpack_from("<32xQ14xHH", image)
    # Each is a type, an offset in the file, an address and a size.
    segments = [struct.unpack_from("<I4xQQ8xQ", image, first + n * step) for n in range(count)]
    table = next(image[at : at + size] for kind, at, _, size in segments if kind == _DYNAMIC)
    entries = list(struct.iter_unpack("<qQ", table))
    address = next(value for tag, value in entries if tag == _STRINGS)
    strings = next(
        at + address - start
        for kind, at, start, size in segments
        if kind == _LOAD and start <= address < start + size
    )

    def texts(wanted: int) -> list[str]:
        starts = (strings + value for tag, value in entries if tag == wanted)
        return [os.fsdecode(image[start : image.find(b"\0", start)]) for start in starts]

    def folders(tag: int) -> tuple[Path, ...]:
        joined = ":".join(texts(tag)).replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
        return tuple(Path(os.path.normpath(each)) for each in joined.split(":") if each)

    return Links("".join(texts(_SONAME)), tuple(texts(_NEEDED)), folders(_RPATH), folders(_RUNPATH))
