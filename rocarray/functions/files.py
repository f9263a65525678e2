"""NumPy's .npy and .npz files. Nothing is ever pickled or unpickled."""

from __future__ import annotations

import contextlib
import errno
import io
import math
import os
import traceback
from collections.abc import Iterator, Mapping
from typing import IO, Any, Self, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from rocarray import interrupts
from rocarray.backends import atomic_file
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.transfer import upload
from rocarray.functions.arguments import host_array
from rocarray.ir import dtypes
from rocarray.runtime.device import Device, DeviceLike

__all__ = ["load", "save", "savez", "savez_compressed"]

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

_NPY, _ZIPS = b"\x93NUMPY", (b"PK\x03\x04", b"PK\x05\x06")
#: NumPy refuses headers of more than 10,000 characters.
_MAX_HEADER_BYTES = 1 << 14
#: The modules that make sense of a file's bytes.
_PARSERS = ("rocarray", "numpy", "zipfile", "ast", "tokenize", "re", "encodings")


def _for_file(operation: str, array: ArrayLike) -> npt.NDArray[Any]:
    host = array.get() if isinstance(array, ROCArray) else host_array(operation, array)
    if dtypes.is_bfloat16(dtypes.as_dtype(operation, host.dtype)):
        raise TypeError(
            f"{operation}: NumPy's format has no bfloat16; convert to float32, which holds every "
            "value, or use rocarray.nn.save"
        )
    return host


def _write(operation: str, file: Any, ending: str, fill: atomic_file.Fill) -> None:
    if hasattr(file, "write"):
        atomic_file.write_open(file, fill)
    elif isinstance(file, (str, bytes, os.PathLike)):
        atomic_file.write(operation, os.fsdecode(file).removesuffix(ending) + ending, fill)
    else:
        raise TypeError(
            f"{operation}: the first argument must be a path or an open file, not "
            f"{type(file).__name__}; the arrays come after it"
        )


def save(file: File, arr: ArrayLike, allow_pickle: bool = False) -> None:
    """Write an array as a .npy file. A path gets that ending if it lacks it.

    The file at a path is replaced in one step, so a save that fails leaves the old one whole.
    """
    host = _for_file("save", arr)
    _write("save", file, ".npy", lambda stream: np.save(stream, host, allow_pickle=False))


def _members(operation: str, unnamed: tuple[ArrayLike, ...], named: dict[str, Any]) -> Any:
    """All are fetched and checked before the file is touched."""
    numbered = {f"arr_{place}": array for place, array in enumerate(unnamed)}
    if both := sorted(numbered.keys() & named.keys()):
        raise ValueError(
            f"{operation}: {both[0]} is already the name of an array without a keyword"
        )
    return {name: _for_file(operation, array) for name, array in (numbered | named).items()}


def savez(file: File, *args: ArrayLike, allow_pickle: bool = False, **kwds: ArrayLike) -> None:
    """Write arrays as a .npz file, under their keywords or as arr_0, arr_1, ..."""
    members = _members("savez", args, kwds)
    _write("savez", file, ".npz", lambda stream: np.savez(stream, **members))


def savez_compressed(
    file: File, *args: ArrayLike, allow_pickle: bool = False, **kwds: ArrayLike
) -> None:
    """`savez`, with compression."""
    members = _members("savez_compressed", args, kwds)
    _write("savez_compressed", file, ".npz", lambda stream: np.savez_compressed(stream, **members))


