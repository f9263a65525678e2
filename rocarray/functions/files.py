"""Writing NumPy's files, and reading .npy and .npz. Nothing is ever pickled or unpickled."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any, Self, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from rocarray import interrupts
from rocarray.backends import atomic_file
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.transfer import upload
from rocarray.functions.arguments import host_array
from rocarray.functions.attributes import require_own_bytes
from rocarray.ir import dtypes
from rocarray.runtime.device import Device, DeviceLike

__all__ = ["load", "save", "savetxt", "savez", "savez_compressed"]

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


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


def savetxt(fname: File | IO[str], X: ArrayLike, *args: Any, **kwargs: Any) -> None:
    """Write a vector or a matrix as text, by `numpy.savetxt` and with its options."""
    host = X.get() if isinstance(X, ROCArray) else np.asarray(X)
    np.savetxt(
        fname, host.astype(np.float32) if dtypes.is_bfloat16(host.dtype) else host, *args, **kwargs
    )


def tofile(x: ROCArray, file: File, sep: str, format: str) -> None:
    """`x.tofile(...)`."""
    if not sep:
        require_own_bytes("tofile", x)
    x.get().tofile(file, sep, format)


@contextlib.contextmanager
def _naming(source: str, *, is_path: bool) -> Iterator[None]:
    """Adds the file to NumPy's error. That of an open file may be the program's, so it is kept."""
    try:
        with np.errstate(invalid="ignore"):  # NumPy multiplies a wild shape before refusing it
            yield
    except Exception as error:
        interrupts.pass_on(error)
        if isinstance(error, ValueError) and "allow_pickle" in str(error):
            raise ValueError(
                f"load: {source} is not an array of numbers in NumPy's format; pickled objects can "
                "run code and are never loaded, and rocarray.nn.load reads safetensors and GGUF"
            ) from None
        if not is_path or isinstance(error, Warning):
            error.add_note(f"while rocarray.load read {source}")
            raise
        kind = MemoryError if isinstance(error, MemoryError) else ValueError
        raise kind(f"load: cannot read {source}: {error!s:.300}") from None


class NpzFile(Mapping[str, ROCArray]):
    """The arrays of a .npz file, each read when it is asked for. Close it, or use `with`."""

    def __init__(self, archive: Any, source: str, device: Device, *, is_path: bool) -> None:
        self._archive, self._source, self._device = archive, source, device
        self._is_path = is_path
        self.files: list[str] = archive.files

    def __getitem__(self, name: str) -> ROCArray:
        source = f"{name!r} in {self._source}"
        if name not in self._archive:
            raise KeyError(f"load: there is no {source}, which holds {self.files}")
        if self._archive.zip is None:
            raise ValueError(f"load: {self._source} is closed; read {name!r} inside the with block")
        with _naming(source, is_path=self._is_path):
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
    if isinstance(file, io.TextIOBase):
        raise TypeError('load: the file is open as text; open it with "rb"')
    place, is_path = Device(device), isinstance(file, (str, bytes, os.PathLike))
    source = repr(str(file if is_path else getattr(file, "name", "the file")))
    with contextlib.ExitStack() as stack:
        # NumPy would leave a damaged .npz file open.
        stream = stack.enter_context(open(cast(Any, file), "rb")) if is_path else file
        with _naming(source, is_path=is_path):
            found = np.load(stream, allow_pickle=False)
        if isinstance(found, np.ndarray):
            return upload(f"load of {source}", found, place)
        if is_path:
            found.fid = stream  # which it closes
            stack.pop_all()
        return NpzFile(found, source, place, is_path=is_path)
