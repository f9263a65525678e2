"""Compiled binaries on disk, shared by one user's processes.

A file is the binary followed by the SHA-256 of its name and the binary, which ELF readers ignore.
Files appear by renaming, and one that is damaged anyway counts as absent. The binaries are code
that we run, so none is read from where another user could have put it. A folder that cannot be
used only costs time.
"""

from __future__ import annotations

import contextlib
import functools
import grp
import hashlib
import os
import pwd
import re
import shlex
import stat
import time
import warnings
from pathlib import Path

from rocarray import interrupts
from rocarray.backends import atomic_file

MAX_BYTES = 1 << 30
#: A process prunes at its first write, and again after each such part of MAX_BYTES.
_PRUNE_EVERY = 32
_DIGEST_BYTES = 32
# Pruning deletes only what has these forms, since the folder may be one of the user's own.
_OUR_FILES = re.compile(r"\w+-[0-9a-f]{24}\.(hsaco|cubin|so)")
#: After this long, the process that was writing a partial file must have been killed.
_ABANDONED_SECONDS = 3600

_bytes_until_pruning = 0


def folder() -> Path | None:
    """`$ROCARRAY_CACHE_DIR`, else `rocarray` in the user's cache folder; None without a home."""
    if chosen := os.environ.get("ROCARRAY_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    if os.path.isabs(caches := os.environ.get("XDG_CACHE_HOME", "")):
        return Path(caches, "rocarray")
    home = os.path.expanduser("~")
    return Path(home, ".cache", "rocarray") if os.path.isabs(home) and os.path.isdir(home) else None


def file_name(label: str, key: str, suffix: str) -> str:
    """The name for a binary. `key` must hold everything that shapes it."""
    return f"{label}-{hashlib.sha256(key.encode()).hexdigest()[:24]}{suffix}"


def is_private(status: os.stat_result) -> bool:
    """Whether only this user and root can change a file or folder."""
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & stat.S_IWOTH:
        return False
    return not status.st_mode & stat.S_IWGRP or _is_own_group(status.st_gid)


@functools.lru_cache(maxsize=16)
def _is_own_group(number: int) -> bool:
    """Whether it is this user's alone. Systems that give each user one let it write by default."""
    try:
        group, user = grp.getgrgid(number), pwd.getpwuid(os.geteuid())
    except KeyError:
        return False
    return group.gr_name == user.pw_name and set(group.gr_mem) <= {user.pw_name}


@functools.lru_cache(maxsize=16)
def _warn_once(directory: Path) -> None:
    warnings.warn(
        f"rocarray does not use the kernel cache {directory}, because another user can write to "
        f"it; kernels are compiled anew. Run `chmod go-w {shlex.quote(str(directory))}` if it is "
        "yours, or name another folder in ROCARRAY_CACHE_DIR.",
        RuntimeWarning,
        stacklevel=1,
    )


def _digest(name: str, binary: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\0" + binary).digest()


def read(name: str, directory: Path | None = None) -> bytes | None:
    """The binary, or None if it is absent, damaged or not private."""
    # Like `write`, it ignores every OSError, and a timeout's exception is one.
    return interrupts.run_whole(lambda: _read(name, directory))


def _read(name: str, directory: Path | None) -> bytes | None:
    if (directory := directory or folder()) is None:
        return None
    # What is checked is what was opened, so that nobody can swap a path in between.
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        opened.callback(os.close, place := os.open(directory, os.O_RDONLY | os.O_DIRECTORY))
        if not is_private(os.fstat(place)):
            _warn_once(directory)
            return None
        opened.callback(os.close, file := os.open(name, os.O_RDONLY | os.O_NONBLOCK, dir_fd=place))
        status = os.fstat(file)
        if is_private(status) and status.st_size <= MAX_BYTES:
            stored = os.read(file, status.st_size)
            binary, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
            return binary if _digest(name, binary) == digest else None
    return None


def store(directory: Path, name: str, binary: bytes, *, shared: bool = False) -> None:
    """Write one file atomically, for other users to read too if `shared`. Raises OSError."""
    directory.mkdir(0o755 if shared else 0o700, parents=True, exist_ok=True)
    if not is_private(directory.stat()):
        raise PermissionError(
            f"another user can write to {directory}, so kernels there would not be loaded. Run "
            f"`chmod go-w {shlex.quote(str(directory))}`, or name a folder of your own."
        )

    def fill(stream: atomic_file.Stream) -> None:
        os.fchmod(stream.fileno(), 0o644 if shared else 0o600)  # whatever the umask
        stream.write(binary + _digest(name, binary))

    # There is no wait for the disk, since the digest shows what a crash has damaged.
    atomic_file.replace(directory / name, fill, 0o600)


def write(name: str, binary: bytes) -> None:
    """Add to the cache if that is possible."""
    interrupts.run_whole(lambda: _write(name, binary))


def _write(name: str, binary: bytes) -> None:
    global _bytes_until_pruning
    if (directory := folder()) is None:
        return
    with contextlib.suppress(OSError):
        store(directory, name, binary)
        _bytes_until_pruning -= len(binary)
        if _bytes_until_pruning < 0:
            _bytes_until_pruning = MAX_BYTES // _PRUNE_EVERY
            prune(directory, MAX_BYTES - _bytes_until_pruning)


def prune(directory: Path, max_bytes: int) -> None:
    """Keep the newest binaries that fit in `max_bytes`."""
    found, abandoned = [], time.time() - _ABANDONED_SECONDS
    for entry in list(os.scandir(directory)):
        with contextlib.suppress(FileNotFoundError):  # another process is pruning too
            status = entry.stat()
            if _OUR_FILES.fullmatch(entry.name):
                found.append((status.st_mtime, status.st_size, entry.path))
            elif entry.name.startswith(atomic_file.PARTIAL) and status.st_mtime < abandoned:
                os.unlink(entry.path)
    total = 0
    for _, size, path in sorted(found, reverse=True):
        total += size
        if total > max_bytes:
            Path(path).unlink(missing_ok=True)