@contextlib.contextmanager
def _naming_damage(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        interrupts.pass_on(error)
        if not _is_damage(error):
            raise
        if "allow_pickle" in str(error) and "max_header_size" not in str(error):
            raise ValueError(
                f"load: {source} holds pickled Python objects, which can run code and are never "
                "loaded; if you trust the file, read it with numpy.load and convert its numbers"
            ) from None
        raise ValueError(f"load: {source} is damaged or cut short: {error!s:.300}") from None


def _is_damage(error: Exception) -> bool:
    """Whether a file's contents caused it, and not the machine or a signal's handler.

    For damage, the parsers raise a dozen common classes, so only the place can tell.
    """
    if isinstance(error, (MemoryError, Warning)):
        return False
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a wild offset
        return False
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    return innermost.f_globals.get("__name__", "").partition(".")[0] in _PARSERS


def _check_size(stream: IO[bytes], nbytes: int) -> None:
    """NumPy allocates all that a header claims before it reads any of it."""
    formats, start = np.lib.format, io.BytesIO(stream.read(_MAX_HEADER_BYTES))
    is_first = formats.read_magic(start) == (1, 0)
    read_header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    shape, _, dtype = read_header(start)
    if not all(0 <= extent < 2**63 for extent in shape):
        raise ValueError(f"its header gives the shape {shape}")
    needed, left = math.prod(shape) * dtype.itemsize, nbytes - start.tell()
    if needed > left and not dtype.hasobject:
        raise ValueError(f"{dtype} of shape {shape} needs {needed:,} bytes, and {left:,} are there")


def _read_npy(file: File) -> Any:
    with contextlib.ExitStack() as stack:
        is_path = isinstance(file, (str, bytes, os.PathLike))
        stream = stack.enter_context(open(cast(Any, file), "rb")) if is_path else cast(Any, file)
        start, end = stream.tell(), stream.seek(0, os.SEEK_END)
        stream.seek(start)
        _check_size(stream, end - start)
        stream.seek(start)
        return np.load(stream, allow_pickle=False)


class NpzFile(Mapping[str, ROCArray]):
    """The arrays of a .npz file, each read when it is asked for. Close it, or use `with`."""

    def __init__(self, archive: Any, source: str, device: Device) -> None:
        self._archive, self._source, self._device = archive, source, device
        self.files: list[str] = archive.files

    def __getitem__(self, name: str) -> ROCArray:
        source = f"{name!r} in {self._source}"
        if name not in self._archive:
            raise KeyError(f"load: there is no {source}, which holds {self.files}")
        if self._archive.zip is None:
            raise ValueError(f"load: {self._source} is closed; read {name!r} inside the with block")
        with _naming_damage(source):
            members = self._archive.zip
            member = members.getinfo(name if name in members.NameToInfo else f"{name}.npy")
            with members.open(member) as stream:
                if stream.peek(len(_NPY)).startswith(_NPY):
                    _check_size(stream, member.file_size)
            host = self._archive[name]
        if not isinstance(host, np.ndarray):
            raise ValueError(f"load: {source} is not an array in NumPy's format")
        return upload(f"load of {source}", host, self._device)

    def __contains__(self, name: object) -> bool:
        return name in self._archive

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"NpzFile {self._source} with keys: {', '.join(self.files)}"

    def close(self) -> None:
        self._archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_failure: object) -> None:
        self.close()


def _first_bytes(file: File) -> bytes:
    if isinstance(file, (str, bytes, os.PathLike)):
        with open(file, "rb") as opened:
            return opened.read(len(_NPY))
    start = file.read(len(_NPY))
    if not isinstance(start, bytes):
        raise TypeError('load: the file is open as text; open it with "rb"')
    file.seek(-len(start), os.SEEK_CUR)
    return start


def load(
    file: File,
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
    *,
    device: DeviceLike = None,
) -> Any:
    """The ROCArray in a .npy file, or a mapping from names to those in a .npz file.

    The data is copied to `device`. Pickled objects are refused, whatever `allow_pickle` says.
    """
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(
            f"load: mmap_mode={mmap_mode!r} would write to the file, but the array is a copy; "
            "change it and call save"
        )
    place, start = Device(device), _first_bytes(file)
    is_path = isinstance(file, (str, bytes, os.PathLike))
    source = repr(str(file if is_path else getattr(file, "name", "the file")))
    if not start.startswith((_NPY, *_ZIPS)):
        found = f"starts with {start!r}" if start else "is empty"
        raise ValueError(
            f"load: {source} {found}, so it is not a .npy or .npz file; pickles are never loaded, "
            "and rocarray.nn.load reads safetensors and GGUF"
        )
    with _naming_damage(source):
        if start != _NPY:
            return NpzFile(np.lib.npyio.NpzFile(cast(Any, file), allow_pickle=False), source, place)
        host = _read_npy(file)
    return upload(f"load of {source}", host, place)
